//! What the loop keeps of a call.

use std::marker::PhantomData;
use std::mem;
use std::rc::Rc;

use derive_where::derive_where;

use crate::data::contained::Contained;
use crate::data::inline::{InlineMut, InlineOnce};
use crate::failure::Site;
use crate::resilience::call::attempt::Attempts;
use crate::resilience::call::course::{Course, Repeat};
use crate::resilience::call::done::Done;
use crate::resilience::call::plan::Plan;
use crate::resilience::call::rules::{Answer, Rules};
use crate::resilience::guards::Verdict;
use crate::runtime::{Activity, CallResult, Id, Loop, Scope, ScopeKey};
use crate::time::Instant;

pub(super) type Reply<T, E> = InlineOnce<Loop, Answer<T, E>, CallResult>;

/// What the caller has asked for.
pub(in crate::resilience::call) struct Order<T: 'static, E: 'static> {
    /// It is on loan while it runs.
    pub(crate) operation: Option<InlineMut<Loop, Done<T, E>, CallResult>>,
    pub(crate) operation_site: Site,
    pub(in crate::resilience::call) rules: Option<Box<Rules<T, E>>>,
    pub(crate) permits: u32,
    pub(in crate::resilience::call) repeat: Repeat,
}

/// How an attempt ended.
pub(super) struct Ending<T, E> {
    pub(super) answer: Contained<Answer<T, E>>,
    pub(super) verdict: Verdict,
    /// The scope of an attempt that finished by itself, and so may have kept something.
    pub(super) attempt: Option<Scope>,
}

impl<T, E> Ending<T, E> {
    #[inline]
    pub(super) fn new(answer: Answer<T, E>, verdict: Verdict, attempt: Option<Scope>) -> Self {
        Self { answer: Contained::new(answer), verdict, attempt }
    }
}

pub(super) struct Record<T: 'static, E: 'static> {
    pub(super) plan: Rc<Plan>,
    /// The call is a member of this scope, which therefore outlives it.
    pub(super) caller: ScopeKey,
    pub(super) site: Site,
    pub(super) order: Order<T, E>,
    pub(super) reply: Reply<T, E>,
    pub(super) course: Course,
    pub(super) attempts: Attempts,
    pub(super) alarm: Instant,
    /// The latest failure, or the answer once the call is settled.
    pub(super) ending: Option<Ending<T, E>>,
}

impl<T, E> Record<T, E> {
    /// Gives the time for the alarm, if that has changed. An `inherited` deadline is enforced by its
    /// own scope, whose alarm comes first. Here it only keeps the loop alive, until it has `passed`.
    #[inline]
    pub(super) fn move_alarm(&mut self, inherited: Instant, passed: Instant) -> Option<Instant> {
        let inherited = if inherited > passed { inherited } else { Instant::NEVER };
        let alarm = self.course.next_due().min(self.attempts.next_due()).min(inherited);
        (mem::replace(&mut self.alarm, alarm) != alarm).then_some(alarm)
    }
}

#[derive_where(Clone, Copy)]
pub(in crate::resilience::call) struct Flight<T, E> {
    pub(super) id: Id,
    types: PhantomData<fn(T, E)>,
}

impl<T: 'static, E: 'static> Flight<T, E> {
    pub(super) fn at(id: Id) -> Self {
        Self { id, types: PhantomData }
    }

    #[inline(always)]
    pub(super) fn record(self, lp: &mut Loop) -> Option<&mut Record<T, E>> {
        lp.registry.get_mut(self.id)?.object.downcast()
    }

    /// Whatever will be settled at a certain time keeps the loop alive until then.
    #[inline]
    pub(super) fn set_alarm(self, lp: &mut Loop, at: Option<Instant>) {
        if let Some(at) = at {
            let activity = if at == Instant::NEVER { Activity::Idle } else { Activity::Busy };
            lp.set_alarm_and_activity(self.id, at, activity);
        }
    }

    pub(super) fn sync_alarm(self, lp: &mut Loop, passed: Instant) {
        let Some(caller) = self.record(lp).map(|record| record.caller) else { return };
        let inherited = lp.registry.scopes[caller].deadline;
        let alarm = self.record(lp).and_then(|record| record.move_alarm(inherited, passed));
        self.set_alarm(lp, alarm);
    }
}
