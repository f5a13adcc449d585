//! A guarded call, which owns its attempts, and the guards as calls share them.

mod attempt;
mod course;
mod describing;
mod done;
mod error;
mod flight;
mod named;
mod passage;
mod plan;
mod rules;
mod scopes;
mod stations;

pub(crate) use attempt::Handover;
pub use describing::Call;
pub use done::Done;
pub(super) use done::SpareClaims;
pub use error::CallError;
pub(crate) use error::LastOrigin;
pub(super) use named::Named;
pub(super) use plan::{Hedge, Plan};
pub use scopes::is_at_most_once;
pub use stations::StateChange;
pub(super) use stations::{BreakerGuard, BulkheadGuard, LimiterGuard, ShedderGuard};
