//! One-shot callbacks that wait in a window's queues.

use super::records::{Job, Work};
use super::{Priority, Window};
use crate::extend::{Closing, Custom, HandleKind, Role};
use crate::{Failure, Loop, Outcome, handle_verbs};

/// A task is an operation, as an immediate is.
static TASK: HandleKind<Job> = HandleKind::new("task").role(Role::Operation).on_close(withdraw);
/// These close with their scope, as timers do, or an animation would never stop.
static FRAME: HandleKind<Job> = HandleKind::new("frame callback").on_close(withdraw);
static IDLE: HandleKind<Job> = HandleKind::new("idle callback").on_close(withdraw);

/// A task, input event, frame callback or idle callback that has not run yet. Close it to cancel
/// it.
///
/// Its [`Window`] keeps the loop alive for it, so to let the loop exit, call `unref` on the window.
///
/// ```
/// use phaseloop::web::{Priority, Window};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let save = Window::new(lp).post_task(lp, Priority::Background, |_| panic!("it was withdrawn"));
/// save.close(lp);
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scheduled(pub(super) Custom<Job>);

handle_verbs!(Scheduled, 0);

impl Scheduled {
    /// Without an open window, it is closed at once.
    #[track_caller]
    pub(super) fn new(lp: &mut Loop, window: Option<Window>, work: Work) -> Self {
        let window = window.filter(|window| !window.is_closed(lp));
        let (kind, priority, idle_timeout) = match work {
            Work::Task(priority, _) => (&TASK, Some(priority), None),
            Work::Input(_) => (&TASK, Some(Priority::UserBlocking), None),
            Work::Frame(_) => (&FRAME, None, None),
            Work::Idle { timeout, .. } => (&IDLE, None, Some(timeout)),
        };
        let job = kind.open(lp, Job { window: window.map(|window| window.0), work });
        let window = window.filter(|_| !job.is_closed(lp));
        let Some((window, state)) = window.and_then(|it| Some((it, it.state(lp)?))) else {
            job.close(lp);
            return Self(job);
        };
        match (priority, idle_timeout) {
            (Some(priority), _) => state.tasks.push(priority, job),
            (_, Some(timeout)) => state.idling.push(job, timeout),
            _ => drop(state.rendering.callbacks.insert(job)),
        }
        job.unref(lp);
        job.set_active(lp, true);
        window.update(lp);
        Self(job)
    }

    /// Calls back for a job that has left its queue.
    pub(super) fn run(
        self,
        lp: &mut Loop,
        call: impl FnOnce(&mut Loop, Work) -> Result<(), Failure>,
    ) {
        self.0.call(lp, |lp| self.0.take(lp).map_or(Ok(()), |job| call(lp, job.work)));
    }

    pub(super) fn run_task(self, lp: &mut Loop) {
        if let Some(Job { work: Work::Input(deliver), .. }) = self.0.get_mut(lp)
            && let Some(deliver) = deliver.take()
        {
            let then = Work::Task(Priority::UserBlocking, deliver(lp));
            self.0.get_mut(lp).into_iter().zip([then]).for_each(|(job, then)| job.work = then);
            if lp.is_leaving() {
                return self.close(lp);
            }
        }
        self.run(lp, |lp, work| match work {
            Work::Task(_, call) => call(lp, ()),
            _ => unreachable!("only tasks and inputs are put in task queues"),
        });
    }
}

impl Window {
    /// Queues `callback` behind the tasks of its priority.
    ///
    /// The highest priority goes first. To prevent starvation, a queue that has been skipped eight
    /// times goes next. If two queues have waited equally long, the higher priority wins.
    #[track_caller]
    pub fn post_task<R: Outcome>(
        self,
        lp: &mut Loop,
        priority: Priority,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) -> Scheduled {
        let work = Work::Task(priority, Box::new(|lp, ()| callback(lp).into_result()));
        Scheduled::new(lp, Some(self), work)
    }
}

fn withdraw(lp: &mut Loop, job: Custom<Job>, _: Closing) {
    let Some(window) = job.get(lp).and_then(|job| job.window).map(Window) else { return };
    if let Some(state) = window.state(lp) {
        state.tasks.forget(job);
        state.rendering.callbacks.remove(&job);
        state.idling.forget(job);
    }
    window.update(lp);
}
