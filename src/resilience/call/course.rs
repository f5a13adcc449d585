//! The course of a call: its rounds, its waits and its end. It is told the time.
//!
//! A round is one attempt and its hedges, and a retry is the next round.

use super::plan::Plan;
use crate::resilience::figures::{Counts, Sample};
use crate::resilience::guards::{Advice, Verdict};
use crate::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running { next_hedge: Instant },
    BackingOff { until: Instant },
    Settled,
}

/// Which further attempts a call may have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Repeat {
    Never,
    InTurn,
    AtOnce,
}

#[derive(Debug, PartialEq)]
pub(super) enum Due {
    Deadline,
    Retry,
    Hedge,
}

pub(super) struct Course {
    stage: Stage,
    pub(super) began: Instant,
    /// The policy's own; the caller's scope may have an earlier one.
    pub(super) deadline: Instant,
    pub(super) repeat: Repeat,
    rounds: u32,
    /// Those that have come due, whether or not they were left out.
    hedges_in_round: u32,
    /// Retries and hedges that the budget has paid for, and that have not started.
    prepaid: u32,
    /// The end of the delays that the server has asked for in this round.
    quiet_until: Option<Instant>,
    /// That of the ending which stands as the answer so far.
    advice: Option<Advice>,
}

impl Course {
    /// A call that is not admitted is counted as rejected, and is settled from the start.
    #[inline]
    pub(super) fn begin(plan: &Plan, now: Instant, repeat: Repeat, is_admitted: bool) -> Self {
        let stage = if is_admitted {
            plan.monitor.iter().for_each(|monitor| monitor.admitted.raise());
            plan.budget.iter().for_each(|budget| budget.borrow_mut().earn());
            Stage::Running { next_hedge: Instant::NEVER }
        } else {
            plan.monitor.iter().for_each(|monitor| monitor.refuse(now, Verdict::Rejected));
            Stage::Settled
        };
        Self {
            stage,
            began: now,
            deadline: plan.deadline.map_or(Instant::NEVER, |limit| now.after(limit)),
            repeat,
            rounds: 1,
            hedges_in_round: 0,
            prepaid: 0,
            quiet_until: None,
            advice: None,
        }
    }

    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        matches!(self.stage, Stage::Settled)
    }

    #[inline]
    pub(super) fn next_due(&self) -> Instant {
        match self.stage {
            Stage::Running { next_hedge: at } | Stage::BackingOff { until: at } => {
                at.min(self.deadline)
            }
            Stage::Settled => Instant::NEVER,
        }
    }

    /// Takes what was due `by` then. A hedge has yet to be [afforded](Self::afford).
    pub(super) fn take_due(&mut self, plan: &Plan, by: Instant, now: Instant) -> Option<Due> {
        match self.stage {
            Stage::Settled => None,
            _ if self.deadline <= by => Some(Due::Deadline),
            Stage::BackingOff { until } if until <= by => {
                self.stage = Stage::Running { next_hedge: Instant::NEVER };
                (self.rounds, self.hedges_in_round, self.quiet_until) = (self.rounds + 1, 0, None);
                Some(Due::Retry)
            }
            Stage::Running { next_hedge } if next_hedge <= by => {
                self.hedges_in_round += 1;
                self.plan_hedge(plan, now);
                Some(Due::Hedge)
            }
            Stage::Running { .. } | Stage::BackingOff { .. } => None,
        }
    }

    /// Pays for a retry or a hedge, if the budget allows one.
    pub(super) fn afford(&mut self, plan: &Plan) -> bool {
        let is_paid = plan.budget.as_ref().is_none_or(|budget| budget.borrow_mut().spend());
        self.prepaid += u32::from(is_paid);
        is_paid
    }

    #[inline]
    fn refund(&mut self, plan: &Plan, attempts: u32) {
        self.prepaid -= attempts;
        plan.budget.iter().for_each(|budget| budget.borrow_mut().refund(attempts));
    }

    #[inline]
    fn plan_hedge(&mut self, plan: &Plan, now: Instant) {
        let Some(hedge) = plan.hedge else { return };
        let may_hedge = self.repeat == Repeat::AtOnce
            && self.quiet_until.is_none()
            && self.hedges_in_round < hedge.extra_attempts;
        let next_hedge = if may_hedge { now + hedge.delay } else { Instant::NEVER };
        self.stage = Stage::Running { next_hedge };
    }

    /// Starts the wait for a hedge, and gives the time by which the attempt must be over.
    #[inline]
    pub(super) fn attempt_starts(&mut self, plan: &Plan, now: Instant) -> Instant {
        if self.hedges_in_round > 0 {
            count(plan, now, |counts| &mut counts.hedges);
        } else if self.rounds > 1 {
            count(plan, now, |counts| &mut counts.retries);
        }
        self.prepaid = self.prepaid.saturating_sub(1);
        self.plan_hedge(plan, now);
        plan.timeout.map_or(Instant::NEVER, |limit| now.after(limit)).min(self.deadline)
    }

    /// Allows no further attempt.
    pub(super) fn hold_back(&mut self) {
        self.repeat = Repeat::Never;
        self.call_off_hedges();
    }

    fn call_off_hedges(&mut self) {
        if let Stage::Running { next_hedge } = &mut self.stage {
            *next_hedge = Instant::NEVER;
        }
    }

    /// Tells whether this ending replaces the earlier one as the answer so far. The caller hears of
    /// a rejection only if nothing ran, so that it can rely on that.
    #[inline]
    pub(super) fn attempt_ended(
        &mut self,
        plan: &Plan,
        now: Instant,
        verdict: Verdict,
        advice: Advice,
    ) -> bool {
        if verdict.is_rejection() {
            self.refund(plan, self.prepaid.min(1));
            let is_first = self.advice.is_none();
            if self.hedges_in_round == 0 {
                self.advice = Some(Advice::DoNotRetry);
            }
            return is_first && self.hedges_in_round == 0;
        }
        // One attempt's reason to hold back binds the whole call, whichever attempt ends last.
        match advice {
            Advice::DoNotRetry => self.hold_back(),
            Advice::RetryAfter(delay) => {
                self.quiet_until = self.quiet_until.max(Some(now + delay));
                self.call_off_hedges();
            }
            Advice::Final | Advice::BackOff => {}
        }
        self.advice = Some(advice);
        true
    }

    /// At the end of a round: begins a wait that ends before `deadline`, if there is to be a retry.
    pub(super) fn back_off(
        &mut self,
        plan: &Plan,
        now: Instant,
        deadline: Instant,
        random: f64,
    ) -> Option<()> {
        let retry = plan.retry.as_ref().filter(|_| self.repeat != Repeat::Never)?;
        let advice = match (self.advice?, self.quiet_until) {
            (Advice::BackOff | Advice::RetryAfter(_), Some(until)) => {
                Advice::RetryAfter(until - now)
            }
            (advice, _) => advice,
        };
        let until = now + retry.delay(self.rounds, advice, || random)?;
        (until < deadline && self.afford(plan)).then(|| self.stage = Stage::BackingOff { until })
    }

    /// Counts the call. Returns `false` if it had been settled already.
    #[inline(always)]
    pub(super) fn settle(&mut self, plan: &Plan, now: Instant, verdict: Verdict) -> bool {
        if self.is_settled() {
            return false;
        }
        self.stage = Stage::Settled;
        if self.prepaid > 0 {
            self.refund(plan, self.prepaid);
        }
        let took = Sample::of(now.since(self.began));
        plan.monitor.iter().for_each(|monitor| monitor.end(now, verdict, took));
        if let Some(shedder) = &plan.shedder {
            let verdict = if verdict.is_rejection() { Verdict::Cancelled } else { verdict };
            shedder.monitor.end(now, verdict, took);
        }
        true
    }
}

