//! When to try again, and how often that can be afforded.

use std::time::Duration;

use super::backoff::Backoff;
use super::checks::{Flaw, require};

/// How a [`Policy`](crate::resilience::Policy) retries. [`Call::retry_if`](crate::resilience::Call::retry_if) says what.
///
/// A wait that would reach the deadline is never begun: the caller gets the last error at once.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, Policy, RetryConfig};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let retry = RetryConfig::new(4)
///     .backoff(Duration::from_millis(50), Duration::from_secs(2))
///     .budget(10.0, 5);
/// let search = Policy::builder("search").retry(retry).build(lp)?;
/// search.attempt(|lp, done: Done<(), _>| done.finish(lp, Err("busy"))).start(lp, |_, _| {});
/// lp.run()?;
/// assert_eq!(search.snapshot(lp).unwrap().total.retries, 3);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RetryConfig {
    max_attempts: u32,
    backoff: Backoff,
    jitter: Jitter,
    max_retry_after: Duration,
    budget: Option<(f64, u32)>,
}

/// How a back-off is spread, so that clients that failed together do not return together.
/// It draws on [`Loop::random`](crate::Loop::random), so a seed makes it repeat.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, Jitter, Policy, RetryConfig};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let began = lp.now();
/// let exact = Policy::builder("exact").retry(RetryConfig::new(3).jitter(Jitter::None)).build(lp)?;
/// exact.attempt(|lp, done: Done<(), _>| done.finish(lp, Err("busy"))).start(lp, |_, _| {});
/// lp.run()?;
/// assert_eq!(lp.now() - began, Duration::from_millis(100 + 200));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Jitter {
    /// The wait is the back-off exactly.
    None,
    /// From half the back-off to all of it.
    Equal,
    /// From zero to the back-off.
    #[default]
    Full,
}

/// What an attempt's error says about trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    /// It is the dependency's last word, so other attempts need not be waited for.
    Final,
    DoNotRetry,
    BackOff,
    RetryAfter(Duration),
}

impl RetryConfig {
    /// At most `max_attempts` attempts, the first included.
    pub fn new(max_attempts: u32) -> Self {
        let (first, longest) = (Duration::from_millis(100), Duration::from_secs(10));
        Self {
            max_attempts,
            backoff: Backoff { first, multiplier: 2.0, longest },
            jitter: Jitter::default(),
            max_retry_after: Duration::from_secs(60),
            budget: None,
        }
    }

    /// The wait before the first retry, and the most that it grows to; 100 ms and 10 s by default.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff { first, longest, ..self.backoff };
        self
    }

    /// How much each wait grows; 2 by default.
    pub fn multiplier(mut self, multiplier: f64) -> Self {
        self.backoff.multiplier = multiplier;
        self
    }

    /// How waits are spread; [`Jitter::Full`] by default.
    pub fn jitter(mut self, jitter: Jitter) -> Self {
        self.jitter = jitter;
        self
    }

    /// The longest [delay requested by the server](crate::resilience::Call::retry_after) that a
    /// retry waits for; 60 s by default. If the server asks for longer, the caller gets the error
    /// at once.
    pub fn max_retry_after(mut self, longest: Duration) -> Self {
        self.max_retry_after = longest;
        self
    }

    /// Limits the policy's retries and hedges to `percent` of its calls, plus an initial allowance
    /// of `floor`. Unused budget accumulates, up to `floor` plus the share of 1,000 calls. An
    /// attempt that never starts uses no budget. By default there is no budget.
    pub fn budget(mut self, percent: f64, floor: u32) -> Self {
        self.budget = Some((percent, floor));
        self
    }

    pub(crate) fn check(&self) -> Result<(), Flaw> {
        let Backoff { first, longest, .. } = self.backoff;
        require(self.max_attempts > 0, "max_attempts must be at least 1")?;
        require(first <= longest, "backoff must not begin above its longest wait")?;
        require(self.backoff.has_valid_multiplier(), "multiplier must be finite and at least 1")?;
        let is_share = |(percent, _)| percent > 0.0 && percent <= 100.0;
        require(self.budget.is_none_or(is_share), "budget must be above 0 and at most 100 percent")
    }

    /// The wait before trying again when `made` attempts have failed. `random` gives 0 to 1.
    pub(crate) fn delay(
        &self,
        made: u32,
        advice: Advice,
        random: impl FnOnce() -> f64,
    ) -> Option<Duration> {
        match advice {
            _ if made >= self.max_attempts => None,
            Advice::Final | Advice::DoNotRetry => None,
            Advice::RetryAfter(delay) if delay > self.max_retry_after => None,
            Advice::RetryAfter(delay) => {
                Some(self.delay(made, Advice::BackOff, random)?.max(delay))
            }
            Advice::BackOff => {
                let wait = self.backoff.wait(made - 1);
                let scaled = |share: f64| {
                    Duration::try_from_secs_f64(wait.as_secs_f64() * share).unwrap_or(wait)
                };
                Some(match self.jitter {
                    Jitter::None => wait,
                    Jitter::Equal => scaled(0.5 + random() / 2.0),
                    Jitter::Full => scaled(random()),
                })
            }
        }
    }

    pub(crate) fn new_budget(&self) -> Option<Budget> {
        self.budget.map(|(percent, floor)| {
            let per_call = (percent / 100.0 * Budget::RETRY as f64) as u64;
            let balance = u64::from(floor) * Budget::RETRY;
            let most = (balance + per_call * Budget::CALLS_SAVED).max(Budget::RETRY);
            Budget { balance, per_call, most }
        })
    }
}

/// Calls pay in and extra attempts draw out, in millionths of an attempt.
pub(crate) struct Budget {
    balance: u64,
    per_call: u64,
    most: u64,
}

impl Budget {
    const RETRY: u64 = 1_000_000;
    /// A long healthy spell must not pay for a storm.
    const CALLS_SAVED: u64 = 1_000;

    pub(crate) fn earn(&mut self) {
        self.balance = (self.balance + self.per_call).min(self.most);
    }

    pub(crate) fn refund(&mut self, attempts: u32) {
        self.balance = (self.balance + u64::from(attempts) * Self::RETRY).min(self.most);
    }

    pub(crate) fn spend(&mut self) -> bool {
        self.balance.checked_sub(Self::RETRY).inspect(|&rest| self.balance = rest).is_some()
    }
}
