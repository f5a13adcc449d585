//! Spawning without the loop at hand.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::Location;
use std::{fmt, mem};

use super::Task;
use crate::data::contained::Contained;
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Id, Kind, Loop, Notice, Notices, Object, Outcome, Role, Scope, ScopeKey};
use crate::sys::Clock;

/// They wait only until the current callback ends, so this many means a runaway loop.
const MOST_WAITING: usize = 1 << 20;

static USHER: Kind = Kind { flush: start_waiting, ..Kind::new("spawner", Role::Internal) };

type Start = Contained<Box<dyn FnOnce(&mut Loop)>>;

/// What a loop's spawners reach, on its thread alone.
struct Lobby {
    waiting: Vec<(Scope, Site, Start)>,
    #[cfg_attr(not(feature = "hyper"), expect(dead_code))]
    clock: Clock,
}

thread_local! {
    /// One for each loop of this thread that has made a spawner.
    static LOBBIES: RefCell<BTreeMap<Id, Lobby>> = const { RefCell::new(BTreeMap::new()) };
}

fn with_lobbies<T>(body: impl FnOnce(&mut BTreeMap<Id, Lobby>) -> Option<T>) -> Option<T> {
    LOBBIES.try_with(|lobbies| body(&mut lobbies.borrow_mut())).ok()?
}

/// The loop's entry for its lobby, which it removes when the loop is dropped.
struct Usher(Id);

impl Usher {
    fn new(lp: &mut Loop) -> Self {
        let id = lp.insert_object(&USHER, Location::caller(), ScopeKey::ROOT, Object::Empty);
        let lobby = Lobby { waiting: Vec::new(), clock: lp.time.clock().clone() };
        with_lobbies(|lobbies| lobbies.insert(id, lobby));
        Self(id)
    }
}

impl Drop for Usher {
    fn drop(&mut self) {
        with_lobbies(|lobbies| lobbies.remove(&self.0));
    }
}

fn start_waiting(lp: &mut Loop, usher: Id) {
    let waiting = with_lobbies(|lobbies| Some(mem::take(&mut lobbies.get_mut(&usher)?.waiting)));
    for (scope, site, start) in waiting.unwrap_or_default() {
        if let Some(lp) = &mut lp.enter_scope(scope) {
            start.into_inner()(lp);
            continue;
        }
        lp.dispose(ScopeKey::SHARED, site, start);
        let why = "the scope of its spawner has gone; make the spawner in `lp.shared`";
        lp.report_at(site, Error::new(ErrorKind::Closed, "spawn", "a future").detail(why));
    }
}

/// Spawns futures where there is no loop at hand, such as in a library's executor or in a `Drop`.
/// Each is a child of the scope in which the spawner was made.
///
/// It is `Send` and `Sync` because libraries ask for that, but it works only on its loop's thread.
/// From another thread, use a [`Remote`](crate::Remote). It does not keep the loop alive.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let (spawner, ran) = (lp.spawner(), phaseloop::State::new(lp, false));
/// spawner.clone().spawn(async move |task| task.with(|lp| lp[ran] = true).await)?;
/// lp.run()?;
/// assert!(lp[ran]);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Spawner {
    usher: Id,
    scope: Scope,
    pub(crate) site: Site,
    notices: Notices,
}

impl Loop {
    /// Makes a [`Spawner`] for the current scope.
    #[track_caller]
    pub fn spawner(&mut self) -> Spawner {
        let (usher, notices) = (self.local(Usher::new).0, self.reactor.notices().clone());
        Spawner { usher, scope: self.scope(), site: Location::caller(), notices }
    }
}

impl Task {
    /// Makes a [`Spawner`] for this future's scope.
    #[track_caller]
    pub fn spawner(&self) -> Spawner {
        Spawner { site: Location::caller(), ..self.lp(|lp| lp.spawner()) }
    }
}

impl Spawner {
    /// Does what [`Loop::spawn`] does, when the current callback has ended. If the spawner's scope
    /// has exited by then, the [error hook](Loop::on_error) is told.
    ///
    /// # Errors
    /// If the loop has been dropped or runs on another thread, or 2²⁰ futures wait already.
    #[track_caller]
    pub fn spawn<R: Outcome>(
        &self,
        body: impl AsyncFnOnce(&Task) -> R + 'static,
    ) -> Result<(), Error> {
        self.spawn_at(Location::caller(), body)
    }

    pub(crate) fn spawn_at<R: Outcome>(
        &self,
        site: Site,
        body: impl AsyncFnOnce(&Task) -> R + 'static,
    ) -> Result<(), Error> {
        let refuse = |kind, why| Err(Error::new(kind, "spawn", "a future").detail(why));
        match with_lobbies(|lobbies| Some(lobbies.get(&self.usher)?.waiting.len())) {
            None => return refuse(ErrorKind::Closed, "its loop has gone, or is another thread's"),
            Some(MOST_WAITING..) => return refuse(ErrorKind::QueueFull, "too many wait to start"),
            Some(0) => _ = self.notices.post(Notice::Woken(self.usher)),
            Some(_) => {}
        }
        let start: Start = Contained::new(Box::new(move |lp| _ = lp.spawn_at(site, body, None)));
        with_lobbies(|lobbies| {
            lobbies.get_mut(&self.usher).map(|lobby| lobby.waiting.push((self.scope, site, start)))
        });
        Ok(())
    }

    /// The time on its loop's clock, on that loop's thread.
    #[cfg(feature = "hyper")]
    pub(crate) fn read_clock(&self) -> Option<crate::time::Instant> {
        with_lobbies(|lobbies| Some(lobbies.get(&self.usher)?.clock.now()))
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").field("scope", &self.scope).field("made_at", &self.site).finish()
    }
}
