//! Everything that differs between systems, and the only user of mio, socket2 and libc.
//!
//! A platform provides a monotonic [`Clock`] and a [`Driver`]: an edge-triggered poller, and the
//! sockets that report to it. The rest of the crate sees only the traits in [`seam`] and
//! [`makers`], so a simulated network can stand where the operating system does.

#[cfg(not(any(target_os = "linux", target_os = "macos", target_os = "freebsd")))]
compile_error!("phaseloop supports epoll on Linux, and kqueue on macOS and FreeBSD");

mod activation;
mod any_transport;
mod child;
mod clock;
mod conduit;
mod datagram;
mod device;
mod driver;
mod frozen;
mod handler;
#[cfg(feature = "watch")]
mod inodes;
mod listener;
mod loan;
mod makers;
mod poller;
mod precise_wait;
mod readiness;
mod resolver;
mod seam;
mod signal_pipe;
mod signals;
mod socket;
mod stderr;
mod terminal;

use std::io;

pub(crate) use activation::{Inherited, InheritedKind, take_inherited};
pub(crate) use any_transport::AnyTransport;
pub(crate) use child::{Hold, Process, read_waiting, spawn};
#[cfg(feature = "sim")]
pub(crate) use clock::VirtualTime;
pub(crate) use clock::{Clock, thread_time};
pub(crate) use conduit::{Conduit, Spares};
pub(crate) use device::{BlockingIo, Classified, Interrupter, Route};
pub(crate) use driver::OsDriver;
pub(crate) use frozen::{freeze, is_frozen};
#[cfg(feature = "watch")]
pub(crate) use inodes::{InodeWatches, watch_inodes};
pub(crate) use loan::{borrow_lent, lend};
pub(crate) use makers::{Acceptor, Driver};
pub(crate) use resolver::resolve;
pub(crate) use seam::*;
pub use seam::{Membership, UdpOption};
pub(crate) use signal_pipe::{Purpose, SignalPipe};
pub use signals::Signal;
pub(crate) use stderr::{if_stderr_has_room, write_stderr};
pub(crate) use terminal::Terminal;
pub use terminal::WindowSize;

/// Whether the process or the system is out of file descriptors.
pub(crate) fn is_descriptor_limit(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Whether the kernel is short of buffers. That passes, but no event says when.
pub(crate) fn is_buffer_shortage(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOBUFS)
}

pub(crate) fn is_oversized_datagram(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EMSGSIZE)
}

/// glibc keeps the pages between the small blocks that are still in use, unless it is asked.
pub(crate) fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointers, and touches only memory that has been freed.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has `last` called when `main` returns, or at `process::exit`.
pub(crate) fn at_exit(last: extern "C" fn()) {
    // SAFETY: the function lives as long as the process.
    unsafe { libc::atexit(last) };
}

fn descriptor_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) };
    limit.rlim_cur as usize
}

fn errno() -> *mut libc::c_int {
    cfg_select! {
        // SAFETY: the call has no conditions.
        target_os = "linux" => unsafe { libc::__errno_location() },
        // SAFETY: likewise.
        _ => unsafe { libc::__error() },
    }
}

/// Turns a system call's -1 into its error.
fn check(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// Makes a system call again for as long as a signal interrupts it.
#[inline(always)]
fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
