//! HTTP/2, on the h2 crate. That is polled from the loop's own hooks, with no future around it.
//!
//! A *lane* is what HTTP/2 calls a stream, since that word is taken.

mod engine;
mod heads;
mod lane;
mod outflow;
mod progress;
mod receiving;
mod session;
mod signals;
mod upload;

pub(super) use receiving::serve;
pub(super) use session::Place;
