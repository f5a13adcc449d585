//! A circuit breaker.

mod config;
mod machine;
mod patience;
mod state;
mod window;

pub use config::BreakerConfig;
pub(crate) use machine::{Machine, Permit};
pub use state::BreakerState;
pub use window::WindowCounts;
