//! Sending datagrams, and queueing those that the system has no room for.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::socket::{DATAGRAMS_PER_TURN, Outgoing, Sent, Socket, Stage, UdpSocket, closed};
use crate::error::{Error, ErrorKind};
use crate::net::address::{ToAddress, socket_addr};
use crate::runtime::{Kind, Loop, Operation, Outcome, Role};
use crate::sys::{self, Ready};

/// How soon to send again after the kernel ran out of buffers.
const SEND_RETRY: Duration = Duration::from_millis(10);
/// What a queued datagram counts for besides its bytes, so that empty ones are bounded too.
const DATAGRAM_OVERHEAD: usize = 64;

static SEND: Kind = Kind::new("send", Role::Operation);

impl UdpSocket {
    /// Sends a datagram to the [connected](Self::connect) peer.
    pub fn send(self, lp: &mut Loop, bytes: impl AsRef<[u8]>) {
        self.submit(lp, bytes.as_ref(), Ok(None), None);
    }

    /// Sends a datagram from a socket that is not connected.
    pub fn send_to(self, lp: &mut Loop, bytes: impl AsRef<[u8]>, to: impl ToAddress) {
        self.submit(lp, bytes.as_ref(), socket_addr("send to", &to).map(Some), None);
    }

    /// Like [`send`](Self::send), and calls `callback` when the system has taken it, or cannot.
    #[track_caller]
    pub fn send_then<R: Outcome>(
        self,
        lp: &mut Loop,
        bytes: impl AsRef<[u8]>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        let sent = Some(Operation::new(lp, &SEND, callback));
        self.submit(lp, bytes.as_ref(), Ok(None), sent);
    }

    /// Like [`send_to`](Self::send_to), and calls `callback` when the system has taken it, or cannot.
    #[track_caller]
    pub fn send_to_then<R: Outcome>(
        self,
        lp: &mut Loop,
        bytes: impl AsRef<[u8]>,
        to: impl ToAddress,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        let sent = Some(Operation::new(lp, &SEND, callback));
        self.submit(lp, bytes.as_ref(), socket_addr("send to", &to).map(Some), sent);
    }

    /// How many datagrams wait for room in the system.
    pub fn queued_datagrams(self, lp: &Loop) -> Option<usize> {
        self.get(lp).map(|socket| socket.queue.len())
    }

    fn submit(
        self,
        lp: &mut Loop,
        bytes: &[u8],
        to: Result<Option<SocketAddr>, Error>,
        sent: Sent,
    ) {
        let socket = self.open(lp).ok_or_else(|| closed("send on"));
        let mut checked = socket.and_then(|socket| Ok((socket.check_destination(to?)?, socket)));
        // A send with a callback does not wait, so that the callback keeps its place in the order.
        if let Ok((Some(to), Socket { replies: Some(replies), queue, .. })) = &mut checked
            && sent.is_none()
            && queue.is_empty()
            && replies.takes(bytes)
        {
            replies.push(bytes, *to);
            if replies.is_full() {
                self.send_replies(lp);
            }
            return;
        }
        let to = checked.map(|(to, _)| to);
        self.send_replies(lp);
        match to {
            Ok(to) => self.send_or_queue(lp, bytes, to, sent),
            Err(error) => self.conclude(lp, sent, Err(error)),
        }
    }

    /// Call it before anything that must come after the datagrams that have been sent so far.
    pub(super) fn send_replies(self, lp: &mut Loop) {
        let replies = self.get_mut(lp).and_then(|it| it.replies.take_if(|it| it.len() > 0));
        let Some(mut replies) = replies else { return };
        let (mut next, end) = (0, replies.len());
        while next < end {
            if let Some(Socket { os: Some(os), queue, .. }) = self.get_mut(lp)
                && queue.is_empty()
                && end - next > 1
            {
                next += os.send_many(&mut (next..end).map(|index| replies.get(index)));
            }
            if next < end {
                let (bytes, to) = replies.get(next);
                self.send_or_queue(lp, bytes, Some(to), None);
                next += 1;
            }
        }
        replies.clear();
        if let Some(socket) = self.get_mut(lp) {
            socket.replies = Some(replies);
        }
    }

