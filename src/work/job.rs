//! One piece of work on a pool, as an operation of its scope.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::order::{Claim, Ticket};
use super::workers::Workers;
use crate::data::contained::Contained;
use crate::error::{Error, ErrorKind};
use crate::failure::{Site, panic_message};
use crate::locking::lock;
use crate::runtime::{Activity, CallResult, Exit, Id, Kind, Loop, Manner, Outcome, Role, Sealed};
use crate::sys::Ready;
use crate::time::Instant;

/// How long a job that nobody waits for has to notice that. Then it counts as stuck: its thread is
/// replaced, and it no longer keeps the loop alive.
const TIME_TO_NOTICE: Duration = Duration::from_secs(1);

static JOB: Kind = Kind {
    ready: |lp, id| Job { id }.deliver(lp),
    alarm: |lp, id| Job { id }.time_out(lp),
    close: |lp, id, _| Job { id }.drop_unheard(lp),
    describe: |lp, id, details| {
        let place = Job { id }.get(lp).and_then(|running| running.place.as_ref());
        details.name = place.map(|(workers, _)| workers.name().into());
    },
    ..Kind::new("job", Role::Operation)
};

/// It lives in the root, because stopping that passes over scopes that are cancelled already, and
/// their stuck jobs must not keep it from exiting.
static STUCK_JOB: Kind = Kind {
    close: |lp, id, _| {
        if let Some(&job) = lp.object::<Job>(id) {
            job.forget(lp);
        }
    },
    ..Kind::new("stuck job", Role::Plain)
};

type Answer = Result<Box<dyn Any + Send>, Error>;
type OnAnswer = Contained<Box<dyn FnOnce(&mut Loop, Answer) -> CallResult>>;

/// Work that was submitted to a [`Pool`](super::Pool). It keeps the loop alive until its callback
/// has run.
///
/// A job runs to completion even if its scope finishes or is ended. If the scope fails or is
/// cancelled, the callback is never called: a queued job is dropped, and a running job is asked to
/// stop through its [`Cancellation`].
///
/// A job is *stuck* if it is still running 1 s after it timed out or its callback was dropped. The
/// pool then replaces its thread, and the job no longer keeps the loop alive. Its scope does not
/// exit until the job returns or the root scope stops. A drain waits for a stuck job until the
/// grace period is over.
///
/// ```
/// use phaseloop::{ErrorKind, Loop};
/// use std::{sync::mpsc, time::Duration};
///
/// let lp = &mut Loop::new()?;
/// let (_silent, replies) = mpsc::channel::<String>();
/// let job = lp.offload(
///     move |_| replies.recv(),
///     |_, result| assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut),
/// );
/// job.set_timeout(lp, Duration::from_millis(10));
/// lp.run()?;
/// assert!(!job.is_active(lp));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    id: Id,
}

impl Outcome for Job {}
impl Sealed for Job {}

/// Tells running work that it should stop. A thread cannot be interrupted, so long work should
/// check this regularly. If the work cannot do that, run it in a [child process](crate::process),
/// which can be killed.
///
/// ```
/// use phaseloop::Loop;
/// use std::sync::mpsc;
///
/// let lp = &mut Loop::new()?;
/// let (begins, begun) = mpsc::channel();
/// let job = lp.offload(
///     move |cancellation| {
///         begins.send(()).unwrap();
///         while !cancellation.is_requested() { /* a step of long work */ }
///         "the best so far"
///     },
///     |_, result| assert_eq!(result.unwrap(), "the best so far"),
/// );
/// begun.recv()?;
/// job.cancel(lp);
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Debug, Default)]
pub struct Cancellation(AtomicBool);

impl Cancellation {
    /// Whether the job was cancelled or timed out, or its scope or loop is gone.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
struct Exchange {
    cancellation: Cancellation,
    answer: Mutex<Option<Answer>>,
}

impl Exchange {
    fn answer(&self) -> MutexGuard<'_, Option<Answer>> {
        lock(&self.answer)
    }
}

