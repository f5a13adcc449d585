//! A bulkhead's slots, and the queue for them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::checks::{Flaw, require};
use super::verdict::Verdict;
use crate::time::{Instant, Span};

/// The size of a [`Bulkhead`](crate::resilience::Bulkhead) and of its queue. A bare number converts to one without a queue.
///
/// ```
/// use phaseloop::resilience::{Bulkhead, BulkheadConfig, Done};
/// use std::time::Duration;
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let config = BulkheadConfig::new(2).queue(3, Duration::from_secs(1));
/// let database = Bulkhead::new(lp, "database", config)?;
/// for _ in 0..6 {
///     database.attempt(|lp, done: Done<(), ()>| done.finish(lp, Ok(()))).start(lp, |_, _| {});
/// }
/// let figures = database.snapshot(lp).unwrap();
/// assert_eq!((figures.in_flight, figures.queued, figures.total.rejections), (2, 3, 1));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BulkheadConfig {
    limit: usize,
    queue: Option<(usize, Duration)>,
    adaptive: Option<Adaptive>,
}

impl From<usize> for BulkheadConfig {
    fn from(limit: usize) -> Self {
        Self::new(limit)
    }
}

impl BulkheadConfig {
    /// At most `limit` attempts at once. Any more are rejected.
    pub fn new(limit: usize) -> Self {
        Self { limit, queue: None, adaptive: None }
    }

    /// Lets up to `length` more wait for a slot, first come first served, each for `max_wait`.
    pub fn queue(mut self, length: usize, max_wait: Duration) -> Self {
        self.queue = Some((length, max_wait));
        self
    }

    /// Lets the limit move within `range`, to keep attempts faster than `target`.
    ///
    /// An attempt that is slower, or times out, cuts the limit by a quarter; those that were
    /// running beside it do not cut it again. While at least half the slots are in use, each
    /// limit's worth of fast successes adds one.
    pub fn adaptive(mut self, range: RangeInclusive<usize>, target: Duration) -> Self {
        self.adaptive = Some(Adaptive { range, target, last_cut: None, fast_successes: 0 });
        self
    }

    pub(crate) fn check(&self) -> Result<(), Flaw> {
        require(self.limit > 0, "bulkhead limit must be at least 1")?;
        if let Some((length, max_wait)) = self.queue {
            require(length > 0, "queue needs a length of at least 1")?;
            require(!max_wait.is_zero(), "queue needs a max_wait above zero")?;
        }
        if let Some(Adaptive { range, target, .. }) = &self.adaptive {
            require(*range.start() > 0, "adaptive needs a range that begins at 1 or more")?;
            require(range.contains(&self.limit), "adaptive needs a range that holds the limit")?;
            require(!target.is_zero(), "adaptive needs a target above zero")?;
        }
        Ok(())
    }
}

/// Additive increase and multiplicative decrease, as in TCP.
#[derive(Clone, Debug)]
struct Adaptive {
    range: RangeInclusive<usize>,
    target: Duration,
    last_cut: Option<Instant>,
    fast_successes: usize,
}

impl Adaptive {
    fn next_limit(
        &mut self,
        limit: usize,
        in_use: usize,
        now: Instant,
        verdict: Verdict,
        took: Span,
    ) -> usize {
        let took = Duration::from(took);
        if verdict == Verdict::TimedOut || took > self.target {
            if self.last_cut.is_none_or(|cut| now - took >= cut) {
                (self.last_cut, self.fast_successes) = (Some(now), 0);
                return self.clamp(limit - limit.div_ceil(4));
            }
        } else if verdict == Verdict::Success && in_use >= limit.div_ceil(2) {
            self.fast_successes += 1;
            if self.fast_successes >= limit {
                self.fast_successes = 0;
                return self.clamp(limit + 1);
            }
        }
        limit
    }

    fn clamp(&self, limit: usize) -> usize {
        limit.clamp(*self.range.start(), *self.range.end())
    }
}

/// A place in the queue. Once it is no longer there, its holder has a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    Slot,
    Queued { ticket: Ticket, until: Instant },
    Full,
}

/// After any change, its owner [admits](Self::admit) waiters for as long as there are any.
pub(crate) struct Slots<Waiter> {
    config: BulkheadConfig,
    in_use: usize,
    waiters: BTreeMap<Ticket, Waiter>,
    tickets_issued: u64,
}

impl<Waiter> Slots<Waiter> {
    pub(crate) fn new(config: BulkheadConfig) -> Self {
        Self { config, in_use: 0, waiters: BTreeMap::new(), tickets_issued: 0 }
    }

    #[inline]
    pub(crate) fn enter(&mut self, now: Instant, waiter: Option<Waiter>) -> Admission {
        if self.in_use < self.config.limit && self.waiters.is_empty() {
            self.in_use += 1;
            return Admission::Slot;
        }
        match (waiter, self.config.queue) {
            (Some(waiter), Some((length, max_wait))) if self.waiters.len() < length => {
                self.tickets_issued += 1;
                let ticket = Ticket(self.tickets_issued);
                self.waiters.insert(ticket, waiter);
                Admission::Queued { ticket, until: now + max_wait }
            }
            _ => Admission::Full,
        }
    }

    /// Gives a free slot to the first in the queue.
    #[inline]
    pub(crate) fn admit(&mut self) -> Option<Waiter> {
        if self.waiters.is_empty() || self.in_use >= self.config.limit {
            return None;
        }
        self.in_use += 1;
        self.waiters.pop_first().map(|(_, waiter)| waiter)
    }

    pub(crate) fn is_queued(&self, ticket: Ticket) -> bool {
        self.waiters.contains_key(&ticket)
    }

    /// Leaves the queue. Returns `false` if it is too late, because a slot has been given.
    pub(crate) fn withdraw(&mut self, ticket: Ticket) -> bool {
        self.waiters.remove(&ticket).is_some()
    }

    /// Takes note of how a slot was used. It stays taken until [`Self::release`].
    #[inline]
    pub(crate) fn learn(&mut self, now: Instant, verdict: Verdict, took: Span) {
        let Self { config, in_use, .. } = self;
        if let Some(adaptive) = &mut config.adaptive {
            config.limit = adaptive.next_limit(config.limit, *in_use, now, verdict, took);
        }
    }

    /// Gives the number of waiters.
    #[inline]
    pub(crate) fn release(&mut self) -> usize {
        self.in_use -= 1;
        self.waiters.len()
    }

    pub(crate) fn resize(&mut self, limit: usize) {
        self.config.limit = self.config.adaptive.as_ref().map_or(limit, |it| it.clamp(limit));
    }

    pub(crate) fn limit(&self) -> usize {
        self.config.limit
    }

    /// The slots that are in use, and the waiters.
    pub(crate) fn load(&self) -> (usize, usize) {
        (self.in_use, self.waiters.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_slot_goes_to_the_first_waiter_and_not_to_a_newcomer() {
        let config = BulkheadConfig::new(1).queue(3, Duration::from_secs(1));
        let (mut slots, now) = (Slots::new(config), Instant::ZERO);
        assert_eq!(slots.enter(now, Some("running")), Admission::Slot);
        let Admission::Queued { ticket, .. } = slots.enter(now, Some("gone")) else { panic!() };
        slots.enter(now, Some("first"));
        assert!(slots.withdraw(ticket) && slots.admit().is_none());
        slots.release();
        assert_eq!(slots.enter(now, None), Admission::Full);
        assert_eq!([slots.admit(), slots.admit()], [Some("first"), None]);
    }
}
