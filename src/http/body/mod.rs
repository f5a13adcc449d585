//! A streamed body: a bounded pipe from a connection or a writer, to a reader or a connection.

mod handle;
mod incoming;
mod lease;
mod pipe;
mod writer;

pub use handle::Body;
pub(super) use pipe::{Sink, Source};
pub use writer::BodyWriter;

/// The subject of the errors of a body that a server's own client is sending.
pub(super) const REQUEST_BODY: &str = "HTTP request body";
