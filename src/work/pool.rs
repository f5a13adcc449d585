//! Pools as handles.

use std::panic::Location;
use std::time::Duration;

use super::{Cancellation, Claim, Job, PoolConfig, Workers};
use crate::error::{Error, ErrorKind};
use crate::report::{self, Severity};
use crate::runtime::{Id, Kind, Loop, Outcome, Role, handle_verbs};

static POOL: Kind = Kind {
    describe: |lp, id, details| details.name = Pool { id }.name(lp).map(String::from),
    ..Kind::new("pool", Role::Service)
};
static BUILT_IN_POOL: Kind =
    Kind { last_call: finish_changes, ..Kind::new("pool", Role::Internal) };

/// How long the drop of a loop waits for the next change to a file to be done.
const LAST_PATIENCE: Duration = Duration::from_secs(5);

fn finish_changes(lp: &mut Loop, id: Id) {
    if let Some(Owner(workers)) = lp.object(id)
        && let left @ 1.. = workers.await_changes(LAST_PATIENCE)
    {
        let loss = format!("the loop was dropped; {left} changes to files were not finished");
        report::emit(Severity::Error, workers.error(ErrorKind::Closed).detail(loss));
    }
}

/// Threads that run jobs for the loop. A thread starts when it is needed, and exits after 30 s
/// without work.
///
/// Each loop has three built-in pools, so that slow work of one kind cannot starve the others:
/// [`general`](Self::general), [`for_files`](Self::for_files) and [`for_names`](Self::for_names). A
/// closed pool refuses new jobs, and completes the jobs that it has accepted.
///
/// ```
/// use phaseloop::work::{Pool, PoolConfig};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let images = Pool::new(lp, "images", PoolConfig::new().threads(2).queue_limit(100))?;
/// images.run(lp, |_| "thumbnail", |_, made| assert_eq!(made.unwrap(), "thumbnail"));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    id: Id,
}

handle_verbs!(Pool);

struct Owner(Workers);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[derive(Default)]
struct BuiltIn {
    general: Option<Pool>,
    files: Option<Pool>,
    names: Option<Pool>,
}

impl Pool {
    /// Makes a pool in the current scope. Its threads and its errors carry `name`.
    ///
    /// # Errors
    /// If it would have no threads.
    #[track_caller]
    pub fn new(lp: &mut Loop, name: impl Into<String>, config: PoolConfig) -> Result<Self, Error> {
        let name = name.into();
        let workers = Workers::new(&name, config.check(&name)?);
        #[cfg(feature = "sim")]
        workers.join_simulation(lp);
        let id = lp.insert(&POOL, Location::caller(), Owner(workers));
        lp.admit(id);
        Ok(Self { id })
    }

    /// The pool of [`Loop::offload`]: a thread for each core, and at least 4.
    #[track_caller]
    pub fn general(lp: &mut Loop) -> Self {
        let threads = || std::thread::available_parallelism().map_or(4, |cores| cores.get().max(4));
        // A seed must replay on a machine with other cores.
        #[cfg(feature = "sim")]
        let threads: fn() -> usize = if lp.is_simulated() { || 4 } else { threads };
        Self::built_in(lp, "general", threads, |pools| &mut pools.general)
    }

    /// The pool of [`fs`](crate::fs): 4 threads.
    #[track_caller]
    pub fn for_files(lp: &mut Loop) -> Self {
        Self::built_in(lp, "files", || 4, |pools| &mut pools.files)
    }

    /// The pool for name lookups: 16 threads, since they mostly wait.
    #[track_caller]
    pub fn for_names(lp: &mut Loop) -> Self {
        Self::built_in(lp, "names", || 16, |pools| &mut pools.names)
    }

    #[track_caller]
    fn built_in(
        lp: &mut Loop,
        name: &str,
        threads: fn() -> usize,
        slot: fn(&mut BuiltIn) -> &mut Option<Pool>,
    ) -> Self {
        if let Some(pool) = (*slot(lp.singleton())).filter(|pool| !pool.is_closed(lp)) {
            return pool;
        }
        let workers = Workers::new(name, PoolConfig::new().threads(threads()));
        #[cfg(feature = "sim")]
        workers.join_simulation(lp);
        let pool = Self { id: lp.insert(&BUILT_IN_POOL, Location::caller(), Owner(workers)) };
        pool.move_to(lp, lp.root_scope());
        *slot(lp.singleton()).insert(pool)
    }

    /// Runs `work` on one of its threads, and calls `callback` on the loop with what it returned.
    ///
    /// The callback gets an error if the pool was closed or full, if the job was cancelled or timed
    /// out, or if `work` [panicked](ErrorKind::Panicked).
    #[track_caller]
    pub fn run<T: Send + 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Job {
        self.run_in_order(lp, Vec::new(), work, callback)
    }

    /// The work starts when all earlier work whose claims clash with these is done.
    #[track_caller]
    pub(crate) fn run_in_order<T: Send + 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        claims: Vec<Claim>,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Job {
        Job::start(lp, self.workers(lp).cloned(), claims, work, callback)
    }

    /// Changes the pool's limits. Jobs that it has already accepted are kept.
    ///
    /// # Errors
    /// If it would have no threads, or is closed.
    pub fn configure(self, lp: &mut Loop, config: PoolConfig) -> Result<(), Error> {
        let workers = self.workers(lp)?;
        workers.configure(config.check(workers.name())?);
        Ok(())
    }

    /// Its name.
    pub fn name(self, lp: &Loop) -> Option<&str> {
        self.workers(lp).ok().map(Workers::name)
    }

    /// How many jobs wait for a thread, or for earlier calls on the same file.
    pub fn queued(self, lp: &Loop) -> Option<usize> {
        self.workers(lp).ok().map(Workers::queued)
    }

    /// How many threads it has now.
    pub fn threads(self, lp: &Loop) -> Option<usize> {
        self.workers(lp).ok().map(Workers::threads)
    }

    pub(crate) fn workers(self, lp: &Loop) -> Result<&Workers, Error> {
        let owner = lp.object::<Owner>(self.id).filter(|_| !self.is_closed(lp));
        owner.map(|owner| &owner.0).ok_or_else(|| Error::new(ErrorKind::Closed, "use", "pool"))
    }
}

impl Loop {
    /// Runs `work` on the [general](Pool::general) pool; see [`Pool::run`].
    #[track_caller]
    pub fn offload<T: Send + 'static, R: Outcome>(
        &mut self,
        work: impl FnOnce(&Cancellation) -> T + Send + 'static,
        callback: impl FnOnce(&mut Loop, Result<T, Error>) -> R + 'static,
    ) -> Job {
        Pool::general(self).run(self, work, callback)
    }
}
