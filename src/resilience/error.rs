//! Why a guarded call has no value.

use crate::failure::Failure;

/// Why a guarded call has no value. `E` is the operation's own error.
///
/// It can hold a [`Failure`], so it is never `Send`. To pass it to another thread, or into an
/// error type that must be `Send`, such as anyhow's, match on it or take its text.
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
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The operation finished with this error.
    #[error("{0}")]
    Operation(E),
    /// The attempt's timeout or the call's deadline passed.
    #[error("timed out")]
    TimedOut,
    /// The breaker is open, or has admitted all its probes.
    #[error("circuit open")]
    CircuitOpen,
    /// The bulkhead had no slot, and its queue was full or the wait ran out.
    #[error("bulkhead full")]
    BulkheadFull,
    /// The rate limiter has no permit within its longest wait, or before the deadline.
    #[error("rate limited")]
    RateLimited,
    /// The loop is lagging.
    #[error("shed because the loop is lagging")]
    Shed,
    /// One of the attempt's callbacks panicked, or a predicate or the fallback did.
    #[error("{0}")]
    Panicked(Failure),
    /// One of the attempt's callbacks returned `Err`.
    #[error("{0}")]
    Failed(Failure),
    /// The attempt dropped its [`Done`](super::Done) unfinished, or cancelled its own scope.
    #[error("the attempt was abandoned without a result")]
    Abandoned,
    /// The handle, or a guard that it shares, was closed before the call. If it closed with its
    /// scope, the [error hook](crate::Loop::on_error) is told once where it was made.
    #[error("closed: the policy was closed, or its scope has gone; see `lp.shared`")]
    Closed,
}

impl<E> CallError<E> {
    /// Whether a guard turned the call away. If so, the operation never ran.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::CircuitOpen | Self::BulkheadFull | Self::RateLimited | Self::Shed)
    }
}
