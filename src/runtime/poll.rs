//! The poll phase: how long to wait, and which sources are ready.

use std::os::fd::RawFd;
use std::time::Duration;

use super::dispatch::{Leave, Served};
use super::{Id, Kind, Loop, Watch};
use crate::error::Error;
use crate::sys::{self, Event, Ready, Token, Wait};
use crate::time::Instant;

/// On a virtual clock a run takes no time until it has made this much effort without a wait: a
/// million microtasks, 200,000 turns, or 10,000 with an idle watcher, which seldom ends.
const FREE_EFFORT: usize = 1_000_000;
const TURN_EFFORT: usize = 5;
const IDLE_TURN_EFFORT: usize = 100;
/// Tables that are far too large shrink before a wait this long, or when they have been so for
/// ten times as long. Sooner, they might still be emptying or about to fill again.
const SHRINK_WAIT: Duration = Duration::from_millis(50);

impl Loop {
    /// The time that the loop has spent waiting in its polls.
    pub fn idle_time(&self) -> Duration {
        self.time.idle()
    }

    /// The poller's descriptor, for running this loop inside another. It is readable when there
    /// are events; then, or after [`next_timeout`](Self::next_timeout), run a
    /// [`NoWait`](crate::RunMode::NoWait) turn.
    pub fn backend_fd(&self) -> Option<RawFd> {
        self.reactor.driver.raw_fd()
    }

    /// How long an outer loop may wait before this one needs a turn; `None` is no limit.
    pub fn next_timeout(&self) -> Option<Duration> {
        if self.must_not_wait() || self.has_ready_source() {
            return Some(Duration::ZERO);
        }
        let alarm = self.time.next_alarm();
        (alarm != Instant::NEVER).then(|| alarm - self.read_clock())
    }

    /// Whether anything would keep [`run`](Self::run) from returning.
    ///
    /// The loop is kept alive by an active handle (a started timer or watcher, a listener, or a
    /// stream that is reading), a queued callback, unsent bytes, a pending operation such as a
    /// connect, or a handle that is closing. An active handle does not count after `unref`, but its
    /// callbacks still run while something else keeps the loop alive.
    pub fn is_alive(&self) -> bool {
        self.is_held() || self.has_queued_work()
    }

    /// Lets a handle work, which is one turn of that source.
    #[inline]
    pub(super) fn serve(&mut self, id: Id, kind: &'static Kind, hook: fn(&mut Self, Id)) {
        self.dispatch.serve(Some(Served { slot: id.slot, name: kind.name }));
        hook(self, id);
        self.reactor.gather(false);
        self.follow_up();
    }

    pub(super) fn run_poll_phase(&mut self, may_wait: bool) {
        if let Some(end) = self.progress.virtual_end {
            let is_idling = !self.queues.watchers(Watch::Idle).is_empty();
            self.progress.effort += if is_idling { IDLE_TURN_EFFORT } else { TURN_EFFORT };
            if self.is_restless() {
                self.time.skip_ahead(end);
            }
        }
        self.wait_for_events(may_wait);
        self.progress.is_quiet_since_poll = self.has_nothing_before_timers();
        for _ in 0..self.reactor.ready().len() {
            if self.is_leaving() {
                return;
            }
            let Some(id) = self.reactor.pop_ready() else { return };
            if let Some(entry) = self.registry.get(id).filter(|it| it.source.can_progress()) {
                self.serve(id, entry.kind, entry.kind.ready);
            }
            if let Some(entry) = self.registry.get_mut(id) {
                self.reactor.port(id, &mut entry.source).relist();
            }
        }
    }

    pub(super) fn is_restless(&self) -> bool {
        self.progress.effort > FREE_EFFORT
    }

    /// Polls until a source can progress or an alarm is due, so that no turn is spent on a
    /// signal, an unwanted event or an alarm that has moved.
    fn wait_for_events(&mut self, may_wait: bool) {
        let may_wait = may_wait && !self.must_not_wait() && self.is_held();
        while may_wait
            && !self.has_ready_source()
            && !(self.time.has_due_timer() || self.time.has_due_deadline())
        {
            let (began, until) = (self.time.update(), self.time.next_wake());
            if until <= began {
                // Only the cached time was behind, or an alarm has moved.
                continue;
            }
            self.give_back_memory(until);
            self.gather_events(began, Wait::Until(until));
            if self.now() > began {
                self.progress.effort = 0;
            }
            // A deadline needs one more poll, which begins after it.
            if self.is_leaving()
                || self.has_ready_source()
                || (self.time.has_due_timer() && !self.time.has_due_deadline())
            {
                return;
            }
        }
        self.gather_events(self.now(), Wait::No);
    }

    /// Marks what is ready. No callback runs meanwhile, so no slot changes hands under an event.
    #[inline(always)]
    pub(super) fn gather_events(&mut self, began: Instant, wait: Wait) {
        let (mut events, outcome) = self.reactor.poll(wait);
        if let Err(error) = outcome {
            let error = error.downcast().unwrap_or_else(|error| Error::io("poll", "", error));
            self.dispatch.leave(Leave::Error(error));
        }
        let (waited, count) = (self.time.polled(began, wait != Wait::No), events.len());
        self.observe(move |observer, lp| observer.polled(lp, waited, count));
        for Event { token, ready } in events.drain(..) {
            if token == Token::WAKE {
                for id in self.reactor.answer_door() {
                    self.mark_ready(id, Ready::READ | Ready::WRITE);
                }
            } else if let Some((id, entry)) = self.registry.at(token.0) {
                self.reactor.port(id, &mut entry.source).mark_ready(ready);
            }
        }
        self.reactor.reuse(events);
    }

    /// The loop has nothing to do `until` then.
    #[inline]
    pub(super) fn give_back_memory(&mut self, until: Instant) {
        let is_sparse = self.registry.entries().is_sparse() | self.registry.scopes.is_sparse();
        if !(is_sparse | self.queues.is_sparse()) {
            self.progress.sparse_since = None;
            return;
        }
        std::hint::cold_path();
        let now = self.now();
        let since = *self.progress.sparse_since.get_or_insert(now);
        if until - now >= SHRINK_WAIT || now - since >= 10 * SHRINK_WAIT {
            self.registry.shrink();
            self.time.shrink();
            self.queues.shrink();
            self.reactor.shrink();
            self.doomed.shrink_to_fit();
            sys::release_free_memory();
        }
    }

    fn has_nothing_before_timers(&self) -> bool {
        self.reactor.ready().is_empty()
            && self.queues.pending_len() + self.queues.closing_len() == 0
            && self.queues.watchers(Watch::Check).is_empty()
            && self.queues.immediates.is_empty()
            && self.registry.exits_queued() == 0
    }

    fn is_held(&self) -> bool {
        self.registry.holds_loop() || self.time.holds_loop()
    }

    pub(super) fn has_queued_work(&self) -> bool {
        self.queues.pending_len() + self.queues.closing_len() + self.registry.exits_queued() > 0
            || self.queues.has_postponed()
            || self.queues.immediates.any_holds()
            || self.needs_follow_up()
    }

    pub(super) fn must_not_wait(&self) -> bool {
        self.progress.stop_requested || self.queues.keeps_busy() || self.has_queued_work()
    }

    pub(super) fn has_ready_source(&self) -> bool {
        let can_progress = |&id| self.registry.get(id).is_some_and(|it| it.source.can_progress());
        self.reactor.ready().iter().any(can_progress)
    }
}
