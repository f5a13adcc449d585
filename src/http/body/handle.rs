//! Reading a body, and passing it on.

use std::mem;
use std::panic::Location;
use std::rc::Rc;

use bytes::Bytes;
use http::HeaderMap;

use super::pipe::{OnDrain, OnEnd, Pipe, Reader, Sink, Source};
use crate::extend::{Custom, HandleKind, Role};
use crate::http::Site;
use crate::http::proto::wire::{Flaw, size_of_fields};
use crate::{Callback, Error, ErrorKind, Exit, Failure, Loop, Outcome, handle_verbs};

pub(super) const fn kind(role: Role) -> HandleKind<Pipe> {
    HandleKind::<Pipe>::new("http body")
        .role(role)
        .on_wake(|lp, pipe| Body(pipe).deliver(lp))
        .on_close(|lp, pipe, _| Body(pipe).begin_close(lp))
}

static BODY: HandleKind<Pipe> = kind(Role::Plain);

/// A streamed body. It buffers about 64 KiB, and then pauses the sender until you read more.
///
/// Read it with [`on_data`](Self::on_data) or [`collect`](Self::collect), or forward it as the
/// [`Payload`](crate::http::Payload) of a request or response. It closes itself after its end. If
/// you close it earlier, the rest is discarded, and for a response that a client is reading the
/// connection is closed too.
///
/// A body also closes with its scope. To return one from [`Task::call`](crate::task::Task::call) or
/// [`Task::spawn`](crate::task::Task::spawn), call [`Task::keep`](crate::task::Task::keep) on it
/// first.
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
pub struct Body(pub(super) Custom<Pipe>);

handle_verbs!(Body, 0);

impl Body {
    /// A body that holds these bytes and no more, for a handler whose other responses are streamed.
    #[track_caller]
    pub fn from_bytes(lp: &mut Loop, bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        let body = Self::open(lp, Location::caller(), "HTTP body", Some(bytes.len() as u64), None);
        if let Some(pipe) = body.pipe(lp) {
            (pipe.buffer, pipe.end) = (bytes, Some(Ok(())));
        }
        body
    }

    /// How many bytes are left to read, if the sender has said.
    pub fn remaining(self, lp: &Loop) -> Option<u64> {
        self.0.get(lp)?.remaining
    }

    /// Starts reading, and calls `callback` with the bytes as they come, cut anywhere.
    #[track_caller]
    pub fn on_data<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        let site = Location::caller();
        if let Some(pipe) = self.read_with(lp, Reader::Callback) {
            pipe.on_data =
                Some((site, Box::new(move |lp, bytes| callback(lp, bytes).into_result())));
        }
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

