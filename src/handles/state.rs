//! Values that callbacks share.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::panic::Location;

use derive_where::derive_where;

use crate::runtime::{Id, Kind, Loop, Object, Role, handle_verbs};

static STATE: Kind = Kind::new("state", Role::State);

/// A value that lives in the loop, so that any number of callbacks can share it.
///
/// It is dropped when its scope has exited, or when it is closed. It never keeps the loop alive.
/// One that clients share belongs in the root scope or the [shared](Loop::shared) one.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let hits = phaseloop::State::new(lp, 0);
/// lp.set_immediate(move |lp| lp[hits] += 1);
/// lp.set_immediate(move |lp| lp[hits] += 1);
/// lp.run()?;
/// assert_eq!(lp[hits], 2);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive_where(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State<T> {
    id: Id,
    #[derive_where(skip)]
    value: PhantomData<fn() -> T>,
}

handle_verbs!(State<T>);

impl<T: 'static> State<T> {
    /// Puts `value` in the current scope.
    #[track_caller]
    pub fn new(lp: &mut Loop, value: T) -> Self {
        let id = lp.insert(&STATE, Location::caller(), value);
        lp.admit(id);
        Self { id, value: PhantomData }
    }

    /// The value, unless it is gone or lent to [`with`](Self::with).
    pub fn get(self, lp: &Loop) -> Option<&T> {
        lp.object(self.id)
    }

    /// The value, unless it is gone or lent to [`with`](Self::with).
    pub fn get_mut(self, lp: &mut Loop) -> Option<&mut T> {
        lp.object_mut(self.id)
    }

    /// Takes the value out and closes the handle.
    pub fn take(self, lp: &mut Loop) -> Option<T> {
        let Object::Boxed(value) = lp.swap_object(self.id, Object::Empty) else { return None };
        self.close(lp);
        value.downcast().ok().map(|value| *value)
    }

    /// Lends the value and the loop together.
    ///
    /// # Panics
    /// If the value is gone, or this is inside its own `with`.
    #[track_caller]
    pub fn with<U>(self, lp: &mut Loop, body: impl FnOnce(&mut Loop, &mut T) -> U) -> U {
        let lent = (lp.swap_object(self.id, Object::Empty), lp);
        let mut lent = scopeguard::guard(lent, |(object, lp)| _ = lp.swap_object(self.id, object));
        let (object, lp) = &mut *lent;
        let Some(value) = object.downcast() else { self.missing(lp) };
        body(lp, value)
    }

    #[cold]
    #[track_caller]
    fn missing(self, lp: &Loop) -> ! {
        let name = std::any::type_name::<T>();
        let Some(site) = lp.registry.birthplace(self.id) else {
            panic!("State<{name}> is gone: it is another loop's");
        };
        assert!(!lp.is_open(self.id), "State<{name}> was used inside its own `with`");
        panic!(
            "State<{name}> is gone: it was made at {site}, and was closed or taken, or its scope \
             exited. To use it for every client, make it in `lp.shared` or `lp.local`"
        );
    }
}

impl Loop {
    /// Borrows the values of two states at once.
    ///
    /// ```
    /// use phaseloop::{Loop, State};
    ///
    /// let lp = &mut Loop::new()?;
    /// let (waiting, running) = (State::new(lp, vec!["job"]), State::new(lp, Vec::new()));
    /// let (from, to) = lp.both(waiting, running);
    /// to.append(from);
    /// assert_eq!(lp[running], ["job"]);
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Panics
    /// As `lp[state]` does, and if the two are the same.
    #[track_caller]
    pub fn both<A: 'static, B: 'static>(&mut self, a: State<A>, b: State<B>) -> (&mut A, &mut B) {
        let _are_there = (&self[a], &self[b]);
        assert!(a.id != b.id, "State<{}> was borrowed twice at once", std::any::type_name::<A>());
        let both = self.registry.get_both_mut(a.id, b.id);
        let values = both.and_then(|(a, b)| a.object.downcast().zip(b.object.downcast()));
        values.expect("they were there just now")
    }
}

/// Panics if the value is gone, or lent to [`State::with`].
impl<T: 'static> Index<State<T>> for Loop {
    type Output = T;

    #[track_caller]
    fn index(&self, state: State<T>) -> &T {
        let Some(value) = state.get(self) else { state.missing(self) };
        value
    }
}

impl<T: 'static> IndexMut<State<T>> for Loop {
    #[track_caller]
    fn index_mut(&mut self, state: State<T>) -> &mut T {
        if state.get(self).is_none() {
            state.missing(self);
        }
        state.get_mut(self).expect("it was there just now")
    }
}
