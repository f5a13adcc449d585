//! Reading, and handing the input over one message at a time.

use std::mem;

use crate::error::Error;
use crate::runtime::{Callee, Loop, Part, ReadBuffer, ScopeKey, WORTH_SHARING, read_window};
use crate::stream::connection::{Connection, Context, Stream};
use crate::stream::machine::{Consumer, End, HangUp, Input, Next, StreamTimeout};
use crate::sys::Ready;

/// A stream's share of one turn, so that a fast sender cannot starve the others.
const READS_PER_TURN: usize = 32;
/// A client that pipelines without end adds the time of these to everyone else's latency.
const CALLBACKS_PER_TURN: usize = 256;
/// With this many replies deferred, the turn's share is over, so that they can fill the write
/// queue and pause the stream before more is read.
const DEFERRED_REPLIES: u32 = 16;

fn owes_many_replies(lp: &Loop, scope: ScopeKey) -> bool {
    lp.registry.scopes[scope].operations() >= DEFERRED_REPLIES
}

impl Connection {
    /// Reads until the buffer is full or nothing is left, and tells how much and which it was.
    #[inline(always)]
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
    /// Whether input, its end or an error has come that the reader has yet to be given. It asks the
    /// system now, where the loop would learn of that only at its next poll. A pool calls this on a
    /// connection that it is about to use again. It is `true` for a stream that has closed.
    pub fn has_news(self, lp: &mut Loop) -> bool {
        let Some((it, mut port, _)) = self.parts(lp) else { return true };
        if !it.machine.is_served && it.machine.is_usable() && it.machine.should_read() {
            let mut first = [0];
            let (count, _) = it.fill(&mut first, Ready::NONE);
            if count > 0 {
                let mut unread = it.machine.take_unread();
                unread.append(&first);
                let length = unread.as_ref().len();
                it.machine.keep_unread(unread, length, None);
            }
        }
        let has_news = it.machine.has_news();
        port.mark_ready(Ready::READ.when(has_news));
        has_news
    }

    /// Readiness is cleared only when the transport is drained and nothing read can be delivered.
    #[inline]
    pub(super) fn receive(self, lp: &mut Loop) {
        let mut buffer = lp.reactor.buffers.lend_read_buffer();
        let (mut reads, mut callbacks, mut is_drained) =
            (READS_PER_TURN, CALLBACKS_PER_TURN, false);
        while let Some((it, port, _)) = self.parts(lp) {
            if it.machine.is_in_bulk && !is_drained {
                if self.relay(lp, &mut reads) { break } else { continue }
            }
            let (window, mut fresh) = (read_window(&*buffer), 0);
            let input = &mut buffer[window];
            if !is_drained && it.machine.should_read() {
                (fresh, is_drained) = it.fill(input, port.readiness());
                reads -= 1;
            }
            let may_have_more;
            if it.machine.has_unread() {
                let mut unread = it.machine.take_unread();
                unread.append(&input[..fresh]);
                may_have_more = self.deliver_kept(lp, unread, is_drained, &mut callbacks);
            } else if fresh >= WORTH_SHARING {
                (buffer, may_have_more) =
                    self.deliver_large(lp, buffer, fresh, is_drained, &mut callbacks);
            } else {
                may_have_more = self.deliver(lp, &input[..fresh], is_drained, &mut callbacks);
            }
            if !may_have_more || reads == 0 || callbacks == 0 || lp.is_leaving() {
                break;
            }
        }
        lp.reactor.buffers.return_read_buffer(buffer);
    }

    /// What the callbacks pass on of it is sent from where it lies.
    #[inline(never)]
    fn deliver_large(
        self,
        lp: &mut Loop,
        buffer: ReadBuffer,
        fresh: usize,
        is_drained: bool,
        callbacks: &mut usize,
    ) -> (ReadBuffer, bool) {
        let shared = lp.reactor.buffers.share_input(buffer);
        let may_have_more =
            self.deliver(lp, &shared[read_window(&shared)][..fresh], is_drained, callbacks);
        (lp.reactor.buffers.unshare_input(shared), may_have_more)
    }

    #[cold]
    #[inline(never)]
    fn deliver_kept(
        self,
        lp: &mut Loop,
        kept: impl Input,
        is_drained: bool,
        callbacks: &mut usize,
    ) -> bool {
        self.deliver(lp, kept, is_drained, callbacks)
    }

