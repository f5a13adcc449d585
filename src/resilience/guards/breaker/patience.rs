//! Telling a dependency that hangs from a caller that is in a hurry.

use crate::time::{Instant, Span};

/// The least wait that counts lies between these. Below the first, a busy machine can be the cause.
const SHORTEST: Span = Span::from_millis(10);
const AMPLE: Span = Span::from_millis(250);
/// Older answers say nothing of how fast the dependency is now.
const MEMORY: Span = Span::from_millis(60_000);

/// How long the dependency has lately taken to succeed.
pub(super) struct Patience {
    /// It shrinks a little with each success, so that one outlier does not stay.
    slowest: Span,
    last_success: Instant,
}

impl Patience {
    pub(super) fn new(now: Instant) -> Self {
        Self { slowest: Span(0), last_success: now }
    }

    #[inline]
    pub(super) fn learn(&mut self, now: Instant, took: Span) {
        let slowest = self.slowest_at(now).0;
        (self.slowest, self.last_success) = (took.max(Span(slowest - slowest / 64)), now);
    }

    fn slowest_at(&self, now: Instant) -> Span {
        if now.since(self.last_success) < MEMORY { self.slowest } else { Span(0) }
    }

    /// Whether an attempt that has `waited` this long, of the `limit` that its policy allows,
    /// should have had its answer.
    pub(super) fn has_run_out(&self, now: Instant, waited: Span, limit: Span) -> bool {
        let least = Span(limit.0 / 16).clamp(SHORTEST, AMPLE);
        let usual = Span(self.slowest_at(now).0.saturating_mul(2));
        waited >= least.max(usual).min(Span(limit.0 - limit.0 / 10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_that_counts_follows_the_limit_and_recent_answers() {
        let (start, ms) = (Instant::ZERO, Span::from_millis);
        let shortest = |patience: &Patience, at, limit| {
            (0..).find(|&it| patience.has_run_out(start.after(ms(at)), ms(it), limit)).unwrap()
        };
        let mut patience = Patience::new(start);
        let limits = [ms(10), ms(100), ms(1600), Span::FOREVER];
        assert_eq!(limits.map(|limit| shortest(&patience, 0, limit)), [9, 10, 100, 250]);
        patience.learn(start, ms(300));
        assert_eq!(limits.map(|limit| shortest(&patience, 0, limit)), [9, 90, 600, 600]);
        assert_eq!(shortest(&patience, 60_000, ms(1600)), 100);
        (0..200).for_each(|_| patience.learn(start, ms(1)));
        assert_eq!(shortest(&patience, 0, ms(1600)), 100);
    }
}
