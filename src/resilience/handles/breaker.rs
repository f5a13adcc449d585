//! Circuit breakers.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;

use super::verbs::{guard_verbs, vet};
use crate::error::Error;
use crate::resilience::call::{BreakerGuard, Plan};
use crate::resilience::guards::Machine;
use crate::resilience::{BreakerConfig, BreakerState, GuardKind, StateChange};
use crate::runtime::{Handler, Id, Loop, Outcome};
use crate::time::Instant;

/// Stops calling a dependency that keeps failing, and tries it again after a wait.
///
/// An error, a timeout, a panic and a dropped [`Done`](crate::resilience::Done) count as failures.
/// Running out of descriptors does not, and neither does a call whose caller is cancelled.
///
/// When a caller's own deadline ends an attempt, or a future drops it, that counts as a timeout only
/// if the answer was overdue. It is overdue after nine tenths of the policy's timeout. Shorter waits
/// all count once they add up to the timeout, or to 2 s, with no success in between. Left out of that
/// sum are waits of under 10 ms, and of under twice the slowest success of the last minute.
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

guard_verbs!(Breaker, BreakerGuard, |it| Rc::new(Plan {
    breaker: Some(Rc::clone(it)),
    ..Plan::default()
}));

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
        if let Some(guard) = BreakerGuard::find(lp, self.id).cloned() {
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
        if let Some(guard) = BreakerGuard::find(lp, self.id).cloned() {
            let now = lp.read_clock();
            step(&mut guard.state.borrow_mut().machine, now);
            guard.sync(lp, now);
        }
    }
}
