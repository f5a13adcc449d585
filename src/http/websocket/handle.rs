//! The methods of an open WebSocket.

use std::net::SocketAddr;
use std::panic::Location;

use tungstenite::protocol::Role;

use super::driver::{Agreement, Socket, mask_for};
use super::frames;
use super::inbox::Consumer;
use super::message::{Close, Message};
use super::options::Options;
use super::tandem::Tandem;
use crate::http::Site;
use crate::http::payload::make_room;
use crate::{Callback, Error, ErrorKind, Loop, Outcome, Stream, handle_verbs};

/// An open WebSocket, from [`accept`](Self::accept) or [`connect`](Self::connect). It needs the
/// `websocket` feature.
///
/// It works like a [`Stream`] that carries whole messages. It responds to pings and close frames
/// automatically, and sends pings to detect a dead peer. A malformed frame closes it with code
/// 1002, text that is not UTF-8 with 1007, and a message over the
/// [limit](super::Options::max_message) with 1009.
///
/// Messages are not compressed. A WebSocket needs HTTP/1.1, so a browser that uses HTTP/2 opens a
/// separate connection for each socket.
///
/// [`close`](Self::close) sends the queued messages and then code 1000, and discards further input.
/// A [drain](crate::Scope::drain), or the end of the socket's scope, does the same with 1001. If
/// the scope fails or is cancelled, the connection is reset, and a browser shows 1006.
///
/// On a server, the socket belongs to the request's scope, which stays open as long as the
/// connection. A server's socket stops reading while it is [full](Self::is_full), so an echo needs
/// no flow control of its own.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Server, WebSocket};
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let server = Server::new(|lp, request, responder| {
///     WebSocket::accept(lp, &request, responder, |lp, socket| {
///         socket.on_message(lp, move |lp, message| socket.write(lp, message));
///     });
/// });
/// let listener = server.bind(lp, "127.0.0.1:0")?;
///
/// WebSocket::connect(lp, format!("ws://{}/", listener.local_addr(lp).unwrap()), move |lp, socket| {
///     let socket = socket?;
///     socket.write(lp, "hello");
///     socket.on_message(lp, move |lp, message| {
///         assert_eq!(message.as_text(), Some("hello"));
///         socket.close(lp);
///         listener.close(lp);
///     });
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WebSocket(Tandem);

handle_verbs!(WebSocket, 0);

impl WebSocket {
    /// Starts reading, and calls `callback` with each message.
    ///
    /// Messages that arrive earlier are buffered. If the socket has no reader and is not
    /// [paused](Self::pause), it gives up once 64 KiB have been buffered for 30 s, or once the peer
    /// has closed. It then drops these and all later messages, and reports that. After the peer's
    /// close it waits 10 s longer if the scope has pending [work](crate::Scope::has_work) that
    /// might still read.
    #[track_caller]
    pub fn on_message<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Message<'_>) -> R + 'static,
    ) {
        let call = Box::new(move |lp: &mut Loop, it: Message<'_>| callback(lp, it).into_result());
        self.consume(lp, Consumer::Each(Location::caller(), Some(call)));
    }

    /// Calls `callback` with the next message, with `None` after a close, or with the error that ended the
    /// connection. It takes the place of the [`on_message`](Self::on_message) callback.
    ///
    /// The peer's close waits for the next read, for up to 10 s. A read of a socket that has
    /// closed already gets [`ErrorKind::Closed`].
    #[track_caller]
    pub fn read<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Option<Message<'static>>, Error>) -> R + 'static,
    ) {
        if self.0.get(lp).is_none() {
            return Callback::new(lp, callback).call(lp, Err(closed("read")));
        }
        let call = Box::new(|lp: &mut Loop, read| callback(lp, read).into_result());
        self.consume(lp, Consumer::Next(Location::caller(), call, lp.scope()));
    }

    /// Undoes a [`read`](Self::read) that has not been answered.
    pub(crate) fn stop_reading(self, lp: &mut Loop) {
        self.consume(lp, Consumer::BetweenReads(lp.scope()));
    }

    /// Stops delivering messages until [`resume`](Self::resume). When the buffers are full, the
    /// peer has to wait too. While a message is undelivered, the socket detects neither a close nor
    /// a dead peer.
    pub fn pause(self, lp: &mut Loop) {
        Socket::with(lp, *self.0, |_, it| it.inbox.borrow_mut().is_paused = true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        Socket::with(lp, *self.0, |lp, it| {
            it.inbox.borrow_mut().is_paused = false;
            it.read_on(lp);
        });
    }

    /// Queues a copy of `message`. With more than 64 MiB waiting, the connection fails with
    /// [`ErrorKind::WriteQueueFull`]. Once it is closing, this does nothing.
    pub fn write<'a>(self, lp: &mut Loop, message: impl Into<Message<'a>>) {
        if let Some((stream, role)) = self.socket(lp).map(|it| (it.stream, it.role)) {
            let (message, mask) = (message.into(), mask_for(lp, role));
            make_room(lp, stream, message.as_bytes());
            frames::write_message(mask, &message, |bytes| stream.write(lp, bytes));
        }
    }

    /// Like [`write`](Self::write), and calls `callback` when the message has been handed to the system,
    /// or cannot be.
    #[track_caller]
    pub fn write_then<'a, R: Outcome>(
        self,
        lp: &mut Loop,
        message: impl Into<Message<'a>>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        self.write(lp, message);
        match self.stream(lp) {
            Some(stream) => stream.write_then(lp, [], callback),
            None => Callback::new(lp, callback).call(lp, Err(closed("write"))),
        }
    }

    /// Whether 64 KiB are waiting, or it takes no more. Stop writing then, until
    /// [`on_drain`](Self::on_drain).
    pub fn is_full(self, lp: &Loop) -> bool {
        self.stream(lp).is_none_or(|stream| stream.is_full(lp))
    }

    /// How many bytes have been written and not yet handed to the system.
    pub fn queued_bytes(self, lp: &Loop) -> Option<usize> {
        self.0.get(lp)?.stream.queued_bytes(lp)
    }

    /// Calls `callback` each time that the queue empties after it was [full](Self::is_full).
    #[track_caller]
    pub fn on_drain<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop) -> R + 'static,
    ) {
        let (site, call) =
            (Location::caller(), Box::new(move |lp: &mut Loop| callback(lp).into_result()));
        Socket::with(lp, *self.0, |_, it| it.on_drain.set(Some((site, call))));
    }

    /// Calls `callback` in the close phase after the connection has closed, however that came about. An
    /// error says that there was no orderly close: the peer sent bad input, vanished or was found dead.
    ///
    /// Without this, a client's error goes to the [error hook](Loop::on_error). A server's does only if its
    /// queue overflowed.
    pub fn on_close<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Close, Error>) -> R + 'static,
    ) {
        let call = Box::new(|lp: &mut Loop, ending| callback(lp, ending).into_result());
        Socket::with(lp, *self.0, |_, it| it.on_close.set(Some(call)));
    }

    /// Like [`close`](Self::close), with another code, such as one of 4000 to 4999. A code that may not be
    /// sent is left out, and a reason is cut to 123 bytes.
    pub fn close_with(self, lp: &mut Loop, code: u16, reason: impl AsRef<str>) {
        Socket::with(lp, *self.0, |lp, it| it.close_with(lp, code, reason.as_ref()));
    }

    /// Closes it at once, dropping what is queued. The peer sees a reset.
    pub fn abort(self, lp: &mut Loop) {
        Socket::with(lp, *self.0, |lp, it| it.stream.abort(lp));
        self.close(lp);
    }

    /// The address of the other end, if that is reached over TCP.
    pub fn peer_addr(self, lp: &Loop) -> Option<SocketAddr> {
        self.0.get(lp)?.stream.peer_addr(lp)
    }

    /// The [subprotocol](super::Options::protocols) that was agreed.
    pub fn protocol(self, lp: &Loop) -> Option<&str> {
        self.0.get(lp)?.protocol.as_deref()
    }

    pub(super) fn open(
        lp: &mut Loop,
        site: Site,
        stream: Stream,
        agreement: Agreement,
        options: &Options,
    ) -> Self {
        let is_served = agreement.role == Role::Server;
        Self(Tandem { handle: Socket::open(lp, site, stream, agreement, options), is_served })
    }

    /// Whether `error` says only that a server's client has gone, which needs no report.
    pub(crate) fn is_departure(self, error: &Error) -> bool {
        self.0.is_served && error.kind() != ErrorKind::WriteQueueFull
    }

    fn socket(self, lp: &Loop) -> Option<&Socket> {
        self.0.get(lp).map(|it| &**it).filter(|it| it.is_open(lp))
    }

    fn stream(self, lp: &Loop) -> Option<Stream> {
        self.socket(lp).map(|it| it.stream)
    }

    fn consume(self, lp: &mut Loop, consumer: Consumer) {
        Socket::with(lp, *self.0, |lp, it| {
            let _replaced = it.inbox.borrow_mut().set_consumer(consumer);
            it.read_on(lp);
        });
    }
}

fn closed(operation: &'static str) -> Error {
    Error::new(ErrorKind::Closed, operation, "WebSocket")
}
