//! Futures that give a value.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::Task;
use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::handles::Callback;
use crate::report::{self, Severity};
use crate::runtime::{Handle, Loop, Outcome, Scope};
use crate::sys;

/// The result of a future from [`Task::spawn`], to be awaited.
///
/// Dropping it lets the future go on. A failure that nobody awaits goes to the
/// [error hook](Loop::on_error).
///
/// ```
/// let lp = &mut phaseloop::Loop::builder().propagate_panics(true).build()?;
/// lp.spawn(async |task| {
///     let port = task.spawn(async |_| Ok("80".parse::<u16>()?));
///     assert_eq!(port.await?, 80);
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct JoinHandle<T> {
    scope: Scope,
    site: Site,
    result: Slot<Result<T, Failure>>,
}

fn stopped(site: Site) -> Failure {
    Failure::at(
        site,
        Error::new(ErrorKind::Cancelled, "await", "a future").detail("it was stopped"),
    )
}

impl Loop {
    /// Like [`spawn`](Self::spawn), for a future that gives a value. `callback` gets that, or its
    /// failure in place of the error hook, or [`ErrorKind::Cancelled`] if it alone was stopped.
    ///
    /// ```
    /// let lp = &mut phaseloop::Loop::new()?;
    /// lp.spawn_then(
    ///     async |task| Ok(task.read_to_string("Cargo.toml").await?.lines().count()),
    ///     |_, lines| assert!(lines.unwrap() > 1),
    /// );
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn spawn_then<T: 'static, R: Outcome>(
        &mut self,
        body: impl AsyncFnOnce(&Task) -> Result<T, Failure> + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Failure>) -> R + 'static,
    ) -> Scope {
        self.spawn_then_at(Location::caller(), body, callback)
    }

    #[track_caller]
    pub(crate) fn spawn_then_at<T: 'static, R: Outcome>(
        &mut self,
        site: Site,
        body: impl AsyncFnOnce(&Task) -> Result<T, Failure> + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Failure>) -> R + 'static,
    ) -> Scope {
        let callback = Callback::new(self, callback);
        self.spawn_for(site, body, move |lp, result| {
            if !callback.is_wanted(lp) {
                return result?.err();
            }
            callback.call(lp, result.unwrap_or_else(|| Err(stopped(site))));
            None
        })
    }

    /// `tell` is called once, with `None` for a stop. It runs no callback, and gives back a failure
    /// that nobody wants.
    fn spawn_for<T: 'static>(
        &mut self,
        site: Site,
        body: impl AsyncFnOnce(&Task) -> Result<T, Failure> + 'static,
        tell: impl FnOnce(&mut Loop, Option<Result<T, Failure>>) -> Option<Failure> + 'static,
    ) -> Scope {
        let once = Rc::new(Cell::new(Some(tell)));
        let tell = move |lp: &mut Loop, result: Option<Result<T, Failure>>| match once.take() {
            Some(tell) => tell(lp, result),
            None => result?.err(),
        };
        let (on_value, on_failure) = (tell.clone(), tell.clone());
        let body = async move |task: &Task| {
            let value = body(task).await?;
            task.lp(|lp| on_value(lp, Some(Ok(value))));
            Ok(())
        };
        let catch = Box::new(move |lp: &mut Loop, failure| on_failure(lp, Some(Err(failure))));
        let scope = self.spawn_at(site, body, Some(catch));
        scope.on_stop(self, move |lp, _| _ = tell(lp, None));
        scope
    }
}

impl Task {
    /// Starts another future now, as [`Loop::spawn`] does, and gives a handle for awaiting its value
    /// or its failure.
    #[track_caller]
    pub fn spawn<T: 'static>(
        &self,
        body: impl AsyncFnOnce(&Task) -> Result<T, Failure> + 'static,
    ) -> JoinHandle<T> {
        let ((result, filler), site) = (Slot::new(), Location::caller());
        let tell = |_: &mut Loop, result: Option<Result<T, Failure>>| {
            if !filler.is_awaited() {
                return result?.err();
            }
            filler.fill(result?);
            None
        };
        let accepted = self.0.reads.borrow().accepted;
        let scope = self.lp(|lp| {
            let client = accepted.filter(|conn| !conn.is_closed(lp) && lp.scope() == self.0.scope);
            let client = client.and_then(|conn| lp.registry.scopes.find(conn.client_scope(lp)?));
            let parent = client.unwrap_or(lp.current());
            lp.enter(parent).spawn_for(site, body, tell)
        });
        JoinHandle { scope, site, result }
    }

    /// Lets `handle` outlive this future, or this attempt of a [guarded call](Self::call), by
    /// passing it to the caller's scope on success. Call it for a stream that you return.
    #[track_caller]
    pub fn keep(&self, handle: impl Handle) {
        let scope = self.lp(|lp| lp.scope());
        self.0.kept.borrow_mut().push((scope, Box::new(move |lp, to| handle.move_to(lp, to))));
    }
}

impl<T> JoinHandle<T> {
    /// The future's scope, to cancel it or give it a deadline.
    pub fn scope(&self) -> Scope {
        self.scope
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, Failure>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.result.poll(context).map(|result| result.unwrap_or_else(|| Err(stopped(self.site))))
    }
}

impl<T> Drop for JoinHandle<T> {
    fn drop(&mut self) {
        let Poll::Ready(Some(Err(failure))) = self.result.poll_last() else {
            return;
        };
        let mut unheard = Some(failure);
        sys::borrow_lent(|lp: &mut Loop| unheard.take().into_iter().for_each(|it| lp.report(it)));
        unheard.into_iter().for_each(|failure| report::emit(Severity::Error, failure));
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("scope", &self.scope).finish_non_exhaustive()
    }
}
