//! Running the loop: its turns, and the order of their phases.

use std::panic::{self, Location};
use std::time::Duration;

use super::dispatch::{Frame, Leave};
use super::event_loop::HandOver;
use super::{Activity, Id, Kind, Loop, Object, Phase, Role, RunMode, ScopeKey, Watch};
use crate::error::{Error, ErrorKind};
use crate::report;
use crate::sys::Wait;
use crate::time::Instant;

/// As in libuv: enough for a short chain of writes, too few to starve the other phases.
const PENDING_ROUNDS_AFTER_POLL: usize = 8;
/// How many turns `run_for` spends on work that is due at its last virtual instant.
const TURNS_TO_SETTLE: usize = 64;
/// How long a single turn that has made a report waits for it to be delivered.
const TURN_PATIENCE: Duration = Duration::from_millis(20);

static RUN_LIMIT: Kind =
    Kind { alarm: |lp, _| lp.stop(), ..Kind::new("run limit", Role::Internal) };

impl Loop {
    fn run_turn(&mut self, mode: RunMode) {
        self.progress.turn += 1;
        let may_wait = match mode {
            RunMode::Default => true,
            RunMode::Once => self.queues.pending_len() == 0 && !self.queues.keeps_busy(),
            RunMode::NoWait => false,
        };
        self.run_phase(Phase::Pending, Self::run_pending_before_poll);
        self.run_phase(Phase::Idle, |lp| lp.run_watchers(Watch::Idle));
        self.run_phase(Phase::Prepare, |lp| lp.run_watchers(Watch::Prepare));
        self.run_phase(Phase::Poll, |lp| lp.run_poll_phase(may_wait));
        self.run_phase(Phase::Pending, |lp| lp.run_pending(PENDING_ROUNDS_AFTER_POLL));
        self.run_phase(Phase::Check, Self::run_check_phase);
        self.run_phase(Phase::Close, Self::run_close_phase);
        self.run_phase(Phase::Timers, Self::run_timer_phase);
    }

    /// What a run does before its first turn. Returns whether there is anything to run.
    pub(super) fn enter_run(&mut self, mode: RunMode) -> bool {
        self.follow_up();
        let alive = self.is_alive();
        if !alive {
            self.update_time();
        } else if mode == RunMode::Default && !self.progress.stop_requested {
            self.run_phase(Phase::Timers, Self::run_timer_phase);
        }
        alive
    }

    pub(super) fn run_turns(&mut self, mode: RunMode) -> bool {
        let mut alive = self.enter_run(mode);
        while alive && !self.progress.stop_requested && !self.is_leaving() {
            self.run_turn(mode);
            alive = self.is_alive();
            if mode != RunMode::Default {
                break;
            }
        }
        alive
    }

    #[inline(always)]
    pub(super) fn run_phase(&mut self, phase: Phase, run: impl FnOnce(&mut Self)) {
        if !self.is_leaving() {
            self.progress.phase = Some(phase);
            self.observe(move |observer, lp| {
                lp.dispatch.serve(None);
                observer.phase_begins(lp, phase);
            });
            run(self);
        }
    }

