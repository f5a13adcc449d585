//! Describing a call.

use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::flight::Flight;
use super::monitor::Verdict;
use super::policy::Plan;
use super::retry::Advice;
use super::{CallError, Done};
use crate::data::contained::Contained;
use crate::data::inline::{InlineMut, InlineOnce};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{CallResult, Handler, Id, Loop, Outcome};

pub(super) type Answer<T, E> = Result<T, CallError<E>>;
pub(super) type Operation<T, E> = Handler<InlineMut<Loop, Done<T, E>, CallResult>>;
type Question<E, Reply> = Option<Contained<Box<dyn FnMut(&E) -> Reply>>>;
type Fallback<T, E> = Contained<Box<dyn FnOnce(&mut Loop, CallError<E>) -> Answer<T, E>>>;

/// A guarded call that has not started, from `attempt` on a [`Policy`](super::Policy) or a guard.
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
    operation: Operation<T, E>,
    rules: Rules<T, E>,
}

/// A [`Policy`](super::Policy), or a guard that is used alone. It is sealed.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Bulkhead, Done, Guard};
///
/// fn ping(lp: &mut Loop, guard: impl Guard) {
///     let call = guard.attempt(|lp, done: Done<&str, ()>| done.finish(lp, Ok("pong")));
///     call.start(lp, |_, reply| assert_eq!(reply.unwrap(), "pong"));
/// }
///
/// let lp = &mut Loop::new()?;
/// let bulkhead = Bulkhead::new(lp, "pings", 4)?;
/// ping(lp, bulkhead);
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait Guard: Copy + 'static + Sealed {
    /// The same as the method of that name on each type.
    #[track_caller]
    fn attempt<T: 'static, E: 'static, R: Outcome>(
        self,
        operation: impl FnMut(&mut Loop, Done<T, E>) -> R + 'static,
    ) -> Call<T, E>;
}

pub(super) trait Sealed {}

pub(super) struct Rules<T, E> {
    retry_if: Question<E, bool>,
    retry_after: Question<E, Option<Duration>>,
    ignore_if: Question<E, bool>,
    trip_if: Question<E, bool>,
    pub(super) fallback: Option<Fallback<T, E>>,
    pub(super) permits: u32,
    pub(super) may_repeat: bool,
}

impl<T, E> Rules<T, E> {
    /// Calls the user's predicates, which may panic.
    pub(super) fn judge(&mut self, error: &E) -> (Verdict, Advice) {
        let ask = |question: &mut Question<E, bool>| question.as_mut().map(|ask| ask(error));
        let verdict = if ask(&mut self.ignore_if) == Some(true) {
            Verdict::Ignored
        } else if ask(&mut self.trip_if) == Some(true) {
            Verdict::Trip
        } else {
            Verdict::Failure
        };
        if ask(&mut self.retry_if) == Some(false) {
            return (verdict, Advice::Final);
        }
        let delay = self.retry_after.as_mut().and_then(|ask| ask(error));
        (verdict, delay.map_or(Advice::BackOff, Advice::RetryAfter))
    }

    /// For a failure that is not an `E`, and so cannot be shown to `retry_if`.
    pub(super) fn advice_without_error(&self) -> Advice {
        if self.retry_if.is_none() { Advice::BackOff } else { Advice::DoNotRetry }
    }
}

impl<T: 'static, E: 'static> Call<T, E> {
    #[track_caller]
    pub(super) fn new<R: Outcome>(
        guard: Id,
        find_plan: fn(&Loop, Id) -> Option<Rc<Plan>>,
        mut operation: impl FnMut(&mut Loop, Done<T, E>) -> R + 'static,
    ) -> Self {
        let operation = InlineMut::new(move |lp, done| operation(lp, done).into_result());
        let rules = Rules {
            retry_if: None,
            retry_after: None,
            ignore_if: None,
            trip_if: None,
            fallback: None,
            permits: 1,
            may_repeat: true,
        };
        Self { guard, find_plan, operation: Handler::new(operation), rules }
    }

    /// If the policy [retries](super::PolicyBuilder::retry), it does so only after timeouts and
    /// these errors. Any other error is the answer at once, even if a hedge is still running.
    ///
    /// Without this, every failure but a panic is retried. A rejection never is.
    pub fn retry_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules.retry_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// Reads from an error how long the server asked to be left alone. That replaces the back-off.
    pub fn retry_after(mut self, delay: impl FnMut(&E) -> Option<Duration> + 'static) -> Self {
        self.rules.retry_after = Some(Contained::new(Box::new(delay)));
        self
    }

    /// Neither retries nor hedges this call, whatever the policy says: for an operation that must
    /// not happen twice.
    pub fn at_most_once(mut self) -> Self {
        self.rules.may_repeat = false;
        self
    }

    /// Errors that are not the dependency's fault, such as "not found". The breaker counts them
    /// neither way. This does not decide whether they are retried.
    pub fn ignore_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules.ignore_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// Errors that open the breaker at once, such as "quota used up", unless they are ignored.
    pub fn trip_if(mut self, predicate: impl FnMut(&E) -> bool + 'static) -> Self {
        self.rules.trip_if = Some(Contained::new(Box::new(predicate)));
        self
    }

    /// How many of the rate limiter's permits each attempt takes; 1 by default.
    pub fn permits(mut self, permits: u32) -> Self {
        self.rules.permits = permits;
        self
    }

    /// Has the last word on any error, in the caller's scope, just before the callback.
    pub fn fallback(
        mut self,
        fallback: impl FnOnce(&mut Loop, CallError<E>) -> Result<T, CallError<E>> + 'static,
    ) -> Self {
        self.rules.fallback = Some(Contained::new(Box::new(fallback)));
        self
    }

    /// Starts the call. It takes its place with the guards now, and its first attempt begins in
    /// the pending phase at the earliest.
    ///
    /// `callback` runs exactly once, in the pending phase and the current scope, unless that scope
    /// fails or is cancelled. If the scope finishes or ends, the call goes on. The call keeps the loop
    /// alive while a timeout, a deadline or a wait is still to pass.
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
        self,
        lp: &mut Loop,
        site: Site,
        callback: impl FnOnce(&mut Loop, Result<T, CallError<E>>) -> R + 'static,
    ) -> Id {
        let plan = (self.find_plan)(lp, self.guard).filter(|plan| plan.guards_are_open(lp));
        if plan.is_none()
            && let (error, Some(site)) = lp.explain_closed(
                self.guard,
                Error::new(ErrorKind::Closed, "call", "policy or guard"),
            )
        {
            lp.report_at(site, error);
        }
        let callback = InlineOnce::new(move |lp, answer| callback(lp, answer).into_result());
        Flight::start(lp, site, plan, self.operation, self.rules, callback)
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("guard", &self.guard).finish_non_exhaustive()
    }
}
