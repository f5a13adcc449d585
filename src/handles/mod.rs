//! The handle types that need nothing but the runtime.

mod callback;
mod channel;
mod custom;
mod fd_watcher;
mod join;
mod remote;
mod state;
mod timer;
mod watcher;

pub use callback::Callback;
pub use channel::{Channel, Sender};
pub use custom::{Closing, Custom, HandleKind, Role};
pub use fd_watcher::{Direction, FdWatcher};
pub use join::{Join, TryJoin};
pub use remote::Remote;
pub use state::State;
pub use timer::{Repeat, Timeout, Timer};
pub use watcher::{Check, Idle, Prepare};
