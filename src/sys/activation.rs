//! Listening sockets that a service manager passed to this process.
//!
//! listenfd removes variables from the environment, which is unsound once there are threads. It also
//! ignores `LISTEN_FDNAMES`, trusts the count, and takes any stream socket for a listener.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, process};

use socket2::{SockRef, Type};

use super::check;

const FIRST_FD: RawFd = 3;

pub(crate) struct Inherited {
    pub(crate) fd: OwnedFd,
    pub(crate) name: Option<String>,
    pub(crate) kind: InheritedKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InheritedKind {
    TcpListener,
    UnixListener,
    Udp,
    Other,
}

/// Only the first call gets them, so that each descriptor has one owner.
pub(crate) fn take_inherited() -> io::Result<Vec<Inherited>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    let is_for_us = env::var("LISTEN_PID").is_ok_and(|pid| pid.trim().parse() == Ok(process::id()));
    let Some(count) = env::var("LISTEN_FDS").ok().filter(|_| is_for_us) else {
        return Ok(Vec::new());
    };
    let invalid = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
    let count: u16 = count
        .trim()
        .parse()
        .map_err(|_| invalid(format!("LISTEN_FDS is {count:?}, not a count")))?;
    let fds = FIRST_FD..FIRST_FD + RawFd::from(count);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Ok(Vec::new());
    }
    for fd in fds.clone() {
        // What this process opened itself is close-on-exec, and what it inherited cannot be.
        // SAFETY: this command takes no argument.
        if !check(unsafe { libc::fcntl(fd, libc::F_GETFD) })
            .is_ok_and(|flags| flags & libc::FD_CLOEXEC == 0)
        {
            return Err(invalid(format!(
                "LISTEN_FDS is {count}, but descriptor {fd} was not inherited"
            )));
        }
    }
    let names = env::var("LISTEN_FDNAMES").ok();
    let mut names = names.iter().flat_map(|names| names.split(':'));
    fds.map(|fd| {
        // SAFETY: this command takes an integer.
        check(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        // SAFETY: it is open, the protocol gives it to this process, and `TAKEN` gives it out once.
        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
        let kind = kind_of(std::os::fd::AsFd::as_fd(&fd)).unwrap_or(InheritedKind::Other);
        Ok(Inherited { fd, name: names.next().map(str::to_owned), kind })
    })
    .collect()
}

fn kind_of(fd: BorrowedFd<'_>) -> io::Result<InheritedKind> {
    let socket = SockRef::from(&fd);
    let (address, kind) = (socket.local_addr()?, socket.r#type()?);
    let is_listener = kind == Type::STREAM && is_listening(&socket)?;
    Ok(match address.as_socket() {
        Some(_) if is_listener => InheritedKind::TcpListener,
        Some(_) if kind == Type::DGRAM => InheritedKind::Udp,
        None if is_listener && address.is_unix() => InheritedKind::UnixListener,
        _ => InheritedKind::Other,
    })
}

fn is_listening(socket: &SockRef<'_>) -> io::Result<bool> {
    let mut accepts: libc::c_int = 0;
    let mut size = size_of_val(&accepts) as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), (&raw mut accepts).cast());
    // SAFETY: `value` is valid to write for `size` bytes.
    let status = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_ACCEPTCONN, value, &raw mut size)
    };
    match check(status) {
        // macOS will not say. There a connection has a peer, or gives `EINVAL` once it is over.
        Err(error) if error.raw_os_error() == Some(libc::ENOPROTOOPT) => {
            Ok(socket.peer_addr().is_err_and(|error| error.kind() == io::ErrorKind::NotConnected))
        }
        answered => answered.map(|_| accepts != 0),
    }
}