struct Running {
    exchange: Arc<Exchange>,
    /// `None` if no pool took it.
    place: Option<(Workers, Ticket)>,
    /// `None` once nobody waits for it.
    on_answer: Option<OnAnswer>,
    /// Its [`STUCK_JOB`] entry.
    marker: Option<Id>,
}

impl Running {
    /// Asks the work to stop, and gives it back if it has not started.
    fn interrupt(&self) -> Option<Box<dyn FnOnce() + Send>> {
        self.exchange.cancellation.0.store(true, Ordering::Relaxed);
        self.place.as_ref().and_then(|(workers, ticket)| workers.withdraw(*ticket))
    }

    fn write_off(&self) {
        if let Some((workers, ticket)) = &self.place {
            workers.write_off(*ticket);
        }
    }

    fn error(&self, kind: ErrorKind) -> Error {
        let unplaced = || Error::new(kind, "run", "job");
        self.place.as_ref().map_or_else(unplaced, |(workers, _)| workers.error(kind))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.interrupt();
    }
}

impl Job {
    #[track_caller]
    pub(super) fn start<T: Send + 'static, R: Outcome>(
        lp: &mut Loop,
        workers: Result<Workers, Error>,
        claims: Vec<Claim>,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Self {
        let on_answer: OnAnswer = Contained::new(Box::new(|lp, answer| {
            let unbox =
                |value: Box<dyn Any + Send>| *value.downcast().expect("the work returned a T");
            callback(lp, answer.map(unbox)).into_result()
        }));
        let exchange = Arc::<Exchange>::default();
        let running = Running {
            exchange: Arc::clone(&exchange),
            place: None,
            on_answer: Some(on_answer),
            marker: None,
        };
        let job = Self { id: lp.insert(&JOB, Location::caller(), running) };
        lp.set_activity(job.id, Activity::Busy);
        lp.set_interest(job.id, Ready::READ);
        lp.admit(job.id);
        if !lp.is_open(job.id) {
            return job;
        }
        let place = workers.and_then(|workers| {
            workers.check_room()?;
            let pool = workers.clone();
            let ticket = workers.submit(lp.reactor.bell(job.id), claims, move || {
                let outcome =
                    panic::catch_unwind(AssertUnwindSafe(|| work(&exchange.cancellation)));
                *exchange.answer() = Some(match outcome {
                    Ok(value) => Ok(Box::new(value)),
                    Err(payload) => {
                        Err(pool.error(ErrorKind::Panicked).detail(panic_message(&*payload)))
                    }
                });
            })?;
            Ok((workers, ticket))
        });
        match (place, lp.object_mut::<Running>(job.id)) {
            (Ok(place), Some(running)) => running.place = Some(place),
            (Err(error), _) => job.refuse(lp, error),
            (Ok(_), None) => {}
        }
        job
    }

    /// A job that only reports `error`.
    #[track_caller]
    pub(crate) fn failed<T: Send + 'static, R: Outcome>(
        lp: &mut Loop,
        error: Error,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Self {
        Self::start(lp, Err(error), Vec::new(), |_| unreachable!("no pool has it"), callback)
    }

    /// Cancels the job. If it has not started, its callback gets [`ErrorKind::Cancelled`]. If it is
    /// running, the work is asked to stop through its [`Cancellation`], and the callback gets
    /// whatever the work returns.
    pub fn cancel(self, lp: &mut Loop) {
        let Some(running) = self.get(lp) else { return };
        match running.interrupt() {
            Some(_work) => self.refuse(lp, running.error(ErrorKind::Cancelled)),
            None => lp.note_closing(self.id),
        }
    }

    /// Gives up on the job after `timeout`, whether it is queued or running. The callback gets
    /// [`ErrorKind::TimedOut`] without waiting for the work. Running work is asked to stop through
    /// its [`Cancellation`], and its thread is replaced.
    pub fn set_timeout(self, lp: &mut Loop, timeout: Duration) {
        if self.is_active(lp) {
            lp.set_alarm(self.id, lp.read_clock() + timeout);
        }
    }

