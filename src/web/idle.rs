//! Callbacks for the time between tasks and frames.

use std::time::Duration;

use super::records::{Job, Work};
use super::{IdleDeadline, Scheduled, Window};
use crate::extend::Custom;
use crate::{Loop, Outcome};

impl Window {
    /// Calls `callback` when no task is waiting and no frame is due, as `requestIdleCallback` does.
    /// A callback that is added during an idle period waits until that period is over.
    ///
    /// ```
    /// use phaseloop::{Loop, web::Window};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).build()?;
    /// Window::new(lp).request_idle(lp, |lp, deadline| {
    ///     assert_eq!(deadline.time_remaining(lp), Duration::from_millis(50));
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn request_idle<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, IdleDeadline) -> R + 'static,
    ) -> Scheduled {
        self.request_idle_within(lp, Duration::MAX, callback)
    }

    /// Like [`request_idle`](Self::request_idle), but the callback runs after `timeout` even if the
    /// window is not idle.
    #[track_caller]
    pub fn request_idle_within<R: Outcome>(
        self,
        lp: &mut Loop,
        timeout: Duration,
        callback: impl FnOnce(&mut Loop, IdleDeadline) -> R + 'static,
    ) -> Scheduled {
        let call = Box::new(|lp: &mut Loop, deadline| callback(lp, deadline).into_result());
        Scheduled::new(lp, Some(self), Work::Idle { timeout: lp.read_clock() + timeout, call })
    }

    pub(super) fn run_idle_callback(self, lp: &mut Loop) {
        let now = lp.read_clock();
        let Some(state) = self.state(lp) else { return };
        let Some((id, deadline)) = state.idling.pop(now, state.rendering.due()) else { return };
        call(lp, id, deadline);
        if let Some(state) = self.state(lp) {
            state.idling.end_period_if_unused();
        }
    }

    pub(super) fn run_overdue_idle_callbacks(self, lp: &mut Loop) {
        let now = lp.now();
        let Some(state) = self.state(lp) else { return };
        for id in state.idling.overdue(now) {
            if !lp.is_leaving()
                && !id.is_closed(lp)
                && let Some(state) = self.state(lp)
            {
                state.idling.forget(id);
                call(lp, id, IdleDeadline { end: None });
            }
        }
    }
}

fn call(lp: &mut Loop, job: Custom<Job>, deadline: IdleDeadline) {
    Scheduled(job).run(lp, |lp, work| match work {
        Work::Idle { call, .. } => call(lp, deadline),
        _ => unreachable!("only idle callbacks are put in this queue"),
    });
}
