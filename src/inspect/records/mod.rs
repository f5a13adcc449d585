//! Plain data: what the instruments are told, and what they report.

mod accounts;
mod health;
mod stall;
mod work;

pub use accounts::{Accounts, ConnectionUsage, SiteUsage, Usage};
pub use health::{Health, Lag, PhaseUsage};
pub use stall::{Stall, StallStage};
pub(super) use work::{DROP, Running, Stretch};
