//! The loop: its phases, queues, timers, handle table and scopes.
//!
//! Each piece of state has one owner: `registry`, `time`, `reactor`, `queues` or `dispatch`. They
//! know the loop only as a type parameter. `event_loop` puts them side by side, and the files
//! after it combine them, up to `turn`. Handle types plug in through [`Kind`].

// What the owners are made of.
mod builder;
mod id;
mod job;
mod outcome;
mod phase;

// The owners.
mod dispatch;
mod queues;
mod reactor;
mod registry;
mod time;

mod event_loop;

// Running users' code, and keeping handles.
mod entries;
mod guard;
mod observing;
mod scheduling;

// Stopping scopes, and what follows each callback.
mod faults;
mod invoke;
mod stopping;

// What users and higher floors call.
mod listing;
mod request;
mod scope;
mod serving;
mod verbs;

// The run.
mod phases;
mod poll;
#[cfg(feature = "sim")]
mod simulated;
mod turn;

pub use builder::LoopBuilder;
pub(crate) use dispatch::{Admission, Mark, Observer, Trigger};
pub(crate) use entries::Parts;
pub(crate) use event_loop::Kind;
pub use event_loop::Loop;
pub(crate) use guard::{Callee, Part};
pub use id::{Exit, Scope};
pub(crate) use id::{Id, ScopeKey, Serial};
pub(crate) use job::{Handler, Ticket};
pub use listing::HandleInfo;
pub use outcome::Outcome;
pub(crate) use outcome::{CallResult, Sealed};
pub use phase::{Phase, RunMode};
pub(crate) use queues::Watch;
pub(crate) use reactor::{Bell, Notice, Notices};
pub use registry::Details;
pub(crate) use registry::{Activity, Bond, Manner, Object, Rhythm, Role};
pub(crate) use request::Request;
pub use scheduling::Immediate;
pub use verbs::Handle;
pub(crate) use verbs::{Movable, generic_handle_traits, handle_verbs};
