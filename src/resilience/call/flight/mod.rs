//! A call in flight: it makes the calls on the loop that its course and its attempts ask for.

mod answering;
mod ending;
mod launching;
mod record;
mod reporting;
mod starting;

pub(super) use record::{Flight, Order};
