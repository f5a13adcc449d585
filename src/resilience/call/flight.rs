//! A call in flight: it makes the calls on the loop that its course and its attempts ask for.

use std::marker::PhantomData;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use derive_where::derive_where;

use super::attempt::{Attempt, Attempts, Handover};
use super::course::{self, Course, Due, Repeat};
use super::done::{Done, Way};
use super::error::CallError;
use super::passage::{Demand, Exit as Leaving, Step};
use super::plan::Plan;
use super::rules::{Answer, Rules, is_our_shortage};
use super::scopes::{self, is_cancelled};
use crate::data::contained::Contained;
use crate::data::inline::{InlineMut, InlineOnce};
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::resilience::guards::{Advice, Verdict};
use crate::runtime::{
    Activity, Bond, CallResult, Callee, Exit, Fall, Handler, Id, Kind, Loop, Loss, Part, Role,
    Scope, ScopeKey,
};
use crate::time::Instant;

type Operation<T, E> = Handler<InlineMut<Loop, Done<T, E>, CallResult>>;
type Reply<T, E> = InlineOnce<Loop, Answer<T, E>, CallResult>;

/// What the caller has asked for.
pub(super) struct Order<T: 'static, E: 'static> {
    /// It is on loan while it runs.
    pub(super) operation: Option<Operation<T, E>>,
    pub(super) rules: Option<Box<Rules<T, E>>>,
    pub(super) permits: u32,
    pub(super) repeat: Repeat,
}

/// How an attempt ended.
struct Ending<T, E> {
    answer: Contained<Answer<T, E>>,
    verdict: Verdict,
    attempt: Option<Scope>,
}

/// What a failed attempt has kept, and the scope that holds it for as long as that failure may
/// still become the answer.
struct Parked(Scope, Vec<Handover>);

struct Record<T: 'static, E: 'static> {
    plan: Rc<Plan>,
    /// The call is a member of this scope, which therefore outlives it.
    caller: ScopeKey,
    site: Site,
    order: Order<T, E>,
    reply: Option<Reply<T, E>>,
    course: Course,
    attempts: Attempts,
    alarm: Instant,
    /// The latest failure, or the answer once the call is settled.
    ending: Option<Ending<T, E>>,
    parked: Option<Box<Parked>>,
}

#[derive_where(Clone, Copy)]
pub(super) struct Flight<T, E> {
    id: Id,
    types: PhantomData<fn(T, E)>,
}

impl<T: 'static, E: 'static> Flight<T, E> {
    const KIND: Kind = Kind {
        pending: |lp, id| Self::at(id).go_on(lp),
        alarm: |lp, id| Self::at(id).wake(lp),
        flush: |lp, id| Self::at(id).wind_up(lp),
        catch: |lp, id, fall, failure| match fall {
            Fall::In(scope) => Self::at(id).catch(lp, scope, failure),
            Fall::Below(_) => Some(failure),
        },
        lose: |lp, id, scope, loss| Self::at(id).lose(lp, scope, loss),
        close: |lp, id, _| Self::at(id).abandon(lp),
        describe: |lp, id, details| {
            details.name = lp.object(id).and_then(|record: &Record<T, E>| record.plan.name.clone());
        },
        ..Kind::new("guarded call", Role::Request)
    };

    fn at(id: Id) -> Self {
        Self { id, types: PhantomData }
    }

    #[inline]
    fn record(self, lp: &mut Loop) -> Option<&mut Record<T, E>> {
        lp.object_mut(self.id)
    }

