//! Circuit breakers.

mod config;
mod machine;
mod window;

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

pub use config::BreakerConfig;
use machine::Machine;
pub(super) use machine::Permit;
pub use window::WindowCounts;

use super::guard::{Guard, guard_verbs, vet};
use super::monitor::Verdict;
use super::policy::Plan;
use super::{GuardKind, Snapshot};
use crate::error::Error;
use crate::failure::Site;
use crate::runtime::{CallResult, Handler, Id, Job, Kind, Loop, Outcome, Role};
use crate::time::Instant;

static BREAKER: Kind = Kind {
    alarm: |lp, id| Breaker { id }.steer(lp, |machine, _| machine.wake()),
    close: |lp, id, _| {
        if let Some(guard) = lp.object::<Rc<BreakerGuard>>(id).cloned() {
            guard.set_observer(lp, None);
        }
        lp.retire(id);
    },
    describe: BreakerGuard::tell_name,
    ..Kind::new(GuardKind::Breaker.name(), Role::Service)
};

/// Stops calling a dependency that keeps failing, and tries it again after a wait.
///
/// An error, a timeout, a panic and a dropped [`Done`](super::Done) count as failures. A call that
/// its caller cancels, or that an inherited deadline ends, counts as nothing.
///
/// ```
/// use phaseloop::resilience::{Breaker, BreakerConfig, BreakerState, Done};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let mail = Breaker::new(lp, "mail", BreakerConfig::new().consecutive_failures(2))?;
/// mail.on_change(lp, |_, change| println!("mail is now {}", change.to));
/// for _ in 0..2 {
///     mail.attempt(|lp, done: Done<(), _>| done.finish(lp, Err("refused"))).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// assert_eq!(mail.state(lp), Some(BreakerState::Open));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Breaker {
    pub(super) id: Id,
}

/// What a [`Breaker`] does with calls.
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

/// What [`Breaker::on_change`] hears.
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

pub(super) type BreakerGuard = Guard<Circuit>;

pub(super) struct Circuit {
    machine: Machine,
    observer: Option<Observer>,
    /// The policy that made it, in whose scope the observer runs.
    pub(super) policy: Option<Id>,
}

guard_verbs!(Breaker, BreakerGuard, |it| Rc::new(Plan { breaker: Some(it), ..Plan::default() }));

impl Breaker {
    /// Makes a breaker in the closed state.
    ///
    /// # Errors
    /// If `name` is empty or a setting makes no sense; the error names it.
    #[track_caller]
    pub fn new(
        lp: &mut Loop,
        name: impl Into<String>,
        config: BreakerConfig,
    ) -> Result<Self, Error> {
        let name = name.into();
        vet(GuardKind::Breaker, &name, config.check())?;
        Ok(Self { id: BreakerGuard::create(lp, Location::caller(), name, config).id })
    }

    /// Its state, unless the handle is closed.
    pub fn state(self, lp: &Loop) -> Option<BreakerState> {
        BreakerGuard::find(lp, self.id).map(|guard| guard.state.borrow().machine.state)
    }

    /// Calls `callback` in the pending phase after each change of state, in order.
    #[track_caller]
    pub fn on_change<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, StateChange) -> R + 'static,
    ) {
        if let Some(guard) = BreakerGuard::find(lp, self.id) {
            let call = move |lp: &mut Loop, change| callback(lp, change).into_result();
            guard.set_observer(lp, Some(Handler::new(Rc::new(RefCell::new(call)))));
        }
    }

    /// Opens it now, for its usual wait. If it is open already, the wait stays as it is.
    pub fn trip(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::Open);
    }

    /// Rejects every call until told otherwise.
    pub fn force_open(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::ForcedOpen);
    }

    /// Admits every call, and keeps no window, until told otherwise.
    pub fn disable(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::Disabled);
    }

    /// Admits every call and keeps the window, until told otherwise: a way to try out settings.
    pub fn metrics_only(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::MetricsOnly);
    }

    /// Enters [`BreakerState::Closed`] with an empty window, from any state.
    pub fn reset(self, lp: &mut Loop) {
        self.steer(lp, |machine, now| machine.enter(BreakerState::Closed, now));
    }

    fn switch(self, lp: &mut Loop, state: BreakerState) {
        if self.state(lp) != Some(state) {
            self.steer(lp, |machine, now| machine.enter(state, now));
        }
    }

    fn steer(self, lp: &mut Loop, step: impl FnOnce(&mut Machine, Instant)) {
        if let Some(guard) = BreakerGuard::find(lp, self.id) {
            let now = lp.read_clock();
            guard.drive(lp, now, |machine| step(machine, now));
        }
    }
}

