//! What a stream does with its output.

use std::mem;

use super::state::{Consumer, End, Machine, Sending, Stage};
use crate::error::Error;
use crate::runtime::{Buffers, Front, WriteQueue};

pub(crate) enum Refusal {
    Closed,
    OverLimit(usize),
    /// They would fill the queue. Send what was gathered, and try again.
    SendGathered,
}

impl Machine {
    pub(crate) fn sending(&self) -> Sending {
        self.sending
    }

    /// One that is closing does only for a pipe that still has bytes on their way to it.
    pub(crate) fn takes_writes(&self) -> bool {
        self.sending == Sending::Open
    }

    pub(crate) fn set_high_water(&mut self, bytes: usize) {
        // An empty queue is never full, or it could not drain.
        self.rare.edit().high_water = bytes.max(1);
        self.rare.edit().was_full |= self.is_full();
    }

    pub(crate) fn write_limit(&self) -> usize {
        self.rare.write_limit
    }

    pub(crate) fn set_write_limit(&mut self, bytes: usize) {
        self.rare.edit().write_limit = bytes;
    }

    pub(crate) fn is_half_way_to_limit(&self) -> bool {
        self.queued() > self.rare.write_limit / 2
    }

    /// Gathering never makes a stream full, so it cannot be told from sending at once.
    fn can_gather(&self, bytes: usize) -> bool {
        bytes < self.rare.high_water.min(self.rare.write_limit).min(u16::MAX.into())
    }

    /// How much a pipe may pass to it in one piece, if it has sent all that it had.
    pub(crate) fn room_for_bulk(&self) -> Option<usize> {
        (self.takes_writes() && self.queued() == 0).then(|| self.rare.write_limit)
    }

    /// Gives the queue, to be given so many bytes.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        count: usize,
        buffers: &mut Buffers,
    ) -> Result<&mut WriteQueue, Refusal> {
        let queued = self.queued() + count;
        let refusal = if !self.takes_writes() {
            Refusal::Closed
        } else if self.gathered > 0 && !self.can_gather(queued) {
            return Err(Refusal::SendGathered);
        } else if queued > self.rare.write_limit {
            Refusal::OverLimit(self.rare.write_limit)
        } else {
            if queued >= self.rare.high_water {
                self.rare.edit().was_full = true;
            }
            return Ok(self.queue.get_or_insert_with(|| buffers.lend_queue()));
        };
        self.rare.edit().lost += count as u64;
        Err(refusal)
    }

    /// Returns whether FIN has to be sent.
    pub(crate) fn shut_down(&mut self) -> bool {
        let was_open = self.sending == Sending::Open;
        if was_open {
            self.sending = Sending::Finishing;
        }
        was_open
    }

    /// Lets what is queued wait for more, if it can. `Some(true)` means that nothing waited before.
    pub(crate) fn gather(&mut self) -> Option<bool> {
        self.seal();
        let queued = self.queued();
        let can_wait = self.stage == Stage::Open && queued > 0 && self.can_gather(queued);
        can_wait.then(|| mem::replace(&mut self.gathered, queued as u16) == 0)
    }

    /// How many bytes were waiting for more, and now must not.
    pub(crate) fn take_gathered(&mut self) -> usize {
        mem::take(&mut self.gathered).into()
    }

    /// What is queued now was written by callbacks that have ended.
    pub(crate) fn seal(&mut self) {
        self.queue.iter_mut().for_each(|queue| queue.seal());
    }

    /// Drops what the callback that has just failed wrote.
    pub(crate) fn drop_unsealed(&mut self) {
        self.rare.edit().lost += self.queue.as_mut().map_or(0, |queue| queue.cut_back()) as u64;
    }

    /// What to send next. For anything but a socket, that is all.
    #[inline]
    pub(crate) fn unsent(&mut self) -> Front<'_> {
        self.queue.as_mut().map_or(Front::Bytes(&[]), |queue| queue.front())
    }

    #[inline(always)]
    pub(crate) fn on_written(&mut self, count: usize) {
        self.queue.iter_mut().for_each(|queue| queue.consume(count));
        self.rare.edited().into_iter().for_each(|rare| rare.sent += count as u64);
        self.limits.iter_mut().for_each(|limits| limits.on_written(count));
    }

    pub(crate) fn on_shut_down(&mut self) {
        self.sending = Sending::Finished;
    }

    /// Returns whether there may still be input to deliver. A future is no consumer between its reads.
    pub(crate) fn on_write_failed(&mut self, error: Error, has_puller: bool) -> bool {
        self.on_error(error);
        self.sending = Sending::Failed;
        self.discard_queue();
        let has_reader = self.consumer != Consumer::None || has_puller;
        self.is_usable() && has_reader && self.end == End::Unreported
    }

    /// The queue is empty. Tells whether a producer that [waits](Self::was_full) must be called.
    #[inline(always)]
    pub(crate) fn on_emptied(&mut self, buffers: &mut Buffers, has_producer: bool) -> bool {
        if let Some(queue) = self.queue.take() {
            buffers.return_queue(queue);
        }
        self.rare.edited().is_some_and(|rare| {
            rare.was_full &= has_producer;
            rare.was_full
        })
    }

    pub(crate) fn was_full(&self) -> bool {
        self.rare.was_full
    }

    /// Whether it has room again after it was full. It says so once.
    pub(crate) fn take_drained(&mut self) -> bool {
        self.queued() == 0 && self.rare.take(|it| &mut it.was_full) && self.takes_writes()
    }

    /// Stands for the end of what is queued now.
    pub(crate) fn mark(&mut self) -> u64 {
        self.rare.edit().sent + self.queued() as u64
    }

    pub(crate) fn has_sent(&self, mark: u64) -> bool {
        mark <= self.rare.sent
    }
}