    /// Without a plan, the handle was closed.
    #[inline]
    pub(super) fn start(
        lp: &mut Loop,
        site: Site,
        plan: Option<Rc<Plan>>,
        order: Order<T, E>,
        reply: Reply<T, E>,
    ) -> Id {
        let (now, caller) = (lp.read_clock(), lp.current());
        let (plan, refusal) = match plan {
            None => (Rc::default(), Some(CallError::Closed)),
            Some(plan) if plan.shedder.as_ref().is_some_and(|it| !it.admit(lp, now)) => {
                plan.monitor.iter().for_each(|monitor| monitor.refuse(now, Verdict::Rejected));
                (plan, Some(CallError::Shed))
            }
            Some(plan) => (plan, None),
        };
        let is_refused = refusal.is_some();
        let record = Record {
            course: match is_refused {
                true => Course::refused(now),
                false => Course::begin(&plan, now, order.repeat),
            },
            plan,
            caller,
            site,
            order,
            reply: Some(reply),
            attempts: Attempts::default(),
            alarm: Instant::NEVER,
            ending: refusal.map(|error| Ending::new(Err(error), Verdict::Rejected, None)),
            parked: None,
        };
        let flight = Self::at(lp.insert(&Self::KIND, site, record));
        lp.admit(flight.id);
        if is_refused {
            lp.queue_pending(flight.id);
        } else {
            flight.add_attempt(lp, now, caller, Due::Retry);
        }
        flight.id
    }

    /// Sends the first attempt of a round, or a hedge, to the guards.
    #[inline]
    fn add_attempt(self, lp: &mut Loop, now: Instant, caller: ScopeKey, why: Due) {
        let inherited = lp.registry.scopes[caller].deadline;
        let Some(record) = self.record(lp) else { return };
        let deadline = record.course.deadline.min(inherited);
        let wait_limit = match why {
            Due::Hedge if deadline > now && record.course.afford(&record.plan) => now,
            Due::Hedge => return,
            _ if deadline <= now => return self.time_out(lp, now),
            _ => deadline,
        };
        let demand = Demand { call: self.id, permits: record.order.permits, wait_limit };
        let attempt = record.attempts.add(Attempt::new(wait_limit));
        let step = attempt.passage.enter(&record.plan, now, demand);
        if let Step::WaitUntil(until) = step {
            attempt.due = until;
        }
        let (plan, alarm) = (Rc::clone(&record.plan), record.move_alarm(inherited, now));
        self.follow(lp, &plan, now, step, alarm);
    }

    /// Acts on the step of an attempt that has not started.
    #[inline]
    fn follow(self, lp: &mut Loop, plan: &Plan, now: Instant, step: Step, alarm: Option<Instant>) {
        plan.breaker.iter().for_each(|breaker| breaker.sync(lp, now));
        alarm.into_iter().for_each(|at| self.set_alarm(lp, at));
        match step {
            Step::Go => lp.queue_pending(self.id),
            Step::WaitUntil(_) => {}
            Step::Refused(refusal) => {
                let (error, verdict) = refusal.explain();
                self.fail(lp, None, error, verdict, Advice::DoNotRetry);
            }
        }
    }

    /// Whatever will be settled at a certain time keeps the loop alive until then.
    #[inline]
    fn set_alarm(self, lp: &mut Loop, at: Instant) {
        lp.set_alarm(self.id, at);
        lp.set_activity(
            self.id,
            if at == Instant::NEVER { Activity::Idle } else { Activity::Busy },
        );
    }

    fn sync_alarm(self, lp: &mut Loop, passed: Instant) {
        let Some(caller) = self.record(lp).map(|record| record.caller) else { return };
        let inherited = lp.registry.scopes[caller].deadline;
        let alarm = self.record(lp).and_then(|record| record.move_alarm(inherited, passed));
        alarm.into_iter().for_each(|at| self.set_alarm(lp, at));
    }

    /// The pending phase: the answer is ready, or an attempt is.
    fn go_on(self, lp: &mut Loop) {
        let Some(entry) = lp.registry.get(self.id) else { return };
        let inherited = lp.registry.scopes[entry.owner()].deadline;
        match self.record(lp) {
            Some(record) if record.course.is_settled() => lp.consume(self.id, Self::deliver),
            Some(_) => self.launch(lp, inherited),
            None => {}
        }
    }

