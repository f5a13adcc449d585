//! Starting, signalling and reaping child processes.

mod exits;
mod pipe;
mod process;
mod reaper;
mod spawn;
#[cfg(not(target_os = "linux"))]
mod with_kqueue;
#[cfg(target_os = "linux")]
mod with_pidfd;

pub(crate) use pipe::read_waiting;
pub(crate) use process::Process;
pub(crate) use reaper::Hold;
pub(crate) use spawn::spawn;
