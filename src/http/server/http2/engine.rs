//! One connection's h2 state, between two buffers. It does no I/O.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};
use h2::server::{Builder, Connection, Handshake, SendResponse};
use h2::{Reason, RecvStream};
use http::Request;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::signals::{Chunk, Flag};
use crate::http::proto::server::Limits;

/// How much of a request's body may come before its reader has taken any.
const WINDOW: u32 = 256 * 1024;
const LARGEST_WINDOW: u32 = (1 << 31) - 1;
/// How many requests a client may reset in a short time. Each has cost the server more than it.
pub(super) const MOST_RESETS: usize = 1000;

pub(super) type Arrival = (Request<RecvStream>, SendResponse<Chunk>);

#[derive(Default)]
struct Buffers {
    input: BytesMut,
    output: Vec<u8>,
    /// Past this, no more output is taken.
    room: usize,
}

/// It never wakes anyone: whoever changes the buffers polls the engine.
struct Wire(Rc<RefCell<Buffers>>);

enum Phase {
    Greeting(Handshake<Wire, Chunk>),
    Open(Connection<Wire, Chunk>),
    Over,
}

pub(super) struct Engine {
    phase: Phase,
    buffers: Rc<RefCell<Buffers>>,
    flag: Arc<Flag>,
    waker: Waker,
    is_winding_down: bool,
}

impl Engine {
    pub(super) fn new(limits: &Limits) -> Self {
        let flag = Arc::<Flag>::default();
        let buffers = Rc::<RefCell<Buffers>>::default();
        let handshake = Builder::new()
            .max_concurrent_streams(limits.max_streams)
            .max_header_list_size(limits.max_head.try_into().unwrap_or(u32::MAX))
            .max_pending_accept_reset_streams(MOST_RESETS)
            .initial_window_size(WINDOW)
            // With room for them all, a body that nobody reads holds up no other.
            .initial_connection_window_size(
                WINDOW.saturating_mul(limits.max_streams).min(LARGEST_WINDOW),
            )
            .handshake(Wire(Rc::clone(&buffers)));
        Self {
            phase: Phase::Greeting(handshake),
            buffers,
            waker: Arc::clone(&flag).into(),
            flag,
            is_winding_down: false,
        }
    }

    pub(super) fn feed(&mut self, input: &[u8]) {
        self.buffers.borrow_mut().input.extend_from_slice(input);
    }

    /// How much input it has left, because its output is held up.
    pub(super) fn unread(&self) -> usize {
        self.buffers.borrow().input.len()
    }

    /// Whether it has more to do than its last poll did.
    pub(super) fn is_woken(&self) -> bool {
        self.flag.is_raised()
    }

    pub(super) fn is_greeting(&self) -> bool {
        matches!(self.phase, Phase::Greeting(_))
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.is_winding_down
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    /// Reads what it can, and fills `output` to about `room`. New requests go to `arrivals`, or wait
    /// for a call that takes them.
    pub(super) fn poll(
        &mut self,
        output: &mut Vec<u8>,
        room: usize,
        arrivals: Option<&mut Vec<Arrival>>,
    ) {
        self.buffers.borrow_mut().room = room;
        std::mem::swap(&mut self.buffers.borrow_mut().output, output);
        self.flag.lower();
        let polled = self.advance(arrivals);
        if polled.is_ready() {
            self.phase = Phase::Over;
        }
        std::mem::swap(&mut self.buffers.borrow_mut().output, output);
    }

    /// It is ready when the connection is over. Why is the client's affair, and h2 has told it.
    fn advance(&mut self, arrivals: Option<&mut Vec<Arrival>>) -> Poll<()> {
        let context = &mut Context::from_waker(&self.waker);
        if let Phase::Greeting(handshake) = &mut self.phase {
            let Ok(mut connection) = ready!(Pin::new(handshake).poll(context)) else {
                return Poll::Ready(());
            };
            if self.is_winding_down {
                connection.graceful_shutdown();
            }
            self.phase = Phase::Open(connection);
        }
        let Phase::Open(connection) = &mut self.phase else { return Poll::Ready(()) };
        let Some(arrivals) = arrivals else { return connection.poll_closed(context).map(drop) };
        while let Some(Ok(arrival)) = ready!(connection.poll_accept(context)) {
            arrivals.push(arrival);
        }
        Poll::Ready(())
    }

    /// Tells the client to begin no more requests. Those that it has begun go on.
    pub(super) fn wind_down(&mut self) {
        self.is_winding_down = true;
        if let Phase::Open(connection) = &mut self.phase {
            connection.graceful_shutdown();
        }
    }

    /// Tells the client that the connection ends now, and why.
    pub(super) fn end(&mut self, reason: Reason) {
        if let Phase::Open(connection) = &mut self.phase {
            connection.abrupt_shutdown(reason);
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let input = &mut self.0.borrow_mut().input;
        if input.is_empty() {
            return Poll::Pending;
        }
        let count = input.len().min(into.remaining());
        into.put_slice(&input[..count]);
        input.advance(count);
        if input.is_empty() {
            *input = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let buffers = &mut *self.0.borrow_mut();
        if buffers.output.len() >= buffers.room {
            return Poll::Pending;
        }
        // A client may ask for frames of 16 MiB.
        let taken = bytes.len().min(buffers.room);
        buffers.output.extend_from_slice(&bytes[..taken]);
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
