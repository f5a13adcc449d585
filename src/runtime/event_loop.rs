//! The loop: the owners of its state, side by side. The files above this one combine them.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::panic::{self, AssertUnwindSafe, Location};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, mem};

use super::dispatch::Dispatch;
use super::queues::Queues;
use super::reactor::Reactor;
use super::registry::{self, Doom, Registry};
use super::time::Time;
use super::{Entry, Id, LoopBuilder, Phase, ScopeKey};
use crate::data::contained::take_later_panics;
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
use crate::report::{self, Severity};
use crate::sys::{Clock, Driver, OsDriver};
use crate::time::Instant;

pub(crate) type Kind = registry::Kind<Loop>;
pub(super) type HandOver = fn(&mut Loop, Id);

/// The event loop. It owns every handle, and lends itself to every callback.
///
/// Dropping it closes its descriptors and runs no callbacks. It first finishes the changes to files
/// that were asked for, and writes what is queued for files, pipes and terminals; it reports the loss
/// if those stall for some seconds. A socket with bytes still to come is reset. It cannot be used in
/// a forked child; make a new one there.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// lp.set_timeout(std::time::Duration::from_millis(1), |lp| {
///     println!("a timer, in turn {}", lp.turn());
///     lp.set_immediate(|_| println!("then an immediate"));
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Loop {
    pub(crate) registry: Registry<Self>,
    pub(crate) time: Time,
    pub(crate) reactor: Reactor,
    pub(crate) queues: Queues<Self>,
    pub(crate) dispatch: Dispatch<Self>,
    pub(super) config: LoopBuilder,
    pub(super) progress: Progress,
    /// Empty between stops, and kept so that a stop allocates nothing.
    pub(super) doomed: Vec<Doom>,
    locals: BTreeMap<TypeId, Box<dyn Any>>,
    rng: fastrand::Rng,
    is_seeded: bool,
}

const _: () = assert!(size_of::<Entry<Loop>>() <= 104, "every timer and connection pays for this");

/// Where the loop is in its run.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) running: bool,
    pub(super) stop_requested: bool,
    pub(super) has_last_run_failed: bool,
    pub(super) is_quiet_since_poll: bool,
    pub(super) phase: Option<Phase>,
    pub(super) turn: u64,
    /// The end of a `run_for` on a virtual clock.
    pub(super) virtual_end: Option<Instant>,
    /// How much has been done since the loop could last wait, counted in microtasks.
    pub(super) effort: usize,
    /// Since when the tables have been far larger than what they hold.
    pub(super) sparse_since: Option<Instant>,
    /// The handles whose output must have left when `run` returns, and what sees to that.
    pub(super) outputs: Vec<(Id, HandOver)>,
}

impl LoopBuilder {
    /// Makes the loop.
    ///
    /// # Errors
    /// If a setting is out of range, or the system has no descriptors left for the poller.
    #[track_caller]
    pub fn build(self) -> Result<Loop, Error> {
        let clock = if self.virtual_clock { Clock::new_virtual() } else { Clock::System };
        let driver = OsDriver::new(clock.clone()).map_err(|e| Error::io("build", "loop", e))?;
        self.build_on(clock, Box::new(driver))
    }

    #[track_caller]
    pub(crate) fn build_on(self, clock: Clock, driver: Box<dyn Driver>) -> Result<Loop, Error> {
        let refuse = |reason| Error::new(ErrorKind::InvalidInput, "build", "loop").detail(reason);
        self.check().map_err(refuse)?;
        let seed = self.seed.or(self.virtual_clock.then_some(0));
        Ok(Loop {
            registry: Registry::new(Location::caller()),
            time: Time::new(clock),
            reactor: Reactor::new(driver),
            queues: Queues::default(),
            dispatch: Dispatch::new(),
            config: self,
            progress: Progress::default(),
            doomed: Vec::new(),
            locals: BTreeMap::new(),
            // std's hasher keys come from the system, so processes that start together still differ.
            is_seeded: seed.is_some(),
            rng: fastrand::Rng::with_seed(seed.unwrap_or_else(|| RandomState::new().hash_one(()))),
        })
    }
}

impl Loop {
    /// Makes a loop with the default settings.
    ///
    /// # Errors
    /// If the system has no descriptors left for the poller.
    #[track_caller]
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts the settings for a loop.
    pub fn builder() -> LoopBuilder {
        LoopBuilder::default()
    }

    /// The loop's cached time, updated after each poll and before each timer phase.
    pub fn now(&self) -> Instant {
        self.time.now()
    }

