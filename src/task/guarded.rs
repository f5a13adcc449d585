//! Guarded calls of an async closure.
//!
//! The closure borrows from its caller, so its attempts cannot be spawned. The caller polls them,
//! each as a callback of that attempt's scope.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use derive_where::derive_where;

use super::Task;
use crate::failure::{Failure, Site};
use crate::resilience::{Call, CallError, Done, Guard};
use crate::runtime::{Callee, DropToken, Loop, Manner, Part, Scope};
use crate::sys;

/// The attempts that have begun since the caller was last polled.
#[derive_where(Default)]
struct Begun<T, E> {
    attempts: RefCell<Vec<(Scope, Done<T, E>)>>,
    waker: Cell<Option<Waker>>,
}

impl<T, E> Begun<T, E> {
    fn wake(&self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Task {
    /// Awaits a guarded call that is made of callbacks, such as that of an HTTP client.
    ///
    /// ```
    /// use phaseloop::Loop;
    /// use phaseloop::resilience::{Done, Policy};
    ///
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// let prices = Policy::builder("prices").bulkhead(8).build(lp)?;
    /// lp.spawn(async move |task| {
    ///     let call = prices.attempt(|lp, done: Done<u32, String>| done.finish(lp, Ok(42)));
    ///     assert_eq!(task.start(call).await?, 42);
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn start<T: 'static, E: 'static>(
        &self,
        call: Call<T, E>,
    ) -> impl Future<Output = Result<T, CallError<E>>> {
        self.start_with(|| call)
    }

    #[track_caller]
    fn start_with<T: 'static, E: 'static>(
        &self,
        call: impl FnOnce() -> Call<T, E>,
    ) -> impl Future<Output = Result<T, CallError<E>>> {
        let site = Location::caller();
        self.wait_or_undo(
            move |lp, resume| {
                let origin = self.0.last_origin.get_or_init(Default::default).clone();
                let flight = call().note_origin_in(origin).start_at(lp, site, resume);
                // Nobody else may poll its attempts, so it must stop even if the loop is not at hand.
                (flight, DropToken::new(lp, flight))
            },
            |lp, (flight, _)| lp.close_handle(flight, Manner::Abort),
        )
    }

    /// Calls `operation` under a [`Policy`](crate::resilience::Policy) or a single guard, once for
    /// each attempt. It may borrow this task and the caller's variables.
    ///
    /// Each attempt has a scope of its own. Its timeout drops its future. That, or its error,
    /// resets its streams, and its success closes them: to return one, [`keep`](Self::keep) it.
    ///
    /// ```
    /// use phaseloop::Loop;
    /// use phaseloop::resilience::{CallError, Policy};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    /// let prices = Policy::builder("prices").timeout(Duration::from_secs(1)).build(lp)?;
    /// lp.spawn(async move |task| {
    ///     let slow = task.call(prices, async || {
    ///         task.sleep(Duration::from_secs(60)).await;
    ///         Ok(42)
    ///     });
    ///     assert!(matches!(slow.await, Err(CallError::TimedOut)));
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn call<T: 'static>(
        &self,
        guard: impl Guard,
        operation: impl AsyncFn() -> Result<T, Failure>,
    ) -> impl Future<Output = Result<T, CallError<Failure>>> {
        self.call_with(guard, operation, |call| call)
    }

    /// Like [`call`](Self::call), for an operation with an error type of its own. `rules` may set
    /// any of [`Call`]'s, such as `retry_if` or a fallback.
    ///
    /// ```
    /// use phaseloop::Loop;
    /// use phaseloop::resilience::{CallError, Policy, RetryConfig};
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    /// let users = Policy::builder("users").retry(RetryConfig::new(3)).build(lp)?;
    /// lp.spawn(async move |task| {
    ///     let find = async || Err::<String, u16>(404);
    ///     let user = task.call_with(users, find, |call| call.retry_if(|status| *status >= 500));
    ///     assert!(matches!(user.await, Err(CallError::Operation(404))));
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn call_with<T: 'static, E: 'static>(
        &self,
        guard: impl Guard,
        operation: impl AsyncFn() -> Result<T, E>,
        rules: impl FnOnce(Call<T, E>) -> Call<T, E>,
    ) -> impl Future<Output = Result<T, CallError<E>>> {
        let (site, begun) = (Location::caller(), Rc::<Begun<T, E>>::default());
        let news = Rc::clone(&begun);
        let call = guard.attempt(move |lp, done| {
            news.attempts.borrow_mut().push((lp.scope(), done));
            news.wake();
            // A future that has timed out must not hold a lock or a permit through the back-off.
            let news = Rc::clone(&news);
            lp.scope().on_stop(lp, move |_, _| news.wake());
        });
        let answer = self.start_with(|| rules(call));
        async move {
            // The call is dropped before its attempts, or they would count as failures.
            let mut running = Vec::new();
            let mut answer = pin!(answer);
            poll_fn(|context| {
                begun.waker.set(Some(context.waker().clone()));
                // Lazily, so that a panic in the closure itself is the attempt's too.
                let begin = |(scope, done)| {
                    let scope = scopeguard::guard(scope, |scope| drop(self.0.take_kept(scope)));
                    (scope, done, Box::pin(async { operation().await }))
                };
                running.extend(begun.attempts.take().into_iter().map(begin));
                running.retain_mut(|(scope, done, future)| {
                    self.advance_attempt(site, **scope, done, future.as_mut(), context)
                });
                answer.as_mut().poll(context)
            })
            .await
        }
    }

    /// Tells whether it is still running.
    fn advance_attempt<T: 'static, E: 'static>(
        &self,
        site: Site,
        scope: Scope,
        done: &Done<T, E>,
        future: Pin<&mut impl Future<Output = Result<T, E>>>,
        context: &mut Context<'_>,
    ) -> bool {
        let mut is_running = false;
        sys::borrow_lent(|lp: &mut Loop| {
            let Some(key) = lp.registry.scopes.find(scope).filter(|_| done.is_waiting(lp)) else {
                return;
            };
            lp.guard(Callee { scope: key, site, role: Part::Operation }, |lp| {
                match sys::lend(lp, || future.poll(context)) {
                    Poll::Ready(Ok(value)) => {
                        self.0.take_kept(scope).into_iter().for_each(|it| done.keep_with(lp, it));
                        done.finish(lp, Ok(value));
                    }
                    Poll::Ready(Err(error)) => {
                        done.finish(lp, Err(error));
                        // As when a future fails, half a request must not look like a whole one.
                        scope.cancel(lp);
                    }
                    Poll::Pending => is_running = true,
                }
                Ok(())
            });
        });
        is_running
    }
}
