//! The window: what it holds, and when the loop must come to it.

use std::mem;

use super::records::WindowState;
use crate::extend::Custom;
use crate::{Loop, handle_verbs};

/// A browser's scheduler: task queues, frames and idle time.
///
/// A window runs one task or idle callback in each poll phase. It keeps the loop alive only while
/// it has something to run.
///
/// Frames run in the timer phase, at the next multiple of the frame interval, and only if something
/// has asked for one. A frame that becomes due during a task runs before the next task. After a
/// slow frame, the frames that were missed are skipped.
///
/// Closing a window drops its frame callbacks, idle callbacks and hooks. Tasks and input events
/// that are already queued still run, and then the window closes its nodes.
///
/// ```
/// use phaseloop::web::{Priority, Window};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let window = Window::new(lp);
/// let order = State::new(lp, Vec::new());
/// window.request_frame(lp, move |lp, _| lp[order].push("frame"));
/// window.post_task(lp, Priority::Background, move |lp| lp[order].push("save"));
/// window.post_task(lp, Priority::UserBlocking, move |lp| lp[order].push("reply"));
/// lp.run()?;
/// assert_eq!(lp[order], ["reply", "save", "frame"]);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window(pub(super) Custom<WindowState>);

handle_verbs!(Window, 0);

impl Window {
    pub(super) fn state(self, lp: &mut Loop) -> Option<&mut WindowState> {
        self.0.get_mut(lp)
    }

    /// Brings readiness, the alarm and activity in line with the queues. Call it after any change.
    pub(super) fn update(self, lp: &mut Loop) {
        let (now, is_open) = (lp.read_clock(), !self.is_closed(lp));
        let loop_time = lp.phase().map(|_| lp.now());
        let Some(state) = self.state(lp) else { return };
        let has_tasks = !state.tasks.is_empty();
        if !is_open && !has_tasks {
            mem::take(&mut state.roots).into_iter().for_each(|root| root.close(lp));
            return drop(self.0.take(lp));
        }
        let frame = state.rendering.plan(now, loop_time).filter(|_| is_open);
        let idle = state.idling.next_start(now);
        let is_idle_now = idle.is_some_and(|start| start <= now);
        let alarms = [frame, idle.filter(|_| !is_idle_now), state.idling.next_timeout()];
        self.0.set_ready(lp, has_tasks || is_idle_now);
        self.0.set_alarm(lp, alarms.into_iter().flatten().min());
        self.0.set_active(lp, has_tasks || frame.is_some() || idle.is_some());
    }
}
