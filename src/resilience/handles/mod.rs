//! The handles that users hold: a policy, and each guard alone.

mod breaker;
mod bulkhead;
mod limiter;
mod listing;
mod policy;
mod shedder;
mod verbs;

pub use breaker::Breaker;
pub use bulkhead::Bulkhead;
pub use limiter::RateLimiter;
pub use listing::snapshots;
pub use policy::{Policy, PolicyBuilder};
pub use shedder::Shedder;
pub use verbs::Guard;
