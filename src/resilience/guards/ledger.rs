//! A rate limiter's permits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::checks::{Flaw, require};
use crate::time::Instant;

/// Bounds the search for a gap that fits several permits. One permit fits the first.
const GAPS_TRIED: usize = 16;

/// The rate of a [`RateLimiter`](crate::resilience::RateLimiter), and how long an attempt may wait for it.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, Policy, RateLimiterConfig};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let quota = RateLimiterConfig::new(10, Duration::from_secs(60));
/// let maps = Policy::builder("maps").rate_limiter(quota).build(lp)?;
/// for _ in 0..12 {
///     maps.attempt(|lp, done: Done<(), ()>| done.finish(lp, Ok(()))).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// assert_eq!(maps.snapshot(lp).unwrap().total.rejections, 2);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimiterConfig {
    permits: u32,
    period: Duration,
    max_wait: Duration,
}

impl RateLimiterConfig {
    /// `permits` in each `period`. Those left unused do not carry over.
    pub fn new(permits: u32, period: Duration) -> Self {
        Self { permits, period, max_wait: Duration::ZERO }
    }

    /// Lets an attempt wait this long for a later period; by default it does not wait. This also
    /// bounds the queue, to the permits of the periods that begin within `max_wait`.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = max_wait;
        self
    }

    pub(crate) fn check(&self) -> Result<(), Flaw> {
        require(self.permits > 0, "permits must be at least 1")?;
        require(!self.period.is_zero(), "period must be above zero")
    }
}

/// All permits stand in one numbered line, a period's worth after another. A booking takes the
/// first free stretch that is long enough.
pub(crate) struct Ledger {
    config: RateLimiterConfig,
    created: Instant,
    first_unbooked: u128,
    /// Bookings that were given back while later ones stood: the start of each, by its end.
    /// None touches another, or `first_unbooked`.
    gaps: BTreeMap<u128, u128>,
    /// The first permit of a period, and how many have really been used in it.
    spent: (u128, u128),
}

/// Packed, since every attempt has room for one, and would be aligned and tagged to match.
#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
pub(crate) struct Booking {
    start: u128,
    end: u128,
    /// What it has added to [`Ledger::spent`], which is no permits at first.
    spent: (u128, u128),
}

impl Ledger {
    pub(crate) fn new(config: RateLimiterConfig, created: Instant) -> Self {
        Self { config, created, first_unbooked: 0, gaps: BTreeMap::new(), spent: (0, 0) }
    }

    fn first_of_period(&self, now: Instant) -> u128 {
        let period = (now - self.created).as_nanos() / self.config.period.as_nanos();
        period * u128::from(self.config.permits)
    }

    pub(crate) fn available(&self, now: Instant) -> i64 {
        let current = self.first_of_period(now);
        let given_back: u128 = self.usable_gaps(current).map(|gap| gap.end - gap.start).sum();
        let booked = self.first_unbooked.saturating_sub(current) - given_back;
        i64::from(self.config.permits) - i64::try_from(booked).unwrap_or(i64::MAX)
    }

    /// What is left of the gaps once the permits before `current` have lapsed, earliest first.
    fn usable_gaps(&self, current: u128) -> impl Iterator<Item = Range<u128>> {
        self.gaps.range(current + 1..).map(move |(&end, &start)| start.max(current)..end)
    }

    /// Books permits that can be used before `deadline`, and tells from when.
    pub(crate) fn book(
        &mut self,
        now: Instant,
        count: u32,
        deadline: Instant,
    ) -> Option<(Booking, Instant)> {
        if count == 0 {
            return Some((Booking { start: 0, end: 0, spent: (0, 0) }, now));
        }
        self.book_from(self.first_of_period(now), now, count.into(), deadline)
    }

