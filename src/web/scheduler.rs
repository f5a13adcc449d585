//! What a window runs when the loop comes to it.

use std::panic::Location;

use super::Scheduled;
use super::idling::Idling;
use super::rendering::Rendering;
use super::tasks::{Queue, TaskQueues};
use super::window::{Window, WindowState};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Id, Kind, Loop, Manner, Role};
use crate::sys::Ready;

static WINDOW: Kind = Kind {
    ready: |lp, id| Window { id }.run_one(lp),
    alarm: |lp, id| Window { id }.ring(lp),
    close: |lp, id, manner| Window { id }.begin_close(lp, manner),
    ..Kind::new("window", Role::Plain)
};

impl Window {
    /// Makes a window that draws at most 60 frames a second.
    #[track_caller]
    pub fn new(lp: &mut Loop) -> Self {
        let rendering = Rendering::new(lp.read_clock());
        let state = WindowState {
            tasks: TaskQueues::default(),
            rendering,
            idling: Idling::new(),
            roots: Queue::new(),
        };
        let id = lp.insert(&WINDOW, Location::caller(), state);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        Self { id }
    }

    /// One a turn, so that I/O, timers and frames come between any two.
    fn run_one(self, lp: &mut Loop) {
        let (now, is_open) = (lp.now(), lp.is_open(self.id));
        let Some(WindowState { tasks, rendering, .. }) = self.state(lp) else { return };
        // An alarm rings only after a poll, so a frame that fell due in the last task is still owed.
        let owes_frame = rendering.has_yielded && rendering.due().is_some_and(|due| due <= now);
        if !(is_open && owes_frame) {
            let task = tasks.pop();
            rendering.has_yielded |= task.is_some();
            match task {
                Some(id) => Scheduled { id }.run_task(lp),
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

    fn begin_close(self, lp: &mut Loop, manner: Manner) {
        let Some(state) = self.state(lp) else { return };
        let mut members: Vec<Id> =
            state.rendering.members().chain(state.idling.members()).collect();
        if manner == Manner::Abort {
            let tasks: Vec<Id> = state.tasks.members().collect();
            let still_wanted = |id: &&Id| lp.owner_of(**id).is_some_and(|scope| scope.is_open(lp));
            if let (lost @ 1.., Some(site)) =
                (tasks.iter().filter(still_wanted).count(), lp.site_of(self.id))
            {
                let error = Error::new(ErrorKind::Cancelled, "run", "window");
                lp.report(site, error.detail(format_args!("{lost} tasks were dropped")));
            }
            members.extend(tasks);
        }
        members.into_iter().for_each(|id| lp.close_handle(id, Manner::Abort));
        self.update(lp);
    }
}
