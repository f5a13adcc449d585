//! A handle's figures, as plain data.

use std::fmt;
use std::time::Duration;

use crate::resilience::guards::{BreakerState, WindowCounts};

/// The metrics of a policy or guard at one moment.
///
/// A policy and a shedder count whole calls, including waits and retries, and before any fallback
/// is applied. A breaker, a rate limiter and a bulkhead count attempts, timed from when they start.
/// A policy's snapshot also shows the state of its guards.
///
/// ```
/// use phaseloop::resilience::{self, Done, Policy};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let stock = Policy::builder("stock").bulkhead(8).build(lp)?;
/// stock.attempt(|lp, done: Done<u32, String>| done.finish(lp, Ok(7))).start(lp, |_, _| {});
/// lp.run()?;
/// for figures in resilience::snapshots(lp) {
///     println!("{} {}: p99 {:?}", figures.kind, figures.name, figures.latency.p99);
///     assert_eq!(figures.recent.success_rate(), 100.0);
/// }
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The name that the handle was given.
    pub name: String,
    /// What the handle is.
    pub kind: GuardKind,
    /// Since the handle was made.
    pub total: Counts,
    /// Over the last 30 to 60 seconds.
    pub recent: Counts,
    /// Response times over the last 30 to 60 seconds.
    pub latency: Latency,
    /// Admitted, and neither queued nor ended. For a bulkhead, the slots in use.
    pub in_flight: usize,
    /// Waiting for a rate limiter's permit or a bulkhead's slot.
    pub queued: usize,
    /// The breaker's state.
    pub state: Option<BreakerState>,
    /// What the breaker is judging by.
    pub window: Option<WindowCounts>,
    /// The bulkhead's current limit.
    pub concurrency_limit: Option<usize>,
    /// The rate limiter's permits left in this period; negative when later ones are booked.
    pub available_permits: Option<i64>,
    /// The loop's lag, as the shedder sees it.
    pub lag: Option<Duration>,
}

/// Which handle a [`Snapshot`] is of.
///
/// ```
/// use phaseloop::resilience::{self, GuardKind, Policy};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// Policy::builder("stock").bulkhead(8).build(lp)?;
/// let kinds: Vec<_> = resilience::snapshots(lp).iter().map(|figures| figures.kind).collect();
/// assert_eq!(kinds, [GuardKind::Policy, GuardKind::Bulkhead]);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GuardKind {
    /// A [`Policy`](crate::resilience::Policy).
    Policy,
    /// A [`Shedder`](crate::resilience::Shedder).
    Shedder,
    /// A [`Breaker`](crate::resilience::Breaker).
    Breaker,
    /// A [`RateLimiter`](crate::resilience::RateLimiter).
    RateLimiter,
    /// A [`Bulkhead`](crate::resilience::Bulkhead).
    Bulkhead,
}

impl GuardKind {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Shedder => "shedder",
            Self::Breaker => "breaker",
            Self::RateLimiter => "rate limiter",
            Self::Bulkhead => "bulkhead",
        }
    }
}

/// The name that it has in [`Loop::handles`](crate::Loop::handles).
impl fmt::Display for GuardKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How calls ended. Rates are percentages of `calls`, and 0 when there were none.
///
/// ```
/// use phaseloop::resilience::Policy;
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let stock = Policy::builder("stock").build(lp)?;
/// for result in [Ok(1), Ok(2), Ok(3), Err("refused")] {
///     stock.attempt(move |lp, done| done.finish(lp, result)).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// let counts = stock.snapshot(lp).unwrap().total;
/// assert_eq!((counts.calls, counts.failure_rate()), (4, 25.0));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// All that have ended: the sum of the next seven.
    pub calls: u64,
    /// Finished with `Ok`.
    pub successes: u64,
    /// Finished with an error, panicked, or were abandoned.
    pub failures: u64,
    /// Ran into their timeout or deadline.
    pub timeouts: u64,
    /// Finished with an error that [does not count](crate::resilience::Call::ignore_if).
    pub ignored: u64,
    /// Turned away by a bulkhead, a rate limiter or a shedder.
    pub rejections: u64,
    /// Turned away by a breaker.
    pub circuit_breaks: u64,
    /// Given up by the caller. A guard also counts here a hedge's loser, and an attempt that it
    /// admitted but that never started.
    pub cancelled: u64,
    /// A policy's attempts that started after a back-off.
    pub retries: u64,
    /// A policy's attempts that started beside one that was still running.
    pub hedges: u64,
    /// A policy's errors that went to a fallback.
    pub fallbacks: u64,
    /// The time taken by the successes, failures, timeouts and ignored errors together.
    pub response_time: Duration,
}

impl Counts {
    /// The percentage that succeeded.
    pub fn success_rate(&self) -> f64 {
        self.rate(self.successes)
    }

    /// The percentage that failed, leaving out timeouts.
    pub fn failure_rate(&self) -> f64 {
        self.rate(self.failures)
    }

    /// The percentage that timed out.
    pub fn timeout_rate(&self) -> f64 {
        self.rate(self.timeouts)
    }

    /// The percentage that a bulkhead, a rate limiter or a shedder turned away.
    pub fn rejection_rate(&self) -> f64 {
        self.rate(self.rejections)
    }

    /// The percentage that a breaker turned away.
    pub fn circuit_break_rate(&self) -> f64 {
        self.rate(self.circuit_breaks)
    }

    fn rate(&self, count: u64) -> f64 {
        100.0 * count as f64 / self.calls.max(1) as f64
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            successes: self.successes + other.successes,
            failures: self.failures + other.failures,
            timeouts: self.timeouts + other.timeouts,
            ignored: self.ignored + other.ignored,
            rejections: self.rejections + other.rejections,
            circuit_breaks: self.circuit_breaks + other.circuit_breaks,
            cancelled: self.cancelled + other.cancelled,
            retries: self.retries + other.retries,
            hedges: self.hedges + other.hedges,
            fallbacks: self.fallbacks + other.fallbacks,
            response_time: self.response_time.saturating_add(other.response_time),
        }
    }
}

/// Response times, leaving out rejections and cancellations. All are zero when there were none.
///
/// A percentile is never too low, and is too high by at most 1/32 or 1 µs.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, Policy};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let stock = Policy::builder("stock").build(lp)?;
/// for delay in [10, 20, 900].map(Duration::from_millis) {
///     let call = stock.attempt(move |lp, done: Done<(), ()>| {
///         lp.set_timeout(delay, move |lp| done.finish(lp, Ok(())))
///     });
///     call.start(lp, |_, _| {});
/// }
/// lp.run()?;
/// let latency = stock.snapshot(lp).unwrap().latency;
/// assert_eq!((latency.p50.as_millis(), latency.max.as_millis()), (20, 900));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest, exactly.
    pub max: Duration,
}
