//! What the loop asks of a platform's sockets, and the words that it asks in.

use std::any::Any;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::BitOr;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Conduit, Terminal};
use crate::time::Instant;

/// Names a source in the events about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Token(pub(crate) u32);

impl Token {
    /// The token of the event that [`Driver::waker`](super::Driver::waker) causes.
    pub(crate) const WAKE: Self = Self(u32::MAX);
}

/// A set of directions in which a source may make progress.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ready(u8);

impl Ready {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const READ: Self = Self(1);
    pub(crate) const WRITE: Self = Self(2);
    /// A hang-up, an error or urgent data: from then on a short read proves nothing.
    pub(crate) const IRREGULAR: Self = Self(4);

    /// An error is waiting, which a source that is not reading or writing would never meet.
    pub(crate) const ERROR: Self = Self(8);
    /// The peer sends no more, though some of its input may be unread.
    pub(crate) const HANG_UP: Self = Self(16);

    pub(crate) fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl BitOr for Ready {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// An edge: it comes once when a source becomes ready, and may be spurious.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) token: Token,
    pub(crate) ready: Ready,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    No,
    /// Until an event, or this time at the latest. The wait may end early for no reason.
    Until(Instant),
}

/// One end of a connection.
#[derive(Clone)]
pub(crate) enum Endpoint {
    Tcp(SocketAddr),
    /// A path, or an abstract name after a leading NUL.
    Unix(Arc<Path>),
    /// Anything else, such as a host name or a file, as errors show it.
    Named(Arc<str>),
    Unnamed,
}

impl Endpoint {
    pub(crate) fn socket_addr(&self) -> Option<SocketAddr> {
        match self {
            Self::Tcp(address) => Some(*address),
            Self::Unix(_) | Self::Named(_) | Self::Unnamed => None,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "{path:?}"),
            Self::Named(name) => f.write_str(name),
            Self::Unnamed => f.write_str("unnamed socket"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BindOptions {
    pub(crate) backlog: u32,
    pub(crate) reuse_port: bool,
    pub(crate) ipv6_only: bool,
}

/// Which directions a transport has, and whether it has a peer to take leave of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Socket,
    /// Both directions, and no half-close.
    Device,
    ReadOnly,
    WriteOnly,
}

/// Bytes that were handed to the system, and that the peer has yet to take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Untaken {
    pub(crate) bytes: usize,
    /// Whether a reset would destroy them. A Unix socket's are with the peer already.
    pub(crate) is_at_risk: bool,
}

impl Untaken {
    pub(crate) fn new(bytes: usize, can_be_lost: bool) -> Self {
        Self { bytes, is_at_risk: can_be_lost && bytes > 0 }
    }
}

pub(crate) enum SocketOption {
    NoDelay(bool),
    KeepAlive(Option<Duration>),
}

/// A non-blocking byte stream. Dropping it closes it. The defaults suit what is not a socket.
pub(crate) trait Transport: Any {
    /// Starts its events.
    fn watch(&mut self, token: Token) -> io::Result<()>;
    fn shape(&self) -> Shape;
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
    /// Never raises a signal.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;
    fn raw_fd(&self) -> Option<RawFd>;

    /// Like [`write`](Self::write), when another write or a shutdown follows at once. The two may
    /// then share a packet.
    fn write_first(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write(bytes)
    }

    /// Whether it has [`read_into`](Self::read_into) and [`write_from`](Self::write_from).
    fn can_splice(&self) -> bool {
        false
    }

