//! Polling a future, and deciding when.

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};

use super::{Shared, Task};
use crate::runtime::{
    Activity, Bell, Bond, CallResult, Id, Kind, Lane, Loop, Manner, Notice, Notices, Object,
    Outcome, Role, Scope, Status,
};
use crate::sys::Ready;

/// A future's share of one turn, so that two which keep waking each other starve nothing.
const POLLS_PER_TURN: u32 = 1024;

static FUTURE: Kind =
    Kind { flush: queue_if_woken, ready, close, ..Kind::new("future", Role::Future) };

struct Runner {
    /// `None` while it is being polled.
    future: Option<Pin<Box<dyn Future<Output = CallResult>>>>,
    shared: Rc<Shared>,
    signal: Arc<Signal>,
    stage: Stage,
    /// The turn of the last poll, and the number of polls in that turn.
    turn: u64,
    polls: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Asleep,
    /// Its microtask is queued or running.
    Awake,
    /// It is woken, and waits for the turn after that of its last poll.
    Deferred,
}

struct Signal {
    is_woken: AtomicBool,
    id: Id,
    loop_thread: ThreadId,
    notices: Notices,
    bell: Bell,
}

impl Signal {
    fn is_woken(&self) -> bool {
        self.is_woken.load(Ordering::Acquire)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_woken.swap(true, Ordering::AcqRel) {
            return;
        }
        if thread::current().id() == self.loop_thread {
            self.notices.post((self.id, Notice::Woken));
        } else {
            self.bell.ring();
        }
    }
}

impl Loop {
    /// Runs a future in a new child of the current scope, and returns that scope.
    ///
    /// The future is polled as a microtask, and keeps the loop alive. When it is done, its scope
    /// finishes; a panic or an `Err` fails it. It goes on when the current scope finishes, unless
    /// it is [unreferenced](Scope::unref), and is dropped if either scope is ended or cancelled.
    /// See [`Task`] for what it can await.
    ///
    /// ```
    /// use phaseloop::{Exit, Loop};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    /// let nap = lp.spawn(async |task| task.sleep(Duration::MAX).await);
    /// nap.on_exit(lp, |_, exit| assert_eq!(exit, Exit::Cancelled));
    /// lp.set_timeout(Duration::from_secs(1), move |lp| nap.cancel(lp));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn spawn<R: Outcome>(&mut self, body: impl AsyncFnOnce(&Task) -> R + 'static) -> Scope {
        let site = Location::caller();
        let scope = self.add_scope(self.current(), site, Bond::Future);
        let shared = Rc::<Shared>::default();
        let task = Task { shared: Rc::clone(&shared) };
        let future = Box::pin(async move { body(&task).await.into_result() });
        scope.enter(self, |lp| {
            let id = lp.insert(&FUTURE, site, ());
            let signal = Arc::new(Signal {
                is_woken: AtomicBool::new(true),
                id,
                loop_thread: thread::current().id(),
                notices: lp.reactor.notices().clone(),
                bell: lp.reactor.bell(id),
            });
            let (stage, turn) = (Stage::Asleep, lp.turn());
            let runner = Runner { future: Some(future), shared, signal, stage, turn, polls: 0 };
            lp.swap_object(id, Object::Boxed(Box::new(runner)));
            lp.set_activity(id, Activity::Active);
            lp.set_interest(id, Ready::READ);
            lp.admit(id);
            queue_if_woken(lp, id);
        });
        scope
    }
}

