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

mod attempt;
mod backoff;
mod breaker;
mod bulkhead;
mod call;
mod done;
mod error;
mod flight;
mod guard;
mod histogram;
mod limiter;
mod monitor;
mod observed;
mod passage;
mod policy;
mod retry;
mod scopes;
mod shedder;
mod snapshot;

pub use breaker::{Breaker, BreakerConfig, BreakerState, StateChange, WindowCounts};
pub use bulkhead::{Bulkhead, BulkheadConfig};
pub use call::{Call, Guard};
pub use done::Done;
pub use error::CallError;
pub use limiter::{RateLimiter, RateLimiterConfig};
pub use policy::{Policy, PolicyBuilder};
pub use retry::{Jitter, RetryConfig};
pub use shedder::Shedder;
pub use snapshot::{Counts, GuardKind, Latency, Snapshot, snapshots};
