//! Runs the examples as their users would.

#[path = "../support/mod.rs"]
mod support;

mod cascade;
mod kv;
mod program;
mod servers;
mod services;
