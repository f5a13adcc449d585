//! Dropping several of the user's values together, when each `Drop` may panic.
//!
//! A panic that escapes a `Drop` while another is unwinding aborts the process. So the first
//! panic unwinds as usual, and the later ones are put aside for whoever catches it.

use std::any::Any;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::panic::{self, AssertUnwindSafe};
use std::{mem, thread};

pub(crate) type Payload = Box<dyn Any + Send>;

thread_local! {
    /// At most one for each value that was dropped in an unwinding.
    static PUT_ASIDE: RefCell<Vec<Payload>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(crate) fn drop_contained<T>(value: T) {
    if mem::needs_drop::<T>()
        && thread::panicking()
        && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| drop(value)))
    {
        // This fails only while the thread exits, and the panic hook has spoken already.
        let _ = PUT_ASIDE.try_with(|all| all.borrow_mut().push(payload));
    }
}

pub(crate) fn take_later_panics() -> Vec<Payload> {
    PUT_ASIDE.try_with(RefCell::take).unwrap_or_default()
}

/// A value of the user's that is stored beside others. Around a box it takes no more room.
#[derive(Clone)]
pub(crate) struct Contained<T>(Option<T>);

const PRESENT: &str = "only `into_inner` and `drop` empty it";

impl<T> Contained<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    #[inline]
    pub(crate) fn into_inner(mut self) -> T {
        self.0.take().expect(PRESENT)
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect(PRESENT)
    }
}

impl<T> DerefMut for Contained<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(PRESENT)
    }
}

impl<T> Drop for Contained<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            drop_contained(value);
        }
    }
}
