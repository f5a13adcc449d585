//! A breaker's states, and what moves it between them. It is told the time.

use super::patience::Patience;
use super::window::{Extent, Window};
use super::{BreakerConfig, BreakerState, WindowCounts};
use crate::resilience::guards::Verdict;
use crate::time::{Instant, Span};

/// Leave to make one attempt. It counts only in the window that it was issued in.
#[derive(Clone, Copy)]
pub(crate) struct Permit {
    window: u64,
}

pub(crate) struct Machine {
    config: BreakerConfig,
    created: Instant,
    pub(crate) state: BreakerState,
    /// When [`Self::wake`] is next needed.
    pub(crate) due: Instant,
    window: Window,
    window_number: u64,
    /// How often it has opened since it was last neither open nor half-open.
    openings: u32,
    failures_in_a_row: u32,
    probe_slots_taken: u32,
    has_probed: bool,
    patience: Patience,
}

impl Machine {
    pub(crate) fn new(config: BreakerConfig, now: Instant) -> Self {
        Self {
            window: Window::new(config.window),
            config,
            created: now,
            state: BreakerState::Closed,
            due: Instant::NEVER,
            window_number: 0,
            openings: 0,
            failures_in_a_row: 0,
            probe_slots_taken: 0,
            has_probed: false,
            patience: Patience::new(now),
        }
    }

    pub(crate) fn counts(&mut self, now: Instant) -> WindowCounts {
        self.window.counts_at(now.since(self.created))
    }

    #[inline]
    pub(crate) fn acquire(&mut self, now: Instant) -> Option<Permit> {
        // The loop may be too busy for the timer just now. Probes that have begun wait for it,
        // since their replies may have arrived unread.
        while self.due <= now && (self.state == BreakerState::Open || !self.has_probed) {
            self.wake();
        }
        match self.state {
            BreakerState::Closed | BreakerState::Disabled | BreakerState::MetricsOnly => {}
            BreakerState::HalfOpen if self.probe_slots_taken < self.config.probes => {
                self.probe_slots_taken += 1;
            }
            BreakerState::HalfOpen | BreakerState::Open | BreakerState::ForcedOpen => {
                self.window.counts.rejected += 1;
                return None;
            }
        }
        Some(Permit { window: self.window_number })
    }

    /// A probe begins only now, so that the limiter's or the bulkhead's doing cannot reopen it.
    #[inline]
    pub(crate) fn attempt_starts(&mut self, now: Instant) {
        if self.state == BreakerState::HalfOpen && !self.has_probed {
            self.has_probed = true;
            if self.due <= now || self.due == Instant::NEVER {
                self.due = now + self.config.half_open_limit;
            }
        }
    }

    /// Whether an attempt that has not started yet may still do so.
    pub(crate) fn honours(&self, permit: Permit) -> bool {
        permit.window == self.window_number && self.state != BreakerState::Open
    }

    /// Whether an attempt that was cut short after it had `waited` this long counts as a timeout.
    /// If so, this counts the earlier ones that were in doubt.
    pub(crate) fn is_overdue(
        &mut self,
        now: Instant,
        permit: Permit,
        waited: Span,
        limit: Span,
    ) -> bool {
        let overdue = self.patience.give_up(now, waited, limit);
        for _ in 1..overdue {
            if self.state == BreakerState::Closed {
                self.finish(now, permit, Verdict::TimedOut, waited);
            }
        }
        overdue > 0
    }

    #[inline]
    pub(crate) fn finish(&mut self, now: Instant, permit: Permit, end: Verdict, took: Span) {
        if end == Verdict::Success {
            self.patience.learn(now, took);
        }
        if permit.window != self.window_number || self.state == BreakerState::Disabled {
            return;
        }
        let failed = match end {
            Verdict::Success => false,
            Verdict::Failure | Verdict::Trip | Verdict::TimedOut => true,
            Verdict::Ignored | Verdict::Rejected | Verdict::CircuitOpen | Verdict::Cancelled => {
                self.probe_slots_taken = self.probe_slots_taken.saturating_sub(1);
                return;
            }
        };
        self.window.record(now.since(self.created), failed, took > self.config.slow_after);
        self.failures_in_a_row = if failed { self.failures_in_a_row.saturating_add(1) } else { 0 };
        let WindowCounts { failed, slow, .. } = self.window.counts;
        if self.state != BreakerState::Closed || failed + slow > 0 {
            self.weigh(now, end);
        }
    }

    fn weigh(&mut self, now: Instant, end: Verdict) {
        let next = match self.state {
            BreakerState::Closed | BreakerState::HalfOpen if end == Verdict::Trip => {
                BreakerState::Open
            }
            BreakerState::Closed if self.should_open() => BreakerState::Open,
            BreakerState::HalfOpen if self.window.counts.calls >= self.config.probes.into() => {
                if self.window_is_bad() {
                    BreakerState::Open
                } else {
                    BreakerState::Closed
                }
            }
            _ => return,
        };
        self.enter(next, now);
    }

    fn should_open(&self) -> bool {
        let BreakerConfig { window, min_calls, consecutive_failures, .. } = self.config;
        let needed = match window {
            Extent::Calls(calls) => min_calls.min(calls),
            Extent::Period(_) => min_calls,
        };
        consecutive_failures.is_some_and(|limit| self.failures_in_a_row >= limit)
            || (self.window.counts.calls >= needed.into() && self.window_is_bad())
    }

    fn window_is_bad(&self) -> bool {
        let WindowCounts { calls, failed, slow, .. } = self.window.counts;
        let reaches = |count: u64, percent: f64| count as f64 * 100.0 >= percent * calls as f64;
        reaches(failed, self.config.failure_rate) || reaches(slow, self.config.slow_rate)
    }

    /// Does what was due, as of the time when it was due.
    pub(crate) fn wake(&mut self) {
        match self.state {
            BreakerState::Open => self.enter(BreakerState::HalfOpen, self.due),
            BreakerState::HalfOpen if self.has_probed => self.enter(BreakerState::Open, self.due),
            // Without traffic it rests, and the first probe starts the limit again.
            _ => self.due = Instant::NEVER,
        }
    }

    pub(crate) fn enter(&mut self, state: BreakerState, now: Instant) {
        self.state = state;
        match state {
            BreakerState::Open => {
                self.due = now + self.config.open.wait(self.openings);
                self.openings = self.openings.saturating_add(1);
            }
            BreakerState::HalfOpen => {
                self.due = now + self.config.half_open_limit;
                self.begin_window(Extent::Calls(self.config.probes));
            }
            _ => {
                (self.due, self.openings) = (Instant::NEVER, 0);
                self.begin_window(self.config.window);
            }
        }
    }

    fn begin_window(&mut self, extent: Extent) {
        self.window = Window::new(extent);
        self.window_number += 1;
        (self.failures_in_a_row, self.probe_slots_taken, self.has_probed) = (0, 0, false);
    }
}
