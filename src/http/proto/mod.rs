//! HTTP/1.1 without I/O. Each side takes bytes and the time, and gives events, bytes to send and
//! the next time at which something is due.

pub(super) mod client;
pub(super) mod date;
pub(super) mod pool;
pub(super) mod reply;
pub(super) mod request;
pub(super) mod server;
#[cfg(test)]
mod tests;
pub(super) mod wire;
