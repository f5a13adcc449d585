//! Each guard's ties to the loop: its alarm, and whom it tells of a change.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::named::Named;
use crate::failure::Site;
use crate::resilience::figures::{GuardKind, Snapshot};
use crate::resilience::guards::{
    BreakerConfig, BreakerState, BulkheadConfig, LagMeter, Ledger, Machine, RateLimiterConfig,
    Slots, Verdict,
};
use crate::runtime::{CallResult, Handler, Id, Job, Kind, Loop, Mark};
use crate::time::Instant;

pub(crate) type BreakerGuard = Named<Circuit>;
/// Its waiters are calls, which go on the pending list when they have been given a slot.
pub(crate) type BulkheadGuard = Named<Slots<Id>>;
pub(crate) type LimiterGuard = Named<Ledger>;
pub(crate) type ShedderGuard = Named<LagMeter>;

static BREAKER: Kind = Kind {
    alarm: |lp, id| {
        if let Some(guard) = BreakerGuard::find(lp, id).cloned() {
            guard.state.borrow_mut().machine.wake();
            guard.sync(lp, lp.read_clock());
        }
    },
    close: |lp, id, _| {
        if let Some(guard) = BreakerGuard::find(lp, id).cloned() {
            guard.set_observer(lp, None);
        }
        BreakerGuard::close(lp, id);
    },
    ..BreakerGuard::kind(GuardKind::Breaker)
};
static BULKHEAD: Kind = BulkheadGuard::kind(GuardKind::Bulkhead);
static LIMITER: Kind = LimiterGuard::kind(GuardKind::RateLimiter);
static SHEDDER: Kind = Kind {
    alarm: |lp, id| {
        if let Some(guard) = ShedderGuard::find(lp, id) {
            let next_probe = guard.state.borrow_mut().probe_fired(lp.read_clock());
            lp.set_alarm(id, next_probe);
        }
    },
    ..ShedderGuard::kind(GuardKind::Shedder)
};

/// What [`Breaker::on_change`](crate::resilience::Breaker::on_change) hears.
///
/// ```
/// use phaseloop::resilience::{Breaker, BreakerConfig, StateChange};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::new()?;
/// let (mail, log) = (Breaker::new(lp, "mail", BreakerConfig::new())?, State::new(lp, vec![]));
/// mail.on_change(lp, move |lp, StateChange { from, to, .. }| {
///     lp[log].push(format!("{from} to {to}"));
/// });
/// mail.trip(lp);
/// mail.reset(lp);
/// lp.run()?;
/// assert_eq!(lp[log], ["closed to open", "open to closed"]);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateChange {
    /// The state that it left.
    pub from: BreakerState,
    /// The state that it entered.
    pub to: BreakerState,
    /// When.
    pub at: Instant,
}

type Observer = Handler<Rc<RefCell<dyn FnMut(&mut Loop, StateChange) -> CallResult>>>;

pub(crate) struct Circuit {
    pub(crate) machine: Machine,
    /// The machine's state and due time, as the observer and the alarm have them.
    known: (BreakerState, Instant),
    observer: Option<Observer>,
    /// The policy that made it, in whose scope the observer runs.
    pub(crate) policy: Option<Id>,
}

