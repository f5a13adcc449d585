//! How things end.

/// How a call or an attempt ended, for those who keep count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Success,
    Failure,
    /// A failure that opens the breaker at once.
    Trip,
    TimedOut,
    Ignored,
    Rejected,
    CircuitOpen,
    Cancelled,
}

impl Verdict {
    pub(crate) fn is_rejection(self) -> bool {
        matches!(self, Self::Rejected | Self::CircuitOpen)
    }

    /// Whether the time that it took says anything about the dependency.
    pub(crate) fn is_timed(self) -> bool {
        !self.is_rejection() && self != Self::Cancelled
    }
}
