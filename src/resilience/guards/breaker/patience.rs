//! Telling a dependency that hangs from a caller that is in a hurry.

use std::mem;

use crate::time::{Instant, Span};

/// A shorter wait shows nothing, since a busy machine can be the cause.
const SHORTEST: Span = Span::from_millis(10);
/// Waits that add up to this are enough, however long the policy would wait.
const AMPLE: Span = Span::from_millis(2_000);
/// Older answers say nothing of how fast the dependency is now.
const MEMORY: Span = Span::from_millis(60_000);

/// How long the dependency has lately taken to succeed, and how long callers have waited in vain.
pub(super) struct Patience {
    /// It shrinks a little with each success, so that one outlier does not stay.
    slowest: Span,
    last_success: Instant,
    /// The sum of the long waits since then, and how many of them have yet to be counted.
    in_vain: (Span, u32),
}

impl Patience {
    pub(super) fn new(now: Instant) -> Self {
        Self { slowest: Span(0), last_success: now, in_vain: (Span(0), 0) }
    }

    #[inline]
    pub(super) fn learn(&mut self, now: Instant, took: Span) {
        let slowest = self.slowest_at(now).0;
        (self.slowest, self.last_success) = (took.max(Span(slowest - slowest / 64)), now);
        self.in_vain = (Span(0), 0);
    }

    fn slowest_at(&self, now: Instant) -> Span {
        if now.since(self.last_success) < MEMORY { self.slowest } else { Span(0) }
    }

    /// An attempt was cut short after it had `waited` this long, of the `limit` that its policy
    /// allows. Tells how many attempts, this one among them, are now known to have timed out.
    pub(super) fn give_up(&mut self, now: Instant, waited: Span, limit: Span) -> u32 {
        if waited >= Span(limit.0 - limit.0 / 10) {
            return 1;
        } else if waited < SHORTEST.max(Span(self.slowest_at(now).0.saturating_mul(2))) {
            return 0;
        }
        let (sum, uncounted) = &mut self.in_vain;
        (*sum, *uncounted) = (Span(sum.0.saturating_add(waited.0)), *uncounted + 1);
        if *sum >= limit.min(AMPLE) { mem::take(uncounted) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_count_once_they_add_up_to_the_limit_with_no_success_between() {
        let (start, ms) = (Instant::ZERO, Span::from_millis);
        let give_up = |patience: &mut Patience, at, waits: &[u64], limit| {
            let counts =
                waits.iter().map(|&it| patience.give_up(start.after(ms(at)), ms(it), limit));
            counts.collect::<Vec<_>>()
        };
        let patience = &mut Patience::new(start);
        assert_eq!(
            give_up(patience, 0, &[90, 9, 40, 40, 40, 9, 40], ms(100)),
            [1, 0, 0, 0, 3, 0, 1]
        );
        patience.learn(start, ms(300));
        assert_eq!(give_up(patience, 0, &[599, 1500, 599, 600], Span::FOREVER), [0, 0, 0, 2]);
        assert_eq!(give_up(patience, 60_000, &[10], Span::FOREVER), [1]);
        (0..300).for_each(|_| patience.learn(start, ms(1)));
        assert_eq!(give_up(patience, 0, &[60, 60], ms(100)), [0, 2]);
    }
}
