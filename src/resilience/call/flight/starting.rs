//! Making a call, and what it does at each point where the loop calls on it.

use std::mem::{self, ManuallyDrop};
use std::rc::Rc;

use super::record::{Ending, Flight, Order, Record, Reply};
use crate::failure::Site;
use crate::resilience::call::attempt::{Attempt, Attempts};
use crate::resilience::call::course::{Course, Due};
use crate::resilience::call::error::CallError;
use crate::resilience::call::passage::{Demand, Step};
use crate::resilience::call::plan::Plan;
use crate::resilience::call::scopes;
use crate::resilience::guards::{Advice, Verdict};
use crate::runtime::{Activity, Fall, Id, Kind, Loop, Object, Role, Scope};
use crate::time::Instant;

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
        ..Kind::new("guarded call", Role::Operation)
    };

    /// Without a plan, the handle was closed.
    #[inline]
    pub(in crate::resilience::call) fn start(
        lp: &mut Loop,
        site: Site,
        find_plan: impl FnOnce(&mut Loop) -> Option<Rc<Plan>>,
        order: Order<T, E>,
        reply: Reply<T, E>,
    ) -> Id {
        // With nothing to drop on unwinding, they stay in registers until they are in the record.
        let (order, reply) = (ManuallyDrop::new(order), ManuallyDrop::new(reply));
        let plan = find_plan(lp);
        let (now, caller) = (lp.read_clock(), lp.current());
        let is_open = plan.is_some();
        let is_admitted = plan
            .as_ref()
            .is_some_and(|plan| plan.shedder.as_ref().is_none_or(|it| it.admit(lp, now)));
        // The room comes first, so that the record is made in place.
        let (plan, room) = (plan.unwrap_or_default(), Box::new_uninit());
        let course = Course::begin(&plan, now, order.repeat, is_admitted);
        let (order, reply) = (ManuallyDrop::into_inner(order), ManuallyDrop::into_inner(reply));
        let (attempts, alarm) = (Attempts::default(), Instant::NEVER);
        let record = Box::write(
            room,
            Record { plan, caller, site, order, reply, course, attempts, alarm, ending: None },
        );
        let this = Self::at(lp.insert_object(&Self::KIND, site, caller, Object::Boxed(record)));
        let node = &lp.registry.scopes[caller];
        let inherited = node.deadline;
        lp.admit_to(this.id, node.is_winding_down());
        match is_admitted {
            false => this.refuse(lp, if is_open { CallError::Shed } else { CallError::Closed }),
            true => this.add_attempt(lp, now, inherited, Due::Retry),
        }
        this.id
    }

    #[cold]
    fn refuse(self, lp: &mut Loop, error: CallError<E>) {
        if let Some(record) = self.record(lp) {
            record.ending = Some(Ending::new(Err(error), Verdict::Rejected, None));
            lp.queue_pending(self.id);
        }
    }

    /// Sends the first attempt of a round, or a hedge, to the guards.
    #[inline(always)]
    fn add_attempt(self, lp: &mut Loop, now: Instant, inherited: Instant, why: Due) {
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
        // One that starts at once sets the alarm then.
        if matches!(step, Step::Go) && record.plan.is_in_sync() {
            return lp.queue_pending(self.id);
        }
        self.follow(lp, now, step);
    }

    /// Acts on the step of an attempt that has not started.
    #[inline(never)]
    pub(super) fn follow(self, lp: &mut Loop, now: Instant, step: Step) {
        self.sync_guards(lp, now);
        match step {
            Step::Go => lp.queue_pending(self.id),
            Step::WaitUntil(_) => self.sync_alarm(lp, now),
            Step::Refused(refusal) => {
                let (error, verdict) = refusal.explain();
                self.fail(lp, None, error, verdict, Advice::DoNotRetry);
            }
        }
    }

    #[inline(never)]
    pub(super) fn sync_guards(self, lp: &mut Loop, now: Instant) {
        if let Some(plan) = self.record(lp).map(|record| Rc::clone(&record.plan)) {
            plan.sync(lp, now);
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
            self.follow(lp, now, step);
        }
        match self.record(lp).and_then(|it| it.course.take_due(&it.plan, by, now)) {
            Some(Due::Deadline) => self.time_out(lp, now),
            Some(due) => self.add_attempt(lp, now, lp.registry.scopes[caller].deadline, due),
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
}
