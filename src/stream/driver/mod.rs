//! Makes the system calls and the callbacks that the machine asks for. Each file uses those before it.

mod syncing;

mod sending;

mod dialing;
mod receiving;

mod serving;

pub(crate) use dialing::interleave;
pub(super) use serving::STREAM;
