//! Connected TCP and Unix sockets.

use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use super::poller::{Poller, Registration};
use super::{
    Conduit, Endpoint, Ready, Shape, SocketOption, Token, Transport, Untaken, check, uninterrupted,
};

/// macOS refuses a write of 2 GiB or more.
const LARGEST_WRITE: usize = 1 << 30;

/// macOS has a socket option in place of the flag.
#[cfg(target_os = "macos")]
const SEND_FLAGS: libc::c_int = 0;
#[cfg(not(target_os = "macos"))]
const SEND_FLAGS: libc::c_int = libc::MSG_NOSIGNAL;
/// Holds back a packet that is not full.
const MORE_FOLLOWS: libc::c_int = cfg_select! {
    target_os = "linux" => libc::MSG_MORE,
    _ => 0,
};

pub(crate) struct OsSocket {
    // Declared first, so that it is dropped before the socket closes.
    registration: Registration,
    socket: Socket,
    is_tcp: bool,
    is_shut: bool,
}

impl OsSocket {
    /// Takes a non-blocking socket, and either of its ends.
    pub(super) fn new(poller: &Rc<Poller>, socket: Socket, end: &Endpoint) -> Self {
        // These fail only if the peer has already reset, and then a write fails without a signal.
        #[cfg(target_os = "macos")]
        let _ = (socket.set_nosigpipe(true), socket.set_out_of_band_inline(true));
        let registration = Registration::new(poller, socket.as_raw_fd());
        Self { registration, socket, is_tcp: matches!(end, Endpoint::Tcp(_)), is_shut: false }
    }

    pub(super) fn adopt(poller: &Rc<Poller>, socket: Socket) -> io::Result<(Self, Endpoint)> {
        let (peer, local) = (connected_to(&socket)?, local_endpoint(&socket));
        Ok((Self::new(poller, socket, &local), peer))
    }

    pub(super) fn connect(poller: &Rc<Poller>, peer: &Endpoint) -> io::Result<Self> {
        let (socket, address) = open(peer)?;
        match socket.connect(&address) {
            Ok(()) => {}
            // An interrupted connect goes on in the background.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR)) => {
            }
            // Nothing is in progress, so no event would come.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && address.is_unix() => {
                return Err(io::Error::new(
                    io::ErrorKind::ResourceBusy,
                    "the listener's backlog is full",
                ));
            }
            Err(error) => return Err(error),
        }
        Ok(Self::new(poller, socket, peer))
    }

    #[inline(always)]
    fn send(&self, bytes: &[u8], flags: libc::c_int) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(LARGEST_WRITE)];
        uninterrupted(|| self.socket.send_with_flags(bytes, flags)).map_err(|error| {
            // macOS answers this while the socket is being torn down.
            if error.raw_os_error() == Some(libc::EPROTOTYPE) {
                io::Error::from_raw_os_error(libc::ECONNRESET)
            } else {
                error
            }
        })
    }

    fn require_tcp(&self) -> io::Result<()> {
        if self.is_tcp {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::Unsupported, "not a TCP stream"))
        }
    }
}

impl Drop for OsSocket {
    fn drop(&mut self) {
        self.registration.leave_to_close();
    }
}

impl Transport for OsSocket {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.registration.start(token, Ready::READ | Ready::WRITE | Ready::IRREGULAR)
    }

    fn shape(&self) -> Shape {
        Shape::Socket
    }

    fn finish_connect(&mut self) -> io::Result<()> {
        match connected_to(&self.socket) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                Err(self.socket.take_error()?.unwrap_or(io::ErrorKind::WouldBlock.into()))
            }
            outcome => outcome.map(drop),
        }
    }

    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        uninterrupted(|| self.socket.read(buffer))
    }

    /// A Unix socket also stops short at the edge of a message that carries descriptors, and TCP at
    /// urgent data.
    #[inline(always)]
    fn short_read_drains(&self) -> bool {
        self.is_tcp && self.registration.poller().reports_urgent_data
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes, SEND_FLAGS)
    }

    fn write_first(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes, SEND_FLAGS | MORE_FOLLOWS)
    }

    fn can_splice(&self) -> bool {
        cfg!(target_os = "linux") && self.is_tcp
    }

    fn read_into(&mut self, conduit: &mut Conduit, most: usize) -> io::Result<usize> {
        conduit.receive(self.socket.as_fd(), most)
    }

    fn write_from(&mut self, conduit: &mut Conduit) -> io::Result<usize> {
        conduit.send(self.socket.as_fd())
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.is_shut = true;
        match self.socket.shutdown(Shutdown::Write) {
            // The connection is over already; only a pending error makes that a fault.
            Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                self.socket.take_error()?.map_or(Ok(()), Err)
            }
            outcome => outcome,
        }
    }

    fn untaken(&self) -> Untaken {
        // A virtual clock would run on while the peer's system delays its acknowledgement.
        let unsent_only = self.is_tcp && self.registration.poller().is_on_virtual_time;
        let counts_fin = cfg!(target_os = "linux") && self.is_tcp && self.is_shut;
        let held = send_queue(&self.socket, unsent_only).unwrap_or(0);
        let held = held.saturating_sub(counts_fin.into());
        // Linux goes on counting what a reset has destroyed.
        let is_over = held > 0 && self.socket.peer_addr().is_err();
        Untaken::new(if is_over { 0 } else { held }, self.is_tcp)
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.socket.take_error().unwrap_or_else(Some)
    }

    fn reset_on_drop(&mut self) {
        // A socket that is shut already answers `EINVAL`, and needs no reset.
        let _ = self.socket.set_linger(Some(Duration::ZERO));
    }

    fn set_option(&mut self, option: SocketOption) -> io::Result<()> {
        self.require_tcp()?;
        match option {
            SocketOption::NoDelay(on) => self.socket.set_tcp_nodelay(on),
            SocketOption::KeepAlive(None) => self.socket.set_keepalive(false),
            SocketOption::KeepAlive(Some(idle)) => {
                // The kernel counts in whole seconds and refuses zero.
                self.socket.set_tcp_keepalive(
                    &TcpKeepalive::new().with_time(idle.max(Duration::from_secs(1))),
                )
            }
        }
    }

    fn local(&self) -> Endpoint {
        local_endpoint(&self.socket)
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.socket.as_raw_fd())
    }
}

