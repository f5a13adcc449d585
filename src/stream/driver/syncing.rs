//! Bringing the loop in line with the machine, which may mean that the stream has ended.

use std::io;

use crate::error::{Error, ErrorKind};
use crate::runtime::{Front, Loop};
use crate::stream::connection::{Connection, Pulled, Stream};
use crate::stream::machine::Machine;
use crate::sys::{AnyTransport, Clock, Conduit, Untaken};
use crate::time::Instant;

/// A stream's share of one turn, so that a fast reader cannot starve the others.
const WRITES_PER_FLUSH: usize = 32;

impl Connection {
    /// Writes until `most` bytes have gone, the transport refuses, or the budget is spent.
    pub(super) fn send(&mut self, most: usize) -> io::Result<()> {
        self.send_before(most, false)
    }

    /// The same. If `fin_follows`, the caller sends that as soon as all have gone.
    #[inline(always)]
    pub(super) fn send_before(&mut self, mut most: usize, fin_follows: bool) -> io::Result<()> {
        let Some(transport) = &mut self.transport else { return Ok(()) };
        for _ in 0..WRITES_PER_FLUSH {
            if most == 0 {
                break;
            }
            let count = match self.machine.unsent() {
                Front::Bytes(bytes) if bytes.len() < most || fin_follows => {
                    transport.write_first(bytes)
                }
                Front::Bytes(bytes) => transport.write(&bytes[..most]),
                Front::InKernel(conduit) => transport.write_from(conduit),
                Front::Frozen(bytes, ahead) => send_frozen(transport, bytes, ahead),
            }?;
            self.machine.on_written(count);
            most -= count;
        }
        Ok(())
    }

    /// Tells whether it has to wait for room. Any other error is met by the next read or write.
    #[inline(never)]
    pub(super) fn send_for_layer(&mut self) -> bool {
        let sent = self.transport.as_mut().map_or(Ok(()), |transport| transport.send_own());
        self.machine.is_layer_blocked =
            sent.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
        self.machine.is_layer_blocked
    }

    /// Learns how much of what the system holds the peer has taken.
    pub(super) fn look(&mut self, now: Instant) -> Untaken {
        let untaken = self.transport.as_ref().map(|it| it.untaken()).unwrap_or_default();
        self.machine.limits().on_look(untaken, now);
        untaken
    }

    /// Whether going now would reset the connection ahead of bytes that can still arrive.
    #[inline(never)]
    fn must_wait_for_peer(&mut self, clock: &Clock) -> bool {
        let can_arrive = self.machine.error().is_some() && !self.machine.is_dead();
        let must_wait = can_arrive && self.look(clock.now()).is_at_risk;
        if must_wait {
            self.machine.limits().look_soon(clock.now());
        }
        must_wait
    }
}

impl Stream {
    /// Sets interest, activity and the alarm. Call it after any change.
    pub(in crate::stream) fn sync(self, lp: &mut Loop) {
        let Some((it, mut port, context)) = self.parts(lp) else { return };
        it.machine.is_served = false;
        if !it.machine.is_live() {
            return;
        } else if it.machine.is_done() && !it.must_wait_for_peer(context.clock) {
            return self.finish(lp);
        }
        let machine = &mut it.machine;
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

    /// A pipe's callback hears of `error`, but not of this stream's lost bytes or its other errors.
    pub(in crate::stream) fn mark_told(self, lp: &mut Loop, error: &Error) {
        if let Some(Connection { machine, .. }) = self.get_mut(lp)
            && machine.error().is_some_and(|own| own.kind() == error.kind())
        {
            machine.note_told(false);
        }
    }

    /// On a source that has just written to its sink.
    pub(in crate::stream) fn follow_sink(self, lp: &mut Loop, sink: Self) {
        let is_full = sink.has_no_room(lp);
        self.change(lp, |machine| machine.set_sink_full(is_full));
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

impl Stream {
    /// How many bytes have been written and have not reached the peer: the
    /// [queued](Self::queued_bytes) ones, and those that the system holds. It asks the system now.
    pub fn untaken_bytes(self, lp: &Loop) -> Option<usize> {
        let connection = self.get(lp)?;
        let held = connection.transport.as_ref().map_or(0, |it| it.untaken().bytes);
        Some(connection.machine.queued() + held)
    }
}

/// `ahead` holds the first of the same bytes, so they can be copied whenever it is missing.
#[inline(never)]
fn send_frozen(
    transport: &mut AnyTransport,
    bytes: &[u8],
    ahead: &mut Option<Conduit>,
) -> io::Result<usize> {
    if !transport.can_splice() {
        *ahead = None;
    } else if ahead.as_ref().is_none_or(|it| it.len() == 0) {
        *ahead = ahead.take().or_else(Conduit::open).and_then(|it| it.holding(bytes));
    }
    match ahead {
        Some(conduit) => transport.write_from(conduit),
        None => transport.write(bytes),
    }
}
