//! A run as steps, each with the call stack and the contents of every queue.

mod catalogue;
mod changes;
mod record;
mod recorder;
mod survey;

pub(super) use catalogue::Narrator;
pub use record::StackFrame;
pub(super) use record::{Event, Queue, Recording, Step, Waiting, Work, WorkId};
pub(super) use recorder::Recorder;
