//! The loop itself: phases, timers, handles, scopes and failures.

#[path = "../support/mod.rs"]
mod support;

mod callbacks;
mod drops;
mod extending;
mod failures;
mod finishing;
mod handles;
mod helpers;
mod joins;
mod limits;
mod phases;
mod polling;
#[cfg(target_os = "linux")]
mod process_wide;
mod random_scopes;
mod random_timers;
mod restless;
mod return_forms;
mod scope_deadlines;
mod scope_drain;
mod scopes;
mod sharing;
mod threads;
mod timers;
