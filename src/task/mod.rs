//! Futures on the loop, for work that takes several steps and for async Rust's libraries.
//!
//! [`Loop::spawn`](crate::Loop::spawn) runs a future in a [`Scope`](crate::Scope) of its own, and
//! lends it a [`Task`], whose methods are the callback APIs in a form that can be awaited.

mod alarm;
mod combining;
mod files;
mod guarded;
mod handle;
#[cfg(feature = "http")]
mod http;
mod incoming;
mod net;
mod reads;
#[cfg(feature = "router")]
mod routes;
mod runner;
mod signal;
mod slot;
mod spawner;
mod spawning;
mod streams;
#[cfg(feature = "websocket")]
mod websocket;
mod work;

#[cfg(feature = "hyper")]
pub(crate) use alarm::Alarm;
pub use handle::{Resume, Task};
pub use incoming::Incoming;
#[cfg(feature = "tower")]
pub(crate) use slot::Slot;
pub use spawner::Spawner;
pub use spawning::JoinHandle;
