//! A breaker's settings.

use std::time::Duration;

use super::window::Extent;
use crate::resilience::guards::backoff::Backoff;
use crate::resilience::guards::{Flaw, require};
use crate::time::Span;

/// A window takes memory for each call or second in it.
const MOST_CALLS: u32 = 1_000_000;
const MOST_SECONDS: u64 = 86_400;

/// When a [`Breaker`](crate::resilience::Breaker) opens, and how it closes again.
///
/// ```
/// use phaseloop::resilience::{Breaker, BreakerConfig, BreakerState};
/// use std::time::Duration;
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let config = BreakerConfig::new()
///     .last_period(Duration::from_secs(10))
///     .min_calls(4)
///     .failure_rate(25.0)
///     .slow_calls(Duration::from_millis(300), 80.0)
///     .open_growth(2.0, Duration::from_secs(60));
/// let search = Breaker::new(lp, "search", config)?;
/// for result in [Ok(()), Ok(()), Ok(()), Err("refused")] {
///     search.attempt(move |lp, done| done.finish(lp, result)).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// assert_eq!(search.state(lp), Some(BreakerState::Open));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BreakerConfig {
    pub(super) window: Extent,
    pub(super) min_calls: u32,
    pub(super) failure_rate: f64,
    pub(super) slow_after: Span,
    pub(super) slow_rate: f64,
    pub(super) consecutive_failures: Option<u32>,
    pub(super) open: Backoff,
    pub(super) probes: u32,
    pub(super) half_open_limit: Duration,
}

impl Default for BreakerConfig {
    fn default() -> Self {
        Self {
            window: Extent::Calls(100),
            min_calls: 10,
            failure_rate: 50.0,
            slow_after: Span::FOREVER,
            slow_rate: 100.0,
            consecutive_failures: None,
            open: Backoff {
                first: Duration::from_secs(10),
                multiplier: 1.0,
                longest: Duration::MAX,
            },
            probes: 3,
            half_open_limit: Duration::from_secs(60),
        }
    }
}

impl BreakerConfig {
    /// The defaults, which each method states.
    pub fn new() -> Self {
        Self::default()
    }

    /// Judges by this many of the latest results; 100 by default.
    pub fn last_calls(mut self, calls: u32) -> Self {
        self.window = Extent::Calls(calls);
        self
    }

    /// Judges by the results of this many whole seconds, in place of a number of calls.
    pub fn last_period(mut self, period: Duration) -> Self {
        self.window = Extent::Period(period);
        self
    }

    /// The results needed before a rate can open it; 10 by default. A smaller
    /// [`last_calls`](Self::last_calls) lowers it.
    pub fn min_calls(mut self, calls: u32) -> Self {
        self.min_calls = calls;
        self
    }

    /// Opens when at least this percentage of the window failed; 50 by default.
    pub fn failure_rate(mut self, percent: f64) -> Self {
        self.failure_rate = percent;
        self
    }

    /// Also opens when at least `percent` of the window took more than `longer_than`.
    pub fn slow_calls(mut self, longer_than: Duration, percent: f64) -> Self {
        (self.slow_after, self.slow_rate) = (longer_than.into(), percent);
        self
    }

    /// Also opens after this many failures in a row, however few results the window holds.
    pub fn consecutive_failures(mut self, failures: u32) -> Self {
        self.consecutive_failures = Some(failures);
        self
    }

    /// How long it stays open before it tries probes; 10 s by default.
    pub fn open_for(mut self, wait: Duration) -> Self {
        self.open.first = wait;
        self
    }

    /// Multiplies the wait each time that it opens again without having closed, up to `longest`.
    pub fn open_growth(mut self, multiplier: f64, longest: Duration) -> Self {
        self.open = Backoff { multiplier, longest, ..self.open };
        self
    }

    /// How many calls it admits when half-open; 3 by default. Their results are judged by the same
    /// rates, once all are in.
    pub fn probes(mut self, probes: u32) -> Self {
        self.probes = probes;
        self
    }

    /// Opens again if probes have begun but not decided in this time; 60 s by default.
    /// [`Duration::MAX`] is no limit.
    pub fn half_open_limit(mut self, limit: Duration) -> Self {
        self.half_open_limit = limit;
        self
    }

    pub(in crate::resilience) fn check(&self) -> Result<(), Flaw> {
        let is_rate = |percent| percent > 0.0 && percent <= 100.0;
        let is_count = |calls| (1..=MOST_CALLS).contains(&calls);
        match self.window {
            Extent::Calls(calls) => {
                require(is_count(calls), "last_calls must be from 1 to 1,000,000")?;
            }
            Extent::Period(period) => require(
                period.subsec_nanos() == 0 && (1..=MOST_SECONDS).contains(&period.as_secs()),
                "last_period must be whole seconds, from 1 to 86,400",
            )?,
        }
        require(self.min_calls > 0, "min_calls must be at least 1")?;
        require(is_rate(self.failure_rate), "failure_rate must be above 0 and at most 100")?;
        require(is_rate(self.slow_rate), "slow_calls needs a rate above 0 and at most 100")?;
        require(self.slow_after > Span(0), "slow_calls needs a time above zero")?;
        require(self.consecutive_failures != Some(0), "consecutive_failures must be at least 1")?;
        require(!self.open.first.is_zero(), "open_for must be above zero")?;
        require(self.open.has_valid_multiplier(), "open_growth must be finite and at least 1")?;
        require(self.open.longest >= self.open.first, "open_growth must not end below open_for")?;
        require(is_count(self.probes), "probes must be from 1 to 1,000,000")?;
        require(!self.half_open_limit.is_zero(), "half_open_limit must be above zero")
    }
}
