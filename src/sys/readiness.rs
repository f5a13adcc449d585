//! Waiting for one descriptor, outside the loop's poller.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;
use std::{io, ptr};

use super::{check, uninterrupted};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    In,
    Out,
}

/// Fails with `TimedOut` after `limit`, and with `ConnectionAborted` when `interrupt` is readable.
pub(super) fn await_ready(
    fd: BorrowedFd<'_>,
    direction: Direction,
    interrupt: Option<BorrowedFd<'_>>,
    limit: Option<Duration>,
) -> io::Result<()> {
    let (fd, interrupt) = (fd.as_raw_fd(), interrupt.map_or(-1, |fd| fd.as_raw_fd()));
    let events = if direction == Direction::In { libc::POLLIN } else { libc::POLLOUT };
    let mut watched = [(fd, events), (interrupt, libc::POLLIN)].map(|(fd, events)| libc::pollfd {
        fd,
        events,
        revents: 0,
    });
    let millis = limit.and_then(|limit| limit.as_millis().try_into().ok()).unwrap_or(-1);
    // SAFETY: `watched` holds as many entries as the call is told.
    uninterrupted(|| check(unsafe { libc::poll(watched.as_mut_ptr(), 2, millis) }))?;
    // macOS's `poll` says this of every device. `select` has no room for high numbers.
    let is_refused = watched[0].revents & libc::POLLNVAL != 0;
    let ready = if is_refused && (fd.max(interrupt) as usize) < libc::FD_SETSIZE {
        uninterrupted(|| select(fd, direction, interrupt, millis))?
    } else {
        watched.map(|it| it.revents != 0)
    };
    match ready {
        [_, true] => Err(io::ErrorKind::ConnectionAborted.into()),
        [true, _] => Ok(()),
        _ => Err(io::ErrorKind::TimedOut.into()),
    }
}

/// Both numbers are below `FD_SETSIZE`. A negative `interrupt` or `millis` is none.
fn select(fd: RawFd, way: Direction, interrupt: RawFd, millis: i32) -> io::Result<[bool; 2]> {
    // SAFETY: all zeroes is an empty set.
    let mut sets: [libc::fd_set; 2] = unsafe { MaybeUninit::zeroed().assume_init() };
    let watched = [(fd, way as usize), (interrupt, Direction::In as usize)];
    for (fd, set) in watched.into_iter().filter(|&(fd, _)| fd >= 0) {
        // SAFETY: the number fits in the set.
        unsafe { libc::FD_SET(fd, &raw mut sets[set]) };
    }
    let mut time =
        libc::timeval { tv_sec: (millis / 1000).into(), tv_usec: (millis % 1000 * 1000) as _ };
    let limit = if millis < 0 { ptr::null_mut() } else { &raw mut time };
    let [reads, writes] = &mut sets;
    // SAFETY: the sets and the time are valid, and the rest may be null.
    check(unsafe { libc::select(fd.max(interrupt) + 1, reads, writes, ptr::null_mut(), limit) })?;
    // SAFETY: the number fits in the set.
    Ok(watched.map(|(fd, set)| fd >= 0 && unsafe { libc::FD_ISSET(fd, &raw const sets[set]) }))
}
