//! TLS streams, over loopback.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod crowds;
mod handshakes;
mod identity;
mod transfers;
