//! What the kernels keep for each socket, and what travels between them.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::sim::trace::{Happening, Preview};
use crate::sys::{Endpoint, Token};
use crate::time::Instant;

/// A listener or a datagram socket. Those of one host sort together, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SocketId {
    pub(super) host: usize,
    pub(super) number: u64,
}

impl SocketId {
    pub(super) fn all_on(host: usize) -> RangeInclusive<Self> {
        Self { host, number: 0 }..=Self { host, number: u64::MAX }
    }
}

/// The address that a listener or a datagram socket has.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub(super) address: SocketAddr,
    pub(super) ipv6_only: bool,
    pub(super) is_shared: bool,
}

impl Binding {
    pub(super) fn covers(self, other: SocketAddr) -> bool {
        let own = self.address;
        let has_family = own.is_ipv6() == other.is_ipv6() || (own.is_ipv6() && !self.ipv6_only);
        own.port() == other.port()
            && (own.ip() == other.ip() || (own.ip().is_unspecified() && has_family))
    }

    pub(super) fn collides_with(self, other: Self) -> bool {
        (self.covers(other.address) || other.covers(self.address))
            && !(self.is_shared && other.is_shared)
    }

    /// A dual-stack socket sees IPv4 addresses mapped.
    pub(super) fn view(self, address: SocketAddr) -> SocketAddr {
        match address {
            SocketAddr::V4(v4) if self.address.is_ipv6() => {
                (v4.ip().to_ipv6_mapped(), v4.port()).into()
            }
            other => other,
        }
    }
}

/// One end of a connection. Side 0 dialled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EndId {
    pub(super) number: u64,
    pub(super) side: usize,
}

impl EndId {
    pub(super) fn peer(self) -> Self {
        Self { side: 1 - self.side, ..self }
    }
}

pub(super) enum Segment {
    Syn,
    SynAck,
    Data(Vec<u8>),
    /// The receiver has read this many bytes, so there is room for as many more.
    Credit(usize),
    Probe,
    Fin,
    /// Sent once: if it is lost, the peer learns nothing until it sends.
    Abort,
    /// The answer to a segment that has no socket to go to.
    Reset,
    /// A Unix socket has closed.
    HangUp {
        had_unread: bool,
    },
}

pub(super) struct Travelling {
    pub(super) segment: Segment,
    pub(super) leaves: Instant,
    pub(super) arrives: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Opening,
    Open,
    Dead,
}

pub(super) struct End {
    pub(super) host: usize,
    pub(super) address: Endpoint,
    pub(super) life: Life,
    /// A socket or a backlog has it.
    pub(super) is_held: bool,
    pub(super) resets_on_close: bool,
    /// Its last write was not taken whole, so its program still has bytes for it.
    pub(super) has_unsent: bool,
    pub(super) token: Option<Token>,
    pub(super) inbox: VecDeque<u8>,
    pub(super) has_sent_fin: bool,
    pub(super) has_got_fin: bool,
    /// Given once, as `SO_ERROR` is.
    pub(super) error: Option<ErrorKind>,
    /// How many bytes it may still send.
    pub(super) credit: usize,
    /// Read, and not yet given back to the peer as credit.
    pub(super) owed: usize,
    pub(super) keep_alive: Option<Duration>,
    pub(super) is_keep_alive_due: bool,
    pub(super) wire: VecDeque<Travelling>,
    pub(super) is_wire_due: bool,
    /// Since when the first segment on the wire has not got through.
    pub(super) stuck_since: Option<Instant>,
}

pub(super) struct Connection {
    pub(super) ends: [End; 2],
    pub(super) is_tcp: bool,
    pub(super) buffer_bytes: usize,
    /// A black hole has taken it, and nothing gets through again.
    pub(super) is_severed: bool,
}

pub(super) struct Listener {
    pub(super) address: Endpoint,
    /// `None` for a Unix socket.
    pub(super) binding: Option<Binding>,
    pub(super) token: Option<Token>,
    pub(super) waiting: VecDeque<EndId>,
    pub(super) backlog: usize,
}

impl Listener {
    pub(super) fn takes(&self, address: &Endpoint) -> bool {
        match (&self.address, self.binding, address) {
            (_, Some(binding), Endpoint::Tcp(address)) => binding.covers(*address),
            (Endpoint::Unix(own), _, Endpoint::Unix(path)) => own == path,
            _ => false,
        }
    }

    /// Linux takes one more than it was asked to.
    pub(super) fn is_full(&self) -> bool {
        self.waiting.len() > self.backlog
    }
}

/// What a datagram takes in a buffer besides its bytes, so that empty ones are bounded too.
const OVERHEAD_BYTES: usize = 256;

pub(super) struct Packet {
    pub(super) sender: SocketId,
    pub(super) hosts: (usize, usize),
    pub(super) from: SocketAddr,
    pub(super) to: SocketAddr,
    pub(super) bytes: Vec<u8>,
}

impl Packet {
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + OVERHEAD_BYTES
    }

    pub(super) fn happening(&self, what: &'static str) -> Happening {
        Happening::Datagram(what, self.to.port(), Preview::of(&self.bytes))
    }
}

pub(super) struct Bound {
    pub(super) binding: Binding,
    pub(super) peer: Option<SocketAddr>,
    pub(super) token: Option<Token>,
    pub(super) inbox: VecDeque<Packet>,
    pub(super) inbox_bytes: usize,
    pub(super) buffer_bytes: usize,
    pub(super) was_refused: bool,
}
