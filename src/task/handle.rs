//! How a future reaches the loop, and awaits a callback.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::future::{pending, poll_fn};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use super::reads::Reads;
use super::signal::Signal;
use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::resilience::{Handover, LastOrigin};
use crate::runtime::{Loop, Outcome, Scope};
use crate::sys;

/// The callback that [`Task::wait`] hands out. It fits wherever a closure of that shape does.
pub type Resume<T> = Box<dyn FnOnce(&mut Loop, T)>;

const OWN_SOURCES: &str = file!().split_at(file!().len() - "handle.rs".len()).0;

/// A future's access to the loop.
///
/// Like any future, these methods do nothing until they are awaited. What they create belongs to the
/// future's scope. Their arguments and closures may borrow the future's variables, except for those
/// that go to another thread or another future.
///
/// If a method's future is dropped before it completes, as by [`timeout`](Self::timeout),
/// [`try_join`](Self::try_join) or a `select`:
///
/// - A connect, a pool job, an [`output`](Self::output), an HTTP request or a guarded call is
///   cancelled.
/// - A write, a lookup, a change to a file or a [`wait`](Self::wait) completes in the background,
///   and its result is discarded.
/// - A read or an `accept` loses no input and no client.
///
/// ```
/// use phaseloop::{Loop, Stream};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
/// let (near, far) = Stream::pair(lp)?;
/// far.on_line(lp, 80, move |lp, line| far.write(lp, format!("{line}!\n")));
/// lp.spawn(async move |task| {
///     task.sleep(Duration::from_secs(1)).await;
///     task.write(near, "hello\n").await?;
///     assert_eq!(task.read_line(near, 80).await?.as_deref(), Some("hello!"));
///     task.with(|lp| near.close(lp)).await;
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Task(pub(super) Rc<Shared>);

/// What a future and its runner both reach.
pub(super) struct Shared {
    pub(super) scope: Scope,
    pub(super) signal: Arc<Signal>,
    /// What it has done to the loop has woken it, so it is polled again at once.
    pub(super) is_due_again: Cell<bool>,
    pub(super) reads: RefCell<Reads>,
    /// What [`Task::keep`] was given, and in which scope.
    pub(super) kept: RefCell<Vec<(Scope, Handover)>>,
    pub(super) last_origin: OnceCell<LastOrigin>,
}

impl Shared {
    pub(super) fn take_kept(&self, scope: Scope) -> Vec<Handover> {
        self.kept.borrow_mut().extract_if(.., |it| it.0 == scope).map(|it| it.1).collect()
    }
}

