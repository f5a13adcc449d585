//! Counting and timing what passes a guard.

mod histogram;
mod monitor;
mod snapshot;

pub(super) use histogram::Sample;
pub(super) use monitor::{Gauge, Monitor};
pub use snapshot::{Counts, GuardKind, Latency, Snapshot};