    #[inline]
    fn launch(self, lp: &mut Loop, inherited: Instant) {
        let now = lp.read_clock();
        let Some(record) = self.record(lp) else { return };
        let plan = Rc::clone(&record.plan);
        let Some(attempt) = record.attempts.find(|it| it.passage.is_ready(&plan)) else { return };
        if record.course.deadline.min(inherited) <= now {
            return self.fail(lp, None, CallError::TimedOut, Verdict::TimedOut, Advice::DoNotRetry);
        }
        let (permits, wait_limit) = (record.order.permits, attempt.wait_limit);
        let step = attempt.passage.start(&plan, now, Demand { call: self.id, permits, wait_limit });
        let Step::Go = step else {
            attempt.due = if let Step::WaitUntil(until) = step { until } else { Instant::NEVER };
            let alarm = record.move_alarm(inherited, now);
            return self.follow(lp, &plan, now, step, alarm);
        };
        let limit = record.course.attempt_starts(&plan, now);
        attempt.due = limit;
        let alarm = record.move_alarm(inherited, now);
        let (caller, site, repeat) = (record.caller, record.site, record.order.repeat);
        plan.breaker.iter().for_each(|breaker| breaker.sync(lp, now));
        alarm.into_iter().for_each(|at| self.set_alarm(lp, at));
        let scope = scopes::open(lp, self.id, caller, site, limit);
        if repeat == Repeat::Never {
            lp.registry.scopes.edit(scope.key).is_at_most_once = true;
        }
        self.run_operation(lp, scope);
    }

    #[inline]
    fn run_operation(self, lp: &mut Loop, scope: Scope) {
        let is_stillborn = is_cancelled(lp, scope.key);
        let Some(record) = self.record(lp) else { return };
        let attempt = record.attempts.find(|it| it.passage.is_running() && it.scope.is_none());
        attempt.into_iter().for_each(|attempt| attempt.scope = Some(scope));
        if is_stillborn {
            return self.lose(lp, scope, Loss::Stopped);
        }
        let Some(mut operation) = record.order.operation.take() else { return };
        let has_more = record.attempts.any(|it| it.scope.is_none());
        if let Some(parked) = record.parked.take() {
            parked.0.finish(lp);
        }
        if has_more {
            lp.queue_pending(self.id);
        }
        let way = Way {
            call: self.id,
            finish: |lp, id, scope, result| Self::at(id).finish(lp, scope, result),
            parts: |lp, id| Self::at(id).record(lp).map(|it| (&mut it.course, &mut it.attempts)),
        };
        let callee = Callee { scope: scope.key, site: operation.site, role: Part::Request };
        lp.guard(callee, |lp| {
            let done = Done::new(lp, way, scope);
            operation.call.call(lp, done)
        });
        match self.record(lp) {
            Some(record) => record.order.operation = Some(operation),
            None => lp.dispose(scope.key, operation.site, operation),
        }
    }

    /// Acts only on what this alarm was for, so that after a stall all happens in its due order.
    fn wake(self, lp: &mut Loop) {
        let now = lp.read_clock();
        let Some(record) = self.record(lp) else { return };
        let (by, caller) = (mem::replace(&mut record.alarm, Instant::NEVER), record.caller);
        lp.set_activity(self.id, Activity::Idle);
        while let Some(record) = self.record(lp).filter(|it| it.course.deadline > by)
            && let Some(attempt) = record.attempts.find(|it| it.due <= by)
        {
            attempt.due = Instant::NEVER;
            if let Some(scope) = attempt.scope {
                self.enforce_timeout(lp, scope, now);
                continue;
            }
            let (permits, wait_limit) = (record.order.permits, attempt.wait_limit);
            let demand = Demand { call: self.id, permits, wait_limit };
            let step = attempt.passage.wait_is_over(&record.plan, now, demand);
            if let Step::WaitUntil(until) = step {
                attempt.due = until;
            }
            let plan = Rc::clone(&record.plan);
            self.follow(lp, &plan, now, step, None);
        }
        match self.record(lp).and_then(|it| it.course.take_due(&it.plan, by, now)) {
            Some(Due::Deadline) => self.time_out(lp, now),
            Some(due) => self.add_attempt(lp, now, caller, due),
            None => {}
        }
        self.sync_alarm(lp, by);
    }

