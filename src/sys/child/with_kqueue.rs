//! Hearing of a child's exit on macOS and FreeBSD.

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use mio::{Registry, Token};

use crate::sys::check;

/// The system removes the filter when the child exits, so there is nothing to undo.
pub(super) struct ExitWatch;

impl ExitWatch {
    /// How many there may be at once. They take no descriptors.
    pub(super) fn most() -> usize {
        usize::MAX
    }

    /// It fails with `ESRCH` if the child has begun to exit.
    pub(super) fn start(registry: &Registry, token: Token, pid: u32) -> io::Result<Self> {
        // SAFETY: all zeroes is a valid `kevent`.
        let mut change: libc::kevent = unsafe { MaybeUninit::zeroed().assume_init() };
        change.ident = pid as libc::uintptr_t;
        change.filter = libc::EVFILT_PROC;
        change.flags = libc::EV_ADD | libc::EV_ONESHOT;
        change.fflags = libc::NOTE_EXIT;
        // mio cannot register this filter, but it takes the token of any event from here.
        change.udata = ptr::without_provenance_mut(token.0);
        let (queue, no_events) = (registry.as_raw_fd(), ptr::null_mut());
        // SAFETY: it reads one valid change, and is given no room for events.
        check(unsafe { libc::kevent(queue, &raw const change, 1, no_events, 0, ptr::null()) })?;
        Ok(Self)
    }
}
