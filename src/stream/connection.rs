//! The handle, and what the loop keeps for it: the machine, the transport and the callbacks.

use std::collections::VecDeque;
use std::sync::Arc;

use super::layer::Foreign;
use super::machine::{Machine, Sending};
use super::reader::Reader;
use crate::data::inline::InlineMut;
use crate::data::sparse::{Blank, Sparse};
use crate::dial::Dial;
use crate::error::{Error, ErrorKind};
use crate::runtime::{
    Activity, CallResult, Handler, Host, Id, Loop, Object, Operation, Outcome, Port, Scope,
    ScopeKey, handle_verbs,
};
use crate::sys::{AnyTransport, Clock, Endpoint, Shape, Spares};

/// A byte stream: a TCP, TLS or Unix connection, a pipe, a terminal or a file.
///
/// Reading starts with [`on_data`](Self::on_data), [`on_line`](Self::on_line),
/// [`on_frame`](Self::on_frame) or [`on_message`](Self::on_message). Writes are queued, and leave
/// together when the callback ends. [`write`](Self::write) copies its bytes, and
/// [`write_shared`](Self::write_shared) takes them.
///
/// [`close`](Self::close) sends what is queued, then FIN, and discards input until the peer has
/// closed too. [`abort`](Self::abort) resets at once. An error closes the stream and goes to
/// [`on_close`](Self::on_close).
///
/// # Failures
///
/// A stream that fails is reset, so that the peer cannot mistake truncated output for a complete
/// reply. Only TCP and TLS can signal a reset; the reader of a pipe or a Unix socket sees a normal
/// end of input. Input that arrived before the error is still delivered, the error counts any bytes
/// that were not sent, and nothing raises `SIGPIPE`.
///
/// In these cases the stream delivers what was written to it before it is reset:
///
/// - Its input is invalid, such as a line that is too long.
/// - It is an accepted connection, and a callback in its scope fails. Only the bytes that this
///   callback wrote are dropped.
/// - The other stream of its [pipe](Self::pipe_to) has failed.
/// - It belongs to the scope of a client whose input was cut short by an error, as the upstream
///   connection of a relay does.
///
/// # Example
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let (left, right) = phaseloop::Stream::pair(lp)?;
/// right.on_line(lp, 1024, move |lp, line| right.write(lp, format!("{line}!\n")));
/// left.on_line(lp, 1024, move |lp, line| {
///     assert_eq!(line, "hello!");
///     left.close(lp);
/// });
/// left.write(lp, "hello\r\n");
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    pub(crate) id: Id,
}

handle_verbs!(Stream);

pub(super) type Notice = Handler<InlineMut<Loop, (), CallResult>>;
type LastNotice = Handler<Box<dyn FnOnce(&mut Loop) -> CallResult>>;
type HookField<T> = fn(&mut Hooks) -> &mut Option<T>;
pub(super) type Waiter<T> = Operation<Result<T, Error>>;
pub(super) type OnClose = Box<dyn FnOnce(&mut Loop, Result<(), Error>) -> CallResult>;
/// `Some` means that the stream holds input to take, and `None` is the end of input.
pub(crate) type Pulled = Result<Option<()>, Error>;

pub(crate) struct Connection {
    pub(super) machine: Machine,
    pub(super) transport: Option<AnyTransport>,
    pub(super) peer: Endpoint,
    pub(super) reader: Option<Handler<Box<dyn Reader>>>,
    pub(super) origin: Option<Origin>,
    pub(super) hooks: Sparse<Hooks>,
}

const _: () = assert!(size_of::<Connection>() <= 152, "every idle connection pays for this");

/// A stream's entry. Most streams have no hook but these, which fit in the room that timers need.
pub(crate) struct Stored {
    pub(super) connection: Box<Connection>,
    pub(super) on_end: Option<Box<Option<Notice>>>,
    pub(super) on_close: Option<Handler<OnClose>>,
}

impl From<Connection> for Stored {
    fn from(connection: Connection) -> Self {
        Self { connection: Box::new(connection), on_end: None, on_close: None }
    }
}

impl Host for Loop {
    type Stream = Stored;
}

#[track_caller]
pub(super) fn notice<R: Outcome>(mut callback: impl FnMut(&mut Loop) -> R + 'static) -> Notice {
    Handler::new(InlineMut::new(move |lp, ()| callback(lp).into_result()))
}

pub(super) struct Context<'a> {
    pub(super) owner: ScopeKey,
    pub(super) activity: Activity,
    pub(super) clock: &'a Clock,
}

/// Where an accepted connection came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// The connection's own scope, which finishes when it closes.
    pub(crate) scope: Scope,
    /// It is released when the descriptor is free.
    pub(crate) listener: Id,
}

/// Who else waits on a stream.
pub(super) struct Hooks {
    pub(super) on_drain: Option<Notice>,
    pub(super) on_hang_up: Option<LastNotice>,
    pub(super) close_hooks: Vec<Handler<OnClose>>,
    pub(super) completions: VecDeque<Completion>,
    pub(super) opening: Option<Box<Opening>>,
    /// The stream that this one is piped to, until the end of input.
    pub(super) sink: Option<Stream>,
    /// The pipe into this one. Its source may close before the last bytes are sent.
    pub(super) feed: Option<(Stream, Waiter<()>)>,
    /// Pipes that have failed, and are answered when this stream has delivered what it can.
    pub(super) broken_pipes: Vec<(Waiter<()>, Error)>,
    /// The filters that wait for it to empty.
    pub(super) held_writers: Vec<Stream>,
    /// It is a standard stream or a file, where programs write their last words.
    pub(super) is_record: bool,
    /// It has sent a conduit, and is likely to send more.
    pub(super) spares: Option<Arc<Spares>>,
    pub(super) puller: Option<Scope>,
    /// The puller has dropped its read.
    pub(super) is_pull_abandoned: bool,
    /// It runs none of the user's code, so it can be called at any time.
    pub(super) answer_pull: Option<Box<dyn FnOnce(Pulled)>>,
}