    /// Calls `callback` with the body's trailers, if there are any, just before the reader gets the
    /// end of the body. A body that is forwarded keeps its trailers.
    #[track_caller]
    pub fn on_trailers<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, HeaderMap) -> R + 'static,
    ) {
        let site = Location::caller();
        if let Some(pipe) = self.pipe(lp) {
            pipe.on_trailers = Some((site, Box::new(|lp, it| callback(lp, it).into_result())));
        }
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
        self.read_with(lp, Reader::Collector { limit }).into_iter().for_each(Pipe::check_size);
    }

    /// Calls `callback` with the next piece, which is never empty, or with `None` at the end. It takes
    /// the place of the [`on_end`](Self::on_end) callback.
    #[track_caller]
    pub fn read<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Option<Vec<u8>>, Error>) -> R + 'static,
    ) {
        let piece = |bytes: Vec<u8>| Some(bytes).filter(|bytes| !bytes.is_empty());
        self.set_on_end(lp, move |lp, bytes| callback(lp, bytes.map(piece)));
        self.read_with(lp, Reader::Puller(lp.scope()));
    }

    /// Undoes a [`read`](Self::read) or a [`collect`](Self::collect) that has not been answered.
    pub(crate) fn stop_reading(self, lp: &mut Loop) {
        self.pipe(lp).into_iter().for_each(|pipe| pipe.on_end = None);
        self.read_with(lp, Reader::Puller(lp.scope()));
    }

    /// Calls `callback` with the whole body, or as soon as that is known to be more than `enough`
    /// bytes. Then it gets none of them, and the body stays open and unread.
    pub(in crate::http) fn collect_if_small(
        self,
        lp: &mut Loop,
        enough: usize,
        callback: impl FnOnce(&mut Loop, Result<Option<Vec<u8>>, Error>) + 'static,
    ) {
        self.set_on_end(lp, move |lp, bytes| {
            callback(lp, bytes.map(|bytes| self.is_closed(lp).then_some(bytes)));
        });
        self.read_with(lp, Reader::Peeker { enough });
    }

    /// Stops calling [`on_data`](Self::on_data) until [`resume`](Self::resume). When the buffer is
    /// full, the sender is paused too.
    pub fn pause(self, lp: &mut Loop) {
        self.pipe(lp).into_iter().for_each(|pipe| pipe.paused = true);
        self.hold_scope(lp);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        self.pipe(lp).into_iter().for_each(|pipe| pipe.paused = false);
        self.hold_scope(lp);
        self.wake(lp);
    }

    pub(in crate::http) fn open(
        lp: &mut Loop,
        site: Site,
        name: &'static str,
        length: Option<u64>,
        source: Option<Rc<dyn Source>>,
    ) -> Self {
        Self(BODY.open_at(lp, site, Pipe { name, remaining: length, source, ..Pipe::default() }))
    }

    pub(super) fn pipe(self, lp: &mut Loop) -> Option<&mut Pipe> {
        if self.is_closed(lp) { None } else { self.0.get_mut(lp) }
    }

    /// Changes the reader, unless a connection is sending it.
    fn read_with(self, lp: &mut Loop, reader: Reader) -> Option<&mut Pipe> {
        self.wake(lp);
        let pipe = self.pipe(lp).filter(|pipe| pipe.sink().is_none())?;
        pipe.reader = reader;
        self.hold_scope(lp);
        self.pipe(lp)
    }

    #[track_caller]
    fn set_on_end<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> R + 'static,
    ) {
        if let Some(pipe) = self.pipe(lp) {
            let call: OnEnd = Box::new(|lp, result| callback(lp, result).into_result());
            pipe.on_end = Some((Location::caller(), call));
            return;
        }
        lp.next_tick(|lp| {
            let why = match lp.scope().stop_reason(lp) {
                Some(Exit::Ended) => "this scope has stopped; use a future or `lp.detached`",
                _ => {
                    "it has ended already, or its scope has; use `keep` or `move_to` to take it out"
                }
            };
            callback(lp, Err(cut_short().detail(why)))
        });
    }

    pub(super) fn set_on_drain(self, lp: &mut Loop, site: Site, call: OnDrain) {
        if let Some(pipe) = self.pipe(lp) {
            pipe.on_drain = Some((site, call));
        }
    }

    pub(super) fn await_room(self, lp: &mut Loop, callback: Callback<Result<(), Error>>) {
        let is_full = self.is_full(lp);
        match self.pipe(lp).filter(|pipe| pipe.end.is_none()) {
            Some(pipe) if is_full => pipe.writes.push(callback),
            Some(_) => callback.call(lp, Ok(())),
            None => callback.call(lp, Err(unread())),
        }
    }

    /// Has it look, in the pending phase, at what it can deliver and whom it can let go on.
    pub(in crate::http) fn wake(self, lp: &mut Loop) {
        self.0.wake(lp);
    }

    /// Whether it is open, and someone has begun to read it.
    pub(in crate::http) fn has_reader(self, lp: &Loop) -> bool {
        let is_read = |pipe: &Pipe| !matches!(pipe.reader, Reader::Absent);
        !self.is_closed(lp) && self.0.get(lp).is_some_and(is_read)
    }

    /// Whether its reader has refused the rest, or there is no more.
    pub(in crate::http) fn has_ended(self, lp: &Loop) -> bool {
        self.0.get(lp).is_none_or(|pipe| pipe.end.is_some())
    }

    /// The memory that its unread bytes take.
    pub(in crate::http) fn held_bytes(self, lp: &Loop) -> Option<usize> {
        let trailers = |pipe: &Pipe| pipe.trailers.as_deref().map_or(0, size_of_fields);
        self.0.get(lp).map(|pipe| pipe.buffer.len() + trailers(pipe))
    }

    /// Whether it can be sent: open, and on its way nowhere else.
    pub(in crate::http) fn is_available(self, lp: &mut Loop) -> bool {
        self.pipe(lp).is_some_and(|pipe| pipe.sink().is_none())
    }

    pub(in crate::http) fn is_full(self, lp: &Loop) -> bool {
        self.is_closed(lp) || self.0.get(lp).is_none_or(|pipe| pipe.is_full(lp))
    }

    pub(in crate::http) fn push(self, lp: &mut Loop, bytes: &[u8]) {
        let Some(pipe) = self.pipe(lp).filter(|pipe| pipe.end.is_none()) else { return };
        if let Some(sink) = pipe.sink() {
            self.send(lp, |lp| sink.write(lp, bytes));
        } else if !bytes.is_empty() {
            pipe.buffer.extend_from_slice(bytes);
            pipe.check_size();
            self.wake(lp);
        }
        // A writer may wait for `on_drain` without asking.
        self.is_full(lp);
    }

    pub(super) fn open_sink(self, lp: &Loop) -> Option<Rc<dyn Sink>> {
        self.0.get(lp).filter(|pipe| pipe.end.is_none())?.sink()
    }

    pub(super) fn push_shared(self, lp: &mut Loop, bytes: Bytes) {
        let Some(sink) = self.open_sink(lp) else { return self.push(lp, &bytes) };
        self.send(lp, |lp| sink.write_shared(lp, bytes));
        self.is_full(lp);
    }

    pub(in crate::http) fn set_trailers(self, lp: &mut Loop, trailers: Option<Box<HeaderMap>>) {
        if let Some(pipe) = self.pipe(lp).filter(|pipe| pipe.trailers.is_none()) {
            pipe.trailers = trailers.filter(|fields| !fields.is_empty());
        }
    }

    /// Ends the input. Only the first call counts.
    pub(in crate::http) fn end(self, lp: &mut Loop, result: Result<(), Error>) {
        let Some(pipe) = self.pipe(lp) else { return };
        pipe.end.get_or_insert(result);
        if pipe.sink().is_some() { self.finish_sending(lp) } else { self.wake(lp) }
    }

    /// Makes a connection its reader.
    pub(in crate::http) fn attach(self, lp: &mut Loop, sink: Rc<dyn Sink>) {
        let Some(pipe) = self.pipe(lp) else { return sink.done(lp, Err(cut_short())) };
        pipe.reader = Reader::Sink(Rc::clone(&sink));
        let buffered = mem::take(&mut pipe.buffer);
        self.send(lp, |lp| sink.write(lp, &buffered));
        self.is_full(lp);
        self.finish_sending(lp);
        self.wake(lp);
    }

    fn send(self, lp: &mut Loop, write: impl FnOnce(&mut Loop) -> Result<(), Flaw>) {
        if let (Err(flaw), Some(pipe)) = (write(lp), self.pipe(lp)) {
            pipe.end = Some(Err(misframed(flaw)));
            self.finish_sending(lp);
        }
    }

    fn finish_sending(self, lp: &mut Loop) {
        let Some(pipe) = self.pipe(lp) else { return };
        let (Some(sink), Some(end)) = (pipe.sink(), pipe.end.clone()) else { return };
        let trailers = pipe.trailers.take();
        pipe.reader = Reader::Absent;
        let result = end.and_then(|()| sink.finish(lp, trailers.as_deref()).map_err(misframed));
        if let Some(pipe) = self.pipe(lp) {
            (pipe.end, pipe.was_sent) = (Some(result.clone()), true);
        }
        if let Some(error) = result.as_ref().err().filter(|it| it.kind() == ErrorKind::InvalidInput)
        {
            self.report(lp, error.clone());
        }
        self.close(lp);
        sink.done(lp, result);
    }

    fn report(self, lp: &mut Loop, error: Error) {
        self.0
            .location(lp)
            .into_iter()
            .for_each(|site| lp.report(Failure::at(site, error.clone())));
    }

    fn run(self, lp: &mut Loop, site: Site, call: impl FnOnce(&mut Loop) -> Result<(), Failure>) {
        self.scope(lp).map(|scope| scope.run_at(lp, site, call));
    }

    /// Lifts a callback out of its slot, and puts it back unless it has been replaced meanwhile.
    fn run_repeating<F>(
        self,
        lp: &mut Loop,
        slot: fn(&mut Pipe) -> &mut Option<(Site, F)>,
        call: impl FnOnce(&mut Loop, &mut F) -> Result<(), Failure>,
    ) {
        let Some((site, mut callback)) = self.pipe(lp).and_then(|pipe| slot(pipe).take()) else {
            return;
        };
        self.run(lp, site, |lp| {
            call(lp, &mut callback)?;
            self.pipe(lp).map(|pipe| slot(pipe).get_or_insert((site, callback)));
            Ok(())
        });
    }

    fn deliver(self, lp: &mut Loop) {
        self.deliver_data(lp);
        self.hold_scope(lp);
        if let Some(pipe) = self.pipe(lp).filter(|pipe| pipe.is_read_to_its_end())
            && let Some(((site, call), trailers)) =
                pipe.on_trailers.take().zip(pipe.trailers.take())
        {
            self.run(lp, site, |lp| call(lp, *trailers));
        }
        if lp.is_leaving() {
            return self.wake(lp);
        }
        let has_room = !self.is_full(lp);
        let Some(pipe) = self.pipe(lp) else { return };
        if pipe.is_read_to_its_end() {
            self.deliver_end(lp);
        } else if has_room {
            let (source, was_full) = (pipe.source.clone(), pipe.was_full.take());
            mem::take(&mut pipe.writes).into_iter().for_each(|write| write.call(lp, Ok(())));
            source.into_iter().for_each(|source| source.wake(lp));
            if was_full {
                self.run_repeating(lp, |pipe| &mut pipe.on_drain, |lp, on_drain| on_drain(lp));
            }
        }
    }

    fn deliver_data(self, lp: &mut Loop) {
        let Some(pipe) = self.pipe(lp) else { return };
        let bytes = match pipe.reader {
            Reader::Peeker { enough } if pipe.least_size() > enough as u64 => {
                pipe.reader = Reader::Absent;
                Vec::new()
            }
            _ if pipe.buffer.is_empty() => return,
            _ if pipe.is_pulled() => pipe.take_data(),
            _ if pipe.is_flowing() => {
                let bytes = pipe.take_data();
                return self.run_repeating(lp, |it| &mut it.on_data, |lp, call| call(lp, &bytes));
            }
            _ => return,
        };
        if let Some((site, call)) = pipe.on_end.take() {
            self.run(lp, site, |lp| call(lp, Ok(bytes)));
        }
    }

    fn deliver_end(self, lp: &mut Loop) {
        let (Some(scope), Some(pipe)) = (self.scope(lp), self.pipe(lp)) else { return };
        let (bytes, on_end) = (mem::take(&mut pipe.buffer), pipe.on_end.take());
        let end = pipe.end.take().unwrap_or(Ok(()));
        if let (None, Err(error)) = (&on_end, &end) {
            self.report(lp, error.clone());
        }
        self.close(lp);
        if let Some((site, call)) = on_end {
            scope.run_at(lp, site, |lp| call(lp, end.map(|()| bytes)));
        }
    }

    fn begin_close(self, lp: &mut Loop) {
        let Some(pipe) = self.0.get_mut(lp) else { return };
        let (source, sink, writes) = (pipe.source.take(), pipe.sink(), mem::take(&mut pipe.writes));
        let end = pipe.end.take().filter(|end| end.is_err() || pipe.was_sent);
        let reading = pipe.reading.take();
        if let Some((_, call)) = pipe.on_end.take() {
            self.close_then(lp, |lp| match lp.scope().stop_reason(lp) {
                None | Some(Exit::Ended) => {
                    call(lp, end.unwrap_or_else(|| Err(cut_short())).map(|()| Vec::new()))
                }
                Some(_) => Ok(()),
            });
        }
        reading.into_iter().for_each(|reading| reading.close(lp));
        writes.into_iter().for_each(|write| write.call(lp, Err(unread())));
        source.into_iter().for_each(|source| source.wake(lp));
        sink.into_iter().for_each(|sink| sink.done(lp, Err(cut_short())));
    }
}

fn cut_short() -> Error {
    Error::new(ErrorKind::Closed, "read", "HTTP body").detail("its end was not reached")
}

fn unread() -> Error {
    Error::new(ErrorKind::Closed, "write", "HTTP body").detail("it takes no more")
}

fn misframed(flaw: Flaw) -> Error {
    Error::new(ErrorKind::InvalidInput, "send", "HTTP body").detail(flaw.reason)
}
