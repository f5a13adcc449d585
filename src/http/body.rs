//! A streamed body: a bounded pipe from a connection or a writer, to a reader or a connection.

use std::cell::Cell;
use std::mem;
use std::panic::Location;

use super::wire::{Encoder, Flaw};
use super::{BodyWriter, HIGH_WATER, WRITE_LIMIT};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{CallResult, Exit, Handler, Id, Kind, Loop, Outcome, Role, handle_verbs};
use crate::stream::Stream;

static BODY: Kind = Kind {
    pending: |lp, id| Body { id }.deliver(lp),
    close: |lp, id, _| Body { id }.begin_close(lp),
    finalize: Some(|lp, id| Body { id }.finalize(lp)),
    ..Kind::new("http body", Role::Plain)
};

type OnData = Box<dyn FnMut(&mut Loop, &[u8]) -> CallResult>;
/// It is given the bytes that were collected, if any were.
type OnEnd = Box<dyn FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> CallResult>;
pub(super) type OnDrain = Box<dyn FnMut(&mut Loop) -> CallResult>;

/// A body that comes in pieces, no faster than it is read.
///
/// Read it with [`on_data`](Self::on_data) or [`collect`](Self::collect), or send it on as the
/// [`Payload`](super::Payload) of a request or response. It closes by itself after its end.
/// Closing it sooner gives up the rest, and a client's connection with it.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::Body;
///
/// let lp = &mut Loop::new()?;
/// let (writer, body) = Body::channel(lp);
/// body.collect(lp, 1024, |_, bytes| assert_eq!(bytes.unwrap(), b"one, two"));
/// writer.write(lp, "one, ");
/// lp.set_immediate(move |lp| {
///     writer.write(lp, "two");
///     writer.finish(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub(super) id: Id,
}

handle_verbs!(Body);

/// A connection that sends a body.
#[derive(Clone, Copy)]
pub(super) struct Sink {
    pub(super) stream: Stream,
    pub(super) encoder: Encoder,
    pub(super) connection: Id,
    /// Tells the connection, once, that all is queued or never will be. It runs no callback.
    pub(super) done: fn(&mut Loop, Id, Result<(), Error>),
}

#[derive(Clone, Copy, Default)]
enum Reader {
    #[default]
    Absent,
    Callback,
    Collector {
        limit: usize,
    },
    Sink(Sink),
}

#[derive(Default)]
struct Pipe {
    buffer: Vec<u8>,
    remaining: Option<u64>,
    end: Option<Result<(), Error>>,
    reader: Reader,
    paused: bool,
    on_data: Option<Handler<OnData>>,
    on_end: Option<Handler<OnEnd>>,
    on_drain: Option<Handler<OnDrain>>,
    /// Someone has found it full, and may be waiting for `on_drain`.
    was_full: Cell<bool>,
    /// A connection has taken it up to its end, or its error.
    was_sent: bool,
    /// The connection that fills it, which is queued when reading starts, resumes or stops.
    source: Option<Id>,
}

impl Body {
    /// Makes a body that is filled through the writer.
    #[track_caller]
    pub fn channel(lp: &mut Loop) -> (BodyWriter, Self) {
        let body = Self::open(lp, Location::caller(), None, None);
        (BodyWriter::new(lp, body), body)
    }

    /// How many bytes are left to read, if the sender has said.
    pub fn remaining(self, lp: &Loop) -> Option<u64> {
        lp.object::<Pipe>(self.id)?.remaining
    }

