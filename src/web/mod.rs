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

use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::runtime::Loop;

/// Fails the current scope for going past a limit, as the loop's own queues do.
fn overflow(lp: &mut Loop, site: Site, subject: &str, limit: usize) {
    let error = Error::new(ErrorKind::QueueFull, "add to", subject)
        .detail(format_args!("the limit is {limit}"));
    lp.invoke_in(lp.scope(), site, |_| Err(Failure::at(site, error)));
}
