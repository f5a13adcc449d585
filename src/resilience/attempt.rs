//! One attempt: its scope, its wait for the guards, and the ways that it can end.
//!
//! Its entry lives in its own scope, so whatever cancels that scope is heard here.

use std::marker::PhantomData;
use std::mem;

use derive_where::derive_where;

use super::call::Answer;
use super::flight::{Ending, Flight};
use super::monitor::Verdict;
use super::passage::{Demand, Passage, Refusal, Step};
use super::retry::Advice;
use super::{CallError, Done, scopes};
use crate::data::inline::InlineOnce;
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::runtime::{Activity, Exit, Id, Kind, Loop, Role, Scope};
use crate::time::Instant;

type Handover = InlineOnce<Loop, Scope, ()>;

#[derive_where(Clone, Copy)]
pub(super) struct Attempt<T, E> {
    pub(super) id: Id,
    types: PhantomData<fn(T, E)>,
}

struct Record {
    flight: Id,
    caller: Scope,
    scope: Scope,
    /// `None` once it has finished.
    passage: Option<Passage>,
    kept: Vec<Handover>,
    is_answer: bool,
}

impl<T: 'static, E: 'static> Attempt<T, E> {
    const KIND: Kind = Kind {
        alarm: |lp, id| Self::at(id).wait_is_over(lp),
        pending: |lp, id| Self::at(id).launch(lp),
        flush: |lp, id| Self::at(id).wind_up(lp),
        close: |lp, id, _| Self::at(id).abandon(lp),
        ..Kind::new("attempt", Role::Request)
    };

    pub(super) fn at(id: Id) -> Self {
        Self { id, types: PhantomData }
    }

    pub(super) fn new(
        lp: &mut Loop,
        flight: Id,
        caller: Scope,
        site: Site,
        passage: Passage,
    ) -> Option<Self> {
        let catch = |lp: &mut Loop, id, failure| Self::at(id).catch(lp, failure);
        let passage = Some(passage);
        let record =
            |scope| Record { flight, caller, scope, passage, kept: Vec::new(), is_answer: false };
        scopes::open(lp, caller, &Self::KIND, site, catch, record).map(Self::at)
    }

    fn record(self, lp: &mut Loop) -> Option<&mut Record> {
        lp.object_mut(self.id)
    }

    fn flight(self, lp: &Loop) -> Option<Flight<T, E>> {
        lp.object::<Record>(self.id).map(|record| Flight::at(record.flight))
    }

    fn with_passage<R>(
        self,
        lp: &mut Loop,
        step: impl FnOnce(&mut Loop, &mut Passage) -> R,
    ) -> Option<R> {
        let mut passage = self.record(lp)?.passage.take()?;
        let outcome = step(lp, &mut passage);
        self.record(lp)?.passage = Some(passage);
        Some(outcome)
    }

    pub(super) fn is_running(self, lp: &Loop) -> bool {
        let passage = lp.object::<Record>(self.id).and_then(|record| record.passage.as_ref());
        passage.is_some_and(Passage::is_running)
    }

    pub(super) fn approach_guards(self, lp: &mut Loop, now: Instant, demand: Demand) {
        lp.admit(self.id);
        let step = self.with_passage(lp, |lp, passage| passage.enter(lp, self.id, now, demand));
        self.follow(lp, step);
    }

    fn wait_is_over(self, lp: &mut Loop) {
        let step = self.with_passage(lp, |lp, it| it.wait_is_over(self.id, lp.read_clock()));
        self.follow(lp, step.flatten());
    }

    fn follow(self, lp: &mut Loop, step: Option<Step>) {
        match step {
            Some(Step::Go) => lp.queue_pending(self.id),
            Some(Step::WaitUntil(time)) => {
                lp.set_alarm(self.id, time);
                lp.set_activity(self.id, busy_until(time));
            }
            Some(Step::Refused(refusal)) => self.refuse(lp, refusal),
            None => {}
        }
    }

    fn launch(self, lp: &mut Loop) {
        let Some(&mut Record { scope, flight, .. }) = self.record(lp) else { return };
        let (flight, now) = (Flight::<T, E>::at(flight), lp.read_clock());
        if flight.is_overdue(lp, now) {
            return self.fail(lp, CallError::TimedOut, Verdict::TimedOut, Advice::DoNotRetry);
        }
        if let Some(Err(refusal)) = self.with_passage(lp, |lp, passage| passage.start(lp, now)) {
            return self.refuse(lp, refusal);
        }
        let Some((site, limit)) = flight.attempt_starts(lp, now) else { return };
        lp.set_alarm(self.id, Instant::NEVER);
        lp.set_activity(self.id, busy_until(limit));
        if limit != Instant::NEVER {
            scopes::set_timeout(lp, scope, site, limit);
        }
        lp.invoke_handler(
            self.id,
            |lp| flight.operation(lp),
            |lp, operation| {
                let done = Done::new(lp, self);
                operation.call(lp, done)
            },
        );
    }

