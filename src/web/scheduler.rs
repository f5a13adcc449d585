//! What a window runs when the loop comes to it.

use std::mem;

use super::Scheduled;
use super::idling::Idling;
use super::records::WindowState;
use super::rendering::Rendering;
use super::tasks::TaskQueues;
use super::window::Window;
use crate::extend::{Closing, HandleKind};
use crate::{Error, ErrorKind, Failure, Loop};

static WINDOW: HandleKind<WindowState> = HandleKind::new("window")
    .on_ready(|lp, it| Window(it).run_one(lp))
    .on_alarm(|lp, it| Window(it).ring(lp))
    .on_close(|lp, it, closing| Window(it).begin_close(lp, closing));

impl Window {
    /// Makes a window that draws at most 60 frames a second.
    #[track_caller]
    pub fn new(lp: &mut Loop) -> Self {
        let state = WindowState {
            tasks: TaskQueues::new(),
            rendering: Rendering::new(lp.read_clock()),
            idling: Idling::new(),
            hooks: [].into(),
            roots: [].into(),
        };
        Self(WINDOW.open(lp, state))
    }

    /// One a turn, so that I/O, timers and frames come between any two.
    fn run_one(self, lp: &mut Loop) {
        let (now, is_open) = (lp.now(), !self.is_closed(lp));
        let Some(WindowState { tasks, rendering, .. }) = self.state(lp) else { return };
        // An alarm rings only after a poll, so a frame that fell due in the last task is still owed.
        let owes_frame = rendering.has_yielded && rendering.due().is_some_and(|due| due <= now);
        if !(is_open && owes_frame) {
            let task = tasks.pop();
            rendering.has_yielded |= task.is_some();
            match task {
                Some(task) => Scheduled(task).run_task(lp),
                None => self.run_idle_callback(lp),
            }
        }
        self.update(lp);
    }

    fn ring(self, lp: &mut Loop) {
        self.render_if_due(lp);
        self.run_overdue_idle_callbacks(lp);
        self.update(lp);
    }

    fn begin_close(self, lp: &mut Loop, closing: Closing) {
        let Some(state) = self.state(lp) else { return };
        let hooks = mem::take(&mut state.hooks).into_values().flatten();
        let mut jobs = Vec::from_iter(state.rendering.callbacks.iter().copied());
        jobs.extend(state.idling.members());
        if closing == Closing::Aborted {
            let tasks = Vec::from_iter(state.tasks.members());
            let owners = tasks.iter().filter_map(|task| task.scope(lp));
            let lost = owners.filter(|scope| scope.is_open(lp)).count();
            if let (1.., Some(made)) = (lost, self.0.location(lp)) {
                let error = Error::new(ErrorKind::Cancelled, "run", "window");
                lp.report(Failure::at(made, error.detail(format!("{lost} tasks were dropped"))));
            }
            jobs.extend(tasks);
        }
        hooks.for_each(|hook| hook.close(lp));
        jobs.into_iter().for_each(|job| job.close(lp));
        self.0.linger(lp);
        self.update(lp);
    }
}