    fn enforce_timeout(self, lp: &mut Loop, scope: Scope, now: Instant) {
        if scopes::limit(lp, scope.key).is_some() {
            let (error, verdict) = (CallError::TimedOut, Verdict::TimedOut);
            return self.fail(lp, Some(scope), error, verdict, Advice::BackOff);
        }
        // The attempt has set a deadline of its own, and the loop must live until then.
        let due = scope.deadline(lp).filter(|&at| at > now).unwrap_or(Instant::NEVER);
        let attempt = self.record(lp).and_then(|it| it.attempts.find(|it| it.scope == Some(scope)));
        attempt.into_iter().for_each(|attempt| attempt.due = due);
    }

    #[inline]
    fn finish(self, lp: &mut Loop, scope: Scope, result: Result<T, E>) {
        if lp.registry.scopes.find(scope).is_none_or(|key| is_cancelled(lp, key)) {
            return;
        }
        let now = lp.read_clock();
        let (answer, verdict, advice) = match result {
            Ok(value) => (Ok(value), Verdict::Success, Advice::Final),
            Err(error) => self.judge(lp, error),
        };
        let Some(record) = self.record(lp) else { return };
        let Some(attempt) = record.attempts.find(|it| it.scope == Some(scope)) else { return };
        let plan = Rc::clone(&record.plan);
        attempt.due = Instant::NEVER;
        let holds_slot = attempt.passage.leave(&plan, now, Leaving::As(verdict));
        plan.breaker.iter().for_each(|breaker| breaker.sync(lp, now));
        if let Some(bulkhead) = plan.bulkhead.as_ref().filter(|_| holds_slot) {
            scopes::release_slot(lp, bulkhead, Some(scope));
        }
        // The scope finishes only after this callback, which may yet move a handle out of it.
        lp.queue_flush(self.id);
        self.attempt_ended(lp, now, Ending::new(answer, verdict, Some(scope)), advice);
    }

    #[cold]
    fn judge(self, lp: &mut Loop, error: E) -> (Answer<T, E>, Verdict, Advice) {
        let Some(Record { order, site, .. }) = self.record(lp) else {
            return (Err(CallError::Operation(error)), Verdict::Failure, Advice::Final);
        };
        let (site, rules) = (*site, order.rules.get_or_insert_default());
        match panic::catch_unwind(AssertUnwindSafe(|| rules.judge(&error))) {
            Ok((verdict, advice)) => (Err(CallError::Operation(error)), verdict, advice),
            Err(payload) => {
                let failure = lp.absorb_panic(site, payload);
                lp.discard(self.id, site, error);
                (Err(CallError::Panicked(failure)), Verdict::Failure, Advice::Final)
            }
        }
    }

    /// Finishes the scopes of the attempts that have given their results.
    fn wind_up(self, lp: &mut Loop) {
        while let Some(record) = self.record(lp)
            && let Some(attempt) = record.attempts.take(Attempt::has_finished)
            && let Some(scope) = attempt.scope
        {
            let is_last = !record.attempts.any(|_| true);
            if !attempt.kept.is_empty() {
                self.pass_on(lp, scope, attempt.kept);
            }
            scopes::finish(lp, scope);
            if is_last {
                break;
            }
        }
    }