    fn send_or_queue(self, lp: &mut Loop, bytes: &[u8], to: Option<SocketAddr>, sent: Sent) {
        let is_first = self.get(lp).is_some_and(|socket| socket.queue.is_empty());
        if is_first && let Some(result) = self.try_send(lp, bytes, to) {
            return self.conclude(lp, sent, result);
        }
        let Some(socket) = self.get(lp) else { return };
        let (size, limit) = (bytes.len() + DATAGRAM_OVERHEAD, socket.options.send_queue);
        if socket.queued_bytes + size > limit {
            let error = Error::new(ErrorKind::WriteQueueFull, "send to", socket.describe(to));
            return self.conclude(
                lp,
                sent,
                Err(error.detail(format_args!("the limit is {limit} bytes"))),
            );
        }
        self.change(lp, |socket| {
            socket.queued_bytes += size;
            socket.queue.push_back(Outgoing { bytes: bytes.into(), to, sent });
        });
    }

    /// `None` means that there is no room now.
    fn try_send(
        self,
        lp: &mut Loop,
        bytes: &[u8],
        to: Option<SocketAddr>,
    ) -> Option<Result<(), Error>> {
        let socket = self.get_mut(lp)?;
        let os = socket.os.as_mut()?;
        let mut outcome = os.send(bytes, to);
        // That is the answer to an earlier datagram, and this one has not been tried.
        let refusal =
            outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
        let earlier = refusal.then(|| std::mem::replace(&mut outcome, os.send(bytes, to)));
        let describe = |socket: &Socket, error| Error::io("send to", socket.describe(to), error);
        let earlier = earlier.and_then(Result::err).map(|error| describe(socket, error));
        let result = match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Err(error) if sys::is_buffer_shortage(&error) => {
                lp.set_alarm(self.id, lp.read_clock() + SEND_RETRY);
                None
            }
            outcome => Some(outcome.map_err(|error| describe(socket, error))),
        };
        if let Some(error) = earlier {
            self.note_error(lp, error);
        }
        if result.is_none() {
            lp.clear_ready(self.id, Ready::WRITE);
        }
        result
    }

    fn conclude(self, lp: &mut Loop, sent: Sent, result: Result<(), Error>) {
        match (sent, result) {
            (Some(operation), result) => operation.answer_later(lp, result),
            (None, Err(error)) => self.note_error(lp, error),
            (None, Ok(())) => {}
        }
    }

    pub(super) fn send_queued(self, lp: &mut Loop) {
        let now = lp.now();
        for _ in 0..DATAGRAMS_PER_TURN {
            let Some(next) = self.get_mut(lp).and_then(|socket| socket.queue.pop_front()) else {
                break;
            };
            let Some(result) = self.try_send(lp, &next.bytes, next.to) else {
                self.change(lp, |socket| socket.queue.push_front(next));
                break;
            };
            self.change(lp, |socket| {
                socket.queued_bytes -= next.bytes.len() + DATAGRAM_OVERHEAD;
                if let Stage::Closing(since) = &mut socket.stage {
                    *since = now;
                }
            });
            self.conclude(lp, next.sent, result);
        }
    }

    pub(super) fn fail_queued(self, lp: &mut Loop, kind: ErrorKind) {
        while let Some(socket) = self.get_mut(lp)
            && let Some(Outgoing { to, sent, .. }) = socket.queue.pop_front()
        {
            let error = Error::new(kind, "send to", socket.describe(to));
            self.conclude(lp, sent, Err(error));
        }
    }
}

impl Socket {
    /// Systems differ on these, so they are refused here.
    fn check_destination(&self, to: Option<SocketAddr>) -> Result<Option<SocketAddr>, Error> {
        let refuse = |reason| {
            Err(Error::new(ErrorKind::InvalidInput, "send to", self.describe(to)).detail(reason))
        };
        match (self.peer, to) {
            (Some(_), Some(_)) => refuse("the socket is connected; use `send`"),
            (None, None) => refuse("the socket is not connected; use `send_to`"),
            _ => Ok(to),
        }
    }
}
