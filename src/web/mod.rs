//! The browser's event loop, without the browser: for a game, a terminal UI or a lesson.
//!
//! A [`Window`] has task queues, frames and idle time. Its [`Node`]s form a tree through which
//! [`Event`]s travel, and which a [`MutationObserver`] can watch. Microtasks and timers are the
//! loop's own. It needs the `web` feature.

mod dispatch;
mod event;
mod frame;
mod idle;
mod idling;
mod listener;
mod mutation;
mod node;
mod records;
mod rendering;
mod scheduled;
mod scheduler;
mod tasks;
mod tree;
mod window;

pub use event::Event;
pub use frame::RenderHook;
pub use idling::IdleDeadline;
pub use listener::{Listener, ListenerOptions};
pub use mutation::{Mutation, MutationObserver};
pub use node::{Node, Reach};
pub use rendering::{Frame, RenderStep};
pub use scheduled::Scheduled;
pub use tasks::Priority;
pub use window::Window;

use std::panic::Location;

use crate::{Error, ErrorKind, Failure, Loop};

/// Fails the current scope for going past a limit, as the loop's own queues do.
#[track_caller]
fn overflow(lp: &mut Loop, subject: &str, limit: usize) {
    let error = Error::new(ErrorKind::QueueFull, "add to", subject)
        .detail(format_args!("the limit is {limit}"));
    let failure = Failure::at(Location::caller(), error);
    lp.scope().run(lp, |_| Err(failure));
}
