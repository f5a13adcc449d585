//! Waiting for time, for a drain, and for two things at once.

use std::future::poll_fn;
use std::mem;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use super::Task;
use super::alarm::Alarm;
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::handles::Timeout;
use crate::runtime::Loop;
use crate::stream::Stream;

impl Task {
    /// Waits for `duration` on the loop's clock.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        let site = Location::caller();
        self.wait_or_undo(
            move |lp, resume| {
                let timeout = lp.set_timeout_at(site, duration, |lp| resume(lp, ()));
                // It is the future that keeps the loop and its scope alive, if it is referenced.
                timeout.unref(lp);
                timeout
            },
            |lp: &mut Loop, timeout: Timeout| timeout.close(lp),
        )
    }

    /// Awaits `future` for at most `limit`, and then drops it and resets the streams that it has
    /// connected. Input that has arrived in time counts, even if the loop was too busy to see it.
    ///
    /// ```
    /// use phaseloop::{ErrorKind, Loop, Stream};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    /// let (conn, _silent) = Stream::pair(lp)?;
    /// lp.spawn(async move |task| {
    ///     let line = task.timeout(Duration::from_secs(5), task.read_line(conn, 80)).await;
    ///     assert_eq!(line.unwrap_err().kind(), ErrorKind::TimedOut);
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::TimedOut`].
    #[track_caller]
    pub fn timeout<F: IntoFuture>(
        &self,
        limit: Duration,
        future: F,
    ) -> impl Future<Output = Result<F::Output, Error>> {
        let site = Location::caller();
        async move {
            let mut alarm = self.reach(|lp| Alarm::at(lp, site, lp.read_clock() + limit)).await;
            let mut future = pin!(future.into_future());
            let late = || {
                let error =
                    Error::new(ErrorKind::TimedOut, "await", format!("the future at {site}"));
                error.detail(format!("{limit:?}"))
            };
            self.all_or_nothing(poll_fn(|context| match future.as_mut().poll(context) {
                Poll::Ready(value) => Poll::Ready(Ok(value)),
                Poll::Pending => Pin::new(&mut alarm).poll(context).map(|()| Err(late())),
            }))
            .await
        }
    }

    /// Waits until this future's scope begins to [drain](crate::Scope::drain), or returns soon if it
    /// has. Race it against a read, to leave an idle connection.
    #[track_caller]
    pub fn draining(&self) -> impl Future<Output = ()> {
        let site = Location::caller();
        async move { self.reach(|lp| Alarm::at_drain(lp, site)).await.await }
    }

    /// Awaits two futures at the same time, and gives both values. For more, nest it or
    /// [`spawn`](Self::spawn) them.
    pub async fn join<A: IntoFuture, B: IntoFuture>(
        &self,
        first: A,
        second: B,
    ) -> (A::Output, B::Output) {
        let Ok::<_, std::convert::Infallible>(both) =
            both(async { Ok(first.await) }, async { Ok(second.await) }).await;
        both
    }

    /// Like [`join`](Self::join), for two results. The first error ends it, drops the other
    /// future, and resets the streams that either has connected.
    ///
    /// # Errors
    /// That error, whichever type it has; see [`Failure::downcast_ref`].
    #[track_caller]
    pub fn try_join<A, B, E, F>(
        &self,
        first: impl IntoFuture<Output = Result<A, E>>,
        second: impl IntoFuture<Output = Result<B, F>>,
    ) -> impl Future<Output = Result<(A, B), Failure>>
    where
        E: Into<Failure>,
        F: Into<Failure>,
    {
        let site = Location::caller();
        self.all_or_nothing(both(
            async move { first.await.map_err(|error| Failure::convert_at(site, error)) },
            async move { second.await.map_err(|error| Failure::convert_at(site, error)) },
        ))
    }

    /// Unless `work` succeeds, the streams that it has connected are out of its caller's reach.
    async fn all_or_nothing<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let (reads, owner) = (&self.0.reads, self.lp(|lp| lp.scope()));
        let mut connected = scopeguard::guard(Some(Vec::new()), |connected| {
            for stream in connected.into_iter().flatten() {
                self.try_lp(|lp| {
                    (Stream::scope(stream, lp) == Some(owner)).then(|| stream.abort(lp))
                });
            }
        });
        let mut work = pin!(work);
        let value = poll_fn(|context| {
            let outer = mem::replace(&mut reads.borrow_mut().connected, connected.take());
            let _even_after_a_panic = scopeguard::guard(outer, |outer| {
                *connected = mem::replace(&mut reads.borrow_mut().connected, outer);
            });
            work.as_mut().poll(context)
        })
        .await?;
        for stream in connected.take().into_iter().flatten() {
            self.lp(|lp| reads.borrow_mut().note_connected(lp, stream));
        }
        Ok(value)
    }
}

async fn both<A, B, E>(
    first: impl Future<Output = Result<A, E>>,
    second: impl Future<Output = Result<B, E>>,
) -> Result<(A, B), E> {
    fn advance<T, E>(
        future: Pin<&mut impl Future<Output = Result<T, E>>>,
        value: &mut Option<T>,
        context: &mut Context<'_>,
    ) -> Result<(), E> {
        if value.is_none()
            && let Poll::Ready(result) = future.poll(context)
        {
            *value = Some(result?);
        }
        Ok(())
    }
    let (mut first, mut second, mut values) = (pin!(first), pin!(second), (None, None));
    poll_fn(|context| {
        advance(first.as_mut(), &mut values.0, context)?;
        advance(second.as_mut(), &mut values.1, context)?;
        match std::mem::take(&mut values) {
            (Some(first), Some(second)) => Poll::Ready(Ok((first, second))),
            some => {
                values = some;
                Poll::Pending
            }
        }
    })
    .await
}
