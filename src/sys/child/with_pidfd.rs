//! Hearing of a child's exit on Linux.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use crate::sys::{check, descriptor_limit};

/// The program needs its descriptors more than we do, so we take one in this many at most.
const SHARE_OF_DESCRIPTORS: usize = 8;

pub(super) struct ExitWatch {
    _pidfd: OwnedFd,
}

impl ExitWatch {
    /// How many there may be at once.
    pub(super) fn most() -> usize {
        descriptor_limit() / SHARE_OF_DESCRIPTORS
    }

    /// It fails before Linux 5.3, and in some sandboxes.
    pub(super) fn start(registry: &Registry, token: Token, pid: u32) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = check(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) } as libc::c_int)?;
        // SAFETY: it is new, and nothing else owns it. It is always close-on-exec.
        let pidfd = unsafe { OwnedFd::from_raw_fd(fd) };
        registry.register(&mut SourceFd(&fd), token, Interest::READABLE)?;
        Ok(Self { _pidfd: pidfd })
    }
}