impl Scope {
    /// Ties the future that was [spawned](Loop::spawn) in this scope to the scope that spawned it:
    /// it is dropped when that finishes, and it does not keep the loop alive or hold up a drain.
    /// For any other scope this does nothing.
    pub fn unref(self, lp: &mut Loop) {
        self.set_referenced(lp, false);
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(self, lp: &mut Loop) {
        self.set_referenced(lp, true);
    }

    fn set_referenced(self, lp: &mut Loop, referenced: bool) {
        let Some(key) = lp.registry.scopes.find(self) else { return };
        let future = lp.registry.members(key).find(|(_, entry)| entry.kind.role == Role::Future);
        let Some((future, _)) = future else { return };
        lp.set_referenced(future, referenced);
        let parent = lp.registry.scopes.parent(key);
        if !referenced && lp.registry.scopes[parent].status == Status::Finished {
            self.finish(lp);
        }
    }
}

fn runner(lp: &mut Loop, id: Id) -> Option<&mut Runner> {
    lp.object_mut(id)
}

fn queue_if_woken(lp: &mut Loop, id: Id) {
    let Some(runner) = runner(lp, id) else { return };
    if runner.stage == Stage::Asleep && runner.signal.is_woken() {
        runner.stage = Stage::Awake;
        lp.queue_in(Lane::Microtasks, Some(id), move |lp| advance(lp, id));
    }
}

/// The poll phase: another thread has woken it, or it was deferred.
fn ready(lp: &mut Loop, id: Id) {
    let turn = lp.turn();
    let Some(runner) = runner(lp, id) else { return };
    if runner.stage == Stage::Deferred {
        if runner.turn == turn {
            return;
        }
        runner.stage = Stage::Asleep;
    }
    lp.clear_ready(id, Ready::READ);
    queue_if_woken(lp, id);
}

/// Polls and runs errands, for as long as the errands themselves give the future what it awaits.
fn advance(lp: &mut Loop, id: Id) -> CallResult {
    let turn = lp.turn();
    while let Some(state) = runner(lp, id) {
        if state.turn != turn {
            (state.turn, state.polls) = (turn, 0);
        }
        if state.polls == POLLS_PER_TURN {
            defer(lp, id);
            break;
        }
        state.polls += 1;
        let Some(mut future) = state.future.take() else { break };
        let (shared, signal) = (Rc::clone(&state.shared), Arc::clone(&state.signal));
        signal.is_woken.swap(false, Ordering::AcqRel);
        let waker = Waker::from(Arc::clone(&signal));
        let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
        let woken_during_poll = signal.is_woken();
        state.future = Some(future);
        let ending = match polled {
            Poll::Ready(Err(failure)) if !shared.is_hang_up(lp, &failure) => return Err(failure),
            // It may have been relaying the client's input.
            Poll::Ready(Err(_)) => Some(Manner::Cut),
            Poll::Ready(Ok(())) => Some(Manner::Graceful),
            Poll::Pending => None,
        };
        for errand in shared.errands.take() {
            if lp.is_open(id) {
                errand(lp)?;
            }
        }
        if let Some(manner) = ending {
            lp.close_handle(id, Manner::Graceful);
            lp.scope().finish_as(lp, manner);
            break;
        }
        if woken_during_poll {
            defer(lp, id);
            break;
        }
        if !signal.is_woken() {
            set_stage(lp, id, Stage::Asleep);
            break;
        }
    }
    Ok(())
}

fn defer(lp: &mut Loop, id: Id) {
    set_stage(lp, id, Stage::Deferred);
    lp.mark_ready(id, Ready::READ);
}

fn set_stage(lp: &mut Loop, id: Id, stage: Stage) {
    if let Some(runner) = runner(lp, id) {
        runner.stage = stage;
    }
}

fn close(lp: &mut Loop, id: Id, _: Manner) {
    let streams = runner(lp, id).map(|runner| runner.shared.reads.take().streams);
    if let (Some(scope), Some(streams)) = (lp.owner_of(id), streams.filter(|s| !s.is_empty())) {
        streams.iter().for_each(|stream| stream.withdraw_pull(lp, scope));
        for stream in streams {
            let release = move |lp: &mut Loop, exit| stream.release_pulled(lp, scope, exit);
            // An accepted connection itself waits for what may still reply, and for nothing later.
            if stream.is_accepted(lp) {
                scope.on_stop(lp, release)
            } else {
                scope.on_exit(lp, release)
            }
        }
    }
    lp.retire(id);
}
