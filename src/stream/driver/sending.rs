//! Sending what is queued, and telling those who wait for that.

use std::io;
use std::panic::Location;
use std::time::Duration;

use bytes::Bytes;

use crate::error::{Error, ErrorKind};
use crate::runtime::{Loop, Piece, WORTH_SHARING, WriteQueue};
use crate::stream::connection::{Completion, Connection, Stream, Waiter};
use crate::stream::machine::{Refusal, Sending, Stage};
use crate::sys::{self, Ready, Spares};

/// How soon to write again after the kernel ran out of buffers.
const WRITE_RETRY: Duration = Duration::from_millis(10);

impl Stream {
    /// Returns whether the bytes were taken.
    #[track_caller]
    pub(in crate::stream) fn enqueue(self, lp: &mut Loop, bytes: &[u8]) -> bool {
        if bytes.len() >= WORTH_SHARING
            && let Some(input) = lp.reactor.buffers.find_input(bytes)
        {
            return self.enqueue_shared(lp, input);
        }
        self.enqueue_with(lp, bytes.len(), |queue| queue.push(bytes))
    }

    #[track_caller]
    #[inline(never)]
    pub(in crate::stream) fn enqueue_shared(self, lp: &mut Loop, bytes: Bytes) -> bool {
        // A file is handed its whole queue in one run.
        if bytes.len() < WORTH_SHARING || !self.get(lp).is_some_and(Connection::is_socket) {
            return self.enqueue_with(lp, bytes.len(), |queue| queue.push(&bytes));
        }
        let piece = Piece::shared(bytes, Location::caller());
        self.enqueue_with(lp, piece.len(), |queue| queue.push_piece(piece))
    }

    #[track_caller]
    pub(in crate::stream) fn enqueue_for_conduit(self, lp: &mut Loop, piece: Piece) {
        if let Some(it) = self.get_mut(lp) {
            it.hooks.edit().spares.get_or_insert_with(Spares::get);
        }
        self.enqueue_with(lp, piece.len(), |queue| queue.push_piece(piece));
    }

    #[track_caller]
    #[inline(always)]
    fn enqueue_with(self, lp: &mut Loop, count: usize, push: impl FnOnce(&mut WriteQueue)) -> bool {
        while let Some((it, mut port, _)) = self.parts(lp) {
            let refusal = match it.machine.admit(count, &mut port.reactor.buffers) {
                Ok(queue) => {
                    push(queue);
                    port.queue_flush();
                    return true;
                }
                Err(refusal) => refusal,
            };
            if !self.overcome(lp, refusal) {
                return false;
            }
        }
        self.note_late_write(lp, count, Location::caller());
        false
    }

    /// Returns whether the write is to be tried again.
    #[cold]
    fn overcome(self, lp: &mut Loop, refusal: Refusal) -> bool {
        match (refusal, self.get_mut(lp)) {
            (Refusal::SendGathered, Some(it)) => {
                let gathered = it.machine.take_gathered();
                it.send(gathered).unwrap_or_else(|error| self.handle_write_error(lp, error));
                return true;
            }
            (Refusal::OverLimit(limit), _) => {
                let why = format!("the limit is {limit} bytes");
                self.fail_as(lp, ErrorKind::WriteQueueFull, "write", &why);
            }
            _ => {}
        }
        false
    }

    /// Sends FIN after what is queued. Later writes fail, and reading goes on. A pipe into this
    /// stream stops, unless its source has ended.
    pub fn shutdown(self, lp: &mut Loop) {
        self.source(lp).into_iter().for_each(|it| it.leave_sink(lp, ErrorKind::Closed));
        if self.get_mut(lp).is_some_and(|connection| connection.machine.shut_down()) {
            lp.queue_flush(self.id);
        }
    }

