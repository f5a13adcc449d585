//! What the named handles have in common.

use std::cell::RefCell;
use std::rc::Rc;

use super::monitor::Monitor;
use super::{GuardKind, Snapshot};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Id, Kind, Loop, Object};

/// What is behind a handle. Calls share it, so they can finish after the handle has closed.
///
/// No user code runs while `state` is borrowed.
pub(super) struct Guard<S> {
    pub(super) id: Id,
    pub(super) name: String,
    pub(super) monitor: Rc<Monitor>,
    pub(super) state: RefCell<S>,
}

impl<S: 'static> Guard<S> {
    pub(super) fn open(
        lp: &mut Loop,
        kind: &'static Kind,
        site: Site,
        name: String,
        state: S,
    ) -> Rc<Self> {
        Self::open_with(lp, kind, site, name, Rc::new(Monitor::new(lp.read_clock())), state)
    }

    pub(super) fn open_with(
        lp: &mut Loop,
        kind: &'static Kind,
        site: Site,
        name: String,
        monitor: Rc<Monitor>,
        state: S,
    ) -> Rc<Self> {
        let state = RefCell::new(state);
        let id = lp.insert(kind, site, ());
        let guard = Rc::new(Self { id, name, monitor, state });
        lp.swap_object(id, Object::Boxed(Box::new(Rc::clone(&guard))));
        lp.admit(id);
        guard
    }

    pub(super) fn find(lp: &Loop, id: Id) -> Option<Rc<Self>> {
        lp.object::<Rc<Self>>(id).filter(|_| lp.is_open(id)).cloned()
    }

    /// The figures that every kind has.
    pub(super) fn figures(&self, lp: &Loop, kind: GuardKind) -> Snapshot {
        self.monitor.snapshot(self.name.clone(), kind, lp.read_clock())
    }
}

/// The rule that a setting breaks, beginning with the setting's name.
pub(super) type Flaw = &'static str;

pub(super) fn require(holds: bool, rule: Flaw) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err(rule) }
}

/// Turns the outcome of checking a config into the error that `build` or `new` returns.
pub(super) fn vet(kind: GuardKind, name: &str, checked: Result<(), Flaw>) -> Result<(), Error> {
    require(!name.is_empty(), "name must not be empty").and(checked).map_err(|flaw| {
        Error::new(ErrorKind::InvalidInput, "build", format_args!("{kind} {name:?}")).detail(flaw)
    })
}

/// Gives a handle the common verbs, `attempt` and `snapshot`. `$plan` makes a call's plan from
/// the handle's guard.
macro_rules! guard_verbs {
    ($name:ident, $guard:ty, $plan:expr) => {
        $crate::runtime::handle_verbs!($name);

        impl $crate::resilience::call::Sealed for $name {}

        impl $crate::resilience::Guard for $name {
            fn attempt<T: 'static, E: 'static, R: $crate::Outcome>(
                self,
                operation: impl FnMut(&mut $crate::Loop, $crate::resilience::Done<T, E>) -> R
                + 'static,
            ) -> $crate::resilience::Call<T, E> {
                self.attempt(operation)
            }
        }

        impl $name {
            /// Describes a call under this guard. `operation` makes one attempt, in a scope of its
            /// own, and reports through the [`Done`](crate::resilience::Done) that it is given.
            #[track_caller]
            pub fn attempt<T: 'static, E: 'static, R: $crate::Outcome>(
                self,
                operation: impl FnMut(&mut $crate::Loop, $crate::resilience::Done<T, E>) -> R
                + 'static,
            ) -> $crate::resilience::Call<T, E> {
                let plan = |lp: &$crate::Loop, id| <$guard>::find(lp, id).map($plan);
                $crate::resilience::Call::new(self.id, plan, operation)
            }

            /// Its figures, unless it is closed.
            pub fn snapshot(self, lp: &$crate::Loop) -> Option<$crate::resilience::Snapshot> {
                <$guard>::find(lp, self.id).map(|guard| guard.snapshot(lp))
            }
        }
    };
}

pub(super) use guard_verbs;
