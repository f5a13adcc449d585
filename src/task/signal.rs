//! A future's waker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::thread::{self, ThreadId};

use crate::runtime::{Bell, Id, Loop, Notice, Notices};

pub(super) struct Signal {
    is_woken: AtomicBool,
    pub(super) id: Id,
    loop_thread: ThreadId,
    notices: Notices,
    bell: Bell,
}

impl Signal {
    /// It starts woken.
    pub(super) fn new(lp: &Loop, id: Id) -> Self {
        let (notices, bell) = (lp.reactor.notices().clone(), lp.reactor.bell(id));
        Self { is_woken: true.into(), id, loop_thread: thread::current().id(), notices, bell }
    }

    pub(super) fn is_woken(&self) -> bool {
        self.is_woken.load(Ordering::Acquire)
    }

    /// For the runner, which needs no notice.
    pub(super) fn raise(&self) {
        self.is_woken.store(true, Ordering::Release);
    }

    /// Tells whether it was woken.
    pub(super) fn reset(&self) -> bool {
        self.is_woken.swap(false, Ordering::AcqRel)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_woken.swap(true, Ordering::AcqRel) {
            return;
        }
        if thread::current().id() == self.loop_thread {
            self.notices.post(Notice::Woken(self.id));
        } else {
            self.bell.ring();
        }
    }
}
