//! Queueing callbacks: ticks, microtasks, immediates, and jobs for the pending and close phases.

use std::panic::Location;

use super::queues::{Lane, Queued};
use super::{Call, Id, Job, Loop, Outcome, Scope, Serial};

/// A callback queued by [`Loop::set_immediate`].
///
/// It is an operation: it still runs after its scope has ended, unless the scope was cancelled.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let draft = lp.set_immediate(|_| unreachable!("it was withdrawn"));
/// assert_eq!(draft.scope(lp), Some(lp.root_scope()));
/// draft.close(lp);
/// assert!(draft.is_closed(lp) && draft.scope(lp).is_none());
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Immediate(Serial);

impl Loop {
    /// Calls `callback` as soon as the current callback returns, before any microtask.
    ///
    /// A tick that is queued by a microtask waits until the microtask queue is empty. When one
    /// callback calls another, as an event's `dispatch` does, ticks and microtasks wait until the
    /// outer callback returns.
    #[inline]
    #[track_caller]
    pub fn next_tick<R: Outcome>(&mut self, callback: impl FnOnce(&mut Loop) -> R + 'static) {
        self.queue_in(Lane::Ticks, None, |lp| callback(lp).into_result());
    }

    /// Calls `callback` as soon as the current callback and its ticks have ended.
    #[inline]
    #[track_caller]
    pub fn queue_microtask<R: Outcome>(&mut self, callback: impl FnOnce(&mut Loop) -> R + 'static) {
        self.queue_in(Lane::Microtasks, None, |lp| callback(lp).into_result());
    }

    /// Queues a callback of the current scope or, in its scope and at its line, one of `handle`.
    #[inline]
    #[track_caller]
    pub(crate) fn queue_in(&mut self, lane: Lane, handle: Option<Id>, call: impl Call + 'static) {
        let own = handle.and_then(|id| self.callee(id)).map(|it| (it.scope, it.site));
        let (scope, site) = own.unwrap_or((self.current(), Location::caller()));
        // Nothing here can unwind, so the job goes from registers to its slot.
        if self.queues.has_room(lane, self.config.queue_limit) && !self.dispatch.is_observed() {
            self.queues.push_lane(lane, Job::new(scope, None, site, call));
            self.registry.scopes.add_job(scope);
        } else {
            self.queue_with_care(lane, handle.map(|id| id.slot), Job::new(scope, None, site, call));
        }
    }

    #[cold]
    fn queue_with_care(&mut self, lane: Lane, slot: Option<u32>, mut job: Job<Self>) {
        job.ticket = slot.and_then(|slot| self.ticket(Some(slot)));
        let job = self.enlist(job, self.queues.lane_len(lane), lane.name());
        job.into_iter().for_each(|job| self.queues.push_lane(lane, job));
    }

    /// Calls `callback` in the next check phase, which follows the poll for I/O.
    #[inline]
    #[track_caller]
    pub fn set_immediate<R: Outcome>(
        &mut self,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) -> Immediate {
        #[cold]
        fn queue_with_care(lp: &mut Loop, serial: Serial, job: Job<Loop>) {
            if let Some(job) = lp.enlist(job, lp.queues.immediates.len(), "immediate") {
                lp.queues.immediates.push(serial, job);
            }
        }
        let (scope, site) = (self.current(), Location::caller());
        let serial = self.registry.next_serial();
        let has_room = self.queues.immediates.has_room(self.config.queue_limit);
        if has_room && !self.dispatch.is_observed() {
            self.queues.immediates.push(serial, Job::new(scope, None, site, callback));
            self.registry.scopes.add_job(scope);
        } else {
            queue_with_care(self, serial, Job::new(scope, None, site, callback));
        }
        Immediate(serial)
    }

    pub(crate) fn queue_pending_job(&mut self, job: Job<Self>) {
        let job = self.enlist(job, self.queues.pending_len(), "pending");
        job.into_iter().for_each(|job| self.queues.push_pending(Queued::Job(job)));
    }