impl Blank for Hooks {
    const BLANK: Self = Self {
        on_drain: None,
        on_hang_up: None,
        close_hooks: Vec::new(),
        completions: VecDeque::new(),
        opening: None,
        sink: None,
        feed: None,
        broken_pipes: Vec::new(),
        held_writers: Vec::new(),
        is_record: false,
        spares: None,
        puller: None,
        is_pull_abandoned: false,
        answer_pull: None,
    };
    const SHARED: &Self = &Self::BLANK;
}

pub(super) struct Completion {
    pub(super) mark: u64,
    pub(super) was_taken: bool,
    pub(super) writer: Scope,
    pub(super) operation: Waiter<()>,
}

/// A connect, handshakes, or one after the other.
#[derive(Default)]
pub(super) struct Opening {
    /// All are answered when the last step is done.
    pub(super) operations: Vec<Waiter<Stream>>,
    /// Those that have yet to be put on.
    pub(super) layers: VecDeque<Foreign>,
    /// The topmost layer has yet to finish its handshake.
    pub(super) is_shaking_hands: bool,
    /// The scope that looks the name up.
    pub(super) lookup: Option<Scope>,
    pub(super) dial: Dial,
}

impl Connection {
    pub(super) fn new(machine: Machine, to: Option<AnyTransport>, peer: Endpoint) -> Self {
        Self { machine, transport: to, peer, reader: None, origin: None, hooks: Sparse::default() }
    }

    pub(super) fn error(&self, kind: ErrorKind, operation: &'static str) -> Error {
        Error::new(kind, operation, &self.peer)
    }

    pub(super) fn is_socket(&self) -> bool {
        self.transport.as_ref().is_none_or(|transport| transport.shape() == Shape::Socket)
    }

    pub(super) fn opening(&mut self) -> Option<&mut Opening> {
        self.hooks.edited()?.opening.as_deref_mut()
    }

    /// Whether anybody may have to be told that the write queue has emptied.
    #[inline]
    pub(super) fn has_waiting_producers(&mut self) -> bool {
        self.hooks.edited().is_some_and(|hooks| {
            let is_awaited = hooks.completions.len() + hooks.held_writers.len() > 0;
            is_awaited || hooks.feed.is_some() || self.machine.was_full()
        })
    }

    pub(super) fn is_due(&self, completion: &Completion) -> bool {
        // The failure of one future could destroy what another has yet to read and pass on.
        let is_read_by_other = self.hooks.puller.is_some_and(|it| it != completion.writer);
        self.machine.has_sent(completion.mark)
            || (self.machine.sending() == Sending::Failed && !is_read_by_other)
    }
}

impl Stream {
    pub(super) fn get(self, lp: &Loop) -> Option<&Connection> {
        self.stored(lp).map(|it| &*it.connection)
    }

    pub(super) fn stored(self, lp: &Loop) -> Option<&Stored> {
        if let Object::Stream(it) = &lp.registry.get(self.id)?.object { Some(it) } else { None }
    }

    pub(super) fn has_no_room(self, lp: &Loop) -> bool {
        self.get(lp).is_none_or(|it| it.machine.is_full() || !it.machine.takes_writes())
    }

    pub(super) fn has_on_end(self, lp: &Loop) -> bool {
        self.stored(lp).is_some_and(|it| it.on_end.is_some())
    }

    pub(super) fn get_mut(self, lp: &mut Loop) -> Option<&mut Connection> {
        self.parts(lp).map(|(connection, ..)| connection)
    }

    /// All that the driver needs between two callbacks, from one lookup.
    #[inline(always)]
    pub(super) fn parts(self, lp: &mut Loop) -> Option<(&mut Connection, Port<'_>, Context<'_>)> {
        let entry = lp.registry.get_mut(self.id)?;
        let context =
            Context { owner: entry.owner(), activity: entry.activity(), clock: lp.time.clock() };
        let Object::Stream(Stored { connection, .. }) = &mut entry.object else { return None };
        Some((connection, lp.reactor.port(self.id, &mut entry.source), context))
    }

    pub(super) fn stored_mut(self, lp: &mut Loop) -> Option<&mut Stored> {
        let Object::Stream(it) = &mut lp.registry.get_mut(self.id)?.object else { return None };
        Some(it)
    }

    /// The stream that is piped to this one, if it has more to give.
    pub(super) fn source(self, lp: &Loop) -> Option<Self> {
        let (source, _) = self.get(lp)?.hooks.feed.as_ref()?;
        (source.get(lp)?.hooks.sink == Some(self)).then_some(*source)
    }

    pub(super) fn live(self, lp: &mut Loop) -> Option<&mut Connection> {
        self.get_mut(lp).filter(|connection| connection.machine.is_live())
    }

    pub(super) fn notify(self, lp: &mut Loop, hook: fn(&mut Stored) -> &mut Option<Notice>) {
        lp.invoke_handler(self.id, |lp| self.stored_mut(lp).map(hook), |lp, it| it.call(lp, ()));
    }

    pub(super) fn take<T>(self, lp: &mut Loop, hook: HookField<T>) -> Option<T> {
        self.get_mut(lp)?.hooks.take(hook)
    }

    pub(super) fn closed(operation: &'static str) -> Error {
        Error::new(ErrorKind::Closed, operation, "stream")
    }
}
