//! A call in flight: its deadline, its retries and hedges, and its one answer.
//!
//! A call goes in rounds. Each is one attempt and its hedges, and a retry is the next round.

use std::marker::PhantomData;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use derive_where::derive_where;

use super::attempt::{Attempt, busy_until, is_cancelled};
use super::call::{Answer, Operation, Rules};
use super::monitor::Verdict;
use super::passage::{Demand, Passage};
use super::policy::Plan;
use super::retry::Advice;
use super::{CallError, Counts};
use crate::data::contained::Contained;
use crate::data::inline::InlineOnce;
use crate::failure::Site;
use crate::runtime::{CallResult, Exit, Id, Kind, Loop, Role, Scope};
use crate::time::Instant;

type Reply<T, E> = InlineOnce<Loop, Answer<T, E>, CallResult>;

/// How an attempt ended.
pub(super) struct Ending<T, E> {
    answer: Contained<Answer<T, E>>,
    pub(super) verdict: Verdict,
    advice: Advice,
}

impl<T, E> Ending<T, E> {
    pub(super) fn new(answer: Answer<T, E>, verdict: Verdict, advice: Advice) -> Self {
        Self { answer: Contained::new(answer), verdict, advice }
    }
}

#[derive_where(Clone, Copy)]
pub(super) struct Flight<T, E> {
    id: Id,
    types: PhantomData<fn(T, E)>,
}

struct Record<T: 'static, E: 'static> {
    plan: Rc<Plan>,
    caller: Scope,
    site: Site,
    operation: Option<Operation<T, E>>,
    rules: Rules<T, E>,
    reply: Reply<T, E>,
    /// From when the monitors count it as admitted until it is settled.
    began: Option<Instant>,
    /// The policy's own; the caller's scope may have an earlier one.
    deadline: Instant,
    /// When the next hedge is due or, with no attempt left, the next round.
    next_attempt: Instant,
    alarm: Instant,
    rounds: u32,
    /// Those that have come due, whether or not they were left out.
    hedges_in_round: u32,
    /// Retries and hedges that the budget has paid for, and that have not started.
    prepaid: u32,
    /// The end of the delays that the server has asked for in this round.
    quiet_until: Option<Instant>,
    // Apart, so that a call without hedges needs no list.
    first: Option<Id>,
    hedges: Vec<Id>,
    /// The latest failure, or the answer once the call is settled.
    ending: Option<Ending<T, E>>,
}

impl<T, E> Record<T, E> {
    fn is_between_rounds(&self) -> bool {
        self.first.is_none() && self.hedges.is_empty()
    }

    /// Pays for a retry or a hedge, if the budget allows one.
    fn afford_extra_attempt(&mut self) -> bool {
        let is_paid = self.plan.budget.as_ref().is_none_or(|budget| budget.borrow_mut().spend());
        self.prepaid += u32::from(is_paid);
        is_paid
    }

    fn refund(&mut self, attempts: u32) {
        self.prepaid -= attempts;
        self.plan.budget.iter().for_each(|budget| budget.borrow_mut().refund(attempts));
    }

    fn plan_hedge(&mut self, now: Instant) {
        let may_hedge = self.rules.may_repeat && self.quiet_until.is_none();
        self.next_attempt = (self.plan.hedge)
            .filter(|hedge| may_hedge && self.hedges_in_round < hedge.extra_attempts)
            .map_or(Instant::NEVER, |hedge| now + hedge.delay);
    }

    /// One attempt's reason to hold back binds the whole call, whichever attempt ends last.
    fn heed(&mut self, now: Instant, advice: Advice) {
        match advice {
            Advice::DoNotRetry => self.rules.may_repeat = false,
            Advice::RetryAfter(delay) => self.quiet_until = self.quiet_until.max(Some(now + delay)),
            Advice::Final | Advice::BackOff => return,
        }
        self.next_attempt = Instant::NEVER;
    }

    fn count(&self, now: Instant, counter: fn(&mut Counts) -> &mut u64) {
        if let Some(monitor) = &self.plan.monitor {
            monitor.count(now, counter);
        }
    }
}

