//! The states of a breaker.

use std::fmt;

/// What a [`Breaker`](crate::resilience::Breaker) does with calls.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Breaker, BreakerConfig, BreakerState};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let mail = Breaker::new(lp, "mail", BreakerConfig::new().open_for(Duration::from_secs(5)))?;
/// mail.trip(lp);
/// assert_eq!(mail.state(lp), Some(BreakerState::Open));
/// lp.run_for(Duration::from_secs(6))?;
/// assert_eq!(mail.state(lp), Some(BreakerState::HalfOpen));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BreakerState {
    /// It admits them, and opens if too many go badly.
    Closed,
    /// It rejects them until its wait is over.
    Open,
    /// It admits a few probes, which decide whether it closes or opens again.
    HalfOpen,
    /// It rejects them until it is told otherwise.
    ForcedOpen,
    /// It admits them and keeps no window.
    Disabled,
    /// It admits them and keeps its window, but never opens.
    MetricsOnly,
}

impl fmt::Display for BreakerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
            Self::ForcedOpen => "forced-open",
            Self::Disabled => "disabled",
            Self::MetricsOnly => "metrics-only",
        })
    }
}