impl BreakerGuard {
    pub(super) fn create(
        lp: &mut Loop,
        site: Site,
        name: String,
        config: BreakerConfig,
    ) -> Rc<Self> {
        let machine = Machine::new(config, lp.read_clock());
        Self::open(lp, &BREAKER, site, name, Circuit { machine, observer: None, policy: None })
    }

    pub(super) fn acquire(&self, lp: &mut Loop, now: Instant) -> Option<Permit> {
        let permit = self.drive(lp, now, |machine| machine.acquire(now));
        match permit {
            Some(_) => self.monitor.admitted.raise(),
            None => self.monitor.refuse(now, Verdict::CircuitOpen),
        }
        permit
    }

    /// Lets the permit's holder start. It must ask again if the state has changed while it waited.
    pub(super) fn start(&self, lp: &mut Loop, now: Instant, mut permit: Permit) -> Option<Permit> {
        if !self.state.borrow().machine.honours(permit) {
            self.monitor.admitted.lower();
            permit = self.acquire(lp, now)?;
        }
        self.drive(lp, now, |machine| machine.attempt_starts(now));
        Some(permit)
    }

    pub(super) fn finish(
        &self,
        lp: &mut Loop,
        now: Instant,
        permit: Permit,
        verdict: Verdict,
        took: Duration,
    ) {
        self.monitor.end(now, verdict, took);
        self.drive(lp, now, |machine| machine.finish(now, permit, verdict, took));
    }

    /// Every step goes through here, so that the timer and the observer follow the machine.
    #[inline]
    fn drive<T>(&self, lp: &mut Loop, now: Instant, step: impl FnOnce(&mut Machine) -> T) -> T {
        let circuit = &mut *self.state.borrow_mut();
        let (from, was_due) = (circuit.machine.state, circuit.machine.due);
        let outcome = step(&mut circuit.machine);
        if circuit.machine.due != was_due {
            lp.set_alarm(self.id, circuit.machine.due);
        }
        if circuit.machine.state != from {
            self.announce(lp, circuit, StateChange { from, to: circuit.machine.state, at: now });
        }
        outcome
    }

    #[cold]
    fn announce(&self, lp: &mut Loop, circuit: &Circuit, change: StateChange) {
        lp.mark(|lp| self.mark_change(lp, change));
        let Some(Handler { site, call }) = &circuit.observer else { return };
        let (id, call) = (self.id, Rc::clone(call));
        let Some(owner) = lp.owner_of(circuit.policy.unwrap_or(id)) else { return };
        lp.queue_pending_job(Job::new(owner.key, None, site, move |lp: &mut Loop| {
            if lp.is_open(id) { call.borrow_mut()(lp, change) } else { Ok(()) }
        }));
    }

    fn set_observer(&self, lp: &mut Loop, observer: Option<Observer>) {
        let old = std::mem::replace(&mut self.state.borrow_mut().observer, observer);
        if let Some(old) = old {
            lp.discard(self.id, old.site, old);
        }
    }

    pub(super) fn describe(&self, lp: &Loop, figures: &mut Snapshot) {
        let machine = &mut self.state.borrow_mut().machine;
        figures.state = Some(machine.state);
        figures.window = Some(machine.counts(lp.read_clock()));
    }

    pub(super) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Breaker);
        self.describe(lp, &mut figures);
        figures
    }
}
