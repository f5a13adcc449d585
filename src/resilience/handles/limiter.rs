//! Limits on how many attempts start in a period.

use std::panic::Location;
use std::rc::Rc;

use super::verbs::{guard_verbs, vet};
use crate::error::Error;
use crate::resilience::call::{LimiterGuard, Plan};
use crate::resilience::{GuardKind, RateLimiterConfig};
use crate::runtime::{Id, Loop};

/// Limits how many attempts start in each period, counted from when it was made.
///
/// An attempt whose turn would come after its longest wait, or its deadline, is rejected at once
/// and costs nothing. Periods are fixed, so twice the limit can pass around the end of one.
///
/// The permits of an attempt that never starts go to the next caller, ahead of those who wait. An
/// attempt that is held up past its period, by a stall or a bulkhead's queue, counts in the period
/// in which it starts, and whoever finds that period spent books again.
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
