//! Limits on how many attempts run at once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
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

static BULKHEAD: Kind = Kind {
    describe: BulkheadGuard::tell_name,
    ..Kind::new(GuardKind::Bulkhead.name(), Role::Service)
};

/// The size of a [`Bulkhead`] and of its queue. A bare number converts to one without a queue.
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

    pub(super) fn check(&self) -> Result<(), Flaw> {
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
        took: Duration,
    ) -> usize {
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

/// Limits how many attempts run at once, so that a slow dependency ties up only so much.
///
/// A slot is free again as soon as its attempt finishes or is cancelled, even if it leaves requests
/// behind. Only a cancelled attempt's work that cannot be stopped, such as a job already running on
/// another thread, holds the slot until that work ends.
///
/// ```
/// use phaseloop::resilience::{Bulkhead, CallError, Done};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let reports = Bulkhead::new(lp, "reports", 1)?;
/// let render = |lp: &mut phaseloop::Loop, done: Done<&str, String>| done.finish(lp, Ok("report"));
/// reports.attempt(render).start(lp, |_, first| assert!(first.is_ok()));
/// reports.attempt(render).start(lp, |_, second| {
///     assert!(matches!(second, Err(CallError::BulkheadFull)));
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bulkhead {
    pub(super) id: Id,
}

guard_verbs!(Bulkhead, BulkheadGuard, |it| Rc::new(Plan { bulkhead: Some(it), ..Plan::default() }));

impl Bulkhead {
    /// Makes a bulkhead from a limit or a [`BulkheadConfig`].
    ///
    /// # Errors
    /// If `name` is empty or a setting makes no sense; the error names it.
    #[track_caller]
    pub fn new(
        lp: &mut Loop,
        name: impl Into<String>,
        config: impl Into<BulkheadConfig>,
    ) -> Result<Self, Error> {
        let (name, config) = (name.into(), config.into());
        vet(GuardKind::Bulkhead, &name, config.check())?;
        Ok(Self { id: BulkheadGuard::create(lp, Location::caller(), name, config).id })
    }

    /// Changes the limit. A higher one admits waiters at once; a lower one stops nothing that is
    /// running, and zero admits nothing more. An adaptive bulkhead keeps within its range.
    pub fn resize(self, lp: &mut Loop, limit: usize) {
        if let Some(guard) = BulkheadGuard::find(lp, self.id) {
            let slots = &mut *guard.state.borrow_mut();
            let adaptive = slots.config.adaptive.as_ref();
            slots.config.limit = adaptive.map_or(limit, |adaptive| adaptive.clamp(limit));
            slots.admit_waiters(lp);
        }
    }
}

pub(super) type BulkheadGuard = Guard<Slots>;

pub(super) struct Slots {
    config: BulkheadConfig,
    in_use: usize,
    /// There are waiters only while no slot is free.
    waiters: BTreeMap<Ticket, Id>,
    tickets_issued: u64,
}

/// A place in the queue. Once it is no longer there, its holder has a slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

pub(super) enum Admission {
    Slot,
    Queued { ticket: Ticket, until: Instant },
    Full,
}

impl Slots {
    fn admit_waiters(&mut self, lp: &mut Loop) {
        while self.in_use < self.config.limit
            && let Some((_, waiter)) = self.waiters.pop_first()
        {
            self.in_use += 1;
            lp.queue_pending(waiter);
        }
    }
}

impl BulkheadGuard {
    pub(super) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: BulkheadConfig,
    ) -> Rc<Self> {
        let slots = Slots { config, in_use: 0, waiters: BTreeMap::new(), tickets_issued: 0 };
        Self::open(lp, &BULKHEAD, site, name, slots)
    }

    /// A `waiter` that is queued goes on the pending list when it has been given a slot.
    pub(super) fn enter(&self, now: Instant, waiter: Option<Id>) -> Admission {
        let slots = &mut *self.state.borrow_mut();
        if slots.in_use < slots.config.limit {
            slots.in_use += 1;
            return Admission::Slot;
        }
        if let (Some(waiter), Some((length, max_wait))) = (waiter, slots.config.queue)
            && slots.waiters.len() < length
        {
            slots.tickets_issued += 1;
            let ticket = Ticket(slots.tickets_issued);
            slots.waiters.insert(ticket, waiter);
            return Admission::Queued { ticket, until: now + max_wait };
        }
        self.monitor.refuse(now, Verdict::Rejected);
        Admission::Full
    }

    /// Leaves the queue. Returns `false` if it is too late, because a slot has been given.
    pub(super) fn withdraw(&self, ticket: Ticket) -> bool {
        self.state.borrow_mut().waiters.remove(&ticket).is_some()
    }

    /// Takes note of how a slot was used. It stays taken until [`Self::release`].
    pub(super) fn learn(&self, now: Instant, verdict: Verdict, took: Duration) {
        self.monitor.record(now, verdict, took);
        let Slots { config, in_use, .. } = &mut *self.state.borrow_mut();
        if let Some(adaptive) = &mut config.adaptive {
            config.limit = adaptive.next_limit(config.limit, *in_use, now, verdict, took);
        }
    }

    pub(super) fn release(&self, lp: &mut Loop) {
        let slots = &mut *self.state.borrow_mut();
        slots.in_use -= 1;
        slots.admit_waiters(lp);
    }

    pub(super) fn describe(&self, figures: &mut Snapshot) {
        figures.concurrency_limit = Some(self.state.borrow().config.limit);
    }

    pub(super) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Bulkhead);
        self.describe(&mut figures);
        let slots = self.state.borrow();
        Snapshot { in_flight: slots.in_use, queued: slots.waiters.len(), ..figures }
    }
}
