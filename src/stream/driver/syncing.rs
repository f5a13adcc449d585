//! Bringing the loop in line with the machine, which may mean that the stream has ended.

use std::io;

use crate::error::{Error, ErrorKind};
use crate::runtime::Loop;
use crate::stream::connection::{Connection, Origin, Pulled, Stream};
use crate::stream::machine::Machine;

/// A stream's share of one turn, so that a fast reader cannot starve the others.
const WRITES_PER_FLUSH: usize = 32;

impl Connection {
    /// Writes until `most` bytes have gone, the transport refuses, or the budget is spent.
    #[inline]
    pub(super) fn send(&mut self, mut most: usize) -> io::Result<()> {
        let Some(transport) = &mut self.transport else { return Ok(()) };
        for _ in 0..WRITES_PER_FLUSH {
            if most == 0 {
                break;
            }
            let bytes = self.machine.unsent();
            let count = transport.write(&bytes[..bytes.len().min(most)])?;
            self.machine.on_written(count);
            most -= count;
        }
        Ok(())
    }
}

impl Stream {
    /// Sets interest, activity and the alarm. Call it after any change.
    pub(in crate::stream) fn sync(self, lp: &mut Loop) {
        let Some((it, mut port, context)) = self.parts(lp) else { return };
        let machine = &mut it.machine;
        machine.is_served = false;
        if !machine.is_live() {
            return;
        } else if machine.is_done() {
            return self.finish(lp);
        }
        let (interest, alarm) = (machine.interest(), machine.next_deadline(|| context.clock.now()));
        port.set_interest(interest);
        let wanted = machine.activity();
        if wanted != context.activity {
            lp.set_activity(self.id, wanted);
        }
        alarm.into_iter().for_each(|at| lp.set_alarm(self.id, at));
    }

    pub(in crate::stream) fn change(self, lp: &mut Loop, change: impl FnOnce(&mut Machine)) {
        if let Some(connection) = self.get_mut(lp) {
            change(&mut connection.machine);
            self.sync(lp);
        }
    }

    /// Ends the stream with an error, unless it has ended already.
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

    /// Gives up the transport: with a reset after an error, so that a cut never looks like an end.
    #[inline(never)]
    pub(super) fn finish(self, lp: &mut Loop) {
        let Some(connection) = self.live(lp) else { return };
        // Earlier callbacks' bytes would have left by now. Any that cannot are counted as lost.
        let gathered = connection.machine.take_gathered();
        let _ = connection.send(gathered);
        connection.machine.on_closed();
        let (error, origin) = (connection.machine.error().cloned(), connection.origin);
        if let Some(mut transport) = connection.transport.take().filter(|_| error.is_some()) {
            transport.reset_on_drop();
        }
        // Its request is answered in the close phase.
        let lookup = connection.opening().and_then(|opening| {
            opening.dial = Default::default();
            opening.lookup.take()
        });
        lp.retire(self.id);
        lookup.into_iter().for_each(|lookup| lookup.cancel(lp));
        error.into_iter().for_each(|error| self.break_pipes(lp, &error));
        if let Some(Origin { scope, listener }) = origin {
            let release = lp.registry.get(listener).map(|entry| entry.kind.release);
            release.into_iter().for_each(|release| release(lp, listener));
            scope.finish(lp);
        }
    }

    /// On a stream that has failed: takes both neighbours down with it.
    fn break_pipes(self, lp: &mut Loop, error: &Error) {
        let Some(Connection { hooks, machine, .. }) = self.get_mut(lp) else { return };
        let (sink, feed) = (hooks.take(|it| &mut it.sink), hooks.take(|it| &mut it.feed));
        let with_loss = machine.with_loss(error.clone());
        sink.into_iter().for_each(|sink| sink.fail(lp, error.clone()));
        if let Some((source, done)) = feed {
            let is_heard = done.is_waiting(lp);
            done.answer_later(lp, Err(with_loss));
            source.fail(lp, error.clone());
            if let Some(connection) = self.get_mut(lp).filter(|_| is_heard) {
                connection.machine.note_told(true);
                source.mark_told(lp, error);
            }
        }
    }

    /// A pipe's callback hears of `error`, but not of this stream's lost bytes or its other errors.
    pub(in crate::stream) fn mark_told(self, lp: &mut Loop, error: &Error) {
        if let Some(Connection { machine, .. }) = self.get_mut(lp)
            && machine.error().is_some_and(|own| own.kind() == error.kind())
        {
            machine.note_told(false);
        }
    }

    /// On a source: stops its pipe, and with it the reading.
    pub(in crate::stream) fn leave_sink(self, lp: &mut Loop, why: ErrorKind) {
        let Some(sink) = self.take(lp, |it| &mut it.sink) else { return };
        self.change(lp, Machine::stop_reading);
        let Some(connection) = sink.get_mut(lp) else { return };
        if let Some((_, done)) = connection.hooks.take(|it| &mut it.feed) {
            let error = connection.error(why, "pipe to");
            done.answer_later(lp, Err(error));
            lp.queue_pending(sink.id);
        }
    }

    pub(in crate::stream) fn answer_pull(self, lp: &mut Loop, pulled: Pulled) {
        if let Some(answer) = self.take(lp, |it| &mut it.answer_pull) {
            answer(pulled);
            self.change(lp, Machine::stop_reading);
        }
    }

    /// Answers with the stream's own error, or else with `kind`.
    pub(in crate::stream) fn fail_pull(self, lp: &mut Loop, kind: ErrorKind) {
        let Some(it) = self.get_mut(lp).filter(|it| it.hooks.answer_pull.is_some()) else { return };
        let error = it.machine.error().cloned().inspect(|_| it.machine.note_told(true));
        let error = error.map_or_else(|| it.error(kind, "read"), |own| it.machine.with_loss(own));
        self.answer_pull(lp, Err(error));
    }
}
