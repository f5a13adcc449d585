//! Futures on the loop, so that choosing callbacks does not cut a program off from async Rust.
//!
//! [`Loop::spawn`] runs a future in a [`Scope`](crate::Scope) of its own, and lends it a [`Task`]
//! through which it reaches the loop.

mod reading;
mod reads;
mod runner;
mod slot;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::handles::Timeout;
use crate::runtime::{CallResult, Loop, Outcome};
use crate::stream::Stream;
use slot::Slot;

/// The callback that [`Task::wait`] hands out. It fits wherever a closure of that shape does.
pub type Resume<T> = Box<dyn FnOnce(&mut Loop, T)>;

type Errand = Box<dyn FnOnce(&mut Loop) -> CallResult>;

/// A future's way to the loop.
///
/// A future cannot hold `&mut Loop` across an `await`. So it hands over closures, which run in its
/// scope as soon as its poll returns. Like any future, these do nothing until they are awaited.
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
///     task.with(move |lp| near.close(lp)).await;
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Task {
    shared: Rc<Shared>,
}

/// What a future and its runner both reach.
#[derive(Default)]
struct Shared {
    /// What the current poll has asked for. It is emptied after each poll.
    errands: RefCell<Vec<Errand>>,
    reads: RefCell<reads::Reads>,
    /// The last error that a read or a write gave, and its stream.
    last_error: RefCell<Option<(Stream, Error)>>,
}

impl Shared {
    fn note<T>(&self, stream: Stream, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|error| *self.last_error.borrow_mut() = Some((stream, error.clone())))
    }

    /// Whether the future only passes on that its own client has left, which is no failure.
    fn is_hang_up(&self, lp: &Loop, failure: &Failure) -> bool {
        let Some((stream, error)) = &*self.last_error.borrow() else { return false };
        let is_left_over = lp.registry.scopes[lp.current()].is_left_over;
        failure.downcast_ref().is_some_and(|returned| error.is_clone_of(returned))
            && lp.client_of(lp.scope()).is_some_and(|(client, _)| client == stream.id)
            && (error.kind().is_hang_up() || (error.kind() == ErrorKind::Closed && is_left_over))
    }
}

impl Task {
    /// Starts any callback API, and gives the value that its callback is called with.
    ///
    /// If `start` returns `Err`, or the callback is dropped uncalled, the future fails. Dropping
    /// the wait does not stop the operation, which belongs to the future's scope.
    ///
    /// ```
    /// use phaseloop::{Loop, work};
    ///
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// lp.spawn(async |task| {
    ///     let sum = task.wait(|lp, callback| lp.offload(|_| 2 + 2, callback)).await?;
    ///     assert_eq!(sum, 4);
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn wait<T: 'static, R: Outcome>(
        &self,
        start: impl FnOnce(&mut Loop, Resume<T>) -> R + 'static,
    ) -> impl Future<Output = T> {
        let site = Location::caller();
        async move {
            let (slot, filler) = Slot::new();
            self.send(|lp| start(lp, Box::new(|_, value| filler.fill(value))).into_result());
            self.receive(site, &slot).await
        }
    }

    /// Calls `body` with the loop, and gives its result. No other callback runs in between,
    /// unless the future has used up its share of the turn or has woken itself, as
    /// `FuturesUnordered` does.
    #[track_caller]
    pub fn with<T: 'static>(
        &self,
        body: impl FnOnce(&mut Loop) -> T + 'static,
    ) -> impl Future<Output = T> {
        self.wait(|lp, resume| {
            let value = body(lp);
            resume(lp, value);
        })
    }

    /// Waits for `duration` on the loop's clock. Dropping it closes its timer.
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        let timeout = Rc::new(Cell::new(None));
        let alarm = Alarm { task: self, timeout: Rc::clone(&timeout) };
        let site = Location::caller();
        let rung = self.wait(move |lp, resume| {
            let set = lp.set_timeout_at(site, duration, |lp| resume(lp, ()));
            // It is the future that keeps the loop and its scope alive, if it is referenced.
            set.unref(lp);
            timeout.set(Some(set));
        });
        async move {
            rung.await;
            alarm.timeout.set(None);
            drop(alarm);
        }
    }

    /// Writes a copy of `bytes`, and waits until they have been handed to the system.
    ///
    /// # Errors
    /// As for [`Stream::write_then`].
    #[track_caller]
    pub fn write<B: AsRef<[u8]>>(
        &self,
        stream: Stream,
        bytes: B,
    ) -> impl Future<Output = Result<(), Error>> + use<'_, B> {
        let bytes = bytes.as_ref().to_vec();
        let written = self.wait(move |lp, resume| stream.write_then(lp, bytes, resume));
        async move { self.shared.note(stream, written.await) }
    }

    fn send(&self, errand: impl FnOnce(&mut Loop) -> CallResult + 'static) {
        self.shared.errands.borrow_mut().push(Box::new(errand));
    }

    async fn receive<T>(&self, site: Site, slot: &Slot<T>) -> T {
        if let Some(value) = slot.take().await {
            return value;
        }
        let error = Error::new(ErrorKind::Cancelled, "wait for", "a callback");
        self.send(move |lp| {
            if !lp.take_chain_cut() {
                return Err(Failure::at(site, error.detail("it was dropped uncalled")));
            }
            // It waited for a timeout that was one too many, and that has been reported.
            lp.scope().unref(lp);
            lp.scope().finish(lp);
            Ok(())
        });
        std::future::pending().await
    }
}

/// Closes the timer of a sleep that lost a race.
struct Alarm<'a> {
    task: &'a Task,
    timeout: Rc<Cell<Option<Timeout>>>,
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        // The other reference is that of an errand that has yet to set the timer.
        if self.timeout.get().is_some() || Rc::strong_count(&self.timeout) > 1 {
            let timeout = Rc::clone(&self.timeout);
            self.task.send(move |lp| {
                if let Some(timeout) = timeout.get() {
                    timeout.close(lp);
                }
                Ok(())
            });
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
