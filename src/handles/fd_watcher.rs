//! Watching a descriptor of the user's.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::Location;

use derive_where::derive_where;

use crate::error::Error;
use crate::runtime::{
    Activity, CallResult, Handler, Id, Kind, Loop, Manner, Outcome, Role, handle_verbs,
};
use crate::sys::{FdWatch, Ready};

/// What an [`FdWatcher`] waits for, and what it reports.
///
/// ```
/// use phaseloop::{Direction, FdWatcher, Loop};
///
/// let lp = &mut Loop::new()?;
/// let (ours, _theirs) = std::os::unix::net::UnixDatagram::pair()?;
/// FdWatcher::start(lp, ours, Direction::Both, |lp, watcher, ready| {
///     assert_eq!(ready, Direction::Write, "nothing has been sent");
///     watcher.close(lp);
/// })?;
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Reading would not block.
    Read,
    /// Writing would not block.
    Write,
    /// Either, as an interest; both, as a report.
    Both,
}

impl Direction {
    fn ready(self) -> Ready {
        Ready::READ.when(self != Self::Write) | Ready::WRITE.when(self != Self::Read)
    }
}

/// Owns something with a descriptor, and reports in every turn in which it is ready.
///
/// An error or a hang-up counts as ready: the next read or write says which. Reports can be
/// spurious, so make the descriptor non-blocking. Regular files cannot be watched.
///
/// ```
/// use phaseloop::{Direction, FdWatcher, Loop};
/// use std::os::unix::net::UnixDatagram;
///
/// let lp = &mut Loop::new()?;
/// let (ours, theirs) = UnixDatagram::pair()?;
/// ours.set_nonblocking(true)?;
/// FdWatcher::start(lp, ours, Direction::Read, |lp, watcher, _| {
///     let length = watcher.get(lp).ok_or("closed")?.recv(&mut [0; 16])?;
///     assert_eq!(length, 4);
///     watcher.close(lp);
///     Ok(())
/// })?;
/// theirs.send(b"ping")?;
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive_where(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FdWatcher<T> {
    id: Id,
    #[derive_where(skip)]
    source: PhantomData<fn() -> T>,
}

handle_verbs!(FdWatcher<T>);

type Report = Box<dyn FnMut(&mut Loop, Id, Direction) -> CallResult>;

struct Watched<T> {
    // Declared first, so that it is dropped before the descriptor closes.
    watch: Option<Box<dyn FdWatch>>,
    source: T,
    interest: Direction,
    handler: Option<Handler<Report>>,
}

impl<T: AsFd + 'static> FdWatcher<T> {
    const KIND: Kind =
        Kind { ready: Self::report, close: Self::unwatch, ..Kind::new("fd watcher", Role::Plain) };

    /// Starts to watch `source`. Closing the watcher drops it.
    ///
    /// # Errors
    /// If the poller refuses the descriptor, or the loop watches it already.
    #[track_caller]
    pub fn start<R: Outcome>(
        lp: &mut Loop,
        source: T,
        interest: Direction,
        mut callback: impl FnMut(&mut Loop, Self, Direction) -> R + 'static,
    ) -> Result<Self, Error> {
        let token = lp.next_token();
        let watch = lp.reactor.driver.watch_fd(source.as_fd(), token, interest.ready());
        let watch = Some(watch.map_err(|error| Self::error(&source, error))?);
        let report: Report = Box::new(move |lp, id, ready| {
            callback(lp, Self { id, source: PhantomData }, ready).into_result()
        });
        let watched = Watched { watch, source, interest, handler: Some(Handler::new(report)) };
        let id = lp.insert(&Self::KIND, Location::caller(), watched);
        lp.set_activity(id, Activity::Active);
        lp.set_interest(id, interest.ready());
        lp.admit(id);
        Ok(Self { id, source: PhantomData })
    }

    /// What it watches.
    pub fn get(self, lp: &Loop) -> Option<&T> {
        lp.object(self.id).map(|watched: &Watched<T>| &watched.source)
    }

    /// Changes what it waits for.
    pub fn set_interest(self, lp: &mut Loop, interest: Direction) {
        if let Some(watched) = lp.object_mut::<Watched<T>>(self.id) {
            watched.interest = interest;
            self.rearm(lp);
        }
    }

    /// Stops the reports, and keeps the descriptor.
    pub fn stop(self, lp: &mut Loop) {
        lp.set_activity(self.id, Activity::Idle);
        lp.set_interest(self.id, Ready::NONE);
    }

    /// Starts the reports again.
    pub fn resume(self, lp: &mut Loop) {
        if lp.is_open(self.id) {
            lp.set_activity(self.id, Activity::Active);
            self.rearm(lp);
        }
    }

    fn error(source: &T, error: std::io::Error) -> Error {
        Error::io("watch", format_args!("descriptor {}", source.as_fd().as_raw_fd()), error)
    }

    fn report(lp: &mut Loop, id: Id) {
        let Some(ready) = lp.port(id).map(|port| port.readiness()) else { return };
        let Some(watched) = lp.object::<Watched<T>>(id) else { return };
        let direction = match watched.interest {
            Direction::Both if !ready.intersects(Ready::WRITE) => Direction::Read,
            Direction::Both if !ready.intersects(Ready::READ) => Direction::Write,
            interest => interest,
        };
        let report = |lp: &mut Loop, report: &mut Report| report(lp, id, direction);
        lp.invoke_field(id, |it: &mut Watched<T>| &mut it.handler, report);
        Self { id, source: PhantomData }.rearm(lp);
    }

    /// The loop cannot see what the user read or wrote, so it asks the poller afresh.
    fn rearm(self, lp: &mut Loop) {
        let (is_active, watched) = (self.is_active(lp), lp.object_mut::<Watched<T>>(self.id));
        let Some(Watched { watch, source, interest, .. }) = watched else { return };
        let Some(watch) = watch.as_mut().filter(|_| is_active) else { return };
        let interest = interest.ready();
        let outcome = watch.rearm(interest).map_err(|error| Self::error(source, error));
        lp.clear_ready(self.id, Ready::READ | Ready::WRITE);
        lp.set_interest(self.id, interest);
        if let (Err(error), Some(site)) = (outcome, lp.site_of(self.id)) {
            lp.report_at(site, error);
            self.close(lp);
        }
    }

    fn unwatch(lp: &mut Loop, id: Id, _: Manner) {
        if let Some(watched) = lp.object_mut::<Watched<T>>(id) {
            watched.watch = None;
        }
        lp.retire(id);
    }
}
