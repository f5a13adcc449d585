//! Starting an attempt that the guards have let through.

use super::record::{Flight, Record};
use crate::data::inline::InlineMut;
use crate::resilience::call::course::Repeat;
use crate::resilience::call::done::{Done, SpareClaims};
use crate::resilience::call::error::CallError;
use crate::resilience::call::passage::{Demand, Step};
use crate::resilience::call::scopes;
use crate::resilience::guards::{Advice, Verdict};
use crate::runtime::{CallResult, Callee, Loop, Loss, Part, Scope};
use crate::time::Instant;

impl<T: 'static, E: 'static> Flight<T, E> {
    /// The pending phase: the answer is ready, or an attempt is.
    #[inline]
    pub(super) fn go_on(self, lp: &mut Loop) {
        let clock = lp.time.clock();
        let Some((entry, inherited)) = lp.registry.get_with_deadline(self.id) else { return };
        let Some(record) = entry.object.downcast::<Record<T, E>>() else { return };
        if record.course.is_settled() {
            let attempt = record.attempts.plain_scope();
            return self.deliver(lp, attempt);
        }
        let now = clock.now();
        let plan = &*record.plan;
        let Some(attempt) = record.attempts.find(|it| it.passage.is_ready(plan)) else { return };
        if record.course.deadline.min(inherited) <= now {
            return self.fail(lp, None, CallError::TimedOut, Verdict::TimedOut, Advice::DoNotRetry);
        }
        let (permits, wait_limit) = (record.order.permits, attempt.wait_limit);
        let step = attempt.passage.start(plan, now, Demand { call: self.id, permits, wait_limit });
        let Step::Go = step else {
            attempt.due = if let Step::WaitUntil(until) = step { until } else { Instant::NEVER };
            return self.follow(lp, now, step);
        };
        let limit = record.course.attempt_starts(plan, now);
        attempt.due = limit;
        let (is_in_sync, alarm) = (plan.is_in_sync(), record.move_alarm(inherited, now));
        let (caller, site) = (record.caller, record.site);
        if !is_in_sync {
            self.sync_guards(lp, now);
        }
        self.set_alarm(lp, alarm);
        let (scope, is_open) = scopes::open(lp, self.id, caller, site, limit);
        let Some(record) = self.record(lp) else { return };
        let attempt = record.attempts.find(|it| it.scope.is_none() && it.passage.is_running());
        attempt.into_iter().for_each(|attempt| attempt.scope = Some(scope));
        let (site, repeat) = (record.order.operation_site, record.order.repeat);
        let is_plain = record.attempts.is_plain() && repeat != Repeat::Never;
        if !is_open {
            return self.lose(lp, scope, Loss::Stopped);
        }
        let Some(operation) = record.order.operation.take() else { return };
        let spare = record.plan.spare_claims.as_ref().and_then(SpareClaims::take);
        let done = Done::new(lp, self.id, scope, spare);
        if !is_plain {
            self.prepare(lp, scope, repeat);
        }
        self.run(lp, done, Callee { scope: scope.key, site, role: Part::Operation }, operation);
    }

    #[cold]
    fn prepare(self, lp: &mut Loop, scope: Scope, repeat: Repeat) {
        if repeat == Repeat::Never {
            lp.registry.scopes.edit(scope.key).is_at_most_once = true;
        }
        let Some(record) = self.record(lp).filter(|it| !it.attempts.is_plain()) else { return };
        let parked = record.attempts.more().parked.take();
        if record.attempts.any(|it| it.scope.is_none()) {
            lp.queue_pending(self.id);
        }
        parked.into_iter().for_each(|(holder, _)| holder.finish(lp));
    }

    #[inline(always)]
    fn run(
        self,
        lp: &mut Loop,
        done: Done<T, E>,
        callee: Callee,
        mut operation: InlineMut<Loop, Done<T, E>, CallResult>,
    ) {
        lp.guard(callee, |lp| operation.call(lp, done));
        match self.record(lp) {
            Some(Record { order, .. }) if order.operation.is_none() => {
                order.operation = Some(operation)
            }
            _ => lp.dispose(callee.scope, callee.site, operation),
        }
    }
}
