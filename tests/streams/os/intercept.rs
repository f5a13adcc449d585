//! Stands in for four of libc's functions in this test program, to count calls and to give
//! errors that the kernel gives only by accident. Each thread has its own counts and errors.

#![allow(unsafe_code, reason = "it defines C symbols and makes system calls")]

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;

use libc::{c_int, c_long, c_void, sockaddr, socklen_t};

pub(super) struct Call {
    count: Cell<usize>,
    errors: Cell<&'static [c_int]>,
}

thread_local! {
    pub(super) static SEND: Call = const { Call::new() };
    pub(super) static RECV: Call = const { Call::new() };
    /// Only those out of a socket.
    pub(super) static SPLICE: Call = const { Call::new() };
    /// For each send, whether it let its last packet wait.
    pub(super) static HELD_BACK: RefCell<Vec<bool>> = const { RefCell::new(Vec::new()) };
    pub(super) static ACCEPT: Call = const { Call::new() };
}

impl Call {
    const fn new() -> Self {
        Self { count: Cell::new(0), errors: Cell::new(&[]) }
    }

    pub(super) fn take_count(&self) -> usize {
        self.count.take()
    }

    /// The next calls fail with these, one each.
    pub(super) fn fail_with(&self, errors: &'static [c_int]) {
        self.errors.set(errors);
    }

    fn make(&self, real: impl FnOnce() -> c_long) -> c_long {
        self.count.update(|count| count + 1);
        let Some((&error, rest)) = self.errors.get().split_first() else { return real() };
        self.errors.set(rest);
        // SAFETY: the call has no conditions.
        let errno = unsafe { libc::__errno_location() };
        // SAFETY: it points to this thread's `errno`.
        unsafe { *errno = error };
        -1
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn send(fd: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize {
    // SAFETY: the caller meets the conditions of `send`, which is `sendto` without an address.
    let real = || unsafe { libc::sendto(fd, bytes, length, flags, std::ptr::null(), 0) } as c_long;
    HELD_BACK.with_borrow_mut(|all| all.push(flags & libc::MSG_MORE != 0));
    SEND.with(|call| call.make(real)) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn splice(
    from: c_int,
    at: *mut i64,
    to: c_int,
    to_at: *mut i64,
    length: usize,
    flags: u32,
) -> isize {
    // SAFETY: the caller meets the conditions of `splice`.
    let real = || unsafe { libc::syscall(libc::SYS_splice, from, at, to, to_at, length, flags) };
    // SAFETY: the call takes no pointers.
    let is_from_pipe = unsafe { libc::fcntl(from, libc::F_GETPIPE_SZ) } > 0;
    (if is_from_pipe { real() } else { SPLICE.with(|call| call.make(real)) }) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
    let (address, size) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: the caller meets the conditions of `recv`, which is `recvfrom` without an address.
    let real = || unsafe { libc::recvfrom(fd, buffer, length, flags, address, size) } as c_long;
    RECV.with(|call| call.make(real)) as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(
    fd: c_int,
    address: *mut sockaddr,
    size: *mut socklen_t,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller meets the conditions of `accept4`.
    let real = || unsafe { libc::syscall(libc::SYS_accept4, fd, address, size, flags) };
    ACCEPT.with(|call| call.make(real)) as c_int
}

/// Waits for input, or for a client, without running the loop.
pub(super) fn wait_readable(fd: RawFd) {
    let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let patience = crate::support::PATIENCE.as_millis() as c_int;
    // SAFETY: `entry` is one valid `pollfd`.
    assert_eq!(unsafe { libc::poll(&raw mut entry, 1, patience) }, 1);
}
