//! One-shot callbacks that wait, in the scope that made them, for a result.

use std::marker::PhantomData;
use std::panic::Location;

use super::{CallResult, Id, Job, Kind, Loop, Object, Outcome, Part};
use crate::data::contained::Contained;
use crate::data::inline::InlineOnce;

type Call<T> = InlineOnce<Loop, T, CallResult>;

/// It goes stale when its scope is cancelled, and then answering it does nothing.
pub(crate) struct Operation<T> {
    pub(crate) id: Id,
    value: PhantomData<fn(T)>,
}

impl<T: 'static> Operation<T> {
    #[track_caller]
    pub(crate) fn new<R: Outcome>(
        lp: &mut Loop,
        kind: &'static Kind,
        callback: impl FnOnce(&mut Loop, T) -> R + 'static,
    ) -> Self {
        let call: Call<T> = InlineOnce::new(move |lp, value| callback(lp, value).into_result());
        let id = lp.insert(kind, Location::caller(), call);
        lp.admit(id);
        Self { id, value: PhantomData }
    }

    pub(crate) fn is_waiting(&self, lp: &Loop) -> bool {
        lp.is_open(self.id)
    }

    /// Calls it now, as a callback of `handle`.
    pub(crate) fn answer(self, lp: &mut Loop, handle: Id, value: T) {
        if let Some((name, job)) = self.take_job(lp, value) {
            lp.guard_job(name, Part::Handle(handle), job);
            lp.follow_up();
        }
    }

    /// Calls it in the pending phase.
    pub(crate) fn answer_later(self, lp: &mut Loop, value: T) {
        if let Some((_, job)) = self.take_job(lp, value) {
            lp.queue_pending_job(job);
        }
    }

    fn take_job(self, lp: &mut Loop, value: T) -> Option<(&'static str, Job<Loop>)> {
        let entry = lp.remove(self.id)?;
        let (name, owner, site) = (entry.kind.name, entry.owner(), entry.site);
        let Object::Boxed(call) = entry.object else { return None };
        let (call, ticket) = (call.downcast::<Call<T>>().ok()?, lp.ticket(Some(self.id.slot)));
        let value = Contained::new(value);
        Some((name, Job::new(owner, ticket, site, move |lp| call.call(lp, value.into_inner()))))
    }
}
