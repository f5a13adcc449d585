//! Reading, and handing the input over one message at a time.

use crate::runtime::{Callee, Loop, Part, Parts};
use crate::stream::connection::{Connection, Stream};
use crate::stream::machine::{Consumer, End, Malformed, Next, StreamTimeout};
use crate::sys::Ready;

/// A stream's share of one turn, so that a fast sender cannot starve the others.
const READS_PER_TURN: usize = 32;
const CALLBACKS_PER_TURN: usize = 1024;
/// With this many replies deferred, the turn's share is over, so that they can fill the write
/// queue and pause the stream before more is read.
const DEFERRED_REPLIES: u32 = 16;

impl Connection {
    /// Reads until the buffer is full or nothing is left, and tells how much and which it was.
    #[inline]
    fn fill(&mut self, buffer: &mut [u8], is_irregular: bool) -> (usize, bool) {
        let mut filled = 0;
        while let Some(transport) = &mut self.transport
            && let Some(count) =
                self.machine.on_read(transport.read(&mut buffer[filled..]), &self.peer)
        {
            filled += count;
            // With a hang-up behind the data, stopping at a short read would lose it for good.
            if filled == buffer.len() || (!is_irregular && transport.short_read_drains()) {
                return (filled, filled < buffer.len());
            }
        }
        (filled, true)
    }
}

impl Stream {
    /// Readiness is cleared only when the transport is drained and nothing read can be delivered.
    ///
    /// Input is delivered from `buffer`, unless some was left over in `unread`. The stream is looked
    /// up once for each callback, since any of them may have changed it.
    #[inline]
    pub(super) fn receive(self, lp: &mut Loop, mut unread: Vec<u8>, buffer: &mut [u8]) {
        let (mut callbacks, mut reads, mut is_drained) =
            (CALLBACKS_PER_TURN, READS_PER_TURN, false);
        let (mut fresh, mut used, mut lent) = (0, 0, None);
        loop {
            let may_go_on = callbacks > 0 && !lp.is_leaving();
            let Some(Parts::<Connection> { object: it, mut port, owner, .. }) = lp.parts(self.id)
            else {
                return;
            };
            if let Some(reader) = lent.take() {
                if it.reader.is_some() {
                    lp.dispose_for(self.id, reader);
                    continue;
                }
                it.reader = Some(reader);
            }
            let next = loop {
                let rest = if unread.is_empty() { &buffer[used..fresh] } else { &unread[used..] };
                let next = it.machine.next(rest, may_go_on);
                match next {
                    Next::Deliver(_) | Next::Reject(_) => break next,
                    _ if rest.is_empty() || matches!(next, Next::Discard) => unread.clear(),
                    _ if unread.is_empty() => unread = rest.to_vec(),
                    _ => drop(unread.drain(..used)),
                }
                (fresh, used) = (0, 0);
                // A write that has just failed calls for one more read: the peer may have sent more.
                if matches!(next, Next::Hold | Next::End) {
                    break next;
                } else if is_drained && !it.machine.is_cut() {
                    port.clear_ready(Ready::READ);
                    break next;
                } else if !may_go_on || reads == 0 {
                    break next;
                }
                reads -= 1;
                (fresh, is_drained) =
                    it.fill(buffer, port.readiness().intersects(Ready::IRREGULAR));
                if !unread.is_empty() {
                    unread.extend_from_slice(&buffer[..fresh]);
                }
            };
            let piece = match next {
                Next::Deliver(piece) => piece,
                Next::Reject(Malformed { kind, detail }) => {
                    self.fail_as(lp, kind, "read", detail);
                    continue;
                }
                _ => {
                    if !unread.is_empty() {
                        it.machine.keep_unread(unread);
                    }
                    if matches!(next, Next::End) {
                        self.reach_end(lp);
                    }
                    return;
                }
            };
            let rest = if unread.is_empty() { &buffer[used..fresh] } else { &unread[used..] };
            let (consumer, paces_replies) = (it.machine.consumer(), it.machine.auto_pauses());
            let Some(mut reader) = it.reader.take() else { return };
            lp.reactor.gather(piece.length < rest.len());
            (used, callbacks) = (used + piece.length, callbacks - 1);
            if consumer == Consumer::Protocol {
                let _cannot_fail = (reader.call)(lp, &rest[piece.body]);
            } else {
                let callee =
                    Callee { scope: owner, site: reader.site, role: Part::Handle(self.id) };
                lp.guard(callee, |lp| (reader.call)(lp, &rest[piece.body]));
            }
            lp.follow_up();
            lent = Some(reader);
            if paces_replies && lp.requests_in(owner) >= DEFERRED_REPLIES {
                callbacks = 0;
            }
        }
    }

    #[inline(never)]
    fn reach_end(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        if it.machine.is_cut() {
            return self.finish(lp);
        } else if !it.machine.is_usable() {
            return;
        }
        it.machine.set_end(End::Reported);
        if let Some(sink) = it.hooks.take(|it| &mut it.sink) {
            sink.finish_sending(lp);
        } else if it.machine.consumer() == Consumer::Pull {
            self.answer_pull(lp, Ok(None));
        } else if it.hooks.on_end.is_some() {
            lp.invoke_handler(
                self.id,
                |lp| self.get_mut(lp).map(|it| &mut it.hooks.edit().on_end),
                |lp, call| call(lp),
            );
        } else if it.origin.is_some() {
            it.machine.set_end(End::AwaitingReply);
            self.close_if_replied(lp);
        } else {
            self.close(lp);
        }
    }

    /// Closes a connection whose peer has finished, unless a reply may still come.
    pub(in crate::stream) fn close_if_replied(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.is_usable()) else { return };
        let (End::AwaitingReply, Some(origin)) = (it.machine.end(), it.origin) else { return };
        // A drain, or the end of a feed, queues the stream for the pending phase again.
        let has_producer =
            it.hooks.feed.is_some() || (it.machine.was_full() && it.hooks.on_drain.is_some());
        // A timeout that is too late to be waited for is no reply. It fires after the close.
        let horizon = it.machine.limits().get(StreamTimeout::Reply);
        if !lp.await_reply(origin.scope, lp.read_clock() + horizon, self.id) && !has_producer {
            self.close(lp);
        }
        self.sync(lp);
    }
}