    pub(super) fn keep(self, lp: &mut Loop, handover: Handover) {
        if let Some(record) = self.record(lp) {
            record.kept.push(handover);
        }
    }

    pub(super) fn finish(self, lp: &mut Loop, result: Result<T, E>) {
        let Some(flight) = self.flight(lp) else { return };
        let now = lp.read_clock();
        let ending = match result {
            Ok(value) => Ending::new(Ok(value), Verdict::Success, Advice::Final),
            Err(error) => flight.judge(lp, error),
        };
        let passage = self.record(lp).and_then(|record| record.passage.take());
        if let Some(bulkhead) = passage.and_then(|it| it.leave(lp, now, ending.verdict)) {
            bulkhead.release(lp);
        }
        // The scope finishes only after this callback, which may yet move a handle out of it.
        lp.queue_flush(self.id);
        let is_answer = flight.attempt_ended(lp, self.id, now, ending);
        if let Some(record) = self.record(lp) {
            record.is_answer = is_answer;
        }
    }

    fn wind_up(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        let Record { caller, scope, is_answer, .. } = *record;
        let kept = mem::take(&mut record.kept);
        lp.free(self.id);
        if is_answer {
            kept.into_iter().for_each(|handover| handover.call(lp, caller));
        }
        scopes::finish(lp, scope);
    }

    /// Stops it without a word to its call.
    pub(super) fn cancel(self, lp: &mut Loop, now: Instant, verdict: Verdict, exit: Exit) {
        let Some(Record { scope, passage, .. }) = self.record(lp) else { return };
        let (scope, passage) = (*scope, passage.take());
        lp.free(self.id);
        let bulkhead = passage.and_then(|passage| passage.leave(lp, now, verdict));
        let work_goes_on = scopes::cut_short(lp, scope, exit);
        match bulkhead {
            Some(bulkhead) if work_goes_on => scope.on_exit(lp, move |lp, _| bulkhead.release(lp)),
            Some(bulkhead) => bulkhead.release(lp),
            None => {}
        }
    }

    fn fail(self, lp: &mut Loop, error: CallError<E>, verdict: Verdict, advice: Advice) {
        let Some(flight) = self.flight(lp) else { return };
        let exit = match verdict {
            Verdict::TimedOut => Exit::TimedOut,
            Verdict::Failure => Exit::Failed,
            _ => Exit::Cancelled,
        };
        let (now, answer): (_, Answer<T, E>) = (lp.read_clock(), Err(error));
        self.cancel(lp, now, verdict, exit);
        flight.attempt_ended(lp, self.id, now, Ending::new(answer, verdict, advice));
    }

    fn refuse(self, lp: &mut Loop, refusal: Refusal) {
        let (error, verdict) = refusal.explain();
        self.fail(lp, error, verdict, Advice::DoNotRetry);
    }

    /// Its `Done` was dropped, or its scope was cancelled.
    fn abandon(self, lp: &mut Loop) {
        let Some(Record { flight, caller, passage, .. }) = self.record(lp) else { return };
        let (flight, caller, has_finished) =
            (Flight::<T, E>::at(*flight), *caller, passage.is_none());
        if has_finished || is_cancelled(lp, caller) {
            return self.cancel(lp, lp.read_clock(), Verdict::Cancelled, Exit::Cancelled);
        }
        self.fail(lp, CallError::Abandoned, Verdict::Failure, flight.advice_without_error(lp));
    }

    fn catch(self, lp: &mut Loop, failure: Failure) -> Option<Failure> {
        let Some(&mut Record { flight, scope, passage: Some(_), .. }) = self.record(lp) else {
            // It is too late to tell the caller.
            return Some(failure);
        };
        let flight = Flight::<T, E>::at(flight);
        let (error, verdict, advice) = if is_timeout_of(lp, scope, &failure) {
            (CallError::TimedOut, Verdict::TimedOut, Advice::BackOff)
        } else if failure.is_panic() {
            (CallError::Panicked(failure), Verdict::Failure, Advice::DoNotRetry)
        } else {
            (CallError::Failed(failure), Verdict::Failure, flight.advice_without_error(lp))
        };
        self.fail(lp, error, verdict, advice);
        None
    }
}

/// Whether `failure` is the passing of the scope's deadline.
fn is_timeout_of(lp: &Loop, scope: Scope, failure: &Failure) -> bool {
    failure.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::TimedOut)
        && scope.deadline(lp).is_some_and(|deadline| deadline <= lp.now())
}

/// Whatever will be settled at a certain time keeps the loop alive until then.
pub(super) fn busy_until(time: Instant) -> Activity {
    if time == Instant::NEVER { Activity::Idle } else { Activity::Busy }
}

pub(super) fn is_cancelled(lp: &Loop, scope: Scope) -> bool {
    scope.stop_reason(lp).is_some_and(|exit| exit != Exit::Ended)
}
