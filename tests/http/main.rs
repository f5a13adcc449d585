//! The HTTP server and client, over loopback and on the virtual clock.

mod bad_input;
mod client;
mod failures;
mod fields;
mod finishing;
mod futures;
mod guarded;
#[cfg(feature = "tls")]
#[allow(dead_code, reason = "its server is for the tests of bare TLS")]
#[path = "../tls/identity.rs"]
mod identity;
mod kit;
mod late_readers;
mod lifecycle;
mod limits;
mod pooling;
mod replies;
#[cfg(feature = "sim")]
mod simulated;
mod splitting;
mod streaming;
#[path = "../support/mod.rs"]
mod support;
#[cfg(feature = "tls")]
mod tls;
mod uploads;
