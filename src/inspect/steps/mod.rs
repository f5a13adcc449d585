//! A run as steps, each with the call stack and the contents of every queue.

mod changes;
mod record;
mod recorder;
mod survey;

pub use record::StackFrame;
pub(super) use record::{Contents, Event, Queue, Recording, Step, Waiting, WorkId};
pub(super) use recorder::{Narrator, Recorder};