pub(super) fn count(plan: &Plan, now: Instant, counter: fn(&mut Counts) -> &mut u64) {
    plan.monitor.iter().for_each(|monitor| monitor.count(now, counter));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::resilience::call::plan::Hedge;
    use crate::resilience::guards::{Jitter, RetryConfig};

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    fn plan() -> Plan {
        let retry = RetryConfig::new(2).backoff(ms(200), ms(200)).jitter(Jitter::None);
        let hedge = Hedge { delay: ms(10), extra_attempts: 1 };
        Plan { retry: Some(retry), hedge: Some(hedge), ..Plan::default() }
    }

    #[test]
    fn a_retry_waits_for_the_longer_of_the_back_off_and_what_was_asked() {
        for (asked, wait) in [(0, 200), (199, 200), (500, 500)] {
            let (plan, now) = (plan(), Instant::ZERO);
            let mut course = Course::begin(&plan, now, Repeat::AtOnce, true);
            course.attempt_starts(&plan, now);
            assert!(course.attempt_ended(
                &plan,
                now,
                Verdict::Failure,
                Advice::RetryAfter(ms(asked))
            ));
            assert_eq!(course.next_due(), Instant::NEVER, "the hedge is called off");
            course.back_off(&plan, now, Instant::NEVER, 0.0).unwrap();
            assert_eq!(course.stage, Stage::BackingOff { until: now + ms(wait) });
            assert_eq!(course.take_due(&plan, now + ms(wait), now), Some(Due::Retry));
        }
    }

    #[test]
    fn what_may_be_repeated_decides_on_hedges_and_retries() {
        for (repeat, expected) in [
            (Repeat::Never, [false; 2]),
            (Repeat::InTurn, [false, true]),
            (Repeat::AtOnce, [true; 2]),
        ] {
            let (plan, now) = (plan(), Instant::ZERO);
            let mut course = Course::begin(&plan, now, repeat, true);
            course.attempt_starts(&plan, now);
            let is_hedged = course.take_due(&plan, now + ms(10), now) == Some(Due::Hedge);
            course.attempt_ended(&plan, now, Verdict::Failure, Advice::BackOff);
            let is_retried = course.back_off(&plan, now, Instant::NEVER, 0.0).is_some();
            assert_eq!([is_hedged, is_retried], expected);
            assert!(course.settle(&plan, now, Verdict::Failure));
            assert!(!course.settle(&plan, now, Verdict::Failure));
        }
    }
}
