//! Moving bytes from a socket, or from [frozen](super::frozen) memory, to a socket without a copy.
//!
//! They pass through a pipe, by Linux's `splice`. Other systems open no conduit, and so copy.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use platform::{open_pipe, splice, splice_memory};

use super::signals::without_sigpipe;
use super::uninterrupted;
use crate::locking::lock;

/// For the whole process, so that several fit in their user's quota. Once a user's pipes have 64 MiB
/// of room, Linux makes all new ones tiny.
const MOST_OPEN: usize = 16;
const MOST_SPARE: usize = 8;
/// After the system has refused a pipe, it is not asked again for so many tries.
const TRIES_TO_SKIP: usize = 1000;

static OPEN: AtomicUsize = AtomicUsize::new(0);
static SKIPS_LEFT: AtomicUsize = AtomicUsize::new(0);
static SPARES: Mutex<Weak<Spares>> = Mutex::new(Weak::new());

struct Pipe {
    outlet: io::PipeReader,
    inlet: io::PipeWriter,
}

impl Pipe {
    fn open() -> Option<Self> {
        let take_place = |open| (open < MOST_OPEN).then_some(open + 1);
        let is_skipped = SKIPS_LEFT.try_update(Relaxed, Relaxed, |it| it.checked_sub(1)).is_ok();
        if is_skipped || OPEN.try_update(Relaxed, Relaxed, take_place).is_err() {
            return None;
        }
        let Ok((outlet, inlet)) = open_pipe() else {
            OPEN.fetch_sub(1, Relaxed);
            SKIPS_LEFT.store(TRIES_TO_SKIP, Relaxed);
            return None;
        };
        Some(Self { outlet, inlet })
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

/// Empty pipes, since making one costs a tenth of sending it full. They are kept while any conduit,
/// or any stream that has sent one, holds this.
pub(crate) struct Spares {
    /// A forked child must not share them with its parent.
    process: u32,
    pipes: Mutex<Vec<Pipe>>,
}

impl Spares {
    pub(crate) fn get() -> Arc<Self> {
        let (mut latest, process) = (lock(&SPARES), process::id());
        latest.upgrade().filter(|it| it.process == process).unwrap_or_else(|| {
            let new = Arc::new(Self { process, pipes: Mutex::default() });
            *latest = Arc::downgrade(&new);
            new
        })
    }
}

pub(crate) struct Conduit {
    /// Only the drop takes it.
    pipe: Option<Pipe>,
    held: usize,
    spares: Arc<Spares>,
}

impl Conduit {
    /// `None` if the system has no such thing, or none is left.
    pub(crate) fn open() -> Option<Self> {
        let spares = Spares::get();
        let spare = lock(&spares.pipes).pop();
        Some(Self { pipe: Some(spare.or_else(Pipe::open)?), held: 0, spares })
    }

    fn pipe(&self) -> &Pipe {
        self.pipe.as_ref().expect("it has not been dropped")
    }

    pub(crate) fn len(&self) -> usize {
        self.held
    }

    /// Points to as many of the bytes as it has room for. They must be frozen, and it must be empty.
    pub(crate) fn holding(mut self, bytes: &[u8]) -> Option<Self> {
        self.held = uninterrupted(|| splice_memory(bytes, self.pipe().inlet.as_fd())).ok()?;
        Some(self)
    }

    /// Zero means only that nothing can be had in this way. A read tells why.
    pub(super) fn receive(&mut self, socket: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
        let count = uninterrupted(|| splice(socket, self.pipe().inlet.as_fd(), most))?;
        self.held += count;
        Ok(count)
    }

    pub(super) fn send(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        let send = || uninterrupted(|| splice(self.pipe().outlet.as_fd(), socket, self.held));
        let count = without_sigpipe(socket, send)?;
        self.held -= count;
        Ok(count)
    }
}

impl Drop for Conduit {
    fn drop(&mut self) {
        let mut pipes = lock(&self.spares.pipes);
        if self.held == 0 && pipes.len() < MOST_SPARE {
            pipes.extend(self.pipe.take());
        }
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
    use std::{io, ptr};

    use crate::sys::{check, descriptor_limit};

    /// The most that Linux allows a pipe by default.
    const CAPACITY: libc::c_int = 1024 * 1024;
    /// Clients need descriptors more. So there are no pipes under a lower limit, or past half of any.
    const FEWEST_DESCRIPTORS: usize = 1024;

    pub(super) fn open_pipe() -> io::Result<(io::PipeReader, io::PipeWriter)> {
        let pipe = io::pipe()?;
        // The system gives out the lowest number that is free.
        if descriptor_limit() < FEWEST_DESCRIPTORS.max(2 * pipe.1.as_raw_fd() as usize) {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        // SAFETY: this command takes an integer.
        check(unsafe { libc::fcntl(pipe.1.as_raw_fd(), libc::F_SETPIPE_SZ, CAPACITY) })?;
        // A sandbox may refuse the call. Later, that could not be told from a socket's own error.
        splice(pipe.0.as_fd(), pipe.1.as_fd(), 0)?;
        Ok(pipe)
    }

    /// It never waits for the pipe.
    pub(super) fn splice(
        from: BorrowedFd<'_>,
        to: BorrowedFd<'_>,
        most: usize,
    ) -> io::Result<usize> {
        let (from, to, none) = (from.as_raw_fd(), to.as_raw_fd(), ptr::null_mut());
        // SAFETY: no memory is passed.
        let count = unsafe { libc::splice(from, none, to, none, most, libc::SPLICE_F_NONBLOCK) };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }

    pub(super) fn splice_memory(bytes: &[u8], inlet: BorrowedFd<'_>) -> io::Result<usize> {
        let run = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        // SAFETY: `run` describes `bytes`, which the writing end of a pipe only reads.
        let count = unsafe { libc::vmsplice(inlet.as_raw_fd(), &run, 1, libc::SPLICE_F_NONBLOCK) };
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::os::fd::BorrowedFd;

    pub(super) fn open_pipe() -> io::Result<(io::PipeReader, io::PipeWriter)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn splice(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn splice_memory(_: &[u8], _: BorrowedFd<'_>) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
