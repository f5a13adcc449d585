//! Async Rust's libraries on the loop. No test here has a tokio runtime.

#[path = "../support/mod.rs"]
mod support;

mod codecs;
mod hyper;
mod io;
mod tower;
mod tracing;

use phaseloop::task::Task;
use phaseloop::{Failure, Loop};

/// Runs a future to its end, which must come.
#[track_caller]
fn complete(lp: &mut Loop, body: impl AsyncFnOnce(&Task) -> Result<(), Failure> + 'static) {
    let ended = support::Slot::new();
    lp.spawn_then(body, ended.callback());
    lp.run().unwrap();
    ended.take().unwrap();
}