impl<T: 'static, E: 'static> Flight<T, E> {
    const KIND: Kind = Kind {
        alarm: |lp, id| Self::at(id).wake(lp),
        pending: |lp, id| lp.consume(id, Self::deliver),
        close: |lp, id, _| {
            Self::at(id).stop(lp, lp.read_clock(), Verdict::Cancelled);
            lp.retire(id);
        },
        describe: |lp, id, details| {
            details.name = lp.object(id).and_then(|record: &Record<T, E>| record.plan.name.clone());
        },
        ..Kind::new("guarded call", Role::Request)
    };

    pub(super) fn at(id: Id) -> Self {
        Self { id, types: PhantomData }
    }

    fn record(self, lp: &mut Loop) -> Option<&mut Record<T, E>> {
        lp.object_mut(self.id)
    }

    /// Without a plan, the handle was closed.
    pub(super) fn start(
        lp: &mut Loop,
        site: Site,
        plan: Option<Rc<Plan>>,
        operation: Operation<T, E>,
        rules: Rules<T, E>,
        reply: Reply<T, E>,
    ) -> Id {
        let (now, is_closed, plan) = (lp.read_clock(), plan.is_none(), plan.unwrap_or_default());
        let record = Record {
            plan: Rc::clone(&plan),
            caller: lp.scope(),
            site,
            operation: Some(operation),
            rules,
            reply,
            began: None,
            deadline: plan.deadline.map_or(Instant::NEVER, |limit| now + limit),
            next_attempt: Instant::NEVER,
            alarm: Instant::NEVER,
            rounds: 0,
            hedges_in_round: 0,
            prepaid: 0,
            quiet_until: None,
            first: None,
            hedges: Vec::new(),
            ending: None,
        };
        let flight = Self::at(lp.insert(&Self::KIND, site, record));
        lp.admit(flight.id);
        match lp.is_open(flight.id) {
            true if is_closed => flight.settle_with(lp, now, CallError::Closed, Verdict::Rejected),
            true => flight.take_off(lp, now, &plan),
            false => {}
        }
        flight.id
    }

    fn take_off(self, lp: &mut Loop, now: Instant, plan: &Plan) {
        if plan.shedder.as_ref().is_some_and(|shedder| !shedder.admit(lp, now)) {
            plan.monitor.iter().for_each(|monitor| monitor.refuse(now, Verdict::Rejected));
            return self.settle_with(lp, now, CallError::Shed, Verdict::Rejected);
        }
        plan.monitor.iter().for_each(|monitor| monitor.admitted.raise());
        plan.budget.iter().for_each(|budget| budget.borrow_mut().earn());
        if let Some(record) = self.record(lp) {
            record.began = Some(now);
        }
        self.begin_round(lp, now);
        self.set_alarm(lp, now);
    }

    /// The earlier of its own deadline and the one that it inherits.
    fn deadline(self, lp: &Loop) -> Instant {
        lp.object::<Record<T, E>>(self.id).map_or(Instant::NEVER, |record| {
            record.deadline.min(record.caller.deadline(lp).unwrap_or(Instant::NEVER))
        })
    }

    pub(super) fn is_overdue(self, lp: &Loop, now: Instant) -> bool {
        self.deadline(lp) <= now
    }

    /// An inherited deadline is enforced by its own scope, whose alarm comes first. This one is
    /// only to keep the loop alive until then, so those that have `passed` are left out.
    fn set_alarm(self, lp: &mut Loop, passed: Instant) {
        let Some(caller) = self.record(lp).map(|record| record.caller) else { return };
        let inherited = caller.deadline(lp).filter(|&at| at > passed).unwrap_or(Instant::NEVER);
        let Some(record) = self.record(lp).filter(|record| record.began.is_some()) else { return };
        let alarm = record.deadline.min(record.next_attempt).min(inherited);
        if mem::replace(&mut record.alarm, alarm) != alarm {
            lp.set_alarm(self.id, alarm);
        }
        lp.set_activity(self.id, busy_until(alarm));
    }

    /// Acts only on what this alarm was for, so that after a stall all happens in its due order.
    fn wake(self, lp: &mut Loop) {
        let now = lp.read_clock();
        let Some(record) = self.record(lp).filter(|record| record.began.is_some()) else { return };
        let due = mem::replace(&mut record.alarm, Instant::NEVER);
        if record.deadline <= due {
            return self.settle_with(lp, now, CallError::TimedOut, Verdict::TimedOut);
        }
        if record.next_attempt <= due {
            record.next_attempt = Instant::NEVER;
            if record.is_between_rounds() {
                self.begin_round(lp, now);
            } else {
                self.hedge(lp, now);
            }
        }
        self.set_alarm(lp, due);
    }

