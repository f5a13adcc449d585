//! One attempt's way through the breaker, the rate limiter and the bulkhead. It is told the time.

use super::error::CallError;
use super::plan::Plan;
use crate::resilience::figures::{Gauge, Monitor, Sample};
use crate::resilience::guards::{Admission, Booking, Machine, Permit, Ticket, Verdict};
use crate::runtime::Id;
use crate::time::{Instant, Span};

/// What an attempt holds, until [`Self::leave`] gives it back.
#[derive(Default)]
pub(super) struct Passage {
    stage: Stage,
    permit: Option<Permit>,
    booking: Option<Booking>,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Outside,
    /// Waiting for the limiter's period.
    Throttled,
    Queued(Ticket),
    /// As `Admitted`, but it has missed its period and waits for another.
    Postponed,
    /// It holds a slot, if there is a bulkhead.
    Admitted,
    Running(Instant, Pace),
}

/// Whose time a running attempt is spending.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Dependency,
    Caller,
    /// The dependency's, but only since the caller last held it up.
    Resumed,
}

pub(super) enum Step {
    Go,
    WaitUntil(Instant),
    Refused(Refusal),
}

#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Breaker,
    Limiter,
    Bulkhead,
}

impl Refusal {
    pub(super) fn explain<E>(self) -> (CallError<E>, Verdict) {
        match self {
            Self::Breaker => (CallError::CircuitOpen, Verdict::CircuitOpen),
            Self::Limiter => (CallError::RateLimited, Verdict::Rejected),
            Self::Bulkhead => (CallError::BulkheadFull, Verdict::Rejected),
        }
    }
}

/// What an attempt asks of the guards.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) call: Id,
    pub(super) permits: u32,
    /// It is of no use to start at this time or later. If that is now, it does not wait at all.
    pub(super) wait_limit: Instant,
}

/// How an attempt stopped.
#[derive(Clone, Copy)]
pub(super) enum Leaving {
    As(Verdict),
    /// Its caller would wait no longer than this.
    GivenUp(Instant),
}

#[inline]
fn acquire(machine: &mut Machine, monitor: &Monitor, now: Instant) -> Option<Permit> {
    let permit = machine.acquire(now);
    match permit {
        Some(_) => monitor.admitted.raise(),
        None => monitor.refuse(now, Verdict::CircuitOpen),
    }
    permit
}

