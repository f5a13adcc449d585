//! The owner of the clock and of both wheels.

use std::time::Duration;

use super::Id;
use crate::data::wheel::{Tag, Wheel};
use crate::sys::Clock;
use crate::time::Instant;

/// After a pass, the loop rests this long for each timer that fired, unless I/O comes. A lone
/// timer stays precise, and a crowd of them does not spin the CPU.
const SLACK_PER_TIMER: Duration = Duration::from_micros(50);
const MOST_SLACK: Duration = Duration::from_micros(500);
/// What a turn takes on a virtual clock that must move, though an alarm is always due.
const BUSY_TURN: Duration = Duration::from_millis(1);

/// Marks an alarm as that of an open timer that has been started, and says whether the timer is
/// referenced. A timer is active while its alarm is on, so restarting or stopping it reads the
/// wheel alone, and not the much larger table.
#[derive(Clone, Copy, Default, PartialEq)]
struct Claim(u64);

impl Claim {
    fn is_of(self, id: Id) -> bool {
        self.0 >> 1 == { id.serial }.get()
    }
}

impl Tag for Claim {
    fn holds(self) -> bool {
        self.0 & 1 == 1
    }
}

pub(crate) struct Time {
    clock: Clock,
    now: Instant,
    /// Alarms that fire in exact order, by slot.
    timers: Wheel<Claim>,
    /// Alarms that fire only after a poll that began after they were due, by slot.
    deadlines: Wheel,
    /// No later than the start of the last poll.
    polled_from: Instant,
    /// The wait for a timer lasts at least until then, so that dense timers fire in batches.
    earliest_wake: Instant,
    idle: Duration,
}

impl Time {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            now: clock.now(),
            clock,
            timers: Wheel::default(),
            deadlines: Wheel::default(),
            polled_from: Instant::ZERO,
            earliest_wake: Instant::ZERO,
            idle: Duration::ZERO,
        }
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(super) fn now(&self) -> Instant {
        self.now
    }

    pub(super) fn update(&mut self) -> Instant {
        self.now = self.clock.now();
        self.now
    }

    /// Input that arrived before this time has been seen.
    pub(crate) fn polled_from(&self) -> Instant {
        self.polled_from
    }

    /// Notes a poll that has just returned, and gives the time that it `waited`, if it did.
    #[inline]
    pub(super) fn polled(&mut self, began: Instant, waited: bool) -> Duration {
        self.polled_from = began;
        let now = self.update();
        let time = if waited { now - began } else { Duration::ZERO };
        self.idle += time;
        time
    }

    pub(super) fn idle(&self) -> Duration {
        self.idle
    }

    pub(crate) fn claim(&mut self, id: Id, referenced: bool) {
        self.timers.set_tag(id.slot, Claim({ id.serial }.get() << 1 | u64::from(referenced)));
    }

    pub(crate) fn has_claim(&self, id: Id) -> bool {
        self.timers.tag(id.slot).is_some_and(|claim| claim.is_of(id))
    }

    /// Quicker, and may miss one after the wheel has shrunk.
    pub(crate) fn has_claim_at_hand(&self, id: Id) -> bool {
        self.timers.tag_at_hand(id.slot).is_some_and(|claim| claim.is_of(id))
    }

    #[inline(always)]
    pub(crate) fn start_timer(&mut self, slot: u32, deadline: Instant) {
        self.timers.arm(slot, deadline);
    }

    /// The first branch looks where a restart does, so that a stop and a start share one lookup.
    #[inline(always)]
    pub(crate) fn stop_timer(&mut self, id: Id) {
        if self.has_claim_at_hand(id) {
            self.timers.disarm(id.slot);
        } else {
            self.timers.disarm_if(id.slot, |claim| claim.is_of(id));
        }
    }

    pub(crate) fn timer_deadline(&self, id: Id) -> Option<Instant> {
        self.timers.deadline(id.slot).filter(|_| self.has_claim(id))
    }

    /// When the entry's timer or alarm is due, and its place among those that are due with it.
    pub(crate) fn rank(&self, id: Id) -> Option<(Instant, u64)> {
        let timer = self.timers.rank(id.slot).filter(|_| self.has_claim(id));
        timer.or_else(|| Some((self.alarm(id.slot)?, u64::MAX)))
    }

    /// [`Instant::NEVER`] clears it.
    #[inline]
    pub(super) fn set_alarm(&mut self, slot: u32, at: Instant) {
        match at {
            Instant::NEVER => self.deadlines.disarm(slot),
            _ => self.deadlines.arm(slot, at),
        }
    }

    pub(crate) fn alarm(&self, slot: u32) -> Option<Instant> {
        self.deadlines.deadline(slot)
    }

    #[inline]
    pub(super) fn forget(&mut self, slot: u32) {
        self.timers.release(slot);
        self.deadlines.disarm(slot);
    }

    pub(super) fn holds_loop(&self) -> bool {
        self.timers.holds()
    }

    pub(super) fn next_alarm(&self) -> Instant {
        self.timers.next_check().min(self.deadlines.next_check())
    }

    pub(super) fn next_wake(&self) -> Instant {
        self.next_alarm().max(self.earliest_wake)
    }

    pub(super) fn has_due_timer(&mut self) -> bool {
        self.timers.has_due(self.now)
    }

    pub(super) fn has_due_deadline(&mut self) -> bool {
        self.deadlines.has_due(self.now)
    }

    /// Takes what is due for one timer phase, and gives the time that it is due by.
    #[inline]
    pub(super) fn collect(&mut self) -> Instant {
        self.timers.collect(self.now);
        self.deadlines.collect(self.polled_from);
        self.now
    }

    /// Timers come first, then deadlines.
    #[inline(always)]
    pub(super) fn pop_alarm(&mut self, due_by: Instant) -> Option<u32> {
        self.timers.pop(due_by).or_else(|| self.deadlines.pop(self.polled_from))
    }

    pub(crate) fn fired_for(&self, slot: u32) -> Instant {
        self.timers.last_deadline(slot)
    }

    pub(super) fn upcoming_timers(&self, count: usize) -> impl Iterator<Item = u32> {
        self.timers.upcoming(count)
    }

    pub(super) fn rest_after(&mut self, due_by: Instant, fired: u32) {
        if fired > 0 && !self.clock.is_virtual() {
            self.earliest_wake = due_by + (SLACK_PER_TIMER * fired).min(MOST_SLACK);
        }
    }

    /// Moves a virtual clock to its next alarm, but not past `limit`.
    pub(super) fn skip_ahead(&mut self, limit: Instant) {
        let now = self.update();
        let is_due = self.has_due_timer() | self.has_due_deadline();
        let next = if is_due { now + BUSY_TURN } else { self.next_alarm() };
        self.clock.sleep(next.min(limit) - now);
        self.update();
    }

    pub(super) fn shrink(&mut self) {
        self.timers.shrink();
        self.deadlines.shrink();
    }
}
