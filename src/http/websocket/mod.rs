//! WebSocket servers and clients, on the tungstenite crate. It needs the `websocket` feature.
//!
//! [`WebSocket`] is the handle, and [`Options`] has its limits and the rules of its handshake.

mod driver;
mod frames;
mod handle;
mod handshake;
mod inbox;
mod message;
mod options;
mod tandem;

pub use handle::WebSocket;
pub use message::{Close, Message};
pub use options::Options;
