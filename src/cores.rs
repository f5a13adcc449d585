//! Several loops, each on a thread of its own.

use std::num::NonZeroUsize;
use std::panic::Location;
use std::sync::{Mutex, RwLock, mpsc};
use std::{panic, thread};

use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::handles::Remote;
use crate::locking::lock;
use crate::runtime::{Loop, LoopBuilder, Outcome};

#[derive(Default)]
struct Team {
    remotes: Vec<Remote>,
    failed: bool,
}

/// Cancels every loop of the team when dropped, unless its own loop finished well.
struct Member<'a> {
    team: &'a Mutex<Team>,
    finished: bool,
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        if !self.finished {
            let mut team = lock(self.team);
            team.failed = true;
            for remote in &team.remotes {
                // A loop that has gone needs no telling.
                let _ = remote.post(|lp| lp.root_scope().cancel(lp));
            }
        }
    }
}

impl LoopBuilder {
    /// Runs one loop for each core; see [`run_on_threads`](Self::run_on_threads).
    ///
    /// ```no_run
    /// use phaseloop::{ListenOptions, Loop, TcpListener};
    ///
    /// Loop::builder().run_per_core(|lp, _core| {
    ///     let shared = ListenOptions::new().reuse_port(true);
    ///     TcpListener::bind_with(lp, "127.0.0.1:7000", shared, |lp, conn| conn.close(lp))?;
    ///     Ok(())
    /// })?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `run_on_threads`.
    #[track_caller]
    pub fn run_per_core<R: Outcome>(
        self,
        set_up: impl Fn(&mut Loop, usize) -> R + Sync,
    ) -> Result<(), Error> {
        self.run_on_threads(thread::available_parallelism().map_or(1, NonZeroUsize::get), set_up)
    }

    /// Runs `loops` loops, each on a new thread, and waits for them all.
    ///
    /// `set_up` is called with each loop and its number. The calls happen one after the other, so
    /// the first loop can bind port 0 and store the address for the others.
    ///
    /// # Errors
    /// If a set-up or a run fails. The other loops are cancelled first.
    ///
    /// # Panics
    /// If a set-up or a run panics. The other loops are cancelled first.
    #[track_caller]
    pub fn run_on_threads<R: Outcome>(
        self,
        loops: usize,
        set_up: impl Fn(&mut Loop, usize) -> R + Sync,
    ) -> Result<(), Error> {
        if loops == 0 {
            return Err(Error::new(ErrorKind::InvalidInput, "run", "loops")
                .detail("there must be at least 1"));
        }
        let site = Location::caller();
        let (team, builder, set_up) = (&Mutex::default(), &self, &set_up);
        let starting = &RwLock::new(());
        thread::scope(|threads| {
            let is_starting = starting.write();
            let mut starter = Member { team, finished: false };
            let mut running = Vec::new();
            for number in (0..loops).take_while(|_| !lock(team).failed) {
                let (is_set_up, set_up_ended) = mpsc::channel();
                let run = move || {
                    let lp =
                        builder.clone().run_member(team, site, |lp| set_up(lp, number), is_set_up);
                    // A shutdown that this loop has heard of must still stand for those that come
                    // later.
                    drop(starting.read());
                    lp.map(drop)
                };
                let thread = thread::Builder::new().name(format!("loop {number}"));
                running.push(
                    thread
                        .spawn_scoped(threads, run)
                        .map_err(|e| Error::io("start", "thread", e))?,
                );
                if set_up_ended.recv().is_err() {
                    break;
                }
            }
            starter.finished = true;
            drop(is_starting);
            let join = |thread: thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|p| panic::resume_unwind(p))
            };
            running.into_iter().map(join).collect::<Vec<_>>().into_iter().collect()
        })
    }

    fn run_member<R: Outcome>(
        self,
        team: &Mutex<Team>,
        site: Site,
        set_up: impl FnOnce(&mut Loop) -> R,
        is_set_up: mpsc::Sender<()>,
    ) -> Result<Loop, Error> {
        let mut member = Member { team, finished: false };
        let mut built = self.build()?;
        let lp = &mut built;
        let remote = lp.remote();
        remote.channel().unref(lp);
        lp.registry.attribute_to(site);
        {
            let mut team = lock(team);
            if team.failed {
                return Ok(built);
            }
            team.remotes.push(remote);
        }
        set_up(lp).into_result().map_err(|failure| match failure.downcast_ref::<Error>() {
            Some(error) => error.clone(),
            None => Error::new(ErrorKind::CallbackFailed, "set up", "loop").detail(failure),
        })?;
        // The starter is waiting for it.
        let _ = is_set_up.send(());
        lp.run()?;
        member.finished = true;
        Ok(built)
    }
}