    fn queue_close_job(&mut self, job: Job<Self>) {
        let job = self.enlist(job, self.queues.closing_len(), "close");
        job.into_iter().for_each(|job| self.queues.push_closing(Queued::Job(job)));
    }

    pub(super) fn queue_stop_hook(&mut self, hook: Job<Self>) {
        let hook = self.enlist(hook, self.queues.closing_len(), "close");
        hook.into_iter().for_each(|hook| self.queues.push_stop_hook(hook));
    }

    #[track_caller]
    pub(crate) fn add_close_callback<R: Outcome>(&mut self, id: Id, call: impl Call<R> + 'static) {
        let job = Job::new(self.current(), self.ticket(None), Location::caller(), call);
        let Some(entry) = self.registry.get_mut(id) else { return self.queue_close_job(job) };
        entry.has_close_callbacks = true;
        self.queues.add_close_callback(id, job);
    }

    pub(crate) fn forget_close_callbacks(&mut self, id: Id) {
        for job in self.queues.take_close_callbacks(id) {
            self.void_ticket(job.ticket);
        }
    }

    /// Counts a job in its scope, if the queue that it is for has room.
    fn enlist(&mut self, mut job: Job<Self>, queued: usize, queue: &str) -> Option<Job<Self>> {
        if queued >= self.config.queue_limit {
            self.overflow(self.current(), job.site, &format!("{queue} queue"));
            self.drop_job(job);
            return None;
        }
        self.registry.scopes.add_job(job.scope);
        job.ticket = job.ticket.or_else(|| self.ticket(None));
        Some(job)
    }
}

impl Immediate {
    /// Withdraws it, if it has not run.
    pub fn close(self, lp: &mut Loop) {
        if let Some(job) = lp.queues.immediates.withdraw(self.0) {
            lp.registry.scopes.release_job(job.scope);
            lp.drop_job(job);
        }
    }

    /// Withdraws it, and calls `callback` in the close phase.
    #[track_caller]
    pub fn close_then<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        let scope = lp.queues.immediates.job(self.0).map_or(lp.current(), |job| job.scope);
        lp.queue_close_job(Job::new(scope, None, Location::caller(), callback));
        self.close(lp);
    }

    /// Lets the loop wait or finish without it. It still runs if a check phase comes.
    pub fn unref(self, lp: &mut Loop) {
        let Some(job) = lp.queues.immediates.job(self.0) else { return };
        lp.queues.immediates.owe_a_pass_if(lp.registry.scopes[job.scope].is_winding_down());
        lp.queues.immediates.set_holding(self.0, false);
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(self, lp: &mut Loop) {
        lp.queues.immediates.set_holding(self.0, true);
    }

    /// Whether it is still going to run.
    pub fn is_active(self, lp: &Loop) -> bool {
        self.scope(lp).is_some()
    }

    /// Whether it has run, or never will.
    pub fn is_closed(self, lp: &Loop) -> bool {
        !self.is_active(lp)
    }

    /// The scope that it is going to run in.
    pub fn scope(self, lp: &Loop) -> Option<Scope> {
        let (key, scopes) = (lp.queues.immediates.job(self.0)?.scope, &lp.registry.scopes);
        (!scopes[key].status.is_cancelled()).then(|| scopes.handle(key))
    }

    /// Makes it run in `scope`. If that scope has exited, nothing changes.
    pub fn move_to(self, lp: &mut Loop, scope: Scope) {
        let target = lp.registry.scopes.find(scope).filter(|_| self.is_active(lp));
        let Some((target, job)) = target.zip(lp.queues.immediates.job_mut(self.0)) else { return };
        lp.registry.scopes.add_job(target);
        lp.registry.scopes.release_job(std::mem::replace(&mut job.scope, target));
        lp.queues.immediates.owe_a_pass_if(lp.registry.scopes[target].is_winding_down());
    }
}