    /// Starts reading, and calls `callback` with the bytes as they come, cut anywhere.
    #[track_caller]
    pub fn on_data<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        let call: OnData = Box::new(move |lp, bytes| callback(lp, bytes).into_result());
        let handler = Handler::new(call);
        self.change(lp, |pipe| {
            if !matches!(pipe.reader, Reader::Sink(_)) {
                (pipe.reader, pipe.on_data) = (Reader::Callback, Some(handler));
            }
        });
    }

    /// Calls `callback` once, when reading reaches the end, or with the error that cut the body
    /// short. Without this, such an error goes to the [error hook](Loop::on_error).
    #[track_caller]
    pub fn on_end<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        self.set_on_end(lp, |lp, result| callback(lp, result.map(drop)));
    }

    /// Reads the rest, and calls `callback` with it. More than `limit` bytes is
    /// [`ErrorKind::TooLarge`].
    #[track_caller]
    pub fn collect<R: Outcome>(
        self,
        lp: &mut Loop,
        limit: usize,
        callback: impl FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> R + 'static,
    ) {
        self.set_on_end(lp, callback);
        self.change(lp, |pipe| {
            if !matches!(pipe.reader, Reader::Sink(_)) {
                pipe.reader = Reader::Collector { limit };
                pipe.check_size();
            }
        });
    }

    /// Holds [`on_data`](Self::on_data) back until [`resume`](Self::resume), and in time the
    /// sender too.
    pub fn pause(self, lp: &mut Loop) {
        self.change(lp, |pipe| pipe.paused = true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        self.change(lp, |pipe| pipe.paused = false);
    }

    pub(super) fn open(lp: &mut Loop, site: Site, length: Option<u64>, source: Option<Id>) -> Self {
        let id = lp.insert(&BODY, site, Pipe { remaining: length, source, ..Pipe::default() });
        lp.admit(id);
        Self { id }
    }

    fn pipe(self, lp: &mut Loop) -> Option<&mut Pipe> {
        if lp.is_open(self.id) { lp.object_mut(self.id) } else { None }
    }

    fn change(self, lp: &mut Loop, change: impl FnOnce(&mut Pipe)) {
        if let Some(pipe) = self.pipe(lp) {
            change(pipe);
            self.wake(lp);
        }
    }

    #[track_caller]
    fn set_on_end<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> R + 'static,
    ) {
        match self.pipe(lp) {
            Some(pipe) => {
                let call: OnEnd = Box::new(|lp, result| callback(lp, result).into_result());
                pipe.on_end = Some(Handler::new(call));
            }
            None => lp.next_tick(|lp| callback(lp, Err(lp.explain_stopped(Self::cut_short())))),
        }
    }

    pub(super) fn set_on_drain(self, lp: &mut Loop, handler: Handler<OnDrain>) {
        if let Some(pipe) = self.pipe(lp) {
            pipe.on_drain = Some(handler);
        }
    }

    fn cut_short() -> Error {
        Error::new(ErrorKind::Closed, "read", "HTTP body").detail("its end was not reached")
    }

    /// Has it look, in the pending phase, at what it can deliver and whom it can let go on.
    pub(super) fn wake(self, lp: &mut Loop) {
        lp.queue_pending(self.id);
    }

    pub(super) fn has_reader(self, lp: &Loop) -> bool {
        lp.object::<Pipe>(self.id).is_some_and(|pipe| !matches!(pipe.reader, Reader::Absent))
    }

    /// Whether its reader has refused the rest, or there is no more.
    pub(super) fn has_ended(self, lp: &Loop) -> bool {
        lp.object::<Pipe>(self.id).is_none_or(|pipe| pipe.end.is_some())
    }

    /// Closes it, unless another connection is sending it.
    pub(super) fn discard(self, lp: &mut Loop) {
        if self.is_available(lp) {
            self.close(lp);
        }
    }

    /// Whether it can be sent: open, and on its way nowhere else.
    pub(super) fn is_available(self, lp: &mut Loop) -> bool {
        self.pipe(lp).is_some_and(|pipe| !matches!(pipe.reader, Reader::Sink(_)))
    }

    pub(super) fn is_full(self, lp: &Loop) -> bool {
        let pipe = lp.object::<Pipe>(self.id).filter(|_| lp.is_open(self.id));
        let Some(pipe) = pipe else { return true };
        let is_full = match pipe.reader {
            _ if pipe.end.is_some() => true,
            Reader::Sink(sink) => sink.stream.is_full(lp),
            Reader::Collector { .. } => false,
            Reader::Absent | Reader::Callback => pipe.buffer.len() >= HIGH_WATER,
        };
        // A sink's queue also fills with bytes that are not the body's, such as its head.
        pipe.was_full.set(pipe.was_full.get() || is_full);
        is_full
    }

    pub(super) fn push(self, lp: &mut Loop, bytes: &[u8]) {
        let Some(pipe) = self.pipe(lp).filter(|pipe| pipe.end.is_none()) else { return };
        if matches!(pipe.reader, Reader::Sink(_)) {
            self.send(lp, bytes);
        } else if !bytes.is_empty() {
            pipe.buffer.extend_from_slice(bytes);
            pipe.check_size();
            self.wake(lp);
        }
        // A writer may wait for `on_drain` without asking.
        self.is_full(lp);
    }

    /// Ends the input. Only the first call counts.
    pub(super) fn end(self, lp: &mut Loop, result: Result<(), Error>) {
        let Some(pipe) = self.pipe(lp) else { return };
        pipe.end.get_or_insert(result);
        pipe.source = None;
        if matches!(pipe.reader, Reader::Sink(_)) { self.finish_sending(lp) } else { self.wake(lp) }
    }

    /// Makes a connection its reader.
    pub(super) fn attach(self, lp: &mut Loop, sink: Sink) {
        let Some(pipe) = self.pipe(lp) else {
            return (sink.done)(lp, sink.connection, Err(Self::cut_short()));
        };
        pipe.reader = Reader::Sink(sink);
        let buffered = mem::take(&mut pipe.buffer);
        self.send(lp, &buffered);
        self.finish_sending(lp);
        self.wake(lp);
    }

    fn send(self, lp: &mut Loop, bytes: &[u8]) {
        let Some(&mut Pipe { reader: Reader::Sink(mut sink), .. }) = self.pipe(lp) else { return };
        let stream = sink.stream;
        let sent = sink.encoder.encode(bytes, |bytes| stream.write(lp, bytes));
        let Some(pipe) = self.pipe(lp) else { return };
        pipe.reader = Reader::Sink(sink);
        if let Err(flaw) = sent {
            pipe.end = Some(Err(wrong_length(flaw)));
            self.finish_sending(lp);
        }
    }

    fn finish_sending(self, lp: &mut Loop) {
        let Some(pipe) = self.pipe(lp) else { return };
        let (Reader::Sink(sink), Some(end)) = (pipe.reader, pipe.end.clone()) else { return };
        let last_bytes = end.and_then(|()| sink.encoder.finish().map_err(wrong_length));
        let result = last_bytes.clone().map(drop);
        let was_short_or_long = result.as_ref().is_err_and(|e| e.kind() == ErrorKind::InvalidInput);
        (pipe.reader, pipe.end, pipe.was_sent) = (Reader::Absent, Some(result.clone()), true);
        match (last_bytes, lp.site_of(self.id)) {
            (Ok(bytes), _) => sink.stream.write(lp, bytes),
            (Err(error), Some(site)) if was_short_or_long => lp.report_at(site, error),
            (Err(_), _) => {}
        }
        self.close(lp);
        (sink.done)(lp, sink.connection, result);
    }

    fn deliver(self, lp: &mut Loop) {
        let (Some(scope), Some(site)) = (self.scope(lp), lp.site_of(self.id)) else { return };
        if let Some(pipe) = self.pipe(lp).filter(|pipe| pipe.is_flowing() && pipe.has_data()) {
            let bytes = mem::take(&mut pipe.buffer);
            pipe.remaining = pipe.remaining.map(|left| left.saturating_sub(bytes.len() as u64));
            lp.invoke_handler(
                self.id,
                |lp| self.pipe(lp).map(|pipe| &mut pipe.on_data),
                |lp, on_data| on_data(lp, &bytes),
            );
        }
        if lp.is_leaving() {
            return self.wake(lp);
        }
        let has_room = !self.is_full(lp);
        let Some(pipe) = self.pipe(lp) else { return };
        if pipe.is_read_to_its_end()
            && let Some(end) = pipe.end.take()
        {
            let (bytes, on_end) = (mem::take(&mut pipe.buffer), pipe.on_end.take());
            self.close(lp);
            match (on_end, end) {
                (Some(Handler { site, call }), end) => {
                    lp.invoke_in(scope, site, |lp| call.into_inner()(lp, end.map(|()| bytes)));
                }
                (None, Err(error)) => lp.report_at(site, error),
                (None, Ok(())) => {}
            }
        } else if has_room {
            let (source, was_full) = (pipe.source, pipe.was_full.take());
            source.into_iter().for_each(|source| lp.queue_pending(source));
            if was_full {
                lp.invoke_handler(
                    self.id,
                    |lp| self.pipe(lp).map(|pipe| &mut pipe.on_drain),
                    |lp, on_drain| on_drain(lp),
                );
            }
        }
    }

    fn begin_close(self, lp: &mut Loop) {
        let Some(pipe) = lp.object_mut::<Pipe>(self.id) else { return };
        let (source, reader) = (pipe.source.take(), mem::take(&mut pipe.reader));
        lp.retire(self.id);
        source.into_iter().for_each(|source| lp.queue_pending(source));
        if let Reader::Sink(sink) = reader {
            (sink.done)(lp, sink.connection, Err(Self::cut_short()));
        }
    }

    fn finalize(self, lp: &mut Loop) {
        let Some(scope) = self.scope(lp) else { return };
        let is_heard = matches!(scope.stop_reason(lp), None | Some(Exit::Ended));
        if let Some(pipe) = lp.object_mut::<Pipe>(self.id).filter(|_| is_heard)
            && let Some(Handler { site, call }) = pipe.on_end.take()
        {
            let end = pipe.end.take().filter(|end| end.is_err() || pipe.was_sent);
            let end = end.unwrap_or_else(|| Err(Self::cut_short()));
            lp.invoke_cleanup(self.id, site, |lp| call.into_inner()(lp, end.map(|()| Vec::new())));
        }
    }
}

impl Pipe {
    fn has_data(&self) -> bool {
        !self.buffer.is_empty()
    }

    fn is_flowing(&self) -> bool {
        matches!(self.reader, Reader::Callback) && !self.paused
    }

    fn is_read_to_its_end(&self) -> bool {
        let is_collecting = matches!(self.reader, Reader::Collector { .. });
        self.end.is_some() && (is_collecting || (self.is_flowing() && !self.has_data()))
    }

    fn check_size(&mut self) {
        let held = self.buffer.len() as u64;
        let (kind, limit, size) = match self.reader {
            Reader::Collector { limit } => {
                (ErrorKind::TooLarge, limit, held.max(self.remaining.unwrap_or(0)))
            }
            _ => (ErrorKind::WriteQueueFull, WRITE_LIMIT, held),
        };
        if size > limit as u64 {
            let error = Error::new(kind, "hold", "HTTP body");
            self.end = Some(Err(error.detail(format_args!("the limit is {limit} bytes"))));
            self.buffer = Vec::new();
        }
    }
}

fn wrong_length(flaw: Flaw) -> Error {
    Error::new(ErrorKind::InvalidInput, "send", "HTTP body").detail(flaw.reason)
}
