//! Sharing standard error between a thread that may wait for room and threads that may not.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::Duration;

use super::readiness::{Direction, await_ready};
use super::{check, uninterrupted};
use crate::locking;

/// Held from finding room to using it.
static ROOM: Mutex<()> = Mutex::new(());

/// Calls `write`, which should write little, unless that would block.
pub(crate) fn if_stderr_has_room<T>(write: impl FnOnce() -> T) -> Option<T> {
    let _room = locking::lock(&ROOM);
    let found = await_ready(io::stderr().as_fd(), Direction::Out, None, Some(Duration::ZERO));
    found.is_ok().then(write)
}

/// It waits for room without keeping anyone else from asking.
pub(crate) fn write_stderr(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        await_ready(io::stderr().as_fd(), Direction::Out, None, None)?;
        // Not through std, whose lock a panic hook may take while it holds the room.
        let write = || {
            let (start, length) = (bytes.as_ptr().cast(), bytes.len().min(libc::PIPE_BUF));
            // SAFETY: that many bytes are valid to read.
            check(unsafe { libc::write(libc::STDERR_FILENO, start, length) } as libc::c_int)
        };
        match if_stderr_has_room(|| uninterrupted(write)) {
            Some(Ok(count)) => bytes = &bytes[count as usize..],
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
