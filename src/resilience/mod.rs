//! Keeps a slow or failing dependency from taking a service down.
//!
//! A [`Policy`] guards the calls to one dependency. A *call* is the whole piece of work, and an
//! *attempt* is one try at it. Each attempt runs in its own [`Scope`](crate::Scope), so a timeout
//! really stops the work: the attempt's sockets close and its callbacks never run.
//!
//! ```
//! use phaseloop::Loop;
//! use phaseloop::resilience::{BreakerConfig, CallError, Done, Policy};
//! use std::time::Duration;
//!
//! let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
//! let history = Policy::builder("history")
//!     .timeout(Duration::from_millis(500))
//!     .breaker(BreakerConfig::new().failure_rate(20.0).last_calls(5))
//!     .bulkhead(2)
//!     .build(lp)?;
//! history
//!     .attempt(|lp, done: Done<&str, String>| {
//!         lp.set_timeout(Duration::from_secs(60), move |lp| done.finish(lp, Ok("too late")))
//!     })
//!     .start(lp, |_, result| assert!(matches!(result, Err(CallError::TimedOut))));
//! lp.run()?;
//! assert_eq!(history.snapshot(lp).unwrap().total.timeouts, 1);
//! # Ok::<(), phaseloop::Error>(())
//! ```
//!
//! The guards ([`Breaker`], [`Bulkhead`], [`RateLimiter`] and [`Shedder`]) also work without a
//! policy, through the same `attempt` method, and several policies can share a guard. Each policy
//! or guard belongs to one loop, and does not keep that loop alive. After you close one, new calls
//! fail, and calls that have already started run to completion.
//!
//! # Differences from Resilience4j
//!
//! These eight differences from Resilience4j 2.4.0 are deliberate:
//!
//! - The breaker ignores the result of an attempt that it admitted before its current window began.
//! - A half-open breaker waits for all its probes (trial calls), regardless of `min_calls`.
//! - A half-open breaker that gets no calls stays half-open. Its first probe then restarts
//!   `half_open_limit`.
//! - An open breaker becomes half-open on time, even if no calls arrive.
//! - `reset` cancels the breaker's timers.
//! - A growing wait is rounded once, not at every step. Starting at 500 ms with a multiplier of
//!   1.5, the fifth wait is 2,531 ms.
//! - The rate limiter rejects an attempt at once if it cannot grant the permits in time.
//! - Time comes from the loop's monotonic clock, and the seconds of a time window count from the
//!   breaker's creation.

// From the bottom up: the pure guards, their figures, the call that passes them, and the handles.
mod call;
mod figures;
mod guards;
mod handles;

pub use call::{Call, CallError, Done, StateChange, is_at_most_once};
pub(crate) use call::{Handover, LastOrigin};
pub use figures::{Counts, GuardKind, Latency, Snapshot};
pub use guards::{
    BreakerConfig, BreakerState, BulkheadConfig, Jitter, RateLimiterConfig, RetryConfig,
    WindowCounts,
};
pub use handles::{
    Breaker, Bulkhead, Guard, Policy, PolicyBuilder, RateLimiter, Shedder, snapshots,
};