impl Passage {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(..))
    }

    #[inline]
    pub(super) fn is_outside(&self) -> bool {
        matches!(self.stage, Stage::Outside)
    }

    /// Whether it can [start](Self::start).
    #[inline]
    pub(super) fn is_ready(&self, plan: &Plan) -> bool {
        match (self.stage, &plan.bulkhead) {
            (Stage::Admitted, _) => true,
            (Stage::Queued(ticket), Some(bulkhead)) => !bulkhead.state.borrow().is_queued(ticket),
            _ => false,
        }
    }

    #[inline]
    pub(super) fn enter(&mut self, plan: &Plan, now: Instant, demand: Demand) -> Step {
        if let Some(breaker) = &plan.breaker {
            self.permit = acquire(&mut breaker.state.borrow_mut().machine, &breaker.monitor, now);
            if self.permit.is_none() {
                return Step::Refused(Refusal::Breaker);
            }
        }
        if let Some(limiter) = &plan.limiter {
            let booked = limiter.state.borrow_mut().book(now, demand.permits, demand.wait_limit);
            let Some((booking, from)) = booked else {
                limiter.monitor.refuse(now, Verdict::Rejected);
                return Step::Refused(Refusal::Limiter);
            };
            limiter.monitor.admitted.raise();
            self.booking = Some(booking);
            if from > now {
                self.move_on(plan, Stage::Throttled);
                return Step::WaitUntil(from);
            }
        }
        self.leave_limiter(plan, now, demand)
    }

    /// The time given in [`Step::WaitUntil`] has come.
    pub(super) fn wait_is_over(&mut self, plan: &Plan, now: Instant, demand: Demand) -> Step {
        match (self.stage, &plan.bulkhead) {
            (Stage::Throttled, _) => self.leave_limiter(plan, now, demand),
            (Stage::Queued(ticket), Some(it)) if it.state.borrow_mut().withdraw(ticket) => {
                it.monitor.refuse(now, Verdict::Rejected);
                self.move_on(plan, Stage::Outside);
                Step::Refused(Refusal::Bulkhead)
            }
            _ => {
                self.move_on(plan, Stage::Admitted);
                Step::Go
            }
        }
    }

    #[inline]
    fn leave_limiter(&mut self, plan: &Plan, now: Instant, demand: Demand) -> Step {
        if let Some(step) = self.spend_permits(plan, now, demand, Stage::Throttled) {
            return step;
        }
        let Some(bulkhead) = &plan.bulkhead else {
            self.move_on(plan, Stage::Admitted);
            return Step::Go;
        };
        let waiter = (demand.wait_limit > now).then_some(demand.call);
        let (stage, step) = match bulkhead.state.borrow_mut().enter(now, waiter) {
            Admission::Slot => (Stage::Admitted, Step::Go),
            Admission::Queued { ticket, until } => (Stage::Queued(ticket), Step::WaitUntil(until)),
            Admission::Full => {
                bulkhead.monitor.refuse(now, Verdict::Rejected);
                (Stage::Outside, Step::Refused(Refusal::Bulkhead))
            }
        };
        self.move_on(plan, stage);
        step
    }

    /// `None` if it may go on. Otherwise it is refused, or waits in this `stage`.
    #[inline]
    fn spend_permits(
        &mut self,
        plan: &Plan,
        now: Instant,
        demand: Demand,
        stage: Stage,
    ) -> Option<Step> {
        let (limiter, booking) = (plan.limiter.as_ref()?, self.booking.as_mut()?);
        let ledger = &mut *limiter.state.borrow_mut();
        if ledger.spend(now, booking) {
            return None;
        }
        let from = ledger.postpone(now, booking, demand.wait_limit);
        self.move_on(plan, stage);
        Some(from.map_or(Step::Refused(Refusal::Limiter), Step::WaitUntil))
    }

    /// Starts the attempt's clock, unless the breaker has opened or its period has passed.
    #[inline]
    pub(super) fn start(&mut self, plan: &Plan, now: Instant, demand: Demand) -> Step {
        if let Some(step) = self.spend_permits(plan, now, demand, Stage::Postponed) {
            return step;
        }
        if let (Some(breaker), Some(permit)) = (&plan.breaker, self.permit) {
            let machine = &mut breaker.state.borrow_mut().machine;
            if !machine.honours(permit) {
                breaker.monitor.admitted.lower();
                self.permit = acquire(machine, &breaker.monitor, now);
                if self.permit.is_none() {
                    return Step::Refused(Refusal::Breaker);
                }
            }
            machine.attempt_starts(now);
        }
        self.move_on(plan, Stage::Running(now, Pace::Dependency));
        Step::Go
    }

    pub(super) fn set_waiting_for_caller(&mut self, now: Instant, is_waiting: bool) {
        self.stage = match self.stage {
            Stage::Running(since, _) if is_waiting => Stage::Running(since, Pace::Caller),
            Stage::Running(_, Pace::Caller) => Stage::Running(now, Pace::Resumed),
            stage => stage,
        };
    }

    /// What the guards are told, and the time that the dependency took.
    #[inline(always)]
    fn judge(&self, plan: &Plan, now: Instant, exit: Leaving) -> (Verdict, Span) {
        // An attempt that never started says nothing about the dependency.
        let Stage::Running(since, pace) = self.stage else { return (Verdict::Cancelled, Span(0)) };
        let took = now.since(since);
        match (exit, pace) {
            (Leaving::As(verdict), Pace::Dependency) => (verdict, took),
            (_, Pace::Caller) => (Verdict::Cancelled, Span(0)),
            (Leaving::GivenUp(at), _) => {
                // A loop that comes late to the deadline has held the attempt up too.
                let waited = Span(at.since(since).0.saturating_sub(now.since(at).0));
                (self.judge_wait(plan, now, waited), took)
            }
            (Leaving::As(Verdict::TimedOut), _) => (self.judge_wait(plan, now, took), took),
            (Leaving::As(verdict), Pace::Resumed) => (verdict, took),
        }
    }

    #[cold]
    fn judge_wait(&self, plan: &Plan, now: Instant, waited: Span) -> Verdict {
        let limit = plan.time_limit().unwrap_or(Span::FOREVER);
        let is_overdue = plan.breaker.as_ref().zip(self.permit).is_some_and(|(it, permit)| {
            it.state.borrow_mut().machine.is_overdue(now, permit, waited, limit)
        });
        if is_overdue { Verdict::TimedOut } else { Verdict::Cancelled }
    }

    /// Tells the guards how it went. Returns whether it holds a bulkhead's slot, which the caller
    /// releases when the work has really stopped.
    #[inline(always)]
    #[must_use]
    pub(super) fn leave(&mut self, plan: &Plan, now: Instant, exit: Leaving) -> bool {
        let (stage, (verdict, took)) = (self.stage, self.judge(plan, now, exit));
        let sample = Sample::of(took);
        self.move_on(plan, Stage::Outside);
        if let (Some(breaker), Some(permit)) = (&plan.breaker, self.permit.take()) {
            breaker.monitor.end(now, verdict, sample);
            breaker.state.borrow_mut().machine.finish(now, permit, verdict, took);
        }
        if let Some(limiter) = &plan.limiter
            && let Some(booking) = self.booking.take()
        {
            limiter.monitor.end(now, verdict, sample);
            if !matches!(stage, Stage::Running(..)) {
                limiter.state.borrow_mut().give_back(now, booking);
            }
        }
        let Some(bulkhead) = &plan.bulkhead else { return false };
        let slots = &mut *bulkhead.state.borrow_mut();
        let holds_slot = match stage {
            Stage::Outside | Stage::Throttled => return false,
            Stage::Queued(ticket) => !slots.withdraw(ticket),
            Stage::Admitted | Stage::Postponed | Stage::Running(..) => true,
        };
        bulkhead.monitor.record(now, verdict, sample);
        slots.learn(now, verdict, took);
        holds_slot
    }

    /// Changes the stage, and with it the counts of those who wait.
    #[inline(always)]
    fn move_on(&mut self, plan: &Plan, stage: Stage) {
        let waits = |it| matches!(it, Stage::Throttled | Stage::Queued(_) | Stage::Postponed);
        if waits(stage) != waits(self.stage) {
            count_waiter(plan, if waits(stage) { Gauge::raise } else { Gauge::lower });
        }
        self.stage = stage;
    }
}

#[cold]
fn count_waiter(plan: &Plan, change: fn(&Gauge)) {
    // The bulkhead counts its own queue.
    let monitors = [
        plan.monitor.as_ref(),
        plan.shedder.as_ref().map(|guard| &guard.monitor),
        plan.breaker.as_ref().map(|guard| &guard.monitor),
        plan.limiter.as_ref().map(|guard| &guard.monitor),
    ];
    monitors.into_iter().flatten().for_each(|monitor| change(&monitor.queued));
}
