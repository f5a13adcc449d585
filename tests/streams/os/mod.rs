//! What depends on the operating system: std sockets, descriptors, files, signals and limits.

mod adoption;
mod connecting;
#[cfg(target_os = "linux")]
mod intercept;
mod process_wide;
mod sockets;
#[cfg(target_os = "linux")]
mod system_calls;
mod unix_paths;
#[cfg(target_os = "linux")]
mod without_copies;

use std::net::{SocketAddr, TcpStream};
use std::os::fd::{BorrowedFd, RawFd};

use phaseloop::{Loop, Stream, TcpListener};
use socket2::{Domain, Socket, Type};

use crate::kit::Slot;
use crate::support::PATIENCE;

/// A duplicate of one of the loop's sockets, to read its options from.
#[allow(unsafe_code, reason = "the loop gives out only the descriptor's number")]
fn inspect(fd: Option<RawFd>) -> Socket {
    // SAFETY: the loop keeps it open, and does not run during this call.
    unsafe { BorrowedFd::borrow_raw(fd.unwrap()) }.try_clone_to_owned().unwrap().into()
}

fn std_client(address: SocketAddr) -> TcpStream {
    let client = TcpStream::connect_timeout(&address, PATIENCE).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client
}

/// A std client and its accepted connection.
fn std_ends(lp: &mut Loop) -> (TcpStream, Stream) {
    let accepted = Slot::new();
    let listener = TcpListener::bind(lp, "127.0.0.1:0", accepted.callback()).unwrap();
    let ends = (std_client(listener.local_addr(lp).unwrap()), accepted.wait(lp));
    listener.close(lp);
    ends
}

/// A socket that holds a loopback port, and does not listen.
fn bound_socket() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}