    /// Reads the clock, and leaves the cached time alone.
    #[inline]
    pub fn read_clock(&self) -> Instant {
        self.time.clock().now()
    }

    /// Brings the cached time up to date.
    pub fn update_time(&mut self) {
        self.time.update();
    }

    /// The calendar time. A virtual clock's calendar starts on 1 January 2000, so that a run repeats
    /// exactly.
    pub fn system_time(&self) -> SystemTime {
        const VIRTUAL_EPOCH: Duration = Duration::from_secs(946_684_800);
        match self.time.clock().is_virtual() {
            true => UNIX_EPOCH + VIRTUAL_EPOCH + (self.now() - Instant::ZERO),
            false => SystemTime::now(),
        }
    }

    /// A number from 0 up to, but not including, 1. It is for jitter and sampling, not for
    /// secrets, and a [seed](LoopBuilder::seed) makes the sequence repeat.
    pub fn random(&mut self) -> f64 {
        self.rng.f64()
    }

    /// A number that a peer cannot foresee from earlier ones, for a protocol's masks and nonces. With a
    /// [seed](LoopBuilder::seed) or a virtual clock the sequence repeats, so do not make keys of it.
    pub fn nonce(&mut self) -> u64 {
        if self.is_seeded { self.rng.u64(..) } else { RandomState::new().hash_one(()) }
    }

    /// Lets time pass as a slow callback does: nothing runs and the cached time stays.
    ///
    /// A virtual clock jumps. With the system's clock, the thread sleeps.
    pub fn block_for(&mut self, duration: Duration) {
        self.time.clock().sleep(duration);
    }

    /// The loop's one value of a type, in which a higher floor keeps what belongs to no handle.
    pub(crate) fn singleton<T: Any + Default>(&mut self) -> &mut T {
        let value = self.locals.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        value.downcast_mut().expect("it is stored under its own type")
    }

    /// The phase that the loop is in, or `None` outside its turns.
    pub fn phase(&self) -> Option<Phase> {
        self.progress.phase
    }

    /// How many turns have begun. The timers that run on entry belong to no turn.
    pub fn turn(&self) -> u64 {
        self.progress.turn
    }

    /// Makes the run end with the current turn. Outside a run, it makes the next one return at once.
    pub fn stop(&mut self) {
        self.progress.stop_requested = true;
    }

    /// How many scopes exist besides the root and the [shared](Self::shared) one.
    pub fn scope_count(&self) -> usize {
        self.registry.scopes.len() - 1
    }

    /// Its clock is virtual, but not its own.
    pub(crate) fn is_simulated(&self) -> bool {
        self.time.clock().is_virtual() && !self.config.virtual_clock
    }

    pub(crate) fn has_last_run_failed(&self) -> bool {
        self.progress.has_last_run_failed
    }

    pub(crate) fn is_running(&self) -> bool {
        self.progress.running
    }

    /// Whether a failure is on its way out of [`run`](Self::run). A library that makes several
    /// callbacks in a row leaves the rest for the next run.
    #[inline]
    pub fn is_leaving(&self) -> bool {
        self.dispatch.is_leaving()
    }
}

/// No hook is left to tell, so a value whose `Drop` panics is only logged.
impl Drop for Loop {
    fn drop(&mut self) {
        fn drop_alone<T>(site: Site, value: T) {
            let first = panic::catch_unwind(AssertUnwindSafe(|| drop(value))).err();
            for payload in first.into_iter().chain(take_later_panics()) {
                report::emit(Severity::Error, Failure::from_panic(site, &*payload));
            }
        }
        // A simulated host's loop is dropped when its process is killed.
        if !self.is_simulated() {
            for slot in self.registry.entries().iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
                let Some((id, entry)) = self.registry.at(slot) else { continue };
                (entry.kind.last_call)(self, id);
            }
        }
        let site = self.registry.scopes[ScopeKey::ROOT].site;
        self.registry.take_entries().drain().for_each(|entry| drop_alone(entry.site, entry));
        drop_alone(site, mem::replace(&mut self.registry, Registry::new(site)));
        drop_alone(site, mem::take(&mut self.queues));
        drop_alone(site, mem::replace(&mut self.dispatch, Dispatch::new()));
        mem::take(&mut self.locals).into_values().for_each(|value| drop_alone(site, value));
        report::await_own(report::PATIENCE);
    }
}

impl fmt::Debug for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loop")
            .field("turn", &self.turn())
            .field("phase", &self.phase())
            .field("handles", &self.registry.entries().len())
            .finish_non_exhaustive()
    }
}