    #[cold]
    fn pass_on(self, lp: &mut Loop, attempt: Scope, kept: Vec<Handover>) {
        let Some(record) = self.record(lp) else { return };
        let (caller, site, is_settled) = (record.caller, record.site, record.course.is_settled());
        if record.ending.as_ref().is_none_or(|ending| ending.attempt != Some(attempt))
            || (!is_settled && record.attempts.any(|it| it.passage.is_running()))
        {
            return;
        }
        let to = match is_settled {
            true => lp.registry.scopes.handle(caller),
            false => lp.add_scope(caller, site, Bond::Request),
        };
        kept.iter().for_each(|handover| handover(lp, to));
        if let Some(record) = self.record(lp).filter(|_| !is_settled) {
            record.parked = Some(Box::new(Parked(to, kept)));
        }
    }

    /// Stops an attempt without a word to its course.
    fn cancel(lp: &mut Loop, plan: &Plan, mut attempt: Attempt, leaving: Leaving, exit: Exit) {
        let now = lp.read_clock();
        let holds_slot = attempt.passage.leave(plan, now, leaving);
        plan.breaker.iter().for_each(|breaker| breaker.sync(lp, now));
        attempt.scope.into_iter().for_each(|scope| scopes::cut_short(lp, scope, exit));
        if let Some(bulkhead) = plan.bulkhead.as_ref().filter(|_| holds_slot) {
            scopes::release_slot(lp, bulkhead, attempt.scope);
        }
    }

    /// Ends the attempt that runs in `scope` or, without one, the attempt that is with the guards.
    #[cold]
    fn fail(
        self,
        lp: &mut Loop,
        scope: Option<Scope>,
        error: CallError<E>,
        verdict: Verdict,
        advice: Advice,
    ) {
        let Some(record) = self.record(lp) else { return };
        // One that the guards have just refused is outside them. Others may be waiting to start.
        let refused = record.attempts.take(|it| it.scope == scope && it.has_finished());
        let Some(attempt) = refused.or_else(|| record.attempts.take(|it| it.scope == scope)) else {
            return;
        };
        let (plan, has_more) =
            (Rc::clone(&record.plan), record.attempts.any(|it| it.scope.is_none()));
        let exit = if verdict == Verdict::TimedOut { Exit::TimedOut } else { Exit::Failed };
        Self::cancel(lp, &plan, attempt, Leaving::As(verdict), exit);
        if has_more {
            lp.queue_pending(self.id);
        }
        self.attempt_ended(lp, lp.read_clock(), Ending::new(Err(error), verdict, None), advice);
    }

    fn is_running(self, lp: &mut Loop, scope: Scope) -> bool {
        let is_it = |it: &Attempt| it.scope == Some(scope) && it.passage.is_running();
        self.record(lp).is_some_and(|record| record.attempts.any(is_it))
    }

    /// For a failure that is not an `E`, and so cannot be shown to `retry_if`.
    fn advice_without_error(self, lp: &mut Loop) -> Advice {
        let rules = self.record(lp).and_then(|record| record.order.rules.as_ref());
        if rules.is_none_or(|it| it.retry_if.is_none()) {
            Advice::BackOff
        } else {
            Advice::DoNotRetry
        }
    }

    fn catch(self, lp: &mut Loop, scope: Scope, failure: Failure) -> Option<Failure> {
        if !self.is_running(lp, scope) {
            // It is too late to tell the caller.
            return Some(failure);
        }
        let (error, verdict, advice) = if is_timeout_of(lp, scope, &failure) {
            (CallError::TimedOut, Verdict::TimedOut, Advice::BackOff)
        } else if failure.is_panic() {
            (CallError::Panicked(failure), Verdict::Failure, Advice::DoNotRetry)
        } else {
            let verdict =
                if is_our_shortage(&failure) { Verdict::Ignored } else { Verdict::Failure };
            (CallError::Failed(failure), verdict, self.advice_without_error(lp))
        };
        self.fail(lp, Some(scope), error, verdict, advice);
        None
    }

