//! What a future remembers of its streams, and what becomes of them when it stops.

use std::task::Poll;

use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::runtime::{Exit, Loop, Scope};
use crate::stream::{Pulled, Stream};

/// A closed stream's dropped read may hold its error. The future may never ask for those, so only
/// the newest are kept.
const CLOSED_READS_KEPT: usize = 64;

/// At most one entry for each stream in each list: closed ones are weeded out as they grow.
#[derive(Default)]
pub(super) struct Reads {
    /// Every stream that the future has read from, and whether a listener accepted it.
    pub(super) streams: Vec<(Stream, bool)>,
    /// Reads that were dropped unfinished. If the stream fails meanwhile, they learn why.
    pub(super) dropped: Vec<(Stream, Slot<Pulled>)>,
    /// The last error that a read or a write gave, and its stream.
    pub(super) last_error: Option<(Stream, Error)>,
    /// The error of an HTTP body, an event stream or a WebSocket whose other end has gone.
    pub(super) peer_gone: Option<Error>,
    /// The connection in whose scope it was spawned, and whether it has written to that.
    pub(super) client: Option<(Stream, bool)>,
    /// The connection that it has accepted last, unless it reads that itself.
    pub(super) accepted: Option<Stream>,
    /// While a part of it runs that may be given up, the streams which that part has connected.
    pub(super) connected: Option<Vec<Stream>>,
}

impl Reads {
    /// Begins a read. It gives the stream's error, if only a dropped read has heard of that.
    pub(super) fn begin(&mut self, lp: &mut Loop, stream: Stream, own: Scope) -> Result<(), Error> {
        self.note(lp, stream);
        self.accepted.take_if(|it| *it == stream);
        let Some(place) = self.dropped.iter().position(|it| it.0 == stream) else { return Ok(()) };
        match self.dropped.remove(place).1.poll_last() {
            Poll::Ready(Some(Err(error))) if stream.is_closed(lp) => return Err(error),
            Poll::Ready(_) => {}
            Poll::Pending => stream.abandon_pull(lp, own),
        }
        Ok(())
    }

    fn note(&mut self, lp: &Loop, stream: Stream) {
        if !self.streams.iter().any(|&(known, _)| known == stream) {
            let is_closed = |stream: Stream| stream.scope(lp).is_none();
            self.streams.retain(|it| !is_closed(it.0));
            let closed = self.dropped.iter().filter(|it| is_closed(it.0)).count();
            let excess = closed.saturating_sub(CLOSED_READS_KEPT);
            self.dropped.extract_if(.., |it| is_closed(it.0)).take(excess).for_each(drop);
            self.streams.push((stream, stream.is_accepted(lp)));
        }
    }

    pub(super) fn note_write(&mut self, stream: Stream) {
        self.client.iter_mut().filter(|it| it.0 == stream).for_each(|it| it.1 = true);
    }

    pub(super) fn note_connected(&mut self, lp: &Loop, stream: Stream) {
        let Some(connected) = &mut self.connected else { return };
        if connected.len() == connected.capacity() {
            connected.retain(|it| !it.is_closed(lp));
        }
        connected.push(stream);
    }

    /// The future of `scope` has stopped.
    pub(super) fn release(self, lp: &mut Loop, scope: Scope) {
        if let Some((client, has_written)) = self.client
            && (has_written || scope.stop_reason(lp).is_some_and(|exit| exit != Exit::Ended))
            && client.is_unattended(lp)
        {
            scope.on_stop(lp, move |lp, exit| client.release_unread(lp, exit));
        }
        self.streams.iter().for_each(|(stream, _)| stream.withdraw_pull(lp, scope));
        for (stream, is_accepted) in self.streams {
            let release = move |lp: &mut Loop, exit| stream.release_pulled(lp, scope, exit);
            // An accepted connection itself waits for what may still reply, and for nothing later.
            if is_accepted { scope.on_stop(lp, release) } else { scope.on_exit(lp, release) }
        }
    }

    /// Whether the future only passes on that its own client, or the reader of a body that it
    /// writes, has left, which is no failure.
    pub(super) fn is_hang_up(&self, lp: &Loop, failure: &Failure) -> bool {
        let is_returned =
            |error: &Error| failure.downcast_ref().is_some_and(|it| error.is_clone_of(it));
        if self.peer_gone.as_ref().is_some_and(is_returned) {
            return true;
        }
        let Some((stream, error)) = &self.last_error else { return false };
        let is_left_over = lp.registry.scopes[lp.current()].is_left_over;
        let is_own = match lp.client_of(lp.scope()) {
            Some((client, _)) => client == stream.id,
            None => self.streams.contains(&(*stream, true)),
        };
        is_own
            && is_returned(error)
            && (error.kind().is_hang_up() || (error.kind() == ErrorKind::Closed && is_left_over))
    }
}