impl BreakerGuard {
    pub(crate) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: BreakerConfig,
    ) -> Rc<Self> {
        let machine = Machine::new(config, lp.read_clock());
        let known = (machine.state, machine.due);
        Self::open(
            lp,
            &BREAKER,
            site,
            name,
            Circuit { machine, known, observer: None, policy: None },
        )
    }

    #[inline]
    pub(super) fn is_in_sync(&self) -> bool {
        let Circuit { machine, known, .. } = &*self.state.borrow();
        (machine.state, machine.due) == *known
    }

    /// Has the alarm and the observer follow the machine. Call it after each step.
    pub(crate) fn sync(&self, lp: &mut Loop, at: Instant) {
        if self.is_in_sync() {
            return;
        }
        let circuit = &mut *self.state.borrow_mut();
        let Machine { state: to, due, .. } = circuit.machine;
        let (from, _) = mem::replace(&mut circuit.known, (to, due));
        lp.set_alarm(self.id, due);
        if from == to {
            return;
        }
        lp.mark(|lp| {
            let (name, outcome, site) =
                (self.name.clone(), format!("{from} to {to}"), lp.site_of(self.id)?);
            Some(Mark { category: "breaker", name, outcome, site, began: None })
        });
        let Some(Handler { site, call }) = &circuit.observer else { return };
        let (id, call) = (self.id, Rc::clone(call));
        let Some(owner) = lp.owner_of(circuit.policy.unwrap_or(id)) else { return };
        lp.queue_pending_job(Job::new(owner.key, None, site, move |lp: &mut Loop| {
            if lp.is_open(id) {
                call.borrow_mut()(lp, StateChange { from, to, at })
            } else {
                Ok(())
            }
        }));
    }

    pub(crate) fn set_observer(&self, lp: &mut Loop, observer: Option<Observer>) {
        let old = mem::replace(&mut self.state.borrow_mut().observer, observer);
        if let Some(old) = old {
            lp.discard(self.id, old.site, old);
        }
    }

    pub(crate) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        let machine = &mut self.state.borrow_mut().machine;
        figures.state = Some(machine.state);
        figures.window = Some(machine.counts(lp.read_clock()));
    }

    pub(crate) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Breaker);
        self.describe(lp, &mut figures);
        figures
    }
}

impl BulkheadGuard {
    pub(crate) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: BulkheadConfig,
    ) -> Rc<Self> {
        Self::open(lp, &BULKHEAD, site, name, Slots::new(config))
    }

    /// Gives the free slots to those who wait. Call it after each change.
    #[inline]
    pub(crate) fn sync(&self, lp: &mut Loop) {
        let slots = &mut *self.state.borrow_mut();
        while let Some(call) = slots.admit() {
            lp.queue_pending(call);
        }
    }

    #[inline]
    pub(super) fn release(&self, lp: &mut Loop) {
        self.state.borrow_mut().release();
        self.sync(lp);
    }

    pub(crate) fn describe(&self, figures: &mut Snapshot) {
        figures.concurrency_limit = Some(self.state.borrow().limit());
    }

    pub(crate) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Bulkhead);
        self.describe(&mut figures);
        let (in_flight, queued) = self.state.borrow().load();
        Snapshot { in_flight, queued, ..figures }
    }
}

impl LimiterGuard {
    pub(crate) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: RateLimiterConfig,
    ) -> Rc<Self> {
        Self::open(lp, &LIMITER, site, name, Ledger::new(config, lp.read_clock()))
    }

    pub(crate) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        figures.available_permits = Some(self.state.borrow().available(lp.read_clock()));
    }

    pub(crate) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::RateLimiter);
        self.describe(lp, &mut figures);
        figures
    }
}

impl ShedderGuard {
    pub(crate) fn create(lp: &mut Loop, site: Site, name: String, max_lag: Duration) -> Rc<Self> {
        Self::open(lp, &SHEDDER, site, name, LagMeter::new(max_lag))
    }

    /// A loop that is not running cannot be behind.
    fn lag(&self, lp: &Loop, now: Instant) -> Duration {
        lp.phase().map_or(Duration::ZERO, |_| self.state.borrow().lag(now, lp.now()))
    }

    pub(super) fn admit(&self, lp: &mut Loop, now: Instant) -> bool {
        let lag = self.lag(lp, now);
        let meter = &mut *self.state.borrow_mut();
        meter.note_call(now).into_iter().for_each(|probe| lp.set_alarm(self.id, probe));
        match meter.allows(lag) {
            true => self.monitor.admitted.raise(),
            false => self.monitor.refuse(now, Verdict::Rejected),
        }
        meter.allows(lag)
    }

    pub(crate) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        figures.lag = Some(self.lag(lp, lp.read_clock()));
    }

    pub(crate) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Shedder);
        self.describe(lp, &mut figures);
        figures
    }
}
