//! The phases of a turn, and how many turns a run takes.

use std::fmt;

/// A part of the loop's turn.
///
/// Each phase runs only the callbacks that were waiting when it began. For example, a zero timeout
/// that is set by a timer waits for the next turn. A callback is skipped if its handle is closed or
/// stopped before the phase reaches it.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// lp.set_immediate(|lp| assert_eq!(lp.phase(), Some(phaseloop::Phase::Check)));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Timers and deadlines that are due.
    Timers,
    /// Results that were queued, such as finished writes and called [`Callback`](crate::Callback)s.
    Pending,
    /// [`Idle`](crate::Idle) handles.
    Idle,
    /// [`Prepare`](crate::Prepare) handles.
    Prepare,
    /// The wait for I/O, and its callbacks.
    ///
    /// The loop waits until there is I/O or the earliest timer is due. It does not wait if
    /// [`stop`](crate::Loop::stop) has been called, an [`Idle`](crate::Idle) is active, a callback
    /// is queued, or a socket still has input because it reached its limit in the previous turn.
    Poll,
    /// [`Check`](crate::Check) handles, then immediates.
    Check,
    /// Close callbacks, then the exits of scopes.
    Close,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// How far [`Loop::run_with`](crate::Loop::run_with) goes.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// lp.set_timeout(std::time::Duration::from_secs(3600), |_| {});
/// let is_alive = lp.run_with(phaseloop::RunMode::NoWait)?;
/// assert!(is_alive && lp.turn() == 1);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunMode {
    /// Until nothing keeps the loop alive, or it is stopped.
    Default,
    /// One turn, which may wait for I/O or a timer.
    Once,
    /// One turn, without waiting.
    NoWait,
}
