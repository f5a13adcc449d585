//! Leaving word for a handle without the loop at hand: from a `Drop`, a waker or another thread.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;

use crate::runtime::id::Id;

/// Handles for the loop to look at when the current callback has ended. Adding one does not
/// interrupt a poll, so other threads ring a [`Bell`] instead.
#[derive(Clone, Default)]
pub(crate) struct Notices(Arc<Board>);

#[derive(Clone, Copy)]
pub(crate) enum Notice {
    /// What would have completed it was dropped, so it is aborted.
    Dropped,
    /// It is flushed.
    Woken,
}

#[derive(Default)]
struct Board {
    any: AtomicBool,
    notices: Mutex<Vec<(Id, Notice)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Notices {
    pub(crate) fn post(&self, id: Id, notice: Notice) {
        lock(&self.0.notices).push((id, notice));
        self.0.any.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.0.any.load(Ordering::Relaxed)
    }

    pub(crate) fn take(&self) -> Vec<(Id, Notice)> {
        self.0.any.store(false, Ordering::Relaxed);
        mem::take(&mut lock(&self.0.notices))
    }
}

/// All handles share the poller's one waker.
pub(super) struct Doorbell {
    waker: Waker,
    rung_for: Mutex<Vec<Id>>,
}

impl Doorbell {
    pub(super) fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { waker, rung_for: Mutex::default() })
    }

    pub(super) fn bell(self: &Arc<Self>, id: Id) -> Bell {
        Bell { doorbell: Arc::downgrade(self), id }
    }

    pub(super) fn answer(&self) -> Vec<Id> {
        mem::take(&mut lock(&self.rung_for))
    }
}

/// Makes one handle ready in both directions. Ring it once for each time that the handle has run dry.
#[derive(Clone)]
pub(crate) struct Bell {
    /// Weak, so that a bell that outlives the loop does not keep its descriptor open.
    doorbell: Weak<Doorbell>,
    id: Id,
}

impl Bell {
    pub(crate) fn ring(&self) {
        let Some(doorbell) = self.doorbell.upgrade() else { return };
        let mut rung_for = lock(&doorbell.rung_for);
        rung_for.push(self.id);
        let first = rung_for.len() == 1;
        drop(rung_for);
        if first {
            doorbell.waker.wake_by_ref();
        }
    }
}
