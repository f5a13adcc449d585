//! The workloads, apart from any loop. Each program in `bin` supplies one loop's side of one.

pub mod arguments;
pub mod channel;
pub mod client;
pub mod cost;
pub mod dispatch;
pub mod echo;
pub mod guard;
pub mod hello;
pub mod lateness;
pub mod random;
pub mod relay;
pub mod responses;
pub mod routes;
pub mod timers;
pub mod tokio_server;
pub mod turns;
