//! Limits on how many attempts run at once.

use std::panic::Location;
use std::rc::Rc;

use super::verbs::{guard_verbs, vet};
use crate::error::Error;
use crate::resilience::call::{BulkheadGuard, Plan};
use crate::resilience::{BulkheadConfig, GuardKind};
use crate::runtime::{Id, Loop};

/// Limits how many attempts run at once, so that a slow dependency cannot use up all of a service's
/// capacity.
///
/// An attempt releases its slot as soon as it finishes or is cancelled, even if it still has
/// pending operations. The exception is cancelled work that cannot be interrupted, such as a job
/// that is still running on another thread after its timeout. That work keeps the slot until it
/// really ends.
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

guard_verbs!(Bulkhead, BulkheadGuard, |it| Rc::new(Plan {
    bulkhead: Some(Rc::clone(it)),
    ..Plan::default()
}));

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
        if let Some(guard) = BulkheadGuard::find(lp, self.id).cloned() {
            guard.state.borrow_mut().resize(limit);
            guard.sync(lp);
        }
    }
}
