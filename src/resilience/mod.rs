//! Keeps a slow or failing dependency from taking a service down.
//!
//! A [`Policy`] guards the calls to one dependency. Each attempt runs in a [`Scope`](crate::Scope)
//! of its own, so a timeout really stops the work: its sockets close and its callbacks never run.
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
//! A [`Breaker`], [`Bulkhead`], [`RateLimiter`] or [`Shedder`] also works alone, with the same
//! `attempt` method, and policies can share one. None of these handles keeps the loop alive.
//! Closing one refuses new calls, and lets those that have started run to their end.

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
