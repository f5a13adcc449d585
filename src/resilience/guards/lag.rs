//! How far a loop is behind, by the lateness of a probe.

use std::time::Duration;

use crate::time::Instant;

/// A stall is underestimated by at most the time between probes.
const PROBES_PER_MAX_LAG: u32 = 4;
const SHORTEST_PROBE_INTERVAL: Duration = Duration::from_millis(1);
/// This long after the last call the probe stops, so that an idle loop is not woken.
const REST_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct LagMeter {
    max_lag: Duration,
    probe_due: Instant,
    last_lateness: Duration,
    last_call: Instant,
}

impl LagMeter {
    pub(crate) fn new(max_lag: Duration) -> Self {
        let (probe_due, last_call) = (Instant::NEVER, Instant::ZERO);
        Self { max_lag, probe_due, last_lateness: Duration::ZERO, last_call }
    }

    /// For a loop that has been in callbacks since `busy_since`.
    pub(crate) fn lag(&self, now: Instant, busy_since: Instant) -> Duration {
        self.last_lateness.max(now - self.probe_due).max(now - busy_since)
    }

    pub(crate) fn allows(&self, lag: Duration) -> bool {
        lag <= self.max_lag
    }

    /// Gives the time for a probe, if the meter was resting.
    pub(crate) fn note_call(&mut self, now: Instant) -> Option<Instant> {
        self.last_call = now;
        (self.probe_due == Instant::NEVER).then(|| self.arm(now))
    }

    fn arm(&mut self, now: Instant) -> Instant {
        self.probe_due = now + (self.max_lag / PROBES_PER_MAX_LAG).max(SHORTEST_PROBE_INTERVAL);
        self.probe_due
    }

    /// Returns when the next probe is due.
    pub(crate) fn probe_fired(&mut self, now: Instant) -> Instant {
        self.last_lateness = now - self.probe_due;
        if now - self.last_call < REST_AFTER || self.last_lateness > self.max_lag {
            return self.arm(now);
        }
        (self.probe_due, self.last_lateness) = (Instant::NEVER, Duration::ZERO);
        self.probe_due
    }
}