    fn begin_round(self, lp: &mut Loop, now: Instant) {
        let deadline = self.deadline(lp);
        if deadline <= now {
            return self.settle_with(lp, now, CallError::TimedOut, Verdict::TimedOut);
        }
        let Some(record) = self.record(lp) else { return };
        (record.rounds, record.hedges_in_round, record.quiet_until) = (record.rounds + 1, 0, None);
        self.add_attempt(lp, now, deadline);
    }

    fn hedge(self, lp: &mut Loop, now: Instant) {
        let is_overdue = self.is_overdue(lp, now);
        let Some(record) = self.record(lp) else { return };
        record.hedges_in_round += 1;
        record.plan_hedge(now);
        if !is_overdue && record.afford_extra_attempt() {
            self.add_attempt(lp, now, now);
        }
    }

    fn add_attempt(self, lp: &mut Loop, now: Instant, wait_limit: Instant) {
        let Some(record) = self.record(lp) else { return };
        let demand = Demand { permits: record.rules.permits, wait_limit };
        let (caller, site) = (record.caller, record.site);
        let passage = Passage::new(Rc::clone(&record.plan));
        let Some(attempt) = Attempt::<T, E>::new(lp, self.id, caller, site, passage) else {
            return;
        };
        match self.record(lp) {
            Some(Record { first: first @ None, .. }) => *first = Some(attempt.id),
            Some(record) => record.hedges.push(attempt.id),
            None => {}
        }
        attempt.approach_guards(lp, now, demand);
    }

    /// Starts the wait for a hedge. Returns the caller's line, and when the attempt must be over.
    pub(super) fn attempt_starts(self, lp: &mut Loop, now: Instant) -> Option<(Site, Instant)> {
        let record = self.record(lp)?;
        let timeout = record.plan.timeout.map_or(Instant::NEVER, |limit| now + limit);
        let terms = (record.site, timeout.min(record.deadline));
        if record.hedges_in_round > 0 {
            record.count(now, |counts| &mut counts.hedges);
        } else if record.rounds > 1 {
            record.count(now, |counts| &mut counts.retries);
        }
        record.prepaid = record.prepaid.saturating_sub(1);
        record.plan_hedge(now);
        self.set_alarm(lp, now);
        Some(terms)
    }

    pub(super) fn operation(self, lp: &mut Loop) -> Option<&mut Option<Operation<T, E>>> {
        self.record(lp).map(|record| &mut record.operation)
    }

    pub(super) fn judge(self, lp: &mut Loop, error: E) -> Ending<T, E> {
        let Some(Record { rules, site, .. }) = self.record(lp) else {
            return Ending::new(Err(CallError::Operation(error)), Verdict::Failure, Advice::Final);
        };
        let site = *site;
        match panic::catch_unwind(AssertUnwindSafe(|| rules.judge(&error))) {
            Ok((verdict, advice)) => Ending::new(Err(CallError::Operation(error)), verdict, advice),
            Err(payload) => {
                let failure = lp.absorb_panic(site, payload);
                lp.discard(self.id, site, error);
                Ending::new(Err(CallError::Panicked(failure)), Verdict::Failure, Advice::Final)
            }
        }
    }

    pub(super) fn advice_without_error(self, lp: &Loop) -> Advice {
        let record = lp.object::<Record<T, E>>(self.id);
        record.map_or(Advice::Final, |record| record.rules.advice_without_error())
    }

    /// Returns whether this ending has become the answer.
    pub(super) fn attempt_ended(
        self,
        lp: &mut Loop,
        attempt: Id,
        now: Instant,
        ending: Ending<T, E>,
    ) -> bool {
        let Some(record) = self.record(lp).filter(|record| record.began.is_some()) else {
            return false;
        };
        if record.first.take_if(|first| *first == attempt).is_none() {
            record.hedges.retain(|&hedge| hedge != attempt);
        }
        let round_is_over = record.is_between_rounds() || ending.advice == Advice::Final;
        let was_rejected = ending.verdict.is_rejection();
        if was_rejected {
            record.refund(record.prepaid.min(1));
        } else {
            record.heed(now, ending.advice);
        }
        match &mut record.ending {
            // The caller hears of a rejection only if nothing ran, so that it can rely on that.
            Some(earlier) if was_rejected && record.hedges_in_round == 0 => {
                earlier.advice = Advice::DoNotRetry;
            }
            _ if was_rejected && record.hedges_in_round > 0 => {}
            _ => self.remember(lp, ending),
        }
        if !round_is_over {
            return false;
        }
        if self.plan_retry(lp, now).is_some() {
            self.set_alarm(lp, now);
            return false;
        }
        self.settle(lp, now);
        true
    }

