//! [`Stream`]: one handle for every kind of byte stream.
//!
//! `machine` decides, without I/O. `connection` keeps it with the transport and the callbacks, and
//! `driver` makes the calls. The other files are the methods that users and higher floors call.

mod connection;
mod decoder;
mod driver;
mod frozen;
mod layer;
mod machine;
mod reader;

mod handle;
mod pipe;
mod pulling;
mod reading;
mod writing;

pub use connection::Stream;
pub(crate) use connection::{Origin, Pulled};
pub(crate) use decoder::Chunks;
#[cfg(feature = "tokio-util")]
pub(crate) use decoder::DEFAULT_MESSAGE_LIMIT;
pub use decoder::{Decoded, Decoder, Frames, Lines};
pub use frozen::freeze;
pub use layer::{Layer, Wire};
pub use machine::StreamTimeout;
