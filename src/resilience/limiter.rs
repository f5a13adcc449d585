//! Limits on how many attempts start in a period.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::guard::{Flaw, Guard, guard_verbs, require, vet};
use super::monitor::Verdict;
use super::policy::Plan;
use super::{GuardKind, Snapshot};
use crate::error::Error;
use crate::failure::Site;
use crate::runtime::{Id, Kind, Loop, Role};
use crate::time::Instant;

/// Bounds the search for a gap that fits several permits. One permit fits the first.
const GAPS_TRIED: usize = 16;

static LIMITER: Kind = Kind {
    describe: LimiterGuard::tell_name,
    ..Kind::new(GuardKind::RateLimiter.name(), Role::Service)
};

/// The rate of a [`RateLimiter`], and how long an attempt may wait for it.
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

    pub(super) fn check(&self) -> Result<(), Flaw> {
        require(self.permits > 0, "permits must be at least 1")?;
        require(!self.period.is_zero(), "period must be above zero")
    }
}

/// Limits how many attempts start in each period, counted from when it was made.
///
/// An attempt whose turn would come after its longest wait, or its deadline, is rejected at once
/// and costs nothing. Periods are fixed, so twice the limit can pass around the end of one.
///
/// The permits of an attempt that never starts go to the next caller, ahead of those who wait.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Done, RateLimiterConfig, RateLimiter};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (began, second) = (lp.now(), Duration::from_secs(1));
/// let sms = RateLimiter::new(lp, "sms", RateLimiterConfig::new(2, second).max_wait(5 * second))?;
/// for _ in 0..5 {
///     sms.attempt(|lp, done: Done<(), String>| done.finish(lp, Ok(()))).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// assert_eq!(lp.now() - began, 2 * second);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RateLimiter {
    pub(super) id: Id,
}

guard_verbs!(RateLimiter, LimiterGuard, |it| Rc::new(Plan {
    limiter: Some(it),
    ..Plan::default()
}));

impl RateLimiter {
    /// Makes a limiter whose first period begins now.
    ///
    /// # Errors
    /// If `name` is empty or a setting makes no sense; the error names it.
    #[track_caller]
    pub fn new(
        lp: &mut Loop,
        name: impl Into<String>,
        config: RateLimiterConfig,
    ) -> Result<Self, Error> {
        let name = name.into();
        vet(GuardKind::RateLimiter, &name, config.check())?;
        Ok(Self { id: LimiterGuard::create(lp, Location::caller(), name, config).id })
    }
}

/// All permits stand in one numbered line, a period's worth after another. A booking takes the
/// first free stretch that is long enough.
pub(super) struct Ledger {
    config: RateLimiterConfig,
    created: Instant,
    first_unbooked: u128,
    /// Bookings that were given back while later ones stood: the start of each, by its end.
    /// None touches another, or `first_unbooked`.
    gaps: BTreeMap<u128, u128>,
}

#[derive(Clone, Copy)]
pub(super) struct Booking {
    start: u128,
    end: u128,
}

impl Ledger {
    fn first_of_period(&self, now: Instant) -> u128 {
        let period = (now - self.created).as_nanos() / self.config.period.as_nanos();
        period * u128::from(self.config.permits)
    }

    fn available(&self, now: Instant) -> i64 {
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
    fn book(&mut self, now: Instant, count: u32, deadline: Instant) -> Option<(Booking, Instant)> {
        if count == 0 {
            return Some((Booking { start: 0, end: 0 }, now));
        }
        let (current, count) = (self.first_of_period(now), u128::from(count));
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
        Some((Booking { start, end }, from))
    }

    /// Later bookings keep their places, or a period could be booked twice over.
    fn give_back(&mut self, now: Instant, Booking { start, end }: Booking) {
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

pub(super) type LimiterGuard = Guard<Ledger>;

impl LimiterGuard {
    pub(super) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: RateLimiterConfig,
    ) -> Rc<Self> {
        let created = lp.read_clock();
        let ledger = Ledger { config, created, first_unbooked: 0, gaps: BTreeMap::new() };
        Self::open(lp, &LIMITER, site, name, ledger)
    }

    pub(super) fn book(
        &self,
        now: Instant,
        permits: u32,
        deadline: Instant,
    ) -> Option<(Booking, Instant)> {
        let booked = self.state.borrow_mut().book(now, permits, deadline);
        match booked {
            Some(_) => self.monitor.admitted.raise(),
            None => self.monitor.refuse(now, Verdict::Rejected),
        }
        booked
    }

    /// For an attempt that never started.
    pub(super) fn give_back(&self, now: Instant, booking: Booking) {
        self.state.borrow_mut().give_back(now, booking);
    }

    pub(super) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        figures.available_permits = Some(self.state.borrow().available(lp.read_clock()));
    }

    pub(super) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::RateLimiter);
        self.describe(lp, &mut figures);
        figures
    }
}
