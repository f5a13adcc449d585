//! Seeing into the loop.

#[allow(dead_code)]
#[path = "../examples/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

mod alive;
mod chains;
mod departed;
mod drops;
mod examples;
mod explaining;
#[cfg(feature = "prometheus")]
mod export;
mod kit;
#[cfg(feature = "web")]
mod nesting;
mod poison;
mod reports;
mod set_up;
mod stalls;
mod timing;
