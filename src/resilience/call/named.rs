//! A guard's logic with its name and its figures, as an entry of the loop.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::failure::Site;
use crate::resilience::figures::{GuardKind, Monitor, Snapshot};
use crate::runtime::{Id, Kind, Loop, Object, Role};

/// What is behind a handle. Calls share it, so they can finish after the handle has closed.
///
/// No user code runs while `state` is borrowed.
pub(crate) struct Named<S> {
    pub(crate) id: Id,
    pub(crate) name: String,
    pub(crate) monitor: Rc<Monitor>,
    pub(crate) state: RefCell<S>,
    is_open: Cell<bool>,
}

impl<S: 'static> Named<S> {
    pub(crate) const fn kind(kind: GuardKind) -> Kind {
        Kind {
            close: |lp, id, _| Self::close(lp, id),
            describe: |lp, id, details| {
                details.name = lp.object::<Rc<Self>>(id).map(|guard| guard.name.clone());
            },
            ..Kind::new(kind.name(), Role::Service)
        }
    }

    pub(super) fn open(
        lp: &mut Loop,
        kind: &'static Kind,
        site: Site,
        name: String,
        state: S,
    ) -> Rc<Self> {
        Self::open_with(lp, kind, site, name, Rc::new(Monitor::new(lp.read_clock())), state)
    }

    pub(crate) fn open_with(
        lp: &mut Loop,
        kind: &'static Kind,
        site: Site,
        name: String,
        monitor: Rc<Monitor>,
        state: S,
    ) -> Rc<Self> {
        let id = lp.insert(kind, site, ());
        let guard = Rc::new(Self { id, name, monitor, state: state.into(), is_open: true.into() });
        lp.swap_object(id, Object::Boxed(Box::new(Rc::clone(&guard))));
        lp.admit(id);
        guard
    }

    pub(crate) fn close(lp: &mut Loop, id: Id) {
        lp.object::<Rc<Self>>(id).into_iter().for_each(|guard| guard.is_open.set(false));
        lp.retire(id);
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.is_open.get()
    }

    #[inline]
    pub(crate) fn find(lp: &Loop, id: Id) -> Option<&Rc<Self>> {
        lp.object::<Rc<Self>>(id).filter(|guard| guard.is_open())
    }

    /// The figures that every kind has.
    pub(crate) fn figures(&self, lp: &Loop, kind: GuardKind) -> Snapshot {
        self.monitor.snapshot(self.name.clone(), kind, lp.read_clock())
    }
}
