//! The window: what it holds, and when the loop must come to it.

use std::mem;

use super::idling::Idling;
use super::rendering::Rendering;
use super::tasks::{Queue, TaskQueues};
use crate::runtime::{Activity, Id, Loop, Manner, handle_verbs};
use crate::sys::Ready;
use crate::time::Instant;

/// A browser's scheduler: task queues, frames and idle time.
///
/// It runs one task or idle callback in each poll phase, and a frame in the timer phase. It keeps
/// the loop alive only while it has something to run. Closing it drops its frame and idle
/// callbacks and its hooks, and lets the tasks already queued run. Then it closes its nodes.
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
pub struct Window {
    pub(super) id: Id,
}

handle_verbs!(Window);

pub(super) struct WindowState {
    pub(super) tasks: TaskQueues,
    pub(super) rendering: Rendering,
    pub(super) idling: Idling,
    /// The nodes that have no parent.
    pub(super) roots: Queue,
}

impl Window {
    pub(super) fn state(self, lp: &mut Loop) -> Option<&mut WindowState> {
        lp.object_mut(self.id)
    }

    /// Brings readiness, the alarm and activity in line with the queues. Call it after any change.
    pub(super) fn update(self, lp: &mut Loop) {
        let (now, is_open) = (lp.read_clock(), lp.is_open(self.id));
        let loop_time = lp.phase().map(|_| lp.now());
        let Some(state) = self.state(lp) else { return };
        let has_tasks = !state.tasks.is_empty();
        if !is_open && !has_tasks {
            for root in mem::take(&mut state.roots) {
                lp.close_handle(root, Manner::Graceful);
            }
            return lp.retire(self.id);
        }
        let frame = state.rendering.plan(now, loop_time).filter(|_| is_open);
        let idle = state.idling.next_start();
        let is_idle_now = idle.is_some_and(|start| start <= now);
        if has_tasks || is_idle_now {
            lp.mark_ready(self.id, Ready::READ);
        } else {
            lp.clear_ready(self.id, Ready::READ);
        }
        let idle_timeout = self.state(lp).and_then(|state| state.idling.next_timeout());
        let alarms = [frame, idle.filter(|_| !is_idle_now), idle_timeout];
        lp.set_alarm(self.id, alarms.into_iter().flatten().min().unwrap_or(Instant::NEVER));
        let has_work = has_tasks || frame.is_some() || idle.is_some();
        lp.set_activity(self.id, if has_work { Activity::Active } else { Activity::Idle });
    }
}
