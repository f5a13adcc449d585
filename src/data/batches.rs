//! A queue that is taken in batches, whose items can be found and withdrawn by their serials.

use std::mem;

use derive_where::derive_where;

use super::serials::Serial;

struct Queued<J> {
    serial: Serial,
    holds: bool,
    job: Option<J>,
}

/// Serials rise, so a search finds one. An item that *holds* calls for a batch by itself.
#[derive_where(Default)]
pub(crate) struct Batches<J> {
    /// Those of the current batch, or of one that was cut short.
    batch: Vec<Queued<J>>,
    queue: Vec<Queued<J>>,
    /// How many in `queue` have lost their job.
    withdrawn: usize,
    /// How many in `queue` do not hold, so that the usual case counts nothing.
    loose: usize,
    /// Up to this one, even those that do not hold are waited for.
    owed_through: Option<Serial>,
}

impl<J> Batches<J> {
    #[inline]
    pub(crate) fn any_holds(&self) -> bool {
        let is_owed = |queued: &Queued<J>| Some(queued.serial) <= self.owed_through;
        let holds = |it: &Queued<J>| it.job.is_some() && (it.holds || is_owed(it));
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
    pub(crate) fn push(&mut self, serial: Serial, job: J) {
        self.queue.push(Queued { serial, holds: true, job: Some(job) });
    }

    /// Newest first, each with whether it holds.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = Option<(&J, bool)>> {
        let all = self.batch.iter().chain(&self.queue).rev();
        all.map(|queued| Some((queued.job.as_ref()?, queued.holds)))
    }

    /// From then on, the jobs that are queued now are waited for even if they do not hold.
    #[inline]
    pub(crate) fn owe_a_pass_if(&mut self, is_owed: bool) {
        if is_owed {
            self.owed_through = self.queue.last().or(self.batch.last()).map(|it| it.serial);
        }
    }

    /// Those queued from now on wait for the next batch.
    #[inline]
    pub(crate) fn begin_batch(&mut self) {
        if self.batch.is_empty() {
            mem::swap(&mut self.batch, &mut self.queue);
        } else {
            self.batch.retain(|queued| queued.job.is_some());
            self.batch.append(&mut self.queue);
        }
        (self.withdrawn, self.loose) = (0, 0);
    }

    /// A place in the batch, which is empty if its job was withdrawn or taken.
    #[inline]
    pub(crate) fn at(&mut self, position: usize) -> Option<&mut Option<J>> {
        self.batch.get_mut(position).map(|queued| &mut queued.job)
    }

    /// Every job must have been taken, so that no pass is spent on looking for one to drop.
    #[inline]
    pub(crate) fn end_batch(&mut self) {
        debug_assert!(self.batch.iter().all(|queued| queued.job.is_none()));
        // A drain that is forgotten leaves the list empty, though std does not promise so.
        mem::forget(self.batch.drain(..));
        self.batch.clear();
    }

    fn is_in_batch(&self, serial: Serial) -> bool {
        self.batch.last().is_some_and(|last| serial <= last.serial)
    }

    fn get_mut(&mut self, serial: Serial) -> Option<&mut Queued<J>> {
        let list = if self.is_in_batch(serial) { &mut self.batch } else { &mut self.queue };
        let position = list.binary_search_by_key(&serial, |queued| queued.serial).ok()?;
        Some(&mut list[position]).filter(|queued| queued.job.is_some())
    }

    pub(crate) fn job(&self, serial: Serial) -> Option<&J> {
        let list = if self.is_in_batch(serial) { &self.batch } else { &self.queue };
        list[list.binary_search_by_key(&serial, |queued| queued.serial).ok()?].job.as_ref()
    }

    pub(crate) fn job_mut(&mut self, serial: Serial) -> Option<&mut J> {
        self.get_mut(serial)?.job.as_mut()
    }

    pub(crate) fn set_holding(&mut self, serial: Serial, holds: bool) {
        let Some(queued) = self.get_mut(serial) else { return };
        let held = mem::replace(&mut queued.holds, holds);
        if !self.is_in_batch(serial) {
            self.loose = self.loose + usize::from(held) - usize::from(holds);
        }
    }

    pub(crate) fn withdraw(&mut self, serial: Serial) -> Option<J> {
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
    pub(crate) fn spare_room(&self) -> usize {
        self.batch.capacity() + self.queue.capacity() - self.batch.len() - self.queue.len()
    }

    pub(crate) fn shrink(&mut self) {
        self.batch.shrink_to_fit();
        self.queue.shrink_to_fit();
    }
}
