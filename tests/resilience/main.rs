//! Policies and their guards, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod attempts;
mod breaker;
mod bulkhead;
mod judging;
mod kit;
mod limits;
mod memory;
mod monitoring;
mod policy;
mod property;
mod retry;
mod sockets;
mod timeouts;
