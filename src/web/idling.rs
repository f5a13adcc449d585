//! Idle periods, and which callback is next in one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Instant, Loop};

/// As in browsers: short enough that input which arrives meanwhile still feels answered at once.
const LONGEST_PERIOD: Duration = Duration::from_millis(50);

/// How long an idle callback may work. Nothing enforces it.
///
/// ```
/// use phaseloop::{Loop, web::Window};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Window::new(lp).request_idle(lp, |lp, deadline| {
///     let mut chores = 0;
///     while !deadline.time_remaining(lp).is_zero() {
///         lp.block_for(Duration::from_millis(10));
///         chores += 1;
///     }
///     assert_eq!(chores, 5);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdleDeadline {
    /// `None` if the callback runs because of its timeout.
    pub(super) end: Option<Instant>,
}

impl IdleDeadline {
    /// The time left until the next frame, and at most 50 ms. Timers and I/O do not shorten it.
    pub fn time_remaining(self, lp: &Loop) -> Duration {
        self.end.map_or(Duration::ZERO, |end| end - lp.read_clock())
    }

    /// Whether the callback runs because its timeout passed, with no idle time to use.
    pub fn did_time_out(self) -> bool {
        self.end.is_none()
    }
}

/// A stretch of idle time, for the callbacks that were waiting when it began.
#[derive(Clone, Copy)]
struct Period<Id> {
    end: Instant,
    last: Id,
}

pub(super) struct Idling<Id> {
    /// Each callback, oldest first, with its timeout.
    waiting: BTreeMap<Id, Instant>,
    timeouts: BTreeSet<(Instant, Id)>,
    period: Option<Period<Id>>,
}

impl<Id: Copy + Ord> Idling<Id> {
    pub(super) fn new() -> Self {
        Self { waiting: BTreeMap::new(), timeouts: BTreeSet::new(), period: None }
    }

    pub(super) fn push(&mut self, id: Id, timeout: Instant) {
        self.waiting.insert(id, timeout);
        self.timeouts.insert((timeout, id));
    }

    pub(super) fn forget(&mut self, id: Id) {
        if let Some(timeout) = self.waiting.remove(&id) {
            self.timeouts.remove(&(timeout, id));
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Id> {
        self.waiting.keys().copied()
    }

    /// One that was requested during a period waits for its end, or a callback that requests
    /// itself would spin the CPU.
    pub(super) fn next_start(&self, now: Instant) -> Option<Instant> {
        let first = self.members().next()?;
        Some(self.period.filter(|period| first > period.last).map_or(now, |p| p.end))
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        self.timeouts.first().map(|&(timeout, _)| timeout)
    }

    pub(super) fn overdue(&self, now: Instant) -> Vec<Id> {
        self.timeouts.iter().take_while(|(timeout, _)| *timeout <= now).map(|&(_, id)| id).collect()
    }

    pub(super) fn end_period_if_unused(&mut self) {
        self.period.take_if(|_| self.waiting.is_empty());
    }

    pub(super) fn pop(
        &mut self,
        now: Instant,
        frame: Option<Instant>,
    ) -> Option<(Id, IdleDeadline)> {
        let frame = frame.unwrap_or(now + Duration::MAX);
        if frame <= now || self.next_start(now)? > now {
            return None;
        }
        let (first, last) = (self.members().next()?, *self.waiting.last_key_value()?.0);
        let current = self.period.filter(|period| period.end > now);
        let period =
            self.period.insert(current.unwrap_or(Period { end: now + LONGEST_PERIOD, last }));
        period.end = period.end.min(frame);
        let end = Some(period.end);
        self.forget(first);
        Some((first, IdleDeadline { end }))
    }
}
