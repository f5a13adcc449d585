//! The queue of the check phase.

use std::mem;

use crate::runtime::id::Serial;
use crate::runtime::job::Job;

struct Queued<L: 'static> {
    serial: Serial,
    holds_loop: bool,
    job: Option<Job<L>>,
}

/// Immediates are too short-lived for the handle table. Serials rise, so a search finds one.
pub(in crate::runtime) struct Immediates<L: 'static> {
    /// Those of the current check phase, or of one that a failure cut short.
    batch: Vec<Queued<L>>,
    queue: Vec<Queued<L>>,
    /// How many in `queue` have lost their job.
    withdrawn: usize,
    /// How many in `queue` do not hold the loop, so that the usual case counts nothing.
    loose: usize,
    /// A scope's exit or drain may be waiting for an unreferenced immediate, up to this one.
    owed_through: Option<Serial>,
}

impl<L> Default for Immediates<L> {
    fn default() -> Self {
        Self { batch: Vec::new(), queue: Vec::new(), withdrawn: 0, loose: 0, owed_through: None }
    }
}

impl<L> Immediates<L> {
    #[inline]
    pub(crate) fn hold_loop(&self) -> bool {
        let is_owed = |queued: &Queued<L>| Some(queued.serial) <= self.owed_through;
        let holds = |it: &Queued<L>| it.job.is_some() && (it.holds_loop || is_owed(it));
        self.queue.len() > self.loose
            || self.queue.first().is_some_and(is_owed)
            || self.batch.iter().rev().any(holds)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.batch.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len() - self.withdrawn
    }

    /// Whether a push stays under `limit` and needs no allocation.
    #[inline]
    pub(crate) fn has_room(&self, limit: usize) -> bool {
        self.queue.len() < self.queue.capacity() && self.queue.len() < limit
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, serial: Serial, job: Job<L>) {
        self.queue.push(Queued { serial, holds_loop: true, job: Some(job) });
    }

    /// Newest first, each with whether it holds the loop.
    pub(super) fn iter(&self) -> impl Iterator<Item = Option<(&Job<L>, bool)>> {
        let all = self.batch.iter().chain(&self.queue).rev();
        all.map(|queued| Some((queued.job.as_ref()?, queued.holds_loop)))
    }

    pub(crate) fn owe_a_pass(&mut self) {
        self.owed_through = self.queue.last().or(self.batch.last()).map(|queued| queued.serial);
    }

    /// Those queued from now on wait for the next check phase.
    #[inline]
    pub(crate) fn begin_batch(&mut self) {
        if self.batch.is_empty() {
            mem::swap(&mut self.batch, &mut self.queue);
        } else {
            self.batch.append(&mut self.queue);
        }
        (self.withdrawn, self.loose) = (0, 0);
    }

    /// `None` is the end of the batch, and `Some(None)` one that was withdrawn.
    #[inline]
    pub(crate) fn take(&mut self, position: usize) -> Option<Option<Job<L>>> {
        self.batch.get_mut(position).map(|queued| queued.job.take())
    }

    #[inline]
    pub(crate) fn end_batch(&mut self, taken: usize) {
        if taken > 0 {
            self.batch.drain(..taken);
        }
    }

    fn is_in_batch(&self, serial: Serial) -> bool {
        self.batch.last().is_some_and(|last| serial <= last.serial)
    }

    fn get_mut(&mut self, serial: Serial) -> Option<&mut Queued<L>> {
        let list = if self.is_in_batch(serial) { &mut self.batch } else { &mut self.queue };
        let position = list.binary_search_by_key(&serial, |queued| queued.serial).ok()?;
        Some(&mut list[position]).filter(|queued| queued.job.is_some())
    }

    pub(crate) fn job(&self, serial: Serial) -> Option<&Job<L>> {
        let list = if self.is_in_batch(serial) { &self.batch } else { &self.queue };
        list[list.binary_search_by_key(&serial, |queued| queued.serial).ok()?].job.as_ref()
    }

    pub(crate) fn job_mut(&mut self, serial: Serial) -> Option<&mut Job<L>> {
        self.get_mut(serial)?.job.as_mut()
    }

    pub(crate) fn set_holding(&mut self, serial: Serial, holds: bool) {
        let Some(queued) = self.get_mut(serial) else { return };
        let held = mem::replace(&mut queued.holds_loop, holds);
        if !self.is_in_batch(serial) {
            self.loose = self.loose + usize::from(held) - usize::from(holds);
        }
    }

    pub(crate) fn withdraw(&mut self, serial: Serial) -> Option<Job<L>> {
        self.set_holding(serial, false);
        let job = self.get_mut(serial)?.job.take();
        self.withdrawn += usize::from(!self.is_in_batch(serial));
        if self.withdrawn > self.queue.len() / 2 {
            self.queue.retain(|queued| queued.job.is_some());
            self.loose -= mem::take(&mut self.withdrawn);
        }
        job
    }

    #[inline]
    pub(super) fn spare_room(&self) -> usize {
        self.batch.capacity() + self.queue.capacity() - self.batch.len() - self.queue.len()
    }

    pub(super) fn shrink(&mut self) {
        self.batch.shrink_to_fit();
        self.queue.shrink_to_fit();
    }
}
