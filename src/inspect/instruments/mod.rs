//! The instruments. Each is told what happened, and none touches the loop.

mod causes;
mod lag;
mod ledger;
mod timeline;
#[cfg(feature = "trace-json")]
mod trace_json;
mod vitals;
mod watch;

pub(super) use causes::{Cause, Causes};
pub(super) use ledger::Ledger;
pub use timeline::Timeline;
pub(super) use vitals::Vitals;
pub(super) use watch::{StallHook, Watch};
