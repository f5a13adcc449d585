//! One-shot callbacks that wait in a window's queues.

use std::panic::Location;

use super::{Frame, IdleDeadline, Priority, Window};
use crate::runtime::{Activity, CallResult, Id, Kind, Loop, Manner, Outcome, Role, handle_verbs};
use crate::time::Instant;

/// A task is a request, as an immediate is.
static TASK: Kind = Kind { close, ..Kind::new("task", Role::Request) };
/// These close with their scope, as timers do, or an animation would never stop.
static FRAME: Kind = Kind { close, ..Kind::new("frame callback", Role::Plain) };
static IDLE: Kind = Kind { close, ..Kind::new("idle callback", Role::Plain) };

/// A task, an input event, a frame callback or an idle callback that has not run. Closing it
/// withdraws it. It is its [`Window`] that keeps the loop alive, so unreference that.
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
pub struct Scheduled {
    pub(super) id: Id,
}

handle_verbs!(Scheduled);

pub(super) type Call<T> = Box<dyn FnOnce(&mut Loop, T) -> CallResult>;
/// Calls an input's listeners, each as a callback of its own, and gives what is to follow them.
pub(super) type Deliver = Box<dyn FnOnce(&mut Loop) -> Call<()>>;

pub(super) enum Work {
    Task(Priority, Call<()>),
    Input(Option<Deliver>),
    Frame(Call<Frame>),
    Idle { timeout: Instant, call: Call<IdleDeadline> },
}

pub(super) struct Job {
    window: Option<Window>,
    pub(super) work: Work,
}

impl Scheduled {
    /// Without an open window, it is closed at once.
    #[track_caller]
    pub(super) fn new(lp: &mut Loop, window: Option<Window>, work: Work) -> Self {
        let site = Location::caller();
        let window = window.filter(|window| !window.is_closed(lp));
        let (kind, priority, idle_timeout) = match work {
            Work::Task(priority, _) => (&TASK, Some(priority), None),
            Work::Input(_) => (&TASK, Some(Priority::UserBlocking), None),
            Work::Frame(_) => (&FRAME, None, None),
            Work::Idle { timeout, .. } => (&IDLE, None, Some(timeout)),
        };
        let id = lp.insert(kind, site, Job { window, work });
        let Some((window, state)) = window.and_then(|window| Some((window, window.state(lp)?)))
        else {
            lp.free(id);
            return Self { id };
        };
        match (priority, idle_timeout) {
            (Some(priority), _) => state.tasks.push(priority, id),
            (_, Some(timeout)) => state.idling.push(id, timeout),
            _ => state.rendering.push(id),
        }
        lp.set_referenced(id, false);
        lp.set_activity(id, Activity::Active);
        window.update(lp);
        lp.admit(id);
        Self { id }
    }

    pub(super) fn run_task(self, lp: &mut Loop) {
        let deliver = match lp.object_mut(self.id) {
            Some(Job { work: Work::Input(deliver), .. }) => deliver.take(),
            _ => None,
        };
        if let (Some(deliver), Some(site)) = (deliver, lp.site_of(self.id)) {
            let then = deliver(lp);
            let is_wanted = lp.is_open(self.id) && !lp.is_leaving();
            match lp.object_mut::<Job>(self.id).filter(|_| is_wanted) {
                Some(job) => job.work = Work::Task(Priority::UserBlocking, then),
                None => {
                    lp.discard(self.id, site, then);
                    return self.close(lp);
                }
            }
        }
        lp.consume(self.id, |lp, job: Box<Job>| match job.work {
            Work::Task(_, call) => call(lp, ()),
            _ => unreachable!("only tasks and inputs are put in task queues"),
        });
    }
}

impl Window {
    /// Queues `callback` behind the tasks of its priority.
    ///
    /// The highest priority goes first, but a queue that has been passed over eight times is
    /// served next, so none starves.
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

fn close(lp: &mut Loop, id: Id, _: Manner) {
    if let Some(window) = lp.object::<Job>(id).and_then(|job| job.window) {
        if let Some(state) = window.state(lp) {
            state.tasks.forget(id);
            state.rendering.forget(id);
            state.idling.forget(id);
        }
        window.update(lp);
    }
    lp.retire(id);
}