    fn lose(self, lp: &mut Loop, scope: Scope, loss: Loss) {
        let Some(caller) = self.record(lp).map(|record| record.caller) else { return };
        if !self.is_running(lp, scope) || is_cancelled(lp, caller) {
            return;
        }
        if loss == Loss::Stopped && !is_cancelled(lp, scope.key) {
            return scopes::hold(lp, scope.key);
        }
        let advice = self.advice_without_error(lp);
        self.fail(lp, Some(scope), CallError::Abandoned, Verdict::Failure, advice);
    }

    #[inline]
    fn attempt_ended(self, lp: &mut Loop, now: Instant, ending: Ending<T, E>, advice: Advice) {
        let Some(record) = self.record(lp).filter(|it| !it.course.is_settled()) else { return };
        let stands = record.course.attempt_ended(&record.plan, now, ending.verdict, advice);
        let earlier = if stands { record.ending.replace(ending) } else { Some(ending) };
        let is_over = advice == Advice::Final || !record.attempts.any(|it| !it.has_finished());
        let may_retry = advice != Advice::Final && record.plan.retry.is_some();
        let (site, caller) = (record.site, record.caller);
        if let Some(earlier) = earlier {
            lp.discard(self.id, site, earlier);
        }
        if is_over && !(may_retry && self.back_off(lp, now, caller)) {
            self.settle(lp, now);
        } else {
            self.sync_alarm(lp, now);
        }
    }

    fn back_off(self, lp: &mut Loop, now: Instant, caller: ScopeKey) -> bool {
        let (inherited, random) = (lp.registry.scopes[caller].deadline, lp.random());
        self.record(lp).is_some_and(|Record { course, plan, .. }| {
            course.back_off(plan, now, course.deadline.min(inherited), random).is_some()
        })
    }

    #[cold]
    fn time_out(self, lp: &mut Loop, now: Instant) {
        let Some(record) = self.record(lp) else { return };
        let ending = Ending::new(Err(CallError::TimedOut), Verdict::TimedOut, None);
        let (site, earlier) = (record.site, record.ending.replace(ending));
        earlier.into_iter().for_each(|earlier| lp.discard(self.id, site, earlier));
        self.settle(lp, now);
    }

    /// Makes the latest ending the answer.
    #[inline]
    fn settle(self, lp: &mut Loop, now: Instant) {
        let Some(record) = self.record(lp) else { return };
        let Some(Ending { verdict, attempt, .. }) = record.ending else { return };
        record.course.settle(&record.plan, now, verdict);
        let has_leftovers = record.parked.is_some() || record.attempts.any(|it| !it.has_finished());
        self.mark(lp, verdict);
        if has_leftovers {
            let (leaving, exit) = match verdict {
                Verdict::TimedOut => (Verdict::TimedOut, Exit::TimedOut),
                _ => (Verdict::Cancelled, Exit::Cancelled),
            };
            self.clear_up(lp, Leaving::As(leaving), exit, attempt.is_some());
        }
        lp.queue_pending(self.id);
    }

    #[inline]
    fn mark(self, lp: &mut Loop, verdict: Verdict) {
        lp.mark(move |lp| {
            let record = lp.object::<Record<T, E>>(self.id)?;
            Some(record.plan.mark_call(record.site, record.course.began, verdict))
        });
    }

    /// Cancels the attempts that are left, and lets go of what is parked.
    #[cold]
    fn clear_up(self, lp: &mut Loop, leaving: Leaving, exit: Exit, is_parked_wanted: bool) {
        while let Some(record) = self.record(lp)
            && let Some(attempt) = record.attempts.take(|it| !it.has_finished())
        {
            let plan = Rc::clone(&record.plan);
            Self::cancel(lp, &plan, attempt, leaving, exit);
        }
        let Some(record) = self.record(lp) else { return };
        let (caller, Some(parked)) = (record.caller, record.parked.take()) else { return };
        if is_parked_wanted {
            let caller = lp.registry.scopes.handle(caller);
            parked.1.iter().for_each(|handover| handover(lp, caller));
        }
        parked.0.finish(lp);
    }

