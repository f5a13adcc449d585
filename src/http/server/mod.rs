//! The server: it makes the calls that the protocol's server side asks for, and calls the handler.

mod budget;
mod connection;
mod exchange;
mod handler;
#[cfg(feature = "http2")]
mod http2;
mod listening;
mod receiving;
mod replying;
mod responder;
mod service;
mod status;

pub use listening::Server;
pub use responder::{Interim, Responder};
