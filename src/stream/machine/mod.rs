//! A stream's logic, without I/O. It is told what happened, and says what to wait for and to do.

mod input;
mod limits;
mod output;
mod state;
#[cfg(test)]
mod tests;
mod timing;
mod unread;
mod uptake;

pub(super) use input::Next;
pub use limits::StreamTimeout;
pub(super) use output::Refusal;
pub(crate) use state::{Consumer, End, HangUp, Machine, Sending, Stage};
pub(super) use unread::Input;
