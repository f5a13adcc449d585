//! Async Rust's libraries on the loop. No test here has a tokio runtime.

#[path = "../support/mod.rs"]
mod support;

#[expect(dead_code, reason = "only its way of serving a connection is tested here")]
#[path = "../../examples/axum_app.rs"]
mod axum_app;

mod codecs;
mod hyper;
mod io;
mod tower;
mod tracing;
