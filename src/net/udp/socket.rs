//! A UDP socket's handle, and the state behind it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use super::batch::{Batch, Replies};
use crate::error::{Error, ErrorKind};
use crate::net::options::UdpBindOptions;
use crate::runtime::{Activity, CallResult, Handler, Id, Loop, Operation, handle_verbs};
use crate::sys::{DatagramSocket, Ready, Received};
use crate::time::Instant;

/// A socket's share of one turn, in each direction.
pub(super) const DATAGRAMS_PER_TURN: usize = 64;

/// A UDP socket.
///
/// A datagram is sent at once if the system has room, and otherwise queued, up to a
/// [limit](UdpBindOptions::send_queue). An error concerns one datagram, and leaves the socket open.
/// Queued datagrams are sent in order. A close or a [drain](crate::Scope::drain) sends them first,
/// and fails them if the system takes none for 30 s.
///
/// On Linux, up to 16 waiting datagrams are received together. What the socket [sends](Self::send_to)
/// from their callbacks, in datagrams of up to 2 KiB, then leaves together after the last callback. Any
/// other send, and `set_option`, `connect` or `close`, sends those first. A [`pause`](Self::pause) keeps
/// the rest of the batch. An adopted or inherited socket receives one datagram at a time, since another
/// process may read it too.
///
/// ```
/// use phaseloop::{Loop, UdpSocket};
///
/// let lp = &mut Loop::new()?;
/// let (server, client) = (UdpSocket::bind(lp, "127.0.0.1:0")?, UdpSocket::bind(lp, "127.0.0.1:0")?);
/// server.on_datagram(lp, move |lp, datagram| {
///     assert_eq!(datagram.bytes, b"ping");
///     server.close(lp);
/// });
/// client.send_to(lp, "ping", server.local_addr(lp).unwrap());
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UdpSocket {
    pub(super) id: Id,
}

handle_verbs!(UdpSocket);

/// A datagram that was received.
///
/// ```
/// use phaseloop::{Datagram, Loop, UdpSocket};
///
/// let lp = &mut Loop::new()?;
/// let (echo, client) = (UdpSocket::bind(lp, "127.0.0.1:0")?, UdpSocket::bind(lp, "127.0.0.1:0")?);
/// echo.on_datagram(lp, move |lp, Datagram { bytes, from, .. }| echo.send_to(lp, bytes, from));
/// client.on_datagram(lp, |lp, reply| {
///     assert_eq!(reply.bytes, b"ping");
///     lp.stop();
/// });
/// client.send_to(lp, "ping", echo.local_addr(lp).unwrap());
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Datagram<'a> {
    /// Its contents, which may be empty.
    pub bytes: &'a [u8],
    /// Its sender. An IPv6 socket shows an IPv4 sender as a mapped address, `::ffff:a.b.c.d`.
    pub from: SocketAddr,
    /// Whether it was longer than [`UdpBindOptions::max_datagram`](crate::UdpBindOptions::max_datagram), and
    /// `bytes` is only its start.
    pub truncated: bool,
}

pub(super) type OnDatagram = Box<dyn FnMut(&mut Loop, Datagram<'_>) -> CallResult>;

pub(super) type OnError = Box<dyn FnMut(&mut Loop, Error) -> CallResult>;

pub(super) type Sent = Option<Operation<Result<(), Error>>>;

pub(super) struct Outgoing {
    pub(super) bytes: Box<[u8]>,
    pub(super) to: Option<SocketAddr>,
    pub(super) sent: Sent,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Bound,
    Receiving,
    /// It sends what is queued, and has made no progress since this time.
    Closing(Instant),
}

pub(super) struct Socket {
    pub(super) os: Option<Box<dyn DatagramSocket>>,
    pub(super) options: UdpBindOptions,
    pub(super) peer: Option<SocketAddr>,
    pub(super) on_datagram: Option<Handler<OnDatagram>>,
    pub(super) stage: Stage,
    pub(super) paused: bool,
    pub(super) batch: Rc<RefCell<Batch>>,
    /// The rest of a batch whose delivery was interrupted.
    pub(super) undelivered: VecDeque<(Box<[u8]>, Received)>,
    /// On loan while it delivers a batch.
    pub(super) replies: Option<Box<Replies>>,
    pub(super) queue: VecDeque<Outgoing>,
    pub(super) queued_bytes: usize,
    pub(super) on_error: Option<Handler<OnError>>,
    /// Errors with no callback of their own. Each kind is kept as its first and a count.
    pub(super) errors: VecDeque<(Error, usize)>,
}

impl UdpSocket {
    pub(super) fn get(self, lp: &Loop) -> Option<&Socket> {
        lp.object(self.id).filter(|socket: &&Socket| socket.os.is_some())
    }

    pub(super) fn open(self, lp: &mut Loop) -> Option<&mut Socket> {
        if self.is_closed(lp) { None } else { self.get_mut(lp) }
    }

    pub(super) fn get_mut(self, lp: &mut Loop) -> Option<&mut Socket> {
        lp.object_mut(self.id)
    }

    pub(super) fn change(self, lp: &mut Loop, change: impl FnOnce(&mut Socket)) {
        let Some(socket) = self.get_mut(lp).filter(|socket| socket.os.is_some()) else { return };
        change(socket);
        let (receiving, sending) = (socket.is_receiving(), !socket.queue.is_empty());
        let activity = match (sending, receiving) {
            (true, _) => Activity::Busy,
            (false, true) => Activity::Active,
            (false, false) => Activity::Idle,
        };
        // Only a connected socket is told of errors.
        let listening = receiving || socket.peer.is_some();
        lp.set_interest(
            self.id,
            Ready::READ.when(listening) | Ready::WRITE.when(sending) | Ready::IRREGULAR,
        );
        lp.set_activity(self.id, activity);
    }
}

impl Socket {
    pub(super) fn is_receiving(&self) -> bool {
        self.stage == Stage::Receiving && !self.paused
    }

    pub(super) fn describe(&self, to: Option<SocketAddr>) -> String {
        to.or(self.peer).map_or_else(|| "peer".to_owned(), |address| address.to_string())
    }
}

pub(super) fn closed(operation: &'static str) -> Error {
    Error::new(ErrorKind::Closed, operation, "udp socket")
}
