//! The guards' logic. Each is told the time and what happened, and knows nothing of the loop.

mod backoff;
mod breaker;
mod checks;
mod lag;
mod ledger;
mod retry;
mod slots;
mod verdict;

pub use breaker::{BreakerConfig, BreakerState, WindowCounts};
pub(super) use breaker::{Machine, Permit};
pub(super) use checks::{Flaw, require};
pub(super) use lag::LagMeter;
pub use ledger::RateLimiterConfig;
pub(super) use ledger::{Booking, Ledger};
pub(super) use retry::{Advice, Budget};
pub use retry::{Jitter, RetryConfig};
pub use slots::BulkheadConfig;
pub(super) use slots::{Admission, Slots, Ticket};
pub(super) use verdict::Verdict;