    /// Uses a booking whose time has come, however long ago, and tells whether this period has room
    /// for it. Asking again in the same period costs nothing more.
    pub(crate) fn spend(&mut self, now: Instant, booking: &mut Booking) -> bool {
        let (current, limit) = (self.first_of_period(now), u128::from(self.config.permits));
        if booking.spent.0 == current && booking.spent.1 > 0 {
            return true;
        }
        // One that spans periods has waited for its earlier permits to lapse.
        let is_on_time = booking.end > current;
        let start = if is_on_time { booking.start.max(current) } else { booking.start };
        let count = (booking.end - start).min(limit);
        let before = if self.spent.0 == current { self.spent.1 } else { 0 };
        let has_room = before + count <= limit;
        if has_room {
            (self.spent, booking.spent) = ((current, before + count), (current, count));
        }
        has_room
    }

    /// Moves a booking that has found no room to a later period, and tells when that begins.
    pub(crate) fn postpone(
        &mut self,
        now: Instant,
        booking: &mut Booking,
        deadline: Instant,
    ) -> Option<Instant> {
        let next = self.first_of_period(now) + u128::from(self.config.permits);
        let (later, from) = self.book_from(next, now, booking.end - booking.start, deadline)?;
        *booking = later;
        Some(from)
    }

    fn book_from(
        &mut self,
        current: u128,
        now: Instant,
        count: u128,
        deadline: Instant,
    ) -> Option<(Booking, Instant)> {
        let gap = self.usable_gaps(current).take(GAPS_TRIED).find(|it| it.end - it.start >= count);
        let start = gap.as_ref().map_or(self.first_unbooked.max(current), |gap| gap.start);
        let end = start + count;
        let period = (end - 1) / u128::from(self.config.permits);
        let offset = u64::try_from(period.checked_mul(self.config.period.as_nanos())?).ok()?;
        let from = now.max(self.created + Duration::from_nanos(offset));
        if from > now && (from - now > self.config.max_wait || from >= deadline) {
            return None;
        }
        match gap {
            Some(gap) if gap.end == end => _ = self.gaps.remove(&gap.end),
            Some(gap) => _ = self.gaps.insert(gap.end, end),
            None => self.first_unbooked = end,
        }
        Some((Booking { start, end, spent: (0, 0) }, from))
    }

    /// Later bookings keep their places, or a period could be booked twice over.
    pub(crate) fn give_back(&mut self, now: Instant, Booking { start, end, spent }: Booking) {
        if spent.0 == self.spent.0 {
            self.spent.1 -= spent.1;
        }
        if start == end {
            return;
        }
        let start = self.gaps.remove(&start).unwrap_or(start);
        match self.gaps.range_mut(end..).next() {
            Some((_, next_start)) if *next_start == end => *next_start = start,
            _ if end == self.first_unbooked => self.first_unbooked = start,
            _ => _ = self.gaps.insert(end, start),
        }
        let current = self.first_of_period(now);
        while let Some(past) = self.gaps.first_entry().filter(|gap| *gap.key() <= current) {
            past.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Waiters wake in order, but late by any amount.
    #[test]
    fn however_late_they_wake_all_start_and_no_period_has_more_than_its_permits() {
        let ms = Duration::from_millis;
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (limit, mut now) = (rng.u32(1..5), Instant::ZERO);
            let config = RateLimiterConfig::new(limit, ms(10)).max_wait(Duration::MAX);
            let mut ledger = Ledger::new(config, now);
            let book = |_| ledger.book(now, 1, Instant::NEVER).unwrap();
            let (mut waiting, mut starts) = ((0..40).map(book).collect::<Vec<_>>(), Vec::new());
            for _ in 0..400 {
                now += ms(rng.u64(1..4) * rng.u64(1..30));
                waiting.sort_by_key(|&(_, from)| from);
                waiting.retain_mut(|(booking, from)| {
                    if *from <= now && ledger.spend(now, booking) {
                        starts.push((now - Instant::ZERO).as_millis() / 10);
                        return false;
                    } else if *from <= now {
                        *from = ledger.postpone(now, booking, Instant::NEVER).unwrap();
                    }
                    true
                });
            }
            assert_eq!(starts.len(), 40, "seed {seed}");
            assert!(starts.chunk_by(u128::eq).all(|it| it.len() <= limit as usize), "seed {seed}");
        }
    }
}
