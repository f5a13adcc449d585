//! Turning calls away while the loop itself is behind.

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::verbs::{guard_verbs, vet};
use crate::error::Error;
use crate::resilience::GuardKind;
use crate::resilience::call::{Plan, ShedderGuard};
use crate::resilience::guards::{Flaw, require};
use crate::runtime::{Id, Loop};

/// Rejects new calls while the loop lags, so that it can catch up on those that it has.
///
/// The lag is how late a timer of its own runs, or how long the loop has been in callbacks since
/// it last looked at the clock, whichever is more. Shedding ends as soon as that timer runs on
/// time. The timer stops a second after the last call.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{CallError, Done, Shedder};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let door = Shedder::new(lp, "front door", Duration::from_millis(50))?;
/// lp.set_immediate(move |lp| {
///     lp.block_for(Duration::from_millis(200));
///     door.attempt(|lp, done: Done<(), String>| done.finish(lp, Ok(())))
///         .start(lp, |_, result| assert!(matches!(result, Err(CallError::Shed))));
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shedder {
    pub(super) id: Id,
}

guard_verbs!(Shedder, ShedderGuard, |it| Rc::new(Plan {
    shedder: Some(Rc::clone(it)),
    ..Plan::default()
}));

impl Shedder {
    /// Makes a shedder that rejects calls while the lag is above `max_lag`.
    ///
    /// # Errors
    /// If `name` is empty or `max_lag` is zero.
    #[track_caller]
    pub fn new(lp: &mut Loop, name: impl Into<String>, max_lag: Duration) -> Result<Self, Error> {
        let name = name.into();
        vet(GuardKind::Shedder, &name, check(max_lag))?;
        Ok(Self { id: ShedderGuard::create(lp, Location::caller(), name, max_lag).id })
    }
}

pub(super) fn check(max_lag: Duration) -> Result<(), Flaw> {
    require(!max_lag.is_zero(), "max_lag must be above zero")
}
