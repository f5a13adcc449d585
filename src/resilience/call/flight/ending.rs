//! The ways in which an attempt ends, and what follows for its call.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use super::record::{Ending, Flight, Record};
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::resilience::call::attempt::Attempt;
use crate::resilience::call::done::Claim;
use crate::resilience::call::error::CallError;
use crate::resilience::call::passage::Leaving;
use crate::resilience::call::plan::Plan;
use crate::resilience::call::rules::{Answer, is_our_shortage};
use crate::resilience::call::scopes::{self, is_cancelled};
use crate::resilience::guards::{Advice, Verdict};
use crate::runtime::{Exit, Loop, Loss, Scope, ScopeKey};
use crate::time::Instant;

impl<T: 'static, E: 'static> Flight<T, E> {
    #[inline]
    pub(super) fn finish(self, lp: &mut Loop, claim: &Rc<Claim>, result: Result<T, E>) {
        let (scope, scopes) = (claim.scope, &lp.registry.scopes);
        let Some(key) = scopes.find(scope).filter(|&key| !scopes[key].status.is_cancelled()) else {
            return;
        };
        let is_empty = scopes[key].is_empty() && scopes.is_leaf(key);
        let now = lp.read_clock();
        let Some(record) = self.record(lp) else { return };
        record.plan.spare_claims.iter().for_each(|spares| spares.put(claim));
        match result {
            Ok(value)
                if is_empty
                    && record.attempts.plain_scope() == Some(scope)
                    && record.ending.is_none() =>
            {
                if !record.succeed(now, scope, value) {
                    self.sync_guards(lp, now);
                }
                self.mark(lp, Verdict::Success);
                lp.queue_pending(self.id);
            }
            result => self.finish_with_care(lp, now, scope, result),
        }
    }

    #[inline(never)]
    fn finish_with_care(self, lp: &mut Loop, now: Instant, scope: Scope, result: Result<T, E>) {
        let (answer, verdict, advice) = match result {
            Ok(value) => (Ok(value), Verdict::Success, Advice::Final),
            Err(error) => self.judge(lp, error),
        };
        let has_operations = scopes::has_open_operations(lp, scope);
        let Some(record) = self.record(lp) else { return };
        let Some(attempt) = record.attempts.find(|it| it.scope == Some(scope)) else { return };
        let plan = Rc::clone(&record.plan);
        attempt.due = Instant::NEVER;
        let holds_slot = attempt.passage.leave(&plan, now, Leaving::As(verdict));
        // This callback may yet give up a job that goes on running.
        attempt.owes_slot = holds_slot && has_operations;
        plan.sync(lp, now);
        if let Some(bulkhead) = plan.bulkhead.as_ref().filter(|_| holds_slot && !has_operations) {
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

    /// Stops an attempt without a word to its course.
    pub(super) fn cancel(
        lp: &mut Loop,
        plan: &Plan,
        mut attempt: Attempt,
        leaving: Leaving,
        exit: Exit,
    ) {
        let now = lp.read_clock();
        let holds_slot = attempt.passage.leave(plan, now, leaving);
        plan.sync(lp, now);
        attempt.scope.into_iter().for_each(|scope| scopes::cut_short(lp, scope, exit));
        if let Some(bulkhead) = plan.bulkhead.as_ref().filter(|_| holds_slot) {
            scopes::release_slot(lp, bulkhead, attempt.scope);
        }
    }

    /// Ends the attempt that runs in `scope` or, without one, the attempt that is with the guards.
    #[cold]
    pub(super) fn fail(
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

    pub(super) fn catch(self, lp: &mut Loop, scope: Scope, failure: Failure) -> Option<Failure> {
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

    pub(super) fn lose(self, lp: &mut Loop, scope: Scope, loss: Loss) {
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
}

impl<T, E> Record<T, E> {
    /// The usual end: the only attempt succeeds, and has nothing left in its scope. That scope is
    /// finished with the answer. Tells whether the loop knows of all that this did to the guards.
    #[inline]
    fn succeed(&mut self, now: Instant, scope: Scope, value: T) -> bool {
        let Some(attempt) = self.attempts.find(|_| true) else { return true };
        attempt.due = Instant::NEVER;
        let holds_slot = attempt.passage.leave(&self.plan, now, Leaving::As(Verdict::Success));
        self.course.settle(&self.plan, now, Verdict::Success);
        self.ending = Some(Ending::new(Ok(value), Verdict::Success, Some(scope)));
        let bulkhead = self.plan.bulkhead.as_ref().filter(|_| holds_slot);
        bulkhead.is_none_or(|it| it.state.borrow_mut().release() == 0) && self.plan.is_in_sync()
    }
}

/// Whether `failure` is the passing of the scope's deadline.
fn is_timeout_of(lp: &Loop, scope: Scope, failure: &Failure) -> bool {
    failure.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::TimedOut)
        && scope.deadline(lp).is_some_and(|deadline| deadline <= lp.now())
}
