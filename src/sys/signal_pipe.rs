//! Turning a signal into an event.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use super::handler::{Duty, Task};
use super::signals::Signal;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Watch,
    /// See [`Task::ShutDown`].
    ShutDown,
}

/// Becomes readable when its signal arrives. It serves one signal, so a full buffer loses only
/// repeats.
pub(crate) struct SignalPipe {
    // Declared first, so that it is dropped before the descriptor that the handler writes to.
    _duty: Duty,
    _notifier: UnixStream,
    arrivals: UnixStream,
}

impl SignalPipe {
    pub(crate) fn open(signal: Signal, purpose: Purpose) -> io::Result<Self> {
        if !signal.is_watchable() {
            let why = "this signal cannot be watched";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let (arrivals, notifier) = UnixStream::pair()?;
        arrivals.set_nonblocking(true)?;
        notifier.set_nonblocking(true)?;
        let task = if purpose == Purpose::Watch { Task::Wake } else { Task::ShutDown };
        let duty = Duty::new(signal, task(notifier.as_raw_fd()))?;
        Ok(Self { _duty: duty, _notifier: notifier, arrivals })
    }

    /// Whether the signal has arrived since the last call. One call reads a bounded amount.
    pub(crate) fn take_arrivals(&mut self) -> bool {
        self.arrivals.read(&mut [0; 4096]).is_ok_and(|count| count > 0)
    }
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.arrivals.as_fd()
    }
}
