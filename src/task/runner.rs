//! Polling a future, and deciding when.

use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::handle::{Shared, Task};
use super::reads::Reads;
use super::signal::Signal;
use crate::failure::{Failure, Site};
use crate::runtime::{
    Activity, Bond, CallResult, Fall, Id, Kind, Lane, Loop, Manner, Object, Outcome, Role, Scope,
    ScopeKey, Status,
};
use crate::stream::Stream;
use crate::sys::{self, Ready};

/// A future's share of one turn, so that two which keep waking each other starve nothing.
const POLLS_PER_TURN: u32 = 1024;

static FUTURE: Kind = Kind {
    flush: queue_if_woken,
    ready,
    close,
    catch: |lp, id, fall, failure| match fall {
        Fall::In(_) => pass_on(lp, id, failure),
        Fall::Below(_) => Some(failure),
    },
    ..Kind::new("future", Role::Future)
};

/// Hears of a future's failure in place of the error hook, unless it gives the failure back.
pub(super) type Catch = Box<dyn FnOnce(&mut Loop, Failure) -> Option<Failure>>;

struct Runner {
    /// `None` while it is being polled.
    future: Option<Pin<Box<dyn Future<Output = CallResult>>>>,
    shared: Rc<Shared>,
    catch: Option<Catch>,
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

impl Loop {
    /// Runs a future in a new child of the current scope, and returns that scope.
    ///
    /// The future is polled as a microtask, and keeps the loop alive. When it is done, its scope
    /// finishes; a panic or an `Err` fails it. It goes on when the current scope finishes, unless
    /// it is [unreferenced](Scope::unref), and is dropped if either scope is ended or cancelled.
    /// See [`Task`] for what it can await.
    ///
    /// The streams that the future opens stay open until it returns. A long-running future should
    /// close each one, or do that step in [`Task::spawn`] or [`Task::call`], which have their own
    /// scopes.
    ///
    /// # Streams of other scopes
    ///
    /// A future often reads a stream that it does not own, such as its client's connection. When the
    /// last future that read such a stream stops, and nothing else reads the stream or has set
    /// [`on_end`](crate::Stream::on_end), this happens to the stream:
    ///
    /// | Stream | The future finished | It failed or timed out | It was cancelled |
    /// |---|---|---|---|
    /// | Any stream whose input has ended | Closes | Is reset | Is reset |
    /// | An accepted connection whose input has not ended | Closes once no reply is pending | Is reset | Stays open |
    /// | Any other | Stays open | Stays open | Stays open |
    ///
    /// The second row also applies to a future in a client's scope that never reads, provided that it
    /// failed or wrote to the client, and that the scope has no other work. If such a future finishes,
    /// an `on_close` callback or an `on_stop` or `on_exit` hook on the client's scope keeps the
    /// connection open, since the program may be keeping it in a list to write to.
    ///
    /// If the future returns an error that only says that its own client has left, nothing is
    /// reported.
    ///
    /// # Example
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
        self.spawn_at(Location::caller(), body, None)
    }

