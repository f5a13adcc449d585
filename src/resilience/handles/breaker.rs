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

/// A circuit breaker. It opens when a dependency keeps failing, and tries the dependency again
/// after a wait. While open, it rejects attempts, including those that were already queued for a
/// rate limiter or a bulkhead.
///
/// An error, a timeout, a panic and a dropped [`Done`](crate::resilience::Done) count as failures.
/// Running out of file descriptors does not count, and neither does a call whose caller is
/// cancelled.
///
/// An attempt can also be cut off by its caller: the caller's own deadline passes, or a future
/// drops a call whose policy has a timeout or a deadline. The dependency may be hanging, or the
/// caller may just be impatient, so the attempt counts as a timeout only if its result was
/// *overdue*:
///
/// - An attempt that ran for at least nine tenths of the policy's time limit is overdue. The time
///   limit is the policy's timeout or its deadline, whichever is shorter.
/// - The breaker adds up the running times of shorter attempts, and resets the sum at each success.
///   When the sum reaches the time limit or 2 s, all those attempts count.
/// - The sum leaves out an attempt that ran for less than 10 ms, or for less than twice as long as
///   the slowest success of the last minute.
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

    /// Rejects every call until you change the state again.
    pub fn force_open(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::ForcedOpen);
    }

    /// Admits every call and records no results in the window, until you change the state again.
    pub fn disable(self, lp: &mut Loop) {
        self.switch(lp, BreakerState::Disabled);
    }

    /// Admits every call and records the results, but never opens, until you change the state
    /// again. Use this to try out settings.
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
