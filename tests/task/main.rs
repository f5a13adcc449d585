//! Futures on the loop.

#[path = "../support/mod.rs"]
mod support;

mod direct;
mod guarded;
mod lifetime;
mod order;
mod serving;
mod spawning;
mod streams;
mod threads;
mod waiting;

/// Runs a future to its end, which must come, and leave nothing behind.
#[track_caller]
fn complete(
    lp: &mut phaseloop::Loop,
    body: impl AsyncFnOnce(&phaseloop::task::Task) -> Result<(), phaseloop::Failure> + 'static,
) {
    support::complete(lp, body);
    assert_eq!(lp.scope_count(), 0, "scopes left");
}
