//! Limits on how many attempts start in a period.

use std::panic::Location;
use std::rc::Rc;

use super::verbs::{guard_verbs, vet};
use crate::error::Error;
use crate::resilience::call::{LimiterGuard, Plan};
use crate::resilience::{GuardKind, RateLimiterConfig};
use crate::runtime::{Id, Loop};

/// Limits how many attempts start in each period. Periods are fixed, and count from the limiter's
/// creation, so a burst across the boundary between two periods can reach twice the limit.
///
/// If an attempt could not get its permits within [`max_wait`](RateLimiterConfig::max_wait) or
/// before its deadline, it is rejected at once and uses no permits. If an attempt reserves permits
/// and never starts, they go to the next new attempt, ahead of those that are waiting.
///
/// A stalled loop or a bulkhead's queue can delay an attempt beyond the period that it reserved.
/// The attempt then counts in the period in which it starts. Any attempt that finds the current
/// period used up reserves a later one.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, RateLimiterConfig, RateLimiter};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (began, second) = (lp.now(), Duration::from_secs(1));
/// let sms = RateLimiter::new(lp, "sms", RateLimiterConfig::new(2, second).max_wait(5 * second))?;
/// for _ in 0..5 {
///     sms.attempt(|lp, done: Done<(), String>| done.finish(lp, Ok(()))).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// assert_eq!(lp.now() - began, 2 * second);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RateLimiter {
    pub(super) id: Id,
}

guard_verbs!(RateLimiter, LimiterGuard, |it| Rc::new(Plan {
    limiter: Some(Rc::clone(it)),
    ..Plan::default()
}));

impl RateLimiter {
    /// Makes a limiter whose first period begins now.
    ///
    /// # Errors
    /// If `name` is empty or a setting makes no sense; the error names it.
    #[track_caller]
    pub fn new(
        lp: &mut Loop,
        name: impl Into<String>,
        config: RateLimiterConfig,
    ) -> Result<Self, Error> {
        let name = name.into();
        vet(GuardKind::RateLimiter, &name, config.check())?;
        Ok(Self { id: LimiterGuard::create(lp, Location::caller(), name, config).id })
    }
}
