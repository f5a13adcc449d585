//! The owner of what waits for a phase: ticks, microtasks, pending jobs, immediates, watchers and
//! closing handles.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use derive_where::derive_where;

use super::{Id, Job, Serial};
use crate::data::batches::Batches;
use crate::data::slots::KEPT_ROOM;

/// The two queues that drain after every callback.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Ticks,
    Microtasks,
}

impl Lane {
    pub(crate) fn name(self) -> &'static str {
        ["tick", "microtask"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Watch {
    Idle,
    Prepare,
    Check,
}

/// What waits for the pending phase or the close phase.
#[derive(Clone, Copy)]
pub(crate) enum Queued<J> {
    Job(J),
    Handle(Id),
}

impl<J> Queued<J> {
    #[inline(always)]
    fn map<T>(self, change: impl FnOnce(J) -> T) -> Queued<T> {
        match self {
            Self::Job(job) => Queued::Job(change(job)),
            Self::Handle(id) => Queued::Handle(id),
        }
    }

    pub(crate) fn as_ref(&self) -> Queued<&J> {
        match self {
            Self::Job(job) => Queued::Job(job),
            &Self::Handle(id) => Queued::Handle(id),
        }
    }
}

const IN_STEP: &str = "each place has its job";

#[derive_where(Default)]
pub(crate) struct Queues<L: 'static> {
    lanes: [VecDeque<Job<L>>; 2],
    /// What went past the budget, and waits for the next turn.
    postponed: [VecDeque<Job<L>>; 2],
    /// A chain that goes past the budget turn after turn is reported once.
    overrun_reported: bool,
    /// Most are handles, which are much smaller than jobs. So this holds only a job's place.
    pending: VecDeque<Queued<()>>,
    pending_jobs: VecDeque<Job<L>>,
    /// They are too short-lived for the handle table.
    pub(super) immediates: Batches<Job<L>>,
    /// The active watchers of each phase, by when they were started.
    watchers: [BTreeMap<Serial, Id>; 3],
    closing: Vec<Queued<Job<L>>>,
    stop_hooks: Vec<Queued<Job<L>>>,
    /// What the current close phase has yet to run, newest last.
    close_batch: Vec<Queued<Job<L>>>,
    close_callbacks: BTreeMap<Id, Vec<Job<L>>>,
}

impl<L> Queues<L> {
    pub(super) fn has_microtasks(&self) -> bool {
        !(self.lanes[0].is_empty() & self.lanes[1].is_empty())
    }

    pub(super) fn lane_len(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].len() + self.postponed[lane as usize].len()
    }

    /// Whether a push would stay under `limit`, and allocate nothing.
    pub(super) fn has_room(&self, lane: Lane, limit: usize) -> bool {
        let queue = &self.lanes[lane as usize];
        queue.len() != queue.capacity() && self.lane_len(lane) < limit
    }

    #[inline(always)]
    pub(super) fn push_lane(&mut self, lane: Lane, job: Job<L>) {
        self.lanes[lane as usize].push_back(job);
    }

    pub(super) fn pop_lane(&mut self, lane: Lane) -> Option<Job<L>> {
        self.lanes[lane as usize].pop_front()
    }

    /// Puts `next` and all behind it off until the next turn, and tells whether that is news.
    pub(super) fn postpone(&mut self, lane: Lane, next: Job<L>) -> bool {
        self.lanes[lane as usize].push_front(next);
        self.postponed.iter_mut().zip(&mut self.lanes).for_each(|(to, from)| to.append(from));
        !mem::replace(&mut self.overrun_reported, true)
    }

    pub(super) fn has_postponed(&self) -> bool {
        !(self.postponed[0].is_empty() & self.postponed[1].is_empty())
    }

    /// Whether there is something to run in the next turn, however soon that comes.
    pub(super) fn keeps_busy(&self) -> bool {
        self.has_postponed() || !self.watchers(Watch::Idle).is_empty()
    }

    pub(super) fn resume_postponed(&mut self) {
        self.lanes.iter_mut().zip(&mut self.postponed).for_each(|(to, from)| to.append(from));
    }

    pub(super) fn forgive_overrun(&mut self) {
        self.overrun_reported &= self.has_postponed();
    }

    pub(super) fn pending_len(&self) -> usize {
        self.pending.len()
    }

    #[inline(always)]
    pub(super) fn push_pending(&mut self, waiting: Queued<Job<L>>) {
        self.pending.push_back(waiting.map(|job| self.pending_jobs.push_back(job)));
    }

    #[inline(always)]
    pub(super) fn pop_pending(&mut self) -> Option<Queued<Job<L>>> {
        Some(self.pending.pop_front()?.map(|()| self.pending_jobs.pop_front().expect(IN_STEP)))
    }

