//! Measuring the loop's health.

use std::collections::BTreeMap;
use std::time::Duration;

use super::lag::LagWindow;
use crate::inspect::records::{Health, PhaseUsage, Stretch};
use crate::runtime::Phase;
use crate::time::Instant;

const PHASES: [Phase; 7] = {
    use Phase::{Check, Close, Idle, Pending, Poll, Prepare, Timers};
    [Timers, Pending, Idle, Prepare, Poll, Check, Close]
};

#[derive(Clone)]
pub(crate) struct Vitals {
    window: LagWindow,
    /// The end of the last poll; `None` outside a run.
    busy_since: Option<Instant>,
    busy: Duration,
    waiting: Duration,
    first_turn: u64,
    events: u64,
    callbacks: u64,
    phases: [PhaseUsage; PHASES.len()],
}

impl Vitals {
    pub(crate) fn new(now: Instant, turn: u64, is_running: bool) -> Self {
        Self {
            window: LagWindow::new(now),
            busy_since: is_running.then_some(now),
            busy: Duration::ZERO,
            waiting: Duration::ZERO,
            first_turn: turn,
            events: 0,
            callbacks: 0,
            phases: PHASES.map(|phase| PhaseUsage { phase, callbacks: 0, time: Duration::ZERO }),
        }
    }

    /// Leaves at zero the figures that it does not keep: handles, scopes and the budget's.
    pub(crate) fn into_health(mut self, now: Instant, turn: u64) -> Health {
        // A stall earlier in this very turn counts too.
        self.pause(now);
        let (lag, utilisation) = self.window.summarise(now);
        Health {
            lag,
            utilisation,
            busy: self.busy,
            waiting: self.waiting,
            turns: turn - self.first_turn,
            events: self.events,
            callbacks: self.callbacks,
            phases: self.phases.into(),
            handles: BTreeMap::new(),
            scopes: 0,
            budget_overruns: 0,
            turned_away: 0,
        }
    }

    pub(crate) fn resume(&mut self, now: Instant) {
        self.busy_since = Some(now);
    }

    pub(crate) fn pause(&mut self, now: Instant) {
        if let Some(since) = self.busy_since.take() {
            self.busy += now - since;
            self.window.record(since, now);
        }
    }

    pub(crate) fn count_poll(&mut self, now: Instant, waited: Duration, events: usize) {
        self.events += events as u64;
        self.waiting += waited;
        if self.busy_since.is_some() {
            self.pause(now - waited);
            self.resume(now);
        }
    }

    pub(crate) fn count_callback(&mut self, phase: Option<Phase>) {
        self.callbacks += 1;
        if let Some(phase) = phase {
            self.phases[phase as usize].callbacks += 1;
        }
    }

    pub(crate) fn count_phase(&mut self, stretch: Stretch, now: Instant) {
        if let Some(phase) = stretch.phase {
            self.phases[phase as usize].time +=
                (now - stretch.began).saturating_sub(stretch.waited);
        }
    }
}
