//! Turning calls away while the loop itself is behind.

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::guard::{Flaw, Guard, guard_verbs, require, vet};
use super::monitor::Verdict;
use super::policy::Plan;
use super::{GuardKind, Snapshot};
use crate::error::Error;
use crate::failure::Site;
use crate::runtime::{Id, Kind, Loop, Role};
use crate::time::Instant;

/// A stall is underestimated by at most the time between probes.
const PROBES_PER_MAX_LAG: u32 = 4;
const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(1);
/// This long after the last call the probe stops, so that an idle loop is not woken.
const REST_AFTER: Duration = Duration::from_secs(1);

static SHEDDER: Kind = Kind {
    alarm: |lp, id| {
        if let Some(guard) = ShedderGuard::find(lp, id) {
            let next_probe = guard.state.borrow_mut().probe_fired(lp.read_clock());
            lp.set_alarm(id, next_probe);
        }
    },
    describe: ShedderGuard::tell_name,
    ..Kind::new(GuardKind::Shedder.name(), Role::Service)
};

/// Rejects new calls while the loop lags, so that it can catch up on those that it has.
///
/// The lag is how late a timer of its own runs, or how long the loop has been in callbacks since
/// it last looked at the clock, whichever is more. Shedding ends as soon as that timer runs on
/// time. The timer stops a second after the last call.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{CallError, Done, Shedder};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let door = Shedder::new(lp, "front door", Duration::from_millis(50))?;
/// lp.set_immediate(move |lp| {
///     lp.block_for(Duration::from_millis(200));
///     door.attempt(|lp, done: Done<(), String>| done.finish(lp, Ok(())))
///         .start(lp, |_, result| assert!(matches!(result, Err(CallError::Shed))));
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shedder {
    pub(super) id: Id,
}

guard_verbs!(Shedder, ShedderGuard, |it| Rc::new(Plan { shedder: Some(it), ..Plan::default() }));

impl Shedder {
    /// Makes a shedder that rejects calls while the lag is above `max_lag`.
    ///
    /// # Errors
    /// If `name` is empty or `max_lag` is zero.
    #[track_caller]
    pub fn new(lp: &mut Loop, name: impl Into<String>, max_lag: Duration) -> Result<Self, Error> {
        let name = name.into();
        vet(GuardKind::Shedder, &name, check(max_lag))?;
        Ok(Self { id: ShedderGuard::create(lp, Location::caller(), name, max_lag).id })
    }
}

pub(super) fn check(max_lag: Duration) -> Result<(), Flaw> {
    require(!max_lag.is_zero(), "max_lag must be above zero")
}

pub(super) struct LagMeter {
    max_lag: Duration,
    probe_due: Instant,
    last_lateness: Duration,
    last_call: Instant,
}

impl LagMeter {
    fn arm(&mut self, now: Instant) -> Instant {
        self.probe_due = now + (self.max_lag / PROBES_PER_MAX_LAG).max(SHORTEST_PROBE_INTERVAL);
        self.probe_due
    }

    /// Returns when the next probe is due.
    fn probe_fired(&mut self, now: Instant) -> Instant {
        self.last_lateness = now - self.probe_due;
        if now - self.last_call < REST_AFTER || self.last_lateness > self.max_lag {
            return self.arm(now);
        }
        (self.probe_due, self.last_lateness) = (Instant::NEVER, Duration::ZERO);
        self.probe_due
    }
}

pub(super) type ShedderGuard = Guard<LagMeter>;

impl ShedderGuard {
    pub(super) fn create(lp: &mut Loop, site: Site, name: String, max_lag: Duration) -> Rc<Self> {
        let meter = LagMeter {
            max_lag,
            probe_due: Instant::NEVER,
            last_lateness: Duration::ZERO,
            last_call: Instant::ZERO,
        };
        Self::open(lp, &SHEDDER, site, name, meter)
    }

    fn lag(&self, lp: &Loop, now: Instant) -> Duration {
        // A loop that is not running cannot be behind.
        if lp.phase().is_none() {
            return Duration::ZERO;
        }
        let meter = self.state.borrow();
        meter.last_lateness.max(now - meter.probe_due).max(now - lp.now())
    }

    pub(super) fn admit(&self, lp: &mut Loop, now: Instant) -> bool {
        let lag = self.lag(lp, now);
        let meter = &mut *self.state.borrow_mut();
        meter.last_call = now;
        if meter.probe_due == Instant::NEVER {
            lp.set_alarm(self.id, meter.arm(now));
        }
        if lag > meter.max_lag {
            self.monitor.refuse(now, Verdict::Rejected);
            return false;
        }
        self.monitor.admitted.raise();
        true
    }

    pub(super) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        figures.lag = Some(self.lag(lp, lp.read_clock()));
    }

    pub(super) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Shedder);
        self.describe(lp, &mut figures);
        figures
    }
}
