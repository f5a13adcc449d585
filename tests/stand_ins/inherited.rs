//! Telling an inherited listener from a connection, with macOS's answers.

use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};

use libc::{c_int, c_void, sockaddr, socklen_t};
use phaseloop::{Inherited, InheritedSocket};

use crate::kit::*;
use crate::{os, set_errno};

/// As on macOS, it does not know `SO_ACCEPTCONN`.
#[unsafe(no_mangle)]
unsafe extern "C" fn getsockopt(
    fd: c_int,
    level: c_int,
    option: c_int,
    value: *mut c_void,
    size: *mut socklen_t,
) -> c_int {
    if (level, option) == (libc::SOL_SOCKET, libc::SO_ACCEPTCONN) {
        set_errno(libc::ENOPROTOOPT);
        return -1;
    }
    // SAFETY: the caller meets the conditions of `getsockopt`.
    unsafe { libc::syscall(libc::SYS_getsockopt, fd, level, option, value, size) as c_int }
}

/// As on macOS, it gives `EINVAL` for a socket that can neither send nor receive any more.
#[unsafe(no_mangle)]
unsafe extern "C" fn getpeername(fd: c_int, address: *mut sockaddr, size: *mut socklen_t) -> c_int {
    let mut entry = libc::pollfd { fd, events: 0, revents: 0 };
    // SAFETY: `entry` is one valid `pollfd`.
    if unsafe { libc::poll(&raw mut entry, 1, 0) } == 1 && entry.revents & libc::POLLHUP != 0 {
        set_errno(libc::EINVAL);
        return -1;
    }
    // SAFETY: the caller meets the conditions of `getpeername`.
    unsafe { libc::syscall(libc::SYS_getpeername, fd, address, size) as c_int }
}

#[test]
fn a_listener_is_told_from_a_connection_where_the_system_will_not_say() {
    let process = subject(|| {
        let Inherited { name, socket, .. } = Inherited::take_all().unwrap().remove(0);
        assert_eq!(matches!(socket, InheritedSocket::Tcp(_)), name.unwrap() == "listener");
    });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let reset = connect();
    let peer = socket2::Socket::from(listener.accept().unwrap().0);
    peer.set_linger(Some(ms(0))).unwrap();
    drop(peer);
    assert!(os::is_readable(reset.as_raw_fd(), PATIENCE));
    let sockets: [(_, OwnedFd); 3] = [
        ("reset", reset.into()),
        ("open", connect().into()),
        ("listener", listener.try_clone().unwrap().into()),
    ];
    for (name, socket) in sockets {
        let script = format!(
            "export LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES={name}; exec \"$@\" 3<&0 </dev/null"
        );
        assert!(
            through_shell(&process, &script).stdin(socket).status().unwrap().success(),
            "{name}"
        );
    }
}