    /// Its caller's scope has been cancelled, or the future that awaited it has been dropped.
    fn abandon(self, lp: &mut Loop) {
        let now = lp.read_clock();
        let Some(record) = self.record(lp) else { return };
        let was_running = record.course.settle(&record.plan, now, Verdict::Cancelled);
        let (caller, site, ending) = (record.caller, record.site, record.ending.take());
        let has_time_limit = record.plan.time_limit().is_some();
        if was_running {
            self.mark(lp, Verdict::Cancelled);
        }
        let leaving = match lp.registry.scopes.handle(caller).stop_reason(lp) {
            Some(Exit::TimedOut) => Leaving::GivenUp,
            None | Some(Exit::Ended) if has_time_limit => Leaving::GivenUp,
            _ => Leaving::As(Verdict::Cancelled),
        };
        self.clear_up(lp, leaving, Exit::Cancelled, false);
        self.wind_up(lp);
        lp.discard(self.id, site, ending);
        lp.retire(self.id);
    }

    #[expect(clippy::boxed_local, reason = "the table hands over its box")]
    #[inline]
    fn deliver(lp: &mut Loop, mut record: Box<Record<T, E>>) -> CallResult {
        let (Some(ending), Some(reply)) = (record.ending.take(), record.reply.take()) else {
            return Ok(());
        };
        match ending.answer.into_inner() {
            Ok(value) => reply.call(lp, Ok(value)),
            Err(error) => record.deliver_error(lp, reply, error),
        }
    }
}

impl<T, E> Ending<T, E> {
    #[inline]
    fn new(answer: Answer<T, E>, verdict: Verdict, attempt: Option<Scope>) -> Self {
        Self { answer: Contained::new(answer), verdict, attempt }
    }
}

impl<T, E> Record<T, E> {
    /// Gives the time for the alarm, if that has changed. An `inherited` deadline is enforced by its
    /// own scope, whose alarm comes first. Here it only keeps the loop alive, until it has `passed`.
    #[inline]
    fn move_alarm(&mut self, inherited: Instant, passed: Instant) -> Option<Instant> {
        let inherited = if inherited > passed { inherited } else { Instant::NEVER };
        let alarm = self.course.next_due().min(self.attempts.next_due()).min(inherited);
        (mem::replace(&mut self.alarm, alarm) != alarm).then_some(alarm)
    }

    #[cold]
    fn deliver_error(
        &mut self,
        lp: &mut Loop,
        reply: Reply<T, E>,
        error: CallError<E>,
    ) -> CallResult {
        let mut rules = self.order.rules.take().unwrap_or_default();
        let answer = match rules.fallback.take() {
            None => Err(error),
            Some(fallback) => {
                course::count(&self.plan, lp.read_clock(), |counts| &mut counts.fallbacks);
                let outcome =
                    panic::catch_unwind(AssertUnwindSafe(|| fallback.into_inner()(lp, error)));
                let answer = outcome.unwrap_or_else(|payload| {
                    Err(CallError::Panicked(lp.absorb_panic(self.site, payload)))
                });
                if is_cancelled(lp, self.caller) {
                    return Ok(());
                }
                answer
            }
        };
        let is_nameless =
            matches!(&answer, Err(it) if it.is_rejection() || matches!(it, CallError::TimedOut));
        reply.call(lp, answer).map_err(|failure| match &rules.subject {
            _ if !is_nameless => failure,
            Some(subject) => failure.about(format!("{} under {:?}", **subject, self.plan.label())),
            None => failure.about(format!("call under {:?}", self.plan.label())),
        })
    }
}

/// Whether `failure` is the passing of the scope's deadline.
fn is_timeout_of(lp: &Loop, scope: Scope, failure: &Failure) -> bool {
    failure.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::TimedOut)
        && scope.deadline(lp).is_some_and(|deadline| deadline <= lp.now())
}