    /// Calls the reader with each whole message, keeps the rest, and tells whether to go on.
    /// The stream is looked up once on each side of a callback, which may change anything.
    #[inline(always)]
    fn deliver(
        self,
        lp: &mut Loop,
        input: impl Input,
        is_drained: bool,
        callbacks: &mut usize,
    ) -> bool {
        let (mut rest, mut was_short) = (input.as_ref(), input.was_short());
        let mut may_deliver = *callbacks > 0 && !lp.is_leaving();
        let mut parts = self.parts(lp);
        while let Some((it, mut port, Context { owner, .. })) = parts {
            match it.machine.next(rest, was_short, may_deliver) {
                Next::Deliver => {}
                Next::End => {
                    self.reach_end(lp);
                    return false;
                }
                next => {
                    if !rest.is_empty() && !matches!(next, Next::Discard) {
                        let count = rest.len();
                        it.machine.keep_unread(input, count, was_short);
                    }
                    return match next {
                        Next::Offer => self.offer(lp, callbacks),
                        Next::Hold => {
                            self.warn_neighbours(lp);
                            false
                        }
                        _ if is_drained => {
                            port.clear_ready(Ready::READ);
                            false
                        }
                        _ => it.machine.is_hungry(),
                    };
                }
            }
            let (is_last, is_paced) = (it.machine.has_whole_input(), it.machine.auto_pause);
            let Some(mut reader) = it.reader.take() else { return false };
            let callee = Callee { scope: owner, site: reader.site, role: Part::Handle(self.id) };
            match reader.call.feed(lp, callee, rest, is_last) {
                Ok(Some(length)) => {
                    (rest, was_short, *callbacks) = (&rest[length..], None, *callbacks - 1);
                }
                Ok(None) => was_short = Some(is_last),
                Err(error) => self.reject(lp, error),
            }
            lp.reactor.gather(!rest.is_empty());
            lp.follow_up();
            let has_more = !(rest.is_empty() && is_drained) && was_short.is_none();
            if has_more && is_paced && owes_many_replies(lp, owner) {
                *callbacks = 0;
            }
            may_deliver = *callbacks > 0 && !lp.is_leaving();
            parts = self.parts(lp);
            match &mut parts {
                Some((it, ..))
                    if it.reader.is_none() && it.machine.consumer() != Consumer::Pull =>
                {
                    it.reader = Some(reader);
                }
                _ => {
                    lp.dispose(owner, reader.site, reader);
                    (parts, was_short) = (self.parts(lp), None);
                }
            }
        }
        false
    }

    /// The future runs now, takes a message, and may well pull again.
    #[inline(never)]
    fn offer(self, lp: &mut Loop, callbacks: &mut usize) -> bool {
        self.answer_pull(lp, Ok(Some(())));
        lp.reactor.gather(true);
        lp.follow_up();
        let Some((it, _, Context { owner, .. })) = self.parts(lp) else { return false };
        let is_paced = it.machine.auto_pause;
        *callbacks -= 1;
        !(is_paced && owes_many_replies(lp, owner))
    }

    /// A decoder has refused the input.
    #[cold]
    pub(in crate::stream) fn reject(self, lp: &mut Loop, error: Error) {
        if let Some(connection) = self.get(lp) {
            self.cut(lp, error.about("read", &connection.peer));
        }
    }

    #[inline(never)]
    fn reach_end(self, lp: &mut Loop) {
        let was_usable = self.get(lp).is_some_and(|it| it.machine.is_usable());
        self.announce_end(lp);
        if was_usable {
            self.hear_hang_up(lp);
        }
    }

    #[inline(never)]
    pub(super) fn hear_hang_up(self, lp: &mut Loop) {
        let Some(it) = self.get_mut(lp) else { return };
        let hang_up = mem::replace(&mut it.machine.hang_up, HangUp::Ignored);
        if let (Some(hook), Some(callee)) =
            (it.hooks.take(|it| &mut it.on_hang_up), lp.callee(self.id))
        {
            lp.invoke(Callee { site: hook.site, ..callee }, hook.call.into_inner());
        }
        if hang_up == HangUp::Final {
            self.close(lp);
        }
    }

    fn announce_end(self, lp: &mut Loop) {
        let has_on_end = self.has_on_end(lp);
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
        } else if has_on_end {
            self.notify(lp, |it| it.on_end.get_or_insert_default());
        } else if it.machine.hang_up == HangUp::Final {
            self.close(lp);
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
