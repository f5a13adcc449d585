//! What hyper asks of a runtime, besides I/O: an executor and a timer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{self, Duration};

use hyper::rt;

use crate::failure::Site;
use crate::report::{self, Severity};
use crate::runtime::Loop;
use crate::sys;
use crate::task::{Alarm, Spawner, Task};
use crate::time::Instant;

/// The futures are listed at the line that made the spawner.
impl<F: Future + 'static> rt::Executor<F> for Spawner {
    fn execute(&self, future: F) {
        if let Err(error) = self.spawn_at(self.site, async |_: &Task| drop(future.await)) {
            report::emit(Severity::Error, error);
        }
    }
}

/// hyper's `Timer` on the loop's clock, be that real, virtual or simulated.
///
/// Its sleeps panic if anything but a future on a loop polls them.
///
/// ```
/// use hyper::rt::Timer;
/// use phaseloop::{Loop, compat::HyperTimer};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (timer, hour) = (HyperTimer::new(lp), Duration::from_secs(3600));
/// let (began, sleep) = (timer.now(), timer.sleep(hour));
/// lp.spawn(async |_| sleep.await);
/// lp.run()?;
/// assert_eq!(timer.now() - began, hour);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HyperTimer {
    /// It can read the clock where there is no loop at hand.
    spawner: Spawner,
    /// One moment, on both clocks.
    epoch: (Instant, time::Instant),
}

impl HyperTimer {
    /// Makes a timer for this loop.
    #[track_caller]
    pub fn new(lp: &mut Loop) -> Self {
        Self { spawner: lp.spawner(), epoch: (lp.read_clock(), time::Instant::now()) }
    }

    fn sleep_to(&self, until: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Sleep { until, site: self.spawner.site, alarm: None })
    }

    fn read_clock(&self) -> Instant {
        self.spawner.read_clock().unwrap_or_else(|| self.epoch.0 + self.epoch.1.elapsed())
    }
}

impl rt::Timer for HyperTimer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep_to(self.read_clock() + duration)
    }

    fn sleep_until(&self, deadline: time::Instant) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep_to(self.epoch.0 + (deadline - self.epoch.1))
    }

    fn now(&self) -> time::Instant {
        self.epoch.1 + (self.read_clock() - self.epoch.0)
    }
}

struct Sleep {
    until: Instant,
    site: Site,
    alarm: Option<Alarm>,
}

impl rt::Sleep for Sleep {}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { until, site, .. } = *self;
        // In the shared scope, since a sleep may pass from one future to another.
        let set = || sys::borrow_lent(|lp: &mut Loop| lp.shared(|lp| Alarm::at(lp, site, until)));
        let set = || set().expect("a `HyperTimer`'s sleep must be awaited on its loop");
        Pin::new(self.alarm.get_or_insert_with(set)).poll(context)
    }
}
