//! The monotonic clock, real or virtual.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::time::Instant;

/// The clock that the poller's timeouts run on.
#[cfg(not(target_os = "macos"))]
pub(super) const MONOTONIC: libc::clockid_t = libc::CLOCK_MONOTONIC;
#[cfg(target_os = "macos")]
const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;

/// A time that may run ahead of a shared one, and is never behind it. So one write moves every
/// clock of a simulation.
pub(crate) struct VirtualTime {
    shared: Rc<Cell<Instant>>,
    own: Cell<Instant>,
}

impl VirtualTime {
    pub(crate) fn following(shared: Rc<Cell<Instant>>) -> Self {
        Self { shared, own: Cell::new(Instant::ZERO) }
    }

    #[inline]
    pub(crate) fn get(&self) -> Instant {
        self.own.get().max(self.shared.get())
    }

    pub(crate) fn set(&self, time: Instant) {
        self.own.set(time);
    }
}

#[derive(Clone)]
pub(crate) enum Clock {
    System,
    Virtual(Rc<VirtualTime>),
}

impl Clock {
    pub(crate) fn new_virtual() -> Self {
        Self::Virtual(Rc::new(VirtualTime::following(Rc::new(Cell::new(Instant::ZERO)))))
    }

    pub(crate) fn is_virtual(&self) -> bool {
        matches!(self, Self::Virtual(_))
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        match self {
            Self::System => system_now(),
            Self::Virtual(now) => now.get(),
        }
    }

    pub(crate) fn sleep(&self, duration: Duration) {
        match self {
            Self::System => std::thread::sleep(duration),
            // A timer set for `Duration::MAX` must stay in the future.
            Self::Virtual(now) => {
                now.set((now.get() + duration).min(Instant::NEVER - Duration::from_nanos(1)))
            }
        }
    }
}

/// Read directly, because an absolute timerfd deadline needs the number that std hides.
#[inline]
pub(super) fn system_now() -> Instant {
    read(MONOTONIC)
}

/// The processor time that the calling thread has used. Other programs' load does not add to it.
pub(crate) fn thread_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID) - Instant::ZERO
}

#[inline]
fn read(clock: libc::clockid_t) -> Instant {
    let mut time = libc::timespec::default();
    // SAFETY: `time` is a valid `timespec` for the call to fill in.
    let status = unsafe { libc::clock_gettime(clock, &raw mut time) };
    assert_eq!(status, 0, "these clocks are always readable");
    Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
