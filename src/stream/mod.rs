//! [`Stream`]: one handle for every kind of byte stream.
//!
//! `machine` decides, without I/O. `connection` keeps it with the transport and the callbacks, and
//! `driver` makes the calls. The other files are the methods that users and higher floors call.

mod connection;
mod driver;
mod layer;
mod machine;

mod handle;
mod pipe;
mod reading;
mod writing;

pub use connection::Stream;
pub(crate) use connection::{Origin, Pulled};
pub use layer::{Layer, Wire};
#[cfg(feature = "http")]
pub(crate) use machine::Consumer;
pub(crate) use machine::Framing;
pub use machine::StreamTimeout;
