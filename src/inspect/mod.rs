//! Seeing into a loop: why it is running, who blocked it, and what led here.
//!
//! All of it works in release builds, and names lines in your source.
//!
//! | Question | Answer |
//! |---|---|
//! | Why does it not exit? | [`why_running`], [`handles`], [`assert_nothing_left`] |
//! | What led to this failure? | [`Chain`] |
//! | Who is blocking it? | [`Watchdog`] |
//! | Where does the time go? | [`Health`], [`Accounts`], [`Timeline`] |
//! | Why did the callbacks run in this order? | [`Explanation`] |
//! | Can one client slow all the others? | [`PoisonSearch`], [`Budget`] |
//!
//! The instruments are off until their `start`, which may be called at any time and begins afresh.
//! They belong to the loop, not to a scope, and neither wake it nor keep it alive.
//!
//! ```
//! use phaseloop::Loop;
//! use phaseloop::inspect::{self, Chain, Health, Watchdog};
//! use std::time::Duration;
//!
//! let lp = &mut Loop::new()?;
//! Chain::start(lp, 16)?;
//! Health::start(lp);
//! Watchdog::new(Duration::from_millis(100)).start(lp)?;
//! lp.set_interval(Duration::from_secs(1), |_, _| {});
//! println!("{}", inspect::why_running(lp));
//! # Ok::<(), phaseloop::Error>(())
//! ```

mod alive;
mod bans;
mod budget;
mod client;
mod control;
mod explanation;
mod inspector;
mod instruments;
mod interpreter;
pub(crate) mod listing;
#[cfg(feature = "prometheus")]
mod metrics;
mod nesting;
mod poison;
mod records;
mod refusal;
mod site;
mod steps;
mod watchdog;

pub use alive::{
    HandleGroup, HandleReport, WhyRunning, assert_nothing_left, handles, why_running,
    why_running_on_signal,
};
pub use budget::Budget;
pub use explanation::Explanation;
pub use instruments::Timeline;
pub use interpreter::Interpreter;
#[cfg(feature = "prometheus")]
pub use metrics::{Metrics, prometheus};
pub use poison::{Findings, Growth, Poison, PoisonSearch};
pub use records::{
    Accounts, ConnectionUsage, Health, Lag, PhaseUsage, SiteUsage, Stall, StallStage, Usage,
};
pub use steps::StackFrame;
pub use watchdog::Watchdog;

pub use crate::chain::{Chain, Step};
pub use crate::report::dropped_reports;
pub use crate::runtime::Details;
