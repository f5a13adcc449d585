//! Reading, and handing the input over one message at a time.

use std::borrow::Cow;

use crate::runtime::{Callee, Loop, Part};
use crate::stream::connection::{Connection, Context, Stream};
use crate::stream::machine::{Consumer, End, Next, StreamTimeout};
use crate::sys::Ready;

/// A stream's share of one turn, so that a fast sender cannot starve the others.
const READS_PER_TURN: usize = 32;
const CALLBACKS_PER_TURN: usize = 1024;
/// With this many replies deferred, the turn's share is over, so that they can fill the write
/// queue and pause the stream before more is read.
const DEFERRED_REPLIES: u32 = 16;

impl Connection {
    /// Reads until the buffer is full or nothing is left, and tells how much and which it was.
    fn fill(&mut self, buffer: &mut [u8], ready: Ready) -> (usize, bool) {
        let (mut filled, is_irregular) = (0, ready.intersects(Ready::IRREGULAR));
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
        self.send_for_layer();
        (filled, true)
    }
}

impl Stream {
    /// Readiness is cleared only when the transport is drained and nothing read can be delivered.
    #[inline]
    pub(super) fn receive(self, lp: &mut Loop, buffer: &mut [u8]) {
        let mut callbacks = CALLBACKS_PER_TURN;
        for reads in 0..READS_PER_TURN {
            let Some((it, port, _)) = self.parts(lp) else { return };
            // What was left over may hold whole messages, and they come first.
            let (mut fresh, mut is_drained) = (0, false);
            if (reads > 0 || !it.machine.has_unread()) && it.machine.is_hungry() {
                (fresh, is_drained) = it.fill(buffer, port.readiness());
            }
            let may_have_more = if it.machine.has_unread() {
                let mut unread = it.machine.take_unread();
                unread.extend_from_slice(&buffer[..fresh]);
                self.deliver(lp, unread, is_drained, &mut callbacks)
            } else {
                self.deliver(lp, &buffer[..fresh], is_drained, &mut callbacks)
            };
            if !may_have_more || callbacks == 0 || lp.is_leaving() {
                return;
            }
        }
    }

    /// Calls the reader with each whole message, keeps the rest, and tells whether to read again.
    /// The stream is looked up once on each side of a callback, which may change anything.
    fn deliver<'a>(
        self,
        lp: &mut Loop,
        input: impl AsRef<[u8]> + Into<Cow<'a, [u8]>>,
        is_drained: bool,
        callbacks: &mut usize,
    ) -> bool {
        let (mut rest, mut lent) = (input.as_ref(), None);
        loop {
            let may_deliver = *callbacks > 0 && !lp.is_leaving();
            let Some((it, mut port, Context { owner, .. })) = self.parts(lp) else { return false };
            if let Some(reader) = lent.take() {
                if it.reader.is_some() {
                    lp.dispose_for(self.id, reader);
                    continue;
                }
                it.reader = Some(reader);
            }
            let piece = match it.machine.next(rest, may_deliver) {
                Next::Deliver(piece) => piece,
                Next::Reject(error) => {
                    let error = error.about("read", &it.peer);
                    self.cut(lp, error);
                    return false;
                }
                Next::End => {
                    self.reach_end(lp);
                    return false;
                }
                next => {
                    if !rest.is_empty() && !matches!(next, Next::Discard) {
                        it.machine.keep_unread(rest.len(), input.into());
                    }
                    let is_held = matches!(next, Next::Hold);
                    if is_drained && !is_held {
                        port.clear_ready(Ready::READ);
                        return false;
                    } else if is_held && it.machine.error().is_some() {
                        self.warn_neighbours(lp);
                        return false;
                    }
                    return !is_held && it.machine.is_hungry();
                }
            };
            let is_last = is_drained && piece.length == rest.len();
            let (consumer, is_paced) = (it.machine.consumer(), it.machine.auto_pause && !is_last);
            let Some(mut reader) = it.reader.take() else { return false };
            let message = &rest[piece.body];
            (rest, *callbacks) = (&rest[piece.length..], *callbacks - 1);
            lp.reactor.gather(!rest.is_empty());
            if consumer == Consumer::Protocol {
                let _cannot_fail = (reader.call)(lp, message);
            } else {
                let (site, role) = (reader.site, Part::Handle(self.id));
                lp.guard(Callee { scope: owner, site, role }, |lp| (reader.call)(lp, message));
            }
            lp.follow_up();
            lent = Some(reader);
            if is_paced && lp.registry.scopes[owner].requests() >= DEFERRED_REPLIES {
                *callbacks = 0;
            }
        }
    }

    #[inline(never)]
    fn reach_end(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        if it.machine.is_dead() {
            return self.finish(lp);
        } else if !it.machine.is_usable() {
            return;
        } else if let Some(error) = it.machine.error().cloned() {
            return self.cut(lp, error);
        }
        it.machine.end = End::Reported;
        if let Some(sink) = it.hooks.take(|it| &mut it.sink) {
            sink.shutdown(lp);
        } else if it.machine.consumer() == Consumer::Pull {
            self.answer_pull(lp, Ok(None));
        } else if it.hooks.on_end.is_some() {
            self.notify(lp, |hooks| &mut hooks.on_end);
        } else if it.origin.is_some() {
            it.machine.end = End::AwaitingReply;
            self.close_if_replied(lp);
        } else {
            self.close_unasked(lp);
        }
    }

    /// Closes a connection whose peer has finished, unless a reply may still come.
    pub(in crate::stream) fn close_if_replied(self, lp: &mut Loop) {
        let now = lp.now();
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.is_usable()) else { return };
        let (End::AwaitingReply, Some(origin)) = (it.machine.end, it.origin) else { return };
        // A drain, or the end of a feed, queues the stream for the pending phase again.
        let has_producer =
            it.hooks.feed.is_some() || (it.machine.was_full() && it.hooks.on_drain.is_some());
        // A timeout that is too late to be waited for is no reply. It fires after the close.
        let horizon = it.machine.limits().deadline(StreamTimeout::Reply, now);
        if !lp.await_reply(origin.scope, horizon, self.id) && !has_producer {
            self.close_unasked(lp);
        }
        self.sync(lp);
    }
}
