//! What each phase but the poll does. Each works through what was there when it began.

use std::hint::black_box;
use std::mem;

use super::queues::Queued;
use super::{Id, Life, Loop, Object, Part, ScopeKey, Watch};

/// About as many cache misses as a core can have in flight.
const FETCHED_TOGETHER: u32 = 16;

impl Loop {
    #[inline]
    pub(super) fn run_pending_before_poll(&mut self) {
        if self.queues.has_postponed() {
            self.queues.resume_postponed();
            self.follow_up();
            self.queues.forgive_overrun();
        }
        self.run_pending(1);
    }

    #[inline(always)]
    pub(super) fn run_pending(&mut self, mut rounds: usize) {
        while rounds > 0 && self.queues.pending_len() > 0 {
            rounds -= 1;
            self.run_pending_round();
        }
    }

    #[inline(never)]
    fn run_pending_round(&mut self) {
        for _ in 0..self.queues.pending_len() {
            match if self.is_leaving() { None } else { self.queues.pop_pending() } {
                Some(Queued::Job(job)) => {
                    self.run_job("pending callback", job);
                    self.follow_up();
                }
                Some(Queued::Handle(id)) => {
                    let Some(entry) = self.registry.get_mut(id) else { continue };
                    entry.is_pending = false;
                    if let (kind, Life::Open | Life::Closing) = (entry.kind, entry.life) {
                        self.serve(id, kind, kind.pending);
                    }
                }
                None => return,
            }
        }
    }

    /// Newest first, as in libuv. One that starts meanwhile is newer still, so it waits a turn.
    #[inline(always)]
    pub(super) fn run_watchers(&mut self, watch: Watch) {
        let list = self.queues.watchers(watch);
        let Some((&oldest, _)) = list.first_key_value() else { return };
        let mut next = list.last_key_value();
        while let Some((&serial, &id)) = next.filter(|_| !self.is_leaving()) {
            if let Some(entry) = self.registry.get(id) {
                self.serve(id, entry.kind, entry.kind.ready);
            }
            if serial == oldest {
                break;
            }
            next = self.queues.watchers(watch).range(..serial).next_back();
        }
    }

    #[inline]
    pub(super) fn run_check_phase(&mut self) {
        let has_immediates = !self.queues.immediates.is_empty();
        if has_immediates {
            self.queues.immediates.begin_batch();
        }
        self.run_watchers(Watch::Check);
        if has_immediates && !self.is_leaving() {
            self.run_immediates();
        }
    }

    #[inline(never)]
    fn run_immediates(&mut self) {
        for position in 0.. {
            let Some(job) = self.queues.immediates.at(position) else { break };
            let Some(job) = job.take() else { continue };
            self.run_job("immediate", job);
            if self.needs_follow_up() {
                std::hint::cold_path();
                self.follow_up();
                if self.is_leaving() {
                    return;
                }
            }
        }
        self.queues.immediates.end_batch();
    }

    #[inline]
    pub(super) fn run_close_phase(&mut self) {
        if self.queues.closing_len() > 0 {
            self.run_close_callbacks();
        }
        for _ in 0..self.registry.exits_queued() {
            let next = if self.is_leaving() { None } else { self.registry.next_exit() };
            let Some(key) = next else { return };
            if !self.dispatch.is_observed() && self.registry.exit_if_empty(key) {
                self.follow_up();
            } else {
                self.exit_scope(key);
            }
        }
    }

    fn run_close_callbacks(&mut self) {
        self.queues.begin_closing();
        while !self.is_leaving()
            && let Some(closing) = self.queues.pop_closing()
        {
            match closing {
                Queued::Handle(id) => self.finalize(id),
                Queued::Job(job) => {
                    self.registry.scopes.release_job(job.scope);
                    self.guard_job("close callback", Part::Cleanup, job);
                }
            }
            self.follow_up();
        }
        // Or they would keep the loop alive for a turn with nothing in it.
        self.queues.retain_pending(|id| self.registry.get(id).is_some());
    }

    fn finalize(&mut self, id: Id) {
        if let Some(entry) = self.registry.get(id)
            && let Some(finalize) = entry.kind.finalize
        {
            self.serve(id, entry.kind, finalize);
        }
        let Some(owner) = self.registry.get(id).map(|entry| entry.owner()) else { return };
        for mut job in self.queues.take_close_callbacks(id).into_iter().rev() {
            job.scope = owner;
            self.registry.scopes.add_job(owner);
            self.queues.close_next(job);
        }
        self.free(id);
    }

    fn exit_scope(&mut self, key: ScopeKey) {
        let hooks = |lp: &Self| lp.registry.scopes[key].extras().map_or(0, |it| it.on_exit.len());
        let due = if hooks(self) > 0 && self.registry.can_exit(key) { hooks(self) } else { 0 };
        for _ in 0..due {
            if !self.is_leaving()
                && let Some(hook) = self.registry.scopes.edit(key).on_exit.pop_front()
            {
                self.guard_job("exit hook", Part::Cleanup, hook);
                self.follow_up();
            }
        }
        // A hook may have started an operation, or added another hook.
        let can_exit = |lp: &Self| hooks(lp) == 0 && lp.registry.can_exit(key);
        let mut is_done = can_exit(self);
        if is_done {
            self.registry.begin_exit(key, &mut self.doomed);
            let has_closed_any = key != ScopeKey::ROOT && !self.doomed.is_empty();
            self.close_doomed();
            // So may the close hook of a service.
            is_done = !has_closed_any || can_exit(self);
        }
        if is_done {
            self.registry.scopes.clear_extras(key).into_iter().for_each(|hook| self.drop_job(hook));
            if key == ScopeKey::ROOT {
                self.progress.stop_requested = true;
            } else {
                self.tell_ambient(key, |ambient, scope, _| ambient.scope_gone(scope));
            }
        }
        self.registry.conclude_exit(key, is_done);
        self.follow_up();
    }

    #[inline]
    pub(super) fn run_timer_phase(&mut self) {
        // With nothing done since the poll read the clock, a second reading would say the same.
        if !mem::take(&mut self.progress.is_quiet_since_poll) {
            self.update_time();
        }
        if self.time.next_alarm() <= self.now() {
            self.run_alarms();
        }
    }

    fn run_alarms(&mut self) {
        let (due_by, mut fired) = (self.time.collect(), 0u32);
        while !self.is_leaving()
            && let Some(slot) = self.time.pop_alarm(due_by)
        {
            if fired.is_multiple_of(FETCHED_TOGETHER) {
                self.fetch_upcoming_timers();
            }
            let (id, entry) = self.registry.at(slot).expect("an alarm has an entry");
            let kind = entry.kind;
            self.serve(id, kind, kind.alarm);
            fired += 1;
        }
        self.time.rest_after(due_by, fired);
    }

    /// Due timers, and the neighbours that timeouts unlink from, lie far apart. Misses overlap here.
    fn fetch_upcoming_timers(&self) {
        let slots = self.time.upcoming_timers(FETCHED_TOGETHER as usize);
        let entries = slots.filter_map(|slot| self.registry.entries().get(slot));
        let leaving = entries.filter(|entry| matches!(entry.object, Object::Timeout { .. }));
        black_box(leaving.fold(0, |all, it| all ^ self.registry.entries().read_neighbours(it)));
    }
}
