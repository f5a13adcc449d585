//! How a stream ends, and what its failure does to the streams that it is piped to and from.
//!
//! A stream that fails ends at once if its output is lost anyway. Otherwise it is cut: it stops
//! reading, delivers what was written, and only then resets. So is each of its neighbours.

use crate::error::{Error, ErrorKind};
use crate::runtime::{Loop, Manner};
use crate::stream::connection::{Connection, Origin, Stream};
use crate::stream::machine::Sending;
use crate::sys::Ready;

impl Stream {
    /// Ends the stream with an error at once, unless it has ended already.
    pub(in crate::stream) fn fail(self, lp: &mut Loop, error: Error) {
        if let Some(connection) = self.live(lp) {
            connection.machine.on_error(error);
            self.finish(lp);
        }
    }

    pub(crate) fn fail_as(self, lp: &mut Loop, kind: ErrorKind, at: &'static str, why: &str) {
        if let Some(connection) = self.get(lp) {
            self.fail(lp, connection.error(kind, at).detail(why));
        }
    }

    /// Ends the stream with an error, after all that was written to it or is being piped to it.
    pub(in crate::stream) fn cut(self, lp: &mut Loop, error: Error) {
        let now = lp.read_clock();
        let Some(it) = self.live(lp) else { return };
        it.machine.on_error(error.clone());
        it.machine.begin_close(it.is_socket(), now);
        lp.note_closing(self.id);
        self.let_go_of_sink(lp, &error);
        let is_fed = self.source(lp).is_some();
        let Some(it) = self.live(lp) else { return };
        if !is_fed {
            it.machine.cut_output();
        }
        let client = it.origin.filter(|_| !is_fed).map(|origin| (origin.scope, it.parting()));
        // Input that is left unread would keep a peer that is writing from ever reading.
        lp.mark_ready(self.id, Ready::READ);
        lp.queue_flush(self.id);
        self.sync(lp);
        client.into_iter().for_each(|(scope, manner)| scope.finish_as(lp, manner));
    }

    pub(in crate::stream) fn cut_as(
        self,
        lp: &mut Loop,
        kind: ErrorKind,
        at: &'static str,
        why: &str,
    ) {
        if let Some(connection) = self.get(lp) {
            self.cut(lp, connection.error(kind, at).detail(why));
        }
    }

    /// Delivers what has been written, and then resets the connection, so that the peer cannot take
    /// a part of a message for the whole. It closes with [`ErrorKind::Aborted`].
    pub fn break_off(self, lp: &mut Loop) {
        self.break_off_as(lp, ErrorKind::Aborted);
    }

    /// Like a cut, but it takes nothing more from a pipe either.
    pub(super) fn break_off_as(self, lp: &mut Loop, kind: ErrorKind) {
        let Some(error) = self.get(lp).map(|it| it.error(kind, "close")) else { return };
        self.source(lp).into_iter().for_each(|source| source.cut(lp, error.clone()));
        self.cut(lp, error);
    }

    /// On a stream that has failed, and lives on only to deliver its last input.
    #[cold]
    pub(super) fn warn_neighbours(self, lp: &mut Loop) {
        let Some(it) = self.get(lp) else { return };
        let Some(error) = it.machine.error().cloned() else { return };
        let source = self.source(lp).filter(|_| it.machine.sending() == Sending::Failed);
        let sink = it.hooks.sink;
        source.into_iter().for_each(|source| source.cut(lp, error.clone()));
        sink.into_iter().for_each(|sink| sink.lose_source(lp, &error));
    }

    fn let_go_of_sink(self, lp: &mut Loop, error: &Error) {
        let Some(sink) = self.take(lp, |it| &mut it.sink) else { return };
        let pipe = sink.get(lp).and_then(|it| it.hooks.feed.as_ref());
        if pipe.is_some_and(|(_, done)| done.is_waiting(lp)) {
            self.mark_told(lp, error);
        }
        sink.lose_source(lp, error);
    }

    /// One that has failed itself goes on delivering its last input.
    fn lose_source(self, lp: &mut Loop, error: &Error) {
        if self.get(lp).is_some_and(|it| it.machine.error().is_none() || !it.machine.is_usable()) {
            self.cut(lp, error.clone());
        }
    }

    /// Gives up the transport: with a reset after an error, so that a cut never looks like an end.
    #[inline(never)]
    pub(super) fn finish(self, lp: &mut Loop) {
        let Some(connection) = self.live(lp) else { return };
        // Earlier callbacks' bytes would have left by now. Any that cannot are counted as lost.
        let gathered = connection.machine.take_gathered();
        let _ = connection.send(gathered);
        let needs_reset = connection.machine.needs_reset();
        connection.machine.on_closed();
        let (error, origin) = (connection.machine.error().cloned(), connection.origin);
        if let Some(mut transport) = connection.transport.take().filter(|_| needs_reset) {
            transport.reset_on_drop();
        }
        // Its operation is answered in the close phase.
        let lookup = connection.opening().and_then(|opening| {
            opening.dial = Default::default();
            opening.lookup.take()
        });
        let manner = connection.parting();
        lp.retire(self.id);
        self.release_writers(lp);
        lookup.into_iter().for_each(|lookup| lookup.cancel(lp));
        error.into_iter().for_each(|error| self.break_pipes(lp, &error));
        if let Some(Origin { scope, listener }) = origin {
            let release = lp.registry.get(listener).map(|entry| entry.kind.release);
            release.into_iter().for_each(|release| release(lp, listener));
            scope.finish_as(lp, manner);
        }
    }

    /// On a stream that has ended with an error: cuts both neighbours.
    fn break_pipes(self, lp: &mut Loop, error: &Error) {
        let Some(Connection { hooks, machine, .. }) = self.get_mut(lp) else { return };
        let (sink, with_loss) = (hooks.sink, machine.with_loss(error.clone()));
        let mut broken = hooks.take(|it| &mut it.broken_pipes);
        self.let_go_of_sink(lp, error);
        let feed = self.take(lp, |it| &mut it.feed);
        let source = feed.as_ref().map(|feed| feed.0);
        if let Some((source, done)) = feed {
            let is_heard = done.is_waiting(lp);
            broken.push((done, with_loss));
            source.cut(lp, error.clone());
            if let Some(connection) = self.get_mut(lp).filter(|_| is_heard) {
                connection.machine.note_told(true);
                source.mark_told(lp, error);
            }
        }
        // A callback may well stop everything, so it waits for the bytes that are on their way.
        let heir = [sink, source].into_iter().flatten().find(|it| it.live(lp).is_some());
        match heir.and_then(|heir| heir.get_mut(lp)) {
            Some(heir) => heir.hooks.edit().broken_pipes.append(&mut broken),
            None => broken.into_iter().for_each(|(done, error)| done.answer_later(lp, Err(error))),
        }
    }
}

impl Connection {
    /// How the streams that work for this client close. They may be relaying its input.
    fn parting(&self) -> Manner {
        let is_cut = self.machine.error().is_some() && !self.machine.has_whole_input();
        if is_cut { Manner::Cut } else { Manner::Graceful }
    }
}