    /// Takes over from the set-up code for `body`.
    pub(super) fn running<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.progress.running = true;
        let outer = self.dispatch.switch(Frame::LOOP);
        self.observe(|observer, lp| observer.run_begins(lp));
        let value = body(self);
        self.observe(|observer, lp| observer.run_ends(lp));
        self.dispatch.serve(None);
        self.dispatch.switch(outer);
        let progress = &mut self.progress;
        (progress.running, progress.stop_requested) = (false, false);
        (progress.phase, progress.is_quiet_since_poll) = (None, false);
        value
    }

    /// Runs until nothing keeps the loop alive, or until [`stop`](Self::stop).
    ///
    /// # Errors
    /// If a callback in the root scope returns `Err`, or this is called from a callback. The loop
    /// keeps its handles and queues, and can be run again. [`take_failure`](Self::take_failure)
    /// returns the callback's own error.
    ///
    /// # Panics
    /// If a callback in the root scope panics.
    pub fn run(&mut self) -> Result<(), Error> {
        self.run_with(RunMode::Default).map(drop)
    }

    /// Runs as far as `mode` says, and tells whether anything still keeps the loop alive.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn run_with(&mut self, mode: RunMode) -> Result<bool, Error> {
        self.refuse_nested_run()?;
        let alive = self.running(|lp| {
            let alive = lp.run_turns(mode);
            if mode == RunMode::Default {
                lp.hand_over_output();
                lp.await_reports(report::PATIENCE);
            } else {
                lp.await_reports(TURN_PATIENCE);
            }
            alive
        });
        // A loop inside another never waits in its own poll.
        self.give_back_memory(if alive { self.now() } else { Instant::NEVER });
        self.finish_leaving().map(|()| alive)
    }

    /// Runs for `duration`, even with nothing to keep the loop alive, or until [`stop`](Self::stop).
    ///
    /// On a virtual clock this is how a test moves time on: when it returns, what was due up to
    /// and at the last instant has run. If the loop is too busy to wait for 200,000 turns (10,000
    /// with an [`Idle`](crate::Idle)) or a million microtasks, each further turn takes until the
    /// next timer.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    #[track_caller]
    pub fn run_for(&mut self, duration: Duration) -> Result<(), Error> {
        self.refuse_nested_run()?;
        let (end, site) = (self.read_clock() + duration, Location::caller());
        let limit = self.insert_object(&RUN_LIMIT, site, ScopeKey::ROOT, Object::Empty);
        self.set_activity(limit, Activity::Active);
        self.set_alarm(limit, end);
        self.progress.effort = 0;
        self.progress.virtual_end = self.config.virtual_clock.then_some(end);
        self.running(|lp| lp.run_turns(RunMode::Default));
        self.progress.virtual_end = None;
        if self.time.clock().is_virtual() && self.now() >= end {
            let turns = if self.is_restless() { 1 } else { TURNS_TO_SETTLE };
            for _ in 0..turns {
                if self.is_leaving() || !self.has_work_now() {
                    break;
                }
                self.running(|lp| lp.run_turns(RunMode::NoWait));
            }
        }
        self.remove(limit);
        self.running(|lp| lp.await_reports(report::PATIENCE));
        self.finish_leaving()
    }

    /// Has `hand_over` called whenever [`run`](Self::run) is about to return, while `id` is there.
    pub(crate) fn before_run_returns(&mut self, id: Id, hand_over: HandOver) {
        self.progress.outputs.retain(|&(id, _)| self.registry.get(id).is_some());
        self.progress.outputs.push((id, hand_over));
    }

    fn hand_over_output(&mut self) {
        self.progress.outputs.clone().into_iter().for_each(|(id, hand_over)| hand_over(self, id));
    }

    /// Reports leave on other threads. Unless those are stuck, the caller finds them delivered.
    fn await_reports(&mut self, patience: Duration) {
        self.observe(move |observer, lp| observer.run_returns(lp, patience));
        if self.dispatch.has_faults() {
            self.follow_up();
        }
        report::await_own(patience);
    }

    /// Whether a turn would find work without any time passing. It polls to learn that.
    fn has_work_now(&mut self) -> bool {
        self.gather_events(self.now(), Wait::No);
        self.has_queued_work() || self.has_ready_source() || self.time.next_alarm() <= self.now()
    }

    fn refuse_nested_run(&self) -> Result<(), Error> {
        if self.progress.running {
            return Err(Error::new(ErrorKind::AlreadyRunning, "run", ""));
        }
        Ok(())
    }

    fn finish_leaving(&mut self) -> Result<(), Error> {
        self.progress.has_last_run_failed = self.is_leaving();
        match self.dispatch.take_leave() {
            None => Ok(()),
            Some(Leave::Error(error)) => Err(error),
            Some(Leave::Panic(payload, _)) => panic::resume_unwind(payload),
        }
    }
}