    /// Zero is no end of input. It means only that a [`read`](Self::read) must be tried.
    fn read_into(&mut self, _: &mut Conduit, _most: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn write_from(&mut self, _: &mut Conduit) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// `WouldBlock` means that the connection is still being made.
    fn finish_connect(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Whether a short read shows that nothing is left, until an event is [`Ready::IRREGULAR`].
    fn short_read_drains(&self) -> bool {
        false
    }

    fn shutdown(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Sends what reading has given a layer to say, such as an alert.
    fn send_own(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// For a file: starts to write all of these, which [`write`](Self::write) is offered later.
    fn write_ahead(&mut self, _bytes: &[u8]) {}

    /// Blocks until a write is worth trying again, for a loop that has no turn left. A socket
    /// does not wait.
    fn await_room(&mut self, _patience: Duration) -> bool {
        false
    }

    /// Tells the peer that the drop is an end and no cut, where closing alone does not.
    fn take_leave(&mut self) {}

    /// No event says when this changes. A connection that is over has nothing left.
    fn untaken(&self) -> Untaken {
        Untaken::default()
    }

    /// The error behind a [`Ready::ERROR`], unless a read or write has met it.
    fn take_error(&mut self) -> Option<io::Error> {
        None
    }

    /// Makes the drop reset the connection, where the protocol has resets.
    fn reset_on_drop(&mut self) {}

    fn set_option(&mut self, _: SocketOption) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "not a TCP stream"))
    }

    fn local(&self) -> Endpoint {
        Endpoint::Unnamed
    }

    fn terminal(&self) -> Option<&Terminal> {
        None
    }
}

/// A watch on someone else's descriptor. Dropping it ends the watch.
pub(crate) trait FdWatch {
    /// Asks for a new event if the descriptor is ready now.
    fn rearm(&mut self, interest: Ready) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DatagramOptions {
    pub(crate) reuse_address: bool,
    pub(crate) reuse_port: bool,
    pub(crate) ipv6_only: bool,
}

/// A multicast group, and the interface to hear it on.
///
/// ```
/// use phaseloop::{Loop, Membership, UdpOption, UdpSocket};
/// use std::net::Ipv4Addr;
///
/// let lp = &mut Loop::new()?;
/// let group = Ipv4Addr::new(239, 255, 77, 1);
/// let socket = UdpSocket::bind(lp, (group, 0))?;
/// socket.set_option(lp, UdpOption::Join(Membership::V4(group, Ipv4Addr::LOCALHOST)))?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Membership {
    /// An IPv4 group, and the interface's address; `0.0.0.0` lets the system choose.
    V4(Ipv4Addr, Ipv4Addr),
    /// An IPv6 group, and the interface's index; 0 lets the system choose.
    V6(Ipv6Addr, u32),
}

/// An option of a [`UdpSocket`](crate::UdpSocket).
///
/// ```
/// use phaseloop::{Loop, UdpOption, UdpSocket};
///
/// let lp = &mut Loop::new()?;
/// let socket = UdpSocket::bind(lp, "127.0.0.1:0")?;
/// socket.set_option(lp, UdpOption::ReceiveBuffer(128 * 1024))?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UdpOption {
    /// Whether it may send to a broadcast address.
    Broadcast(bool),
    /// How many hops a unicast datagram may make.
    Ttl(u8),
    /// How many hops a multicast datagram may make; 0 keeps it on this host.
    MulticastTtl(u8),
    /// Whether this host hears the multicast datagrams that it sends.
    MulticastLoop(bool),
    /// The address of the interface that IPv4 multicast leaves by.
    MulticastInterfaceV4(Ipv4Addr),
    /// The index of the interface that IPv6 multicast leaves by.
    MulticastInterfaceV6(u32),
    /// Starts to hear a multicast group.
    Join(Membership),
    /// Stops hearing a multicast group.
    Leave(Membership),
    /// The size of the system's receive buffer, in bytes.
    ReceiveBuffer(usize),
    /// The size of the system's send buffer, in bytes.
    SendBuffer(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Received {
    pub(crate) length: usize,
    pub(crate) from: SocketAddr,
    pub(crate) truncated: bool,
}

/// The most that one call moves. Larger batches measure no cheaper.
pub(crate) const DATAGRAMS_PER_CALL: usize = 16;

/// A non-blocking UDP socket. Dropping it closes it.
pub(crate) trait DatagramSocket {
    /// Starts its events.
    fn watch(&mut self, token: Token) -> io::Result<()>;
    fn connect(&mut self, peer: SocketAddr) -> io::Result<()>;
    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Received>;
    /// Only after `WouldBlock` is it sure to report room.
    fn send(&mut self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()>;

    /// The most that [`receive_many`](Self::receive_many) may be asked for.
    fn batch_limit(&self) -> usize {
        1
    }

    /// Receives from one to `most` datagrams, each into the next of `most` equal parts of `buffer`.
    /// After fewer than `most`, an event tells of the next one.
    fn receive_many(
        &mut self,
        buffer: &mut [u8],
        _most: usize,
        received: &mut Vec<Received>,
    ) -> io::Result<()> {
        self.receive(buffer).map(|it| received.push(it))
    }

    /// Sends the first few together, and tells how many. [`send`](Self::send) tells what is wrong
    /// with the next. It is not for a connected socket, whose peer's refusal it would swallow.
    fn send_many(&mut self, _datagrams: &mut dyn Iterator<Item = (&[u8], SocketAddr)>) -> usize {
        0
    }

    /// What the network said of an earlier datagram, if nobody has been told yet.
    fn take_error(&mut self) -> Option<io::Error>;
    fn set_option(&mut self, option: UdpOption) -> io::Result<()>;
    fn local(&self) -> Option<SocketAddr>;
    fn peer(&self) -> Option<SocketAddr>;
    fn raw_fd(&self) -> Option<RawFd>;
}