    pub(super) fn retain_pending(&mut self, exists: impl Fn(Id) -> bool) {
        self.pending.retain(|waiting| !matches!(waiting, &Queued::Handle(id) if !exists(id)));
    }

    pub(super) fn watchers(&self, watch: Watch) -> &BTreeMap<Serial, Id> {
        &self.watchers[watch as usize]
    }

    pub(crate) fn watchers_mut(&mut self, watch: Watch) -> &mut BTreeMap<Serial, Id> {
        &mut self.watchers[watch as usize]
    }

    pub(super) fn closing_len(&self) -> usize {
        self.closing.len() + self.stop_hooks.len() + self.close_batch.len()
    }

    pub(super) fn push_closing(&mut self, waiting: Queued<Job<L>>) {
        self.closing.push(waiting);
    }

    pub(super) fn push_stop_hook(&mut self, hook: Job<L>) {
        self.stop_hooks.push(Queued::Job(hook));
    }

    /// Stop hooks come first, oldest first, since a close that lingers would put them first anyway.
    pub(super) fn begin_closing(&mut self) {
        self.close_batch.append(&mut self.closing);
        self.close_batch.extend(mem::take(&mut self.stop_hooks).into_iter().rev());
    }

    pub(super) fn pop_closing(&mut self) -> Option<Queued<Job<L>>> {
        self.close_batch.pop()
    }

    pub(super) fn close_next(&mut self, job: Job<L>) {
        self.close_batch.push(Queued::Job(job));
    }

    pub(super) fn add_close_callback(&mut self, id: Id, job: Job<L>) {
        self.close_callbacks.entry(id).or_default().push(job);
    }

    pub(super) fn take_close_callbacks(&mut self, id: Id) -> Vec<Job<L>> {
        self.close_callbacks.remove(&id).unwrap_or_default()
    }

    pub(crate) fn lane(&self, lane: Lane) -> impl Iterator<Item = &Job<L>> {
        self.lanes[lane as usize].iter().chain(&self.postponed[lane as usize])
    }

    pub(crate) fn pending(&self) -> impl Iterator<Item = Queued<&Job<L>>> {
        let mut jobs = self.pending_jobs.iter();
        self.pending.iter().map(move |it| it.map(|()| jobs.next().expect(IN_STEP)))
    }

    /// Oldest first, each with whether it holds the loop.
    pub(crate) fn immediates(&self) -> impl Iterator<Item = (&Job<L>, bool)> {
        self.immediates.iter().rev().flatten()
    }

    /// In the order that they will run.
    pub(crate) fn closing(&self) -> impl Iterator<Item = &Queued<Job<L>>> {
        self.close_batch.iter().rev().chain(&self.stop_hooks).chain(self.closing.iter().rev())
    }

    pub(crate) fn close_callbacks_of(&self, closing: &Queued<Job<L>>) -> &[Job<L>] {
        let Queued::Handle(id) = closing else { return &[] };
        self.close_callbacks.get(id).map_or(&[], Vec::as_slice)
    }

    /// Up to `most` of the newest jobs in each queue, with its name and whether it holds the loop.
    pub(crate) fn jobs(&self, most: usize) -> impl Iterator<Item = (&'static str, &Job<L>, bool)> {
        let names = [Lane::Ticks.name(), Lane::Microtasks.name()].into_iter().cycle();
        let lanes = names.zip(self.lanes.iter().chain(&self.postponed));
        let lanes = lanes.flat_map(move |(name, lane)| {
            lane.iter().rev().take(most).map(move |job| (name, job, true))
        });
        let pending =
            self.pending_jobs.iter().rev().take(most).map(|job| ("pending callback", job, true));
        let immediates = self.immediates.iter().take(most).flatten();
        pending.chain(lanes).chain(immediates.map(|(job, holds)| ("immediate", job, holds)))
    }

    /// For a loop that is about to wait, whose other queues are empty.
    pub(super) fn is_sparse(&self) -> bool {
        let lanes = self.lanes[0].capacity() + self.lanes[1].capacity();
        lanes + self.pending.capacity() + self.immediates.spare_room() > 4 * KEPT_ROOM
    }

    pub(super) fn shrink(&mut self) {
        self.lanes.iter_mut().chain(&mut self.postponed).for_each(VecDeque::shrink_to_fit);
        self.pending.shrink_to_fit();
        self.pending_jobs.shrink_to_fit();
        self.immediates.shrink();
        self.closing.shrink_to_fit();
        self.close_batch.shrink_to_fit();
    }
}
