//! Why a guarded call has no value.

use std::cell::Cell;
use std::error::Error as StdError;
use std::fmt;
use std::rc::Rc;

use crate::error::ErrorKind;
use crate::failure::Failure;

/// Why a guarded call has no value. `E` is the type of error that an attempt passes to
/// [`Done::finish`](crate::resilience::Done::finish).
///
/// This error can hold a [`Failure`], so it is never `Send`. To pass it to another thread, or into
/// an error type that must be `Send`, such as anyhow's, match on it or convert it to text.
///
/// The [source](StdError::source) of a timeout is [`ErrorKind::TimedOut`], and that of a rejection
/// is [`ErrorKind::Busy`], so both can be recognised without knowing `E`.
///
/// ```
/// use phaseloop::resilience::CallError;
///
/// fn status(error: &CallError<std::io::Error>) -> u16 {
///     match error {
///         CallError::TimedOut => 504,
///         error if error.is_rejection() => 503,
///         _ => 502,
///     }
/// }
/// assert_eq!(status(&CallError::CircuitOpen), 503);
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The attempt finished with this error.
    Operation(E),
    /// The attempt's timeout or the call's deadline passed.
    TimedOut,
    /// The breaker is open, or has admitted all its probes.
    CircuitOpen,
    /// The bulkhead had no slot, and its queue was full or the wait ran out.
    BulkheadFull,
    /// The rate limiter has no permit within its longest wait, or before the deadline.
    RateLimited,
    /// The loop is lagging.
    Shed,
    /// One of the attempt's callbacks panicked, or a predicate or the fallback did.
    Panicked(Failure),
    /// One of the attempt's callbacks returned `Err`.
    Failed(Failure),
    /// The attempt dropped its [`Done`](crate::resilience::Done) unfinished, or cancelled its own scope.
    Abandoned,
    /// The policy or guard, or a guard that the policy shares, was closed before the call. If it
    /// was closed with its scope, the [error hook](crate::Loop::on_error) gets one report that says
    /// where it was created.
    Closed,
}

impl<E> CallError<E> {
    /// Whether a guard rejected the call. If so, no attempt ran.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::CircuitOpen | Self::BulkheadFull | Self::RateLimited | Self::Shed)
    }

    fn own_text(&self) -> &'static str {
        match self {
            Self::Operation(_) | Self::Panicked(_) | Self::Failed(_) => "",
            Self::TimedOut => "timed out",
            Self::CircuitOpen => "circuit open",
            Self::BulkheadFull => "bulkhead full",
            Self::RateLimited => "rate limited",
            Self::Shed => "shed because the loop is lagging",
            Self::Abandoned => "the attempt was abandoned without a result",
            Self::Closed => "closed: the policy was closed, or its scope has gone; see `lp.shared`",
        }
    }
}

/// A timeout or a rejection. It holds no data, so a failure that is made of it cannot name its call.
#[derive(Clone, Copy)]
pub(super) struct Nameless(&'static str);

impl Nameless {
    pub(super) fn of<E>(error: &CallError<E>) -> Option<Self> {
        let is_nameless = error.is_rejection() || matches!(error, CallError::TimedOut);
        is_nameless.then(|| Self(error.own_text()))
    }

    /// Names the call in `failure`, if that was made of this error.
    pub(super) fn explain(self, failure: Failure, call: impl FnOnce() -> String) -> Failure {
        let error = failure.as_error();
        let is_guards = error.source().is_some_and(|source| source.is::<ErrorKind>());
        if is_guards && error.to_string() == self.0 { failure.about(call()) } else { failure }
    }
}

/// The last such error that a future was given, and the name of its call.
#[derive(Clone, Default)]
pub(crate) struct LastOrigin(Rc<Cell<Option<(Nameless, String)>>>);

impl LastOrigin {
    pub(super) fn set(&self, error: Nameless, call: String) {
        self.0.set(Some((error, call)));
    }

    pub(crate) fn explain(&self, failure: Failure) -> Failure {
        match self.0.take() {
            Some((error, call)) => error.explain(failure, || call),
            None => failure,
        }
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operation(error) => error.fmt(f),
            Self::Panicked(failure) | Self::Failed(failure) => failure.fmt(f),
            _ => f.write_str(self.own_text()),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> StdError for CallError<E> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::TimedOut => Some(&ErrorKind::TimedOut),
            _ if self.is_rejection() => Some(&ErrorKind::Busy),
            Self::Failed(failure) => Some(failure.as_error()),
            _ => None,
        }
    }
}
