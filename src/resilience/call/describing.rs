//! Describing a call.

use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::course::Repeat;
use super::done::Done;
use super::error::{CallError, LastOrigin};
use super::flight::{Flight, Order};
use super::plan::Plan;
use super::rules::Rules;
use crate::data::contained::Contained;
use crate::data::inline::{InlineMut, InlineOnce};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Id, Loop, Outcome};

/// A guarded call that has not started, from `attempt` on a [`Policy`](crate::resilience::Policy) or a guard.
///
/// If one of its predicates or its fallback panics, the caller gets [`CallError::Panicked`].
///
/// ```
/// use phaseloop::resilience::{BreakerConfig, CallError, Done, Policy};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let avatars = Policy::builder("avatars").breaker(BreakerConfig::new()).build(lp)?;
/// avatars
///     .attempt(|lp, done: Done<&str, u16>| done.finish(lp, Err(404)))
///     .ignore_if(|status| *status < 500)
///     .fallback(|_, error| match error {
///         CallError::Operation(404) => Ok("default.png"),
///         other => Err(other),
///     })
///     .start(lp, |_, avatar| assert_eq!(avatar.unwrap(), "default.png"));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "a call does nothing until `start`"]
pub struct Call<T: 'static, E: 'static> {
    guard: Id,
    find_plan: fn(&Loop, Id) -> Option<Rc<Plan>>,
    order: Order<T, E>,
}

impl<T: 'static, E: 'static> Call<T, E> {
    #[track_caller]
    #[inline]
    pub(crate) fn new<R: Outcome>(
        guard: Id,
        find_plan: fn(&Loop, Id) -> Option<Rc<Plan>>,
        mut operation: impl FnMut(&mut Loop, Done<T, E>) -> R + 'static,
    ) -> Self {
        let operation = InlineMut::new(move |lp, done| operation(lp, done).into_result());
        let (operation, operation_site) = (Some(operation), Location::caller());
        let order =
            Order { operation, operation_site, rules: None, permits: 1, repeat: Repeat::AtOnce };
        Self { guard, find_plan, order }
    }

    fn rules(&mut self) -> &mut Rules<T, E> {
        self.order.rules.get_or_insert_default()
    }

    /// Limits the policy's [retries](crate::resilience::PolicyBuilder::retry) to timeouts and the
    /// errors that match `predicate`. Any other error becomes the call's result at once, even if a
    /// hedge is still running.
    ///
    /// Without this, every failure except a panic is retried. A rejection is never retried.
    pub fn retry_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules().retry_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// Sets a function that reads from an error how long the server asked the client to wait. The
    /// retry waits for that delay or for its back-off, whichever is longer.
    pub fn retry_after(mut self, delay: impl FnMut(&E) -> Option<Duration> + 'static) -> Self {
        self.rules().retry_after = Some(Contained::new(Box::new(delay)));
        self
    }

    /// Disables retries and hedges, for a call that must not happen twice. An HTTP request that the
    /// call makes is not resent either.
    pub fn at_most_once(mut self) -> Self {
        self.order.repeat = Repeat::Never;
        self
    }

    /// Never runs two attempts at once, whatever the policy says. It may still retry, until an
    /// attempt [commits](Done::commit).
    pub fn without_hedges(mut self) -> Self {
        self.order.repeat = self.order.repeat.min(Repeat::InTurn);
        self
    }

    /// Selects errors that are not the dependency's fault, such as "not found". The breaker counts
    /// them as neither successes nor failures. This does not affect whether they are retried.
    pub fn ignore_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules().ignore_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// Errors that open the breaker at once, such as "quota used up", unless they are ignored.
    pub fn trip_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules().trip_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// How many of the rate limiter's permits each attempt takes; 1 by default.
    pub fn permits(mut self, permits: u32) -> Self {
        self.order.permits = permits;
        self
    }

    /// Sets a function that can replace any error with a value or with another error. It runs in
    /// the caller's scope, just before the callback.
    pub fn fallback(
        mut self,
        fallback: impl FnOnce(&mut Loop, CallError<E>) -> Result<T, CallError<E>> + 'static,
    ) -> Self {
        self.rules().fallback = Some(Contained::new(Box::new(fallback)));
        self
    }

    /// Says what the call is for, such as a URL. If its callback or the future that awaits it fails
    /// with a timeout or a rejection, the report names this and the policy.
    pub fn about(mut self, subject: impl fmt::Display + 'static) -> Self {
        self.rules().subject = Some(Contained::new(Box::new(subject)));
        self
    }

    /// For a future, which passes the error on after the callback has returned.
    pub(crate) fn note_origin_in(mut self, origin: LastOrigin) -> Self {
        self.rules().origin = Some(origin);
        self
    }

    /// Makes [`start`](Self::start) call `prepare` first, even if no attempt follows. A library can
    /// use this to take ownership of a resource that it must release however the call ends.
    pub fn on_start(mut self, prepare: impl FnOnce(&mut Loop) + 'static) -> Self {
        self.rules().on_start.push(Contained::new(Box::new(prepare)));
        self
    }

    /// Starts the call. The guards admit, queue or reject it now, and its first attempt begins in
    /// the pending phase at the earliest.
    ///
    /// `callback` runs exactly once, in the pending phase and in the current scope, unless that
    /// scope fails or is cancelled first. If the scope finishes or is ended, the call continues.
    /// The call keeps the loop alive while it has a timeout, a deadline or a wait pending.
    #[track_caller]
    pub fn start<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Result<T, CallError<E>>) -> R + 'static,
    ) {
        self.start_at(lp, Location::caller(), callback);
    }

    /// Gives the call's entry, whose abort cancels it.
    #[inline]
    pub(crate) fn start_at<R: Outcome>(
        mut self,
        lp: &mut Loop,
        site: Site,
        callback: impl FnOnce(&mut Loop, Result<T, CallError<E>>) -> R + 'static,
    ) -> Id {
        if let Some(rules) = &mut self.order.rules {
            rules.on_start.drain(..).for_each(|prepare| prepare.into_inner()(lp));
        }
        let Self { guard, find_plan, order } = self;
        let reply = InlineOnce::new(move |lp, answer| callback(lp, answer).into_result());
        let find_plan = |lp: &mut Loop| {
            let plan = find_plan(lp, guard).filter(|plan| plan.guards_are_open());
            if plan.is_none() {
                report_closed(lp, guard);
            }
            plan
        };
        Flight::start(lp, site, find_plan, order, reply)
    }
}

#[cold]
fn report_closed(lp: &mut Loop, guard: Id) {
    let error = Error::new(ErrorKind::Closed, "call", "policy or guard");
    if let (error, Some(site)) = lp.explain_closed(guard, error) {
        lp.report_at(site, error);
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("guard", &self.guard).finish_non_exhaustive()
    }
}