impl Task {
    /// Starts any callback API, and returns the value that its callback is called with.
    ///
    /// If `start` returns `Err`, or the callback is dropped without being called, the future fails.
    ///
    /// Dropping the wait does not cancel the operation, which belongs to the future's scope. For
    /// example, if that scope is [ended](crate::Scope::end), the future is dropped, but a guarded call
    /// that it started here continues.
    ///
    /// ```
    /// use phaseloop::Loop;
    ///
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// lp.spawn(async |task| {
    ///     let phase = task.wait(|lp, resume| lp.set_immediate(|lp| resume(lp, lp.phase()))).await;
    ///     assert_eq!(phase, Some(phaseloop::Phase::Check));
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn wait<T: 'static, R: Outcome>(
        &self,
        start: impl FnOnce(&mut Loop, Resume<T>) -> R,
    ) -> impl Future<Output = T> {
        let site = Location::caller();
        async move {
            let (slot, filler) = Slot::new();
            let resume = Box::new(|_: &mut Loop, value| filler.fill(value));
            if let Err(failure) = self.reach(|lp| start(lp, resume).into_result()).await {
                return self.fail(failure).await;
            }
            self.receive_afresh(site, &slot).await
        }
    }

    /// Calls `body` with the loop, and gives its result. No other callback runs before the future
    /// goes on, unless it has used up its share of the turn or has woken itself, as
    /// `FuturesUnordered` does.
    pub async fn with<T>(&self, body: impl FnOnce(&mut Loop) -> T) -> T {
        let value = self.reach(body).await;
        self.pause().await;
        value
    }

    /// A direct form of a callback API. `undo` gets what `start` gave, if this is dropped unfinished.
    #[track_caller]
    pub(super) fn wait_or_undo<T: 'static, H>(
        &self,
        start: impl FnOnce(&mut Loop, Resume<T>) -> H,
        undo: impl FnOnce(&mut Loop, H),
    ) -> impl Future<Output = T> {
        let site = Location::caller();
        async move {
            let (slot, filler) = Slot::new();
            let resume = Box::new(move |lp: &mut Loop, value| {
                credit(lp, site);
                filler.fill(value);
            });
            let started = self.reach_from(site, |lp| start(lp, resume)).await;
            // If the loop is not lent, the operation is left to the rules of its scope.
            let started = scopeguard::guard(started, |it| _ = self.try_lp(|lp| undo(lp, it)));
            let value = self.receive_afresh(site, &slot).await;
            scopeguard::ScopeGuard::into_inner(started);
            value
        }
    }

    /// A direct form whose operation runs on if this is dropped.
    #[track_caller]
    pub(super) fn wait_for<T: 'static, H>(
        &self,
        start: impl FnOnce(&mut Loop, Resume<T>) -> H,
    ) -> impl Future<Output = T> {
        self.wait_or_undo(start, |_, _| {})
    }

    /// `None` outside the future's poll, and inside a closure that has the loop already.
    pub(super) fn try_lp<T>(&self, body: impl FnOnce(&mut Loop) -> T) -> Option<T> {
        self.without_waking(|| sys::borrow_lent(body))
    }

    #[track_caller]
    pub(crate) fn lp<T>(&self, body: impl FnOnce(&mut Loop) -> T) -> T {
        self.try_lp(body).expect("a `Task` was used where the loop is at hand; use `lp` there")
    }

    /// A future that wakes itself waits for the next turn, but one that the loop answers need not.
    fn without_waking<T>(&self, body: impl FnOnce() -> T) -> T {
        let Shared { signal, is_due_again, .. } = &*self.0;
        let was_woken = signal.is_woken();
        let value = body();
        if !was_woken && signal.is_woken() {
            is_due_again.set(signal.reset());
        }
        value
    }

    /// It never returns if an earlier step of this poll has stopped the future.
    pub(super) async fn reach<T>(&self, body: impl FnOnce(&mut Loop) -> T) -> T {
        match self.lp(|lp| lp.is_open(self.0.signal.id).then(|| body(lp))) {
            Some(value) => value,
            None => pending().await,
        }
    }

    /// The same, and what it makes is listed at the user's line.
    pub(super) async fn reach_from<T>(&self, site: Site, body: impl FnOnce(&mut Loop) -> T) -> T {
        self.reach(crediting(site, body)).await
    }

    /// Ends this poll, so that it counts against the future's share of the turn, and so that a
    /// future which has stopped itself goes no further.
    pub(super) async fn pause(&self) {
        let mut has_paused = false;
        poll_fn(|context| {
            if std::mem::replace(&mut has_paused, true) {
                return Poll::Ready(());
            }
            self.without_waking(|| context.waker().wake_by_ref());
            Poll::Pending
        })
        .await;
    }

    /// For a slot that was made in this poll.
    pub(super) async fn receive_afresh<T>(&self, site: Site, slot: &Slot<T>) -> T {
        if slot.is_settled() {
            self.pause().await;
        }
        self.receive(site, slot).await
    }

    pub(super) async fn receive<T>(&self, site: Site, slot: &Slot<T>) -> T {
        if let Some(value) = slot.take().await {
            return value;
        }
        if self.reach(Loop::take_chain_cut).await {
            // It waited for a timeout that was one too many, and that has been reported.
            self.lp(|lp| {
                lp.scope().unref(lp);
                lp.scope().finish(lp);
            });
            return pending().await;
        }
        let error = Error::new(ErrorKind::Cancelled, "wait for", "a callback");
        self.fail(Failure::at(site, error.detail("it was dropped uncalled"))).await
    }

    async fn fail<T>(&self, failure: Failure) -> T {
        self.lp(|lp| lp.fail_current(failure));
        pending().await
    }
}

/// A closure hides its caller's line, so what a direct form has just made is given that line here.
fn credit(lp: &mut Loop, site: Site) {
    lp.registry.attribute_newest(lp.current(), site, |it| it.file().starts_with(OWN_SOURCES));
}

pub(super) fn crediting<T>(
    site: Site,
    body: impl FnOnce(&mut Loop) -> T,
) -> impl FnOnce(&mut Loop) -> T {
    move |lp| {
        let value = body(lp);
        credit(lp, site);
        value
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
