//! What an attempt tells its call.

use super::record::{Flight, Record};
use crate::resilience::call::attempt::{Attempt, Handover};
use crate::resilience::call::course::Course;
use crate::resilience::call::done::Done;
use crate::runtime::{Handle, Loop};

impl<T: 'static, E: 'static> Done<T, E> {
    fn flight(&self) -> Flight<T, E> {
        Flight::at(self.claim.call)
    }

    fn parts<'a>(&self, lp: &'a mut Loop) -> Option<(&'a mut Course, &'a mut Attempt)> {
        let Record { course, attempts, .. } = self.flight().record(lp)?;
        Some((course, attempts.find(|it| it.scope == Some(self.claim.scope))?))
    }

    /// Reports the attempt's result. This does nothing if the attempt is already over.
    ///
    /// After the current callback returns, the attempt's scope finishes and its streams close. Its
    /// pending operations continue, but only until the attempt's timeout or the call's deadline. If
    /// the attempt also leaves a `set_timeout` callback or a future pending, those limits are
    /// lifted, and all its work runs to completion or to an inherited deadline.
    pub fn finish(&self, lp: &mut Loop, result: Result<T, E>) {
        if !self.claim.is_used.replace(true) {
            self.flight().finish(lp, &self.claim, result);
        }
    }

    /// Moves `handle` to the caller's scope if this attempt's result becomes the call's result. If
    /// the attempt times out or loses to a hedge, the handle is closed with the attempt. After an
    /// error that is retried, the handle is closed when the retry starts.
    ///
    /// Call this before [`finish`](Self::finish), or in the same callback.
    pub fn keep(&self, lp: &mut Loop, handle: impl Handle) {
        self.keep_with(lp, Box::new(move |lp, scope| handle.move_to(lp, scope)));
    }

    pub(crate) fn keep_with(&self, lp: &mut Loop, handover: Handover) {
        if let Some(record) = self.flight().record(lp) {
            record.attempts.more().kept.push((self.claim.scope, handover));
        }
    }

    /// Declares that the attempt may have taken effect from this point on, so the call must not be
    /// retried. Use it with [`without_hedges`](crate::resilience::Call::without_hedges) to retry
    /// only the attempts that failed before they sent their request.
    pub fn commit(&self, lp: &mut Loop) {
        self.parts(lp).into_iter().for_each(|(course, _)| course.hold_back());
    }

    /// Declares whether the attempt is waiting for its caller, such as for the source of an upload,
    /// and not for the dependency. If the attempt ends during that wait, the guards count it as
    /// cancelled.
    ///
    /// After the wait, the guards restart their timing of the attempt, and count a timeout against
    /// the dependency only if the result was [overdue](crate::resilience::Breaker). The timeout
    /// itself is not extended.
    pub fn set_waiting_for_caller(&self, lp: &mut Loop, is_waiting: bool) {
        let now = lp.read_clock();
        if let Some((_, attempt)) = self.parts(lp) {
            attempt.passage.set_waiting_for_caller(now, is_waiting);
        }
    }
}