    fn plan_retry(self, lp: &mut Loop, now: Instant) -> Option<()> {
        let record = self.record(lp)?;
        let advice = record.ending.as_ref()?.advice;
        let retry = record.plan.retry.clone().filter(|_| record.rules.may_repeat)?;
        let (rounds, asked) = (record.rounds, record.quiet_until.map(|until| until - now));
        let mut delay = |advice| retry.delay(rounds, advice, || lp.random());
        let asked = asked.map_or(Some(Duration::ZERO), |it| delay(Advice::RetryAfter(it)))?;
        let due = now + delay(advice)?.max(asked);
        let is_in_time = due < self.deadline(lp);
        let record = self.record(lp)?;
        (is_in_time && record.afford_extra_attempt()).then(|| record.next_attempt = due)
    }

    fn remember(self, lp: &mut Loop, ending: Ending<T, E>) {
        let Some(record) = self.record(lp) else { return };
        let site = record.site;
        if let Some(earlier) = record.ending.replace(ending) {
            lp.discard(self.id, site, earlier);
        }
    }

    fn settle_with(self, lp: &mut Loop, now: Instant, error: CallError<E>, verdict: Verdict) {
        self.remember(lp, Ending::new(Err(error), verdict, Advice::Final));
        self.settle(lp, now);
    }

    /// Makes the latest ending the answer.
    fn settle(self, lp: &mut Loop, now: Instant) {
        if let Some(Record { ending: Some(Ending { verdict, .. }), .. }) = self.record(lp) {
            let verdict = *verdict;
            self.stop(lp, now, verdict);
            lp.queue_pending(self.id);
        }
    }

    /// Counts the call, once, and cancels the attempts that are left.
    fn stop(self, lp: &mut Loop, now: Instant, verdict: Verdict) {
        lp.mark(move |lp| {
            let record = lp.object::<Record<T, E>>(self.id)?;
            Some(record.plan.mark_call(record.site, record.began?, verdict))
        });
        let Some(record) = self.record(lp) else { return };
        let Some(began) = record.began.take() else { return };
        record.refund(record.prepaid);
        if let Some(monitor) = &record.plan.monitor {
            monitor.end(now, verdict, now - began);
        }
        if let Some(shedder) = &record.plan.shedder {
            let verdict = if verdict.is_rejection() { Verdict::Cancelled } else { verdict };
            shedder.monitor.end(now, verdict, now - began);
        }
        let (verdict, exit) = match verdict {
            Verdict::TimedOut => (Verdict::TimedOut, Exit::TimedOut),
            _ => (Verdict::Cancelled, Exit::Cancelled),
        };
        for attempt in record.first.take().into_iter().chain(mem::take(&mut record.hedges)) {
            Attempt::<T, E>::at(attempt).cancel(lp, now, verdict, exit);
        }
    }

    #[expect(clippy::boxed_local, reason = "the table hands over its box")]
    fn deliver(lp: &mut Loop, mut record: Box<Record<T, E>>) -> CallResult {
        let Some(Ending { answer, .. }) = record.ending.take() else { return Ok(()) };
        let answer = match (answer.into_inner(), record.rules.fallback.take()) {
            (Err(error), Some(fallback)) => {
                record.count(lp.read_clock(), |counts| &mut counts.fallbacks);
                let outcome =
                    panic::catch_unwind(AssertUnwindSafe(|| fallback.into_inner()(lp, error)));
                let answer = outcome.unwrap_or_else(|payload| {
                    Err(CallError::Panicked(lp.absorb_panic(record.site, payload)))
                });
                if is_cancelled(lp, record.caller) {
                    return Ok(());
                }
                answer
            }
            (answer, _) => answer,
        };
        record.reply.call(lp, answer)
    }
}
