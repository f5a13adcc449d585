//! Settling a call, clearing up after its attempts, and answering its caller.

use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use super::record::{Ending, Flight, Record, Reply};
use crate::failure::Site;
use crate::resilience::call::attempt::{Attempt, Handover};
use crate::resilience::call::course;
use crate::resilience::call::error::{CallError, Nameless};
use crate::resilience::call::passage::Leaving;
use crate::resilience::call::plan::Plan;
use crate::resilience::call::rules::Rules;
use crate::resilience::call::scopes::{self, is_cancelled};
use crate::resilience::guards::Verdict;
use crate::runtime::{Bond, CallResult, Exit, Loop, Scope, ScopeKey};
use crate::time::Instant;

impl<T: 'static, E: 'static> Flight<T, E> {
    /// Finishes the scopes of the attempts that have given their results.
    pub(super) fn wind_up(self, lp: &mut Loop) {
        while let Some(record) = self.record(lp)
            && let Some(attempt) = record.attempts.take(Attempt::has_finished)
            && let Some(scope) = attempt.scope
        {
            let bulkhead = record.plan.bulkhead.clone().filter(|_| attempt.owes_slot);
            if !record.attempts.is_plain() {
                let kept = record.attempts.more().kept.extract_if(.., |it| it.0 == scope);
                let kept = kept.map(|(_, handover)| handover).collect();
                self.pass_on(lp, scope, kept);
            }
            bulkhead.iter().for_each(|it| scopes::release_slot(lp, it, Some(scope)));
            scopes::finish(lp, scope);
        }
    }

    #[cold]
    fn pass_on(self, lp: &mut Loop, attempt: Scope, kept: Vec<Handover>) {
        let Some(record) = self.record(lp) else { return };
        let (caller, site, is_settled) = (record.caller, record.site, record.course.is_settled());
        if kept.is_empty()
            || record.ending.as_ref().is_none_or(|ending| ending.attempt != Some(attempt))
            || (!is_settled && record.attempts.any(|it| it.passage.is_running()))
        {
            return;
        }
        let to = match is_settled {
            true => lp.registry.scopes.handle(caller),
            false => lp.add_scope(caller, site, Bond::Operation),
        };
        kept.iter().for_each(|handover| handover(lp, to));
        if let Some(record) = self.record(lp).filter(|_| !is_settled) {
            record.attempts.more().parked = Some((to, kept));
        }
    }

    #[cold]
    pub(super) fn time_out(self, lp: &mut Loop, now: Instant) {
        let Some(record) = self.record(lp) else { return };
        let ending = Ending::new(Err(CallError::TimedOut), Verdict::TimedOut, None);
        let (site, earlier) = (record.site, record.ending.replace(ending));
        earlier.into_iter().for_each(|earlier| lp.discard(self.id, site, earlier));
        self.settle(lp, now);
    }

    /// Makes the latest ending the answer.
    pub(super) fn settle(self, lp: &mut Loop, now: Instant) {
        let Some(record) = self.record(lp) else { return };
        let Some(Ending { verdict, attempt, .. }) = record.ending else { return };
        record.course.settle(&record.plan, now, verdict);
        let has_leftovers =
            !record.attempts.is_plain() || record.attempts.any(|it| !it.has_finished());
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
    pub(super) fn mark(self, lp: &mut Loop, verdict: Verdict) {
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
        let (caller, Some(parked)) = (record.caller, record.attempts.more().parked.take()) else {
            return;
        };
        if is_parked_wanted {
            let caller = lp.registry.scopes.handle(caller);
            parked.1.iter().for_each(|handover| handover(lp, caller));
        }
        parked.0.finish(lp);
    }

    /// Its caller's scope has been cancelled, or the future that awaited it has been dropped.
    pub(super) fn abandon(self, lp: &mut Loop) {
        let now = lp.read_clock();
        let Some(record) = self.record(lp) else { return };
        let was_running = record.course.settle(&record.plan, now, Verdict::Cancelled);
        let (caller, site, ending) = (record.caller, record.site, record.ending.take());
        let has_time_limit = record.plan.time_limit().is_some();
        if was_running {
            self.mark(lp, Verdict::Cancelled);
        }
        let leaving = match lp.registry.scopes.handle(caller).stop_reason(lp) {
            Some(Exit::TimedOut) => Leaving::GivenUp(lp.registry.scopes[caller].deadline.min(now)),
            None | Some(Exit::Ended) if has_time_limit => Leaving::GivenUp(now),
            _ => Leaving::As(Verdict::Cancelled),
        };
        self.clear_up(lp, leaving, Exit::Cancelled, false);
        self.wind_up(lp);
        lp.discard(self.id, site, ending);
        lp.retire(self.id);
    }

    /// `attempt` is the scope of the only attempt, if that has yet to be finished.
    #[inline]
    pub(super) fn deliver(self, lp: &mut Loop, attempt: Option<Scope>) {
        match attempt {
            Some(scope) => scopes::finish_between_callbacks(lp, scope),
            None => self.wind_up(lp),
        }
        lp.consume(self.id, |lp, record: Box<Record<T, E>>| {
            let Record { ending, reply, order, plan, site, caller, .. } = *record;
            match ending.map(|ending| ending.answer.into_inner()) {
                Some(Ok(value)) => reply.call(lp, Ok(value)),
                Some(Err(error)) => {
                    let rules = *order.rules.unwrap_or_default();
                    deliver_error(lp, Parting { plan: &plan, site, caller }, rules, reply, error)
                }
                None => Ok(()),
            }
        });
    }
}

struct Parting<'a> {
    plan: &'a Plan,
    site: Site,
    caller: ScopeKey,
}

#[cold]
fn deliver_error<T, E>(
    lp: &mut Loop,
    Parting { plan, site, caller }: Parting,
    mut rules: Rules<T, E>,
    reply: Reply<T, E>,
    error: CallError<E>,
) -> CallResult {
    let answer = match rules.fallback.take() {
        None => Err(error),
        Some(fallback) => {
            course::count(plan, lp.read_clock(), |counts| &mut counts.fallbacks);
            let outcome =
                panic::catch_unwind(AssertUnwindSafe(|| fallback.into_inner()(lp, error)));
            let answer = outcome
                .unwrap_or_else(|payload| Err(CallError::Panicked(lp.absorb_panic(site, payload))));
            if is_cancelled(lp, caller) {
                return Ok(());
            }
            answer
        }
    };
    let Some(error) = answer.as_ref().err().and_then(Nameless::of) else {
        return reply.call(lp, answer);
    };
    let call = || match &rules.subject {
        Some(subject) => format!("{} under {:?}", **subject, plan.label()),
        None => format!("call under {:?}", plan.label()),
    };
    rules.origin.iter().for_each(|origin| origin.set(error, call()));
    reply.call(lp, answer).map_err(|failure| error.explain(failure, call))
}