    /// Drops its callback, and stops it as the cancellation of its scope would.
    pub(crate) fn abort(self, lp: &mut Loop) {
        lp.close_handle(self.id, Manner::Abort);
    }

    /// Whether its callback is still to come.
    pub fn is_active(self, lp: &Loop) -> bool {
        self.get(lp).is_some_and(|running| running.on_answer.is_some())
    }

    fn get(self, lp: &Loop) -> Option<&Running> {
        lp.object(self.id)
    }

    fn refuse(self, lp: &mut Loop, error: Error) {
        if let Some(running) = lp.object_mut::<Running>(self.id) {
            running.place = None;
            *running.exchange.answer() = Some(Err(error));
            lp.mark_ready(self.id, Ready::READ);
        }
    }

    fn deliver(self, lp: &mut Loop) {
        let (Some(scope), Some(site)) = (lp.owner_of(self.id), lp.site_of(self.id)) else { return };
        let Some(running) = lp.object_mut::<Running>(self.id) else { return };
        let call = running
            .on_answer
            .take()
            .and_then(|on_answer| Some((on_answer, running.exchange.answer().take()?)));
        self.forget(lp);
        if let Some((on_answer, answer)) = call {
            lp.invoke_in(scope, site, |lp| on_answer.into_inner()(lp, answer));
        }
    }

    fn time_out(self, lp: &mut Loop) {
        let (Some(scope), Some(site)) = (lp.owner_of(self.id), lp.site_of(self.id)) else { return };
        let Some(running) = lp.object_mut::<Running>(self.id) else { return };
        running.write_off();
        let Some(on_answer) = running.on_answer.take() else {
            return self.mark_stuck(lp, site);
        };
        let error = running.error(ErrorKind::TimedOut);
        self.abandon(lp);
        lp.invoke_in(scope, site, |lp| on_answer.into_inner()(lp, Err(error)));
    }

    fn mark_stuck(self, lp: &mut Loop, site: Site) {
        lp.set_activity(self.id, Activity::Idle);
        let marker = lp.insert(&STUCK_JOB, site, self);
        if let Some(running) = lp.object_mut::<Running>(self.id) {
            running.marker = Some(marker);
        }
        lp.move_handle(marker, lp.root_scope());
    }

    fn forget(self, lp: &mut Loop) {
        if let Some(marker) = self.get(lp).and_then(|running| running.marker) {
            lp.free(marker);
        }
        lp.retire(self.id);
    }

    fn drop_unheard(self, lp: &mut Loop) {
        let Some(scope) = lp.owner_of(self.id) else { return };
        let is_overdue = scope.stop_reason(lp) == Some(Exit::TimedOut)
            || scope.deadline(lp).unwrap_or(Instant::NEVER) <= lp.now();
        // The program is shutting down, and a stuck thread must not hold that up.
        let is_last_call = lp.root_scope().stop_reason(lp).is_some_and(|exit| exit != Exit::Ended);
        let Some(running) = lp.object_mut::<Running>(self.id) else { return };
        if is_overdue || is_last_call {
            running.write_off();
        }
        let on_answer = running.on_answer.take();
        if on_answer.is_some() {
            lp.dispose_for(self.id, on_answer);
            self.abandon(lp);
        }
        if is_last_call {
            self.forget(lp);
        }
    }

    /// Running work keeps its entry, so that its scope, and any bulkhead slot, waits for it.
    fn abandon(self, lp: &mut Loop) {
        let Some(running) = self.get(lp) else { return };
        let unstarted = running.interrupt();
        if unstarted.is_some() || running.place.is_none() {
            lp.dispose_for(self.id, unstarted);
            lp.retire(self.id);
        } else {
            lp.note_closing(self.id);
            lp.set_alarm(self.id, lp.read_clock() + TIME_TO_NOTICE);
        }
    }
}