    /// If `may_wait`, a socket's bytes stay while the source that is being served has more
    /// messages. A terminal's or a file's do not, since the next callback may end the process.
    pub(in crate::stream) fn flush(self, lp: &mut Loop, may_wait: bool) {
        let Some((it, mut port, _)) = self.parts(lp) else { return };
        let queued = it.machine.queued();
        let is_blocked = queued > 0 && !port.readiness().intersects(Ready::WRITE);
        if is_blocked || !it.machine.is_connected() {
            it.machine.seal();
            self.hold_writer(lp);
            return self.sync(lp);
        }
        let may_wait = may_wait && port.is_gathering() && it.is_socket();
        match if may_wait { it.machine.gather() } else { None } {
            Some(true) => return port.flush_later(),
            Some(false) => return,
            None => {}
        }
        it.machine.take_gathered();
        let is_finishing = it.machine.sending() == Sending::Finishing;
        let mut outcome = it.send_before(queued, is_finishing);
        if is_finishing
            && it.machine.queued() == 0
            && let Some(transport) = &mut it.transport
        {
            outcome = transport.shutdown().map(|()| it.machine.on_shut_down());
        }
        let is_served = it.machine.is_served;
        if outcome.is_ok() && it.machine.queued() == 0 && !it.has_waiting_producers() {
            it.machine.on_emptied(&mut port.reactor.buffers, false);
        } else {
            it.machine.seal();
            outcome.unwrap_or_else(|error| self.handle_write_error(lp, error));
            self.tell_producers(lp);
        }
        if !is_served {
            self.sync(lp);
        }
    }

    #[cold]
    fn handle_write_error(self, lp: &mut Loop, error: io::Error) {
        if sys::is_buffer_shortage(&error) {
            self.wake_after(lp, WRITE_RETRY);
        } else if error.kind() != io::ErrorKind::WouldBlock {
            return self.stop_sending(lp, "write", error);
        }
        lp.clear_ready(self.id, Ready::WRITE);
    }

    pub(super) fn wake_after(self, lp: &mut Loop, delay: Duration) {
        let at = lp.read_clock() + delay;
        self.get_mut(lp).into_iter().for_each(|connection| connection.machine.limits().wake_at(at));
    }

    pub(super) fn stop_sending(self, lp: &mut Loop, operation: &'static str, error: io::Error) {
        let Some(Connection { machine, peer, hooks, .. }) = self.get_mut(lp) else { return };
        if machine.on_write_failed(Error::io(operation, peer, error), hooks.puller.is_some()) {
            // What the peer sent before it went is still delivered.
            lp.mark_ready(self.id, Ready::READ | Ready::IRREGULAR);
            self.warn_neighbours(lp);
        } else {
            self.finish(lp);
        }
    }

    #[inline(never)]
    fn tell_producers(self, lp: &mut Loop) {
        let Some((it, port, _)) = self.parts(lp) else { return };
        let is_empty = it.machine.queued() == 0;
        let has_producer = it.hooks.on_drain.is_some();
        let has_callbacks = (is_empty
            && it.machine.on_emptied(&mut port.reactor.buffers, has_producer))
            || it.hooks.completions.front().is_some_and(|first| it.is_due(first));
        let source = it.hooks.feed.as_ref().filter(|_| is_empty).map(|feed| feed.0);
        match (source, it.machine.sending()) {
            (Some(source), Sending::Open) => source.change(lp, |it| it.set_sink_full(false)),
            (Some(_), Sending::Finished) => {
                let feed = self.take(lp, |it| &mut it.feed);
                feed.into_iter().for_each(|(_, done)| done.answer_later(lp, Ok(())));
            }
            _ => {}
        }
        if is_empty {
            self.release_writers(lp)
        } else {
            self.hold_writer(lp)
        }
        if has_callbacks {
            lp.queue_pending(self.id);
        }
    }

    /// Those that come due meanwhile wait for the next round.
    pub(super) fn deliver_completions(self, lp: &mut Loop) {
        let Some(it) = self.get(lp) else { return };
        let is_last_round = it.machine.stage() == Stage::Finalizing;
        let due = it.hooks.completions.iter().take_while(|c| is_last_round || it.is_due(c));
        for _ in 0..due.count() {
            if lp.is_leaving() && !is_last_round {
                return lp.queue_pending(self.id);
            }
            let Some(it) = self.get_mut(lp) else { return };
            let next = it.hooks.edit().completions.pop_front();
            let Some(Completion { mark, was_taken, operation, .. }) = next else { return };
            let result = match it.machine.error() {
                _ if was_taken && it.machine.has_sent(mark) => Ok(()),
                Some(error) => Err(it.machine.with_loss(error.clone())),
                None => Err(it.error(ErrorKind::Closed, "write")),
            };
            self.answer(lp, operation, result);
        }
    }

    /// Answers an operation, and notes if that tells someone of the stream's error.
    pub(super) fn answer<T: 'static>(self, lp: &mut Loop, to: Waiter<T>, result: Result<T, Error>) {
        let tells = result.is_err() && to.is_waiting(lp);
        if let Some(it) = self.get_mut(lp).filter(|it| tells && it.machine.error().is_some()) {
            it.machine.note_told(true);
        }
        to.answer(lp, self.id, result);
    }
}