/// The peer of a socket that is connected, or was. The system forgets the name of one that has
/// hung up, but what it sent can still be read.
fn connected_to(socket: &Socket) -> io::Result<Endpoint> {
    socket.peer_addr().map(|address| endpoint(&address)).or_else(|nameless| {
        match uninterrupted(|| socket.peek(&mut [MaybeUninit::uninit()])) {
            Ok(_) => Ok(Endpoint::Unnamed),
            // This is what Linux says of a Unix socket that never was.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Err(nameless),
            Err(error) => Err(error),
        }
    })
}

/// How much is in the socket's send queue. Only Linux can leave out what is on the wire.
fn send_queue(socket: &Socket, unsent_only: bool) -> io::Result<usize> {
    let (fd, mut bytes): (_, libc::c_int) = (socket.as_raw_fd(), 0);
    cfg_select! {
        target_os = "macos" => {
            let (_, mut size) = (unsent_only, size_of_val(&bytes) as libc::socklen_t);
            let (level, value) = (libc::SOL_SOCKET, (&raw mut bytes).cast());
            // SAFETY: `value` is valid to write for `size` bytes.
            check(unsafe { libc::getsockopt(fd, level, libc::SO_NWRITE, value, &raw mut size) })?;
        }
        target_os = "freebsd" => {
            let _ = unsent_only;
            // SAFETY: this request fills in an integer.
            check(unsafe { libc::ioctl(fd, libc::FIONWRITE, &raw mut bytes) })?;
        }
        _ => {
            let request = if unsent_only { libc::SIOCOUTQNSD as _ } else { libc::TIOCOUTQ };
            // SAFETY: both requests fill in an integer.
            check(unsafe { libc::ioctl(fd, request, &raw mut bytes) })?;
        }
    }
    Ok(bytes as usize)
}

/// Opens a non-blocking stream socket of the endpoint's family.
pub(super) fn open(endpoint: &Endpoint) -> io::Result<(Socket, SockAddr)> {
    let address = match endpoint {
        Endpoint::Tcp(address) => SockAddr::from(*address),
        Endpoint::Unix(path) => unix_address(path)?,
        Endpoint::Named(_) | Endpoint::Unnamed => return Err(io::ErrorKind::InvalidInput.into()),
    };
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    if !address.is_unix() {
        // Streams gather small writes themselves. A listener passes the option on.
        socket.set_tcp_nodelay(true)?;
    }
    Ok((socket, address))
}

fn unix_address(path: &Path) -> io::Result<SockAddr> {
    let refuse = |kind, reason| Err(io::Error::new(kind, reason));
    match path.as_os_str().as_bytes() {
        [] => refuse(io::ErrorKind::InvalidInput, "the path is empty"),
        [0, ..] if !cfg!(target_os = "linux") => {
            refuse(io::ErrorKind::Unsupported, "abstract names need Linux")
        }
        // The kernel would cut the path there.
        [1..=u8::MAX, rest @ ..] if rest.contains(&0) => {
            refuse(io::ErrorKind::InvalidInput, "the path contains a NUL")
        }
        _ => SockAddr::unix(path),
    }
}

pub(super) fn endpoint(address: &SockAddr) -> Endpoint {
    (address.as_socket().map(Endpoint::Tcp))
        .or_else(|| address.as_pathname().map(|path| Endpoint::Unix(path.into())))
        .unwrap_or(Endpoint::Unnamed)
}

pub(super) fn local_endpoint(socket: &Socket) -> Endpoint {
    socket.local_addr().map_or(Endpoint::Unnamed, |address| endpoint(&address))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::sys::readiness::{Direction, await_ready};

    /// No event says that there is urgent data, so only the socket can ask for a second read.
    #[test]
    fn without_a_priority_event_a_read_that_stops_at_urgent_data_strands_nothing() {
        let mut poller = Poller::new(mio::Poll::new().unwrap(), false);
        Rc::get_mut(&mut poller).unwrap().reports_urgent_data = false;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = Socket::from(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let accepted = Socket::from(listener.accept().unwrap().0);
        accepted.set_nonblocking(true).and(peer.set_tcp_nodelay(true)).unwrap();
        let (mut socket, _) = OsSocket::adopt(&poller, accepted).unwrap();
        peer.send(b"before").and(peer.send_out_of_band(b"!")).and(peer.send(b"after")).unwrap();

        let (mut buffer, mut filled) = ([0; 64], 0);
        while !buffer[..filled].ends_with(b"after") {
            let (fd, limit) = (socket.socket.as_fd(), Duration::from_secs(60));
            await_ready(fd, Direction::In, None, Some(limit)).unwrap();
            filled += socket.read(&mut buffer[filled..]).unwrap_or(0);
            assert!(buffer[..filled].ends_with(b"after") || !socket.short_read_drains());
        }
    }
}
