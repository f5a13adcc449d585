//! The loop: its phases, queues, timers, handle table and scopes.
//!
//! Each piece of state has one owner: `registry`, `time`, `reactor`, `queues` or `dispatch`. They
//! know the loop only as a type parameter. `event_loop` puts them side by side, and the other files
//! combine them, from `guard` at the bottom to `turn` at the top. Handle types plug in through [`Kind`].

mod buffers;
mod builder;
mod dispatch;
mod entries;
mod event_loop;
mod faults;
mod guard;
mod id;
mod invoke;
mod job;
mod operation;
mod phase;
mod phases;
mod poll;
mod queues;
mod reactor;
mod registry;
mod scheduling;
mod scope;
mod serving;
#[cfg(feature = "sim")]
mod simulated;
mod stopping;
mod time;
mod token;
mod turn;
mod verbs;
mod write_queue;

pub(crate) use buffers::{Buffers, ReadBuffer, WORTH_SHARING, read_window};
pub use builder::LoopBuilder;
#[cfg(feature = "tracing")]
pub(crate) use dispatch::Ambient;
pub(crate) use dispatch::{Admission, Mark, Observer, Trigger};
pub(crate) use event_loop::Kind;
pub use event_loop::Loop;
pub(crate) use guard::{Call, Callee, Part};
pub use id::{Exit, Scope};
pub(crate) use id::{Id, ScopeKey, Serial};
pub use job::Outcome;
pub(crate) use job::{CallResult, Handler, Job, Sealed, Ticket};
pub(crate) use operation::Operation;
pub use phase::{Phase, RunMode};
pub(crate) use queues::{Lane, Queued, Watch};
pub(crate) use reactor::{Bell, Notice, Notices, Port, Source};
pub use registry::Details;
pub(crate) use registry::{
    Activity, Bond, Entry, Fall, Host, Life, Loss, Manner, Object, Rhythm, Role, Status,
};
pub use scheduling::Immediate;
pub use token::DropToken;
pub use verbs::Handle;
pub(crate) use verbs::handle_verbs;
pub(crate) use write_queue::{Front, Piece, WriteQueue};