    pub(super) fn spawn_at<R: Outcome>(
        &mut self,
        site: Site,
        body: impl AsyncFnOnce(&Task) -> R + 'static,
        catch: Option<Catch>,
    ) -> Scope {
        let client = self.registry.scopes.connection(self.current());
        let client = client.map(|id| (Stream { id }, false));
        let scope = self.add_scope(self.current(), site, Bond::Future);
        let lp = &mut self.enter(scope.key);
        let id = lp.insert(&FUTURE, site, ());
        lp.registry.scopes.set_keeper(scope.key, Some(id));
        let shared = Rc::new(Shared {
            scope,
            signal: Arc::new(Signal::new(lp, id)),
            is_due_again: false.into(),
            reads: Reads { client, ..Reads::default() }.into(),
            kept: Default::default(),
            last_origin: Default::default(),
        });
        let task = Task(Rc::clone(&shared));
        let future = Box::pin(async move {
            body(&task).await.into_result().map_err(|failure| match task.0.last_origin.get() {
                Some(origin) => origin.explain(failure),
                None => failure,
            })
        });
        let (stage, turn) = (Stage::Asleep, lp.turn());
        let runner = Runner { future: Some(future), shared, catch, stage, turn, polls: 0 };
        lp.swap_object(id, Object::Boxed(Box::new(runner)));
        lp.set_activity(id, Activity::Active);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        queue_if_woken(lp, id);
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
        let Some(future) = future_in(lp, key) else { return };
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

/// Tells the future that is being polled that it has accepted `conn`.
pub(super) fn note_accepted(lp: &mut Loop, conn: Stream) {
    let runner = future_in(lp, lp.current()).and_then(|id| runner(lp, id));
    runner.into_iter().for_each(|runner| runner.shared.reads.borrow_mut().accepted = Some(conn));
}

fn future_in(lp: &Loop, scope: ScopeKey) -> Option<Id> {
    let is_future = |&id: &Id| lp.registry.get(id).is_some_and(|it| it.kind.role == Role::Future);
    lp.registry.scopes[scope].keeper.filter(is_future)
}

fn queue_if_woken(lp: &mut Loop, id: Id) {
    let Some(runner) = runner(lp, id) else { return };
    if runner.stage == Stage::Asleep && runner.shared.signal.is_woken() {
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

/// Polls, for as long as what the future does to the loop gives it what it awaits.
fn advance(lp: &mut Loop, id: Id) -> CallResult {
    let turn = lp.turn();
    // A failure takes effect only when this callback has ended.
    while !lp.is_failing()
        && let Some(state) = runner(lp, id)
    {
        if state.turn != turn {
            (state.turn, state.polls) = (turn, 0);
        }
        if state.polls == POLLS_PER_TURN {
            state.shared.signal.raise();
            defer(lp, id);
            break;
        }
        state.polls += 1;
        let Some(mut future) = state.future.take() else { break };
        let shared = Rc::clone(&state.shared);
        shared.signal.reset();
        let waker = Waker::from(Arc::clone(&shared.signal));
        let polled = sys::lend(lp, || future.as_mut().poll(&mut Context::from_waker(&waker)));
        if let Poll::Ready(result) = polled {
            return conclude(lp, id, &shared, result);
        }
        let Some(state) = runner(lp, id) else { break };
        state.future = Some(future);
        let is_due_again = shared.is_due_again.take();
        if shared.signal.is_woken() {
            defer(lp, id);
            break;
        } else if !is_due_again {
            set_stage(lp, id, Stage::Asleep);
            break;
        }
    }
    Ok(())
}

fn conclude(lp: &mut Loop, id: Id, shared: &Shared, result: CallResult) -> CallResult {
    let manner = match result {
        Ok(()) => {
            let heir = shared.scope.parent(lp).unwrap_or(shared.scope);
            shared.take_kept(shared.scope).into_iter().for_each(|handover| handover(lp, heir));
            Manner::Graceful
        }
        Err(failure) if shared.reads.borrow().is_hang_up(lp, &failure) => {
            pass_on(lp, id, failure);
            // It may have been relaying the client's input.
            Manner::Cut
        }
        Err(failure) => return Err(failure),
    };
    lp.close_handle(id, Manner::Graceful);
    shared.scope.finish_as(lp, manner);
    Ok(())
}

fn pass_on(lp: &mut Loop, id: Id, failure: Failure) -> Option<Failure> {
    match runner(lp, id).and_then(|runner| runner.catch.take()) {
        Some(catch) => catch(lp, failure),
        None => Some(failure),
    }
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
    let reads = runner(lp, id).map(|runner| runner.shared.reads.take());
    lp.owner_of(id).zip(reads).into_iter().for_each(|(scope, reads)| reads.release(lp, scope));
    lp.retire(id);
}
