//! Emptying a child's pipe without waiting for the loop's next poll.

use std::os::fd::RawFd;

/// Appends what the non-blocking pipe holds now, and no more, however fast its writers are.
pub(crate) fn read_waiting(pipe: RawFd, bytes: &mut Vec<u8>) {
    let mut waiting: libc::c_int = 0;
    // SAFETY: this request writes one integer. If it fails, nothing counts as waiting.
    unsafe { libc::ioctl(pipe, libc::FIONREAD, &raw mut waiting) };
    let mut buffer = vec![0; waiting as usize];
    // SAFETY: the buffer is valid to write for its whole length.
    let count = unsafe { libc::read(pipe, buffer.as_mut_ptr().cast(), buffer.len()) };
    bytes.extend_from_slice(&buffer[..count.max(0) as usize]);
}
