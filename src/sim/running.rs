//! Moving time on: always to the earliest thing that is due, anywhere.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::Sim;
use super::host::{Host, Role, Status};
use super::stage::Cue;
use super::trace::Happening;
use crate::error::{Error, ErrorKind};
use crate::runtime::Outcome;
use crate::sys::Wait;
use crate::time::Instant;

/// Why time stopped moving.
#[derive(PartialEq, Eq)]
enum Halt {
    Done,
    /// The next thing is due after the limit.
    AtLimit,
    NothingLeft,
}

struct RunningFlag<'a>(&'a Cell<bool>);

impl Drop for RunningFlag<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

impl Sim {
    /// Runs until every [client](Self::client) has finished, crashed or been killed.
    ///
    /// # Errors
    /// - [`Deadlock`](ErrorKind::Deadlock) if a client is still waiting but nothing more can
    ///   happen. The error lists each client's handles, with the lines that created them.
    /// - [`TimedOut`](ErrorKind::TimedOut) at the [time limit](Self::set_time_limit).
    /// - A panic on any host, or an `Err` from a root scope or a [script](Self::after). Every later
    ///   run fails too.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if there is no client to wait for.
    pub fn run(&self) -> Result<(), Error> {
        let is_client = |host: &&Rc<Host>| matches!(host.role, Role::Client);
        let is_busy = |host: &&Rc<Host>| is_client(host) && host.status.get() == Status::Running;
        let hosts = &self.stage.hosts;
        if !hosts.borrow().iter().any(|host| is_client(&host)) {
            return Err(Error::new(ErrorKind::InvalidInput, "run", "simulation")
                .detail("it has no client; use run_for"));
        }
        let limit = self.now() + self.stage.time_limit.get();
        match self.run_until(limit, || self.stage.running_clients.get() == 0)? {
            Halt::Done => Ok(()),
            halt => {
                let stuck = self.stuck(&halt);
                Err(hosts
                    .borrow()
                    .iter()
                    .filter(is_busy)
                    .fold(stuck, |error, host| error.detail(host.describe_wait())))
            }
        }
    }

    /// Runs all that is due in the next `duration`, its last instant included.
    ///
    /// # Errors
    /// A panic on any host, or an `Err` from a root scope or a script.
    pub fn run_for(&self, duration: Duration) -> Result<(), Error> {
        self.run_to(self.now() + duration)
    }

    /// Runs for `grace`, so that timeouts can clean up, then checks that no host holds more handles
    /// or scopes than its set-up left it with. On a host that has exited, where no timeout can fire,
    /// handles that are unreferenced or wait for a time are not counted.
    ///
    /// # Errors
    /// [`Leak`](ErrorKind::Leak), with the line that made each handle; or as for
    /// [`run_for`](Self::run_for).
    pub fn check_leaks(&self, grace: Duration) -> Result<(), Error> {
        self.run_for(grace)?;
        let leaks: Vec<_> =
            self.stage.hosts.borrow().iter().filter_map(|host| host.describe_leaks()).collect();
        if leaks.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Leak, "check", "simulation").detail(leaks.join("; ")))
    }

    /// Calls `script` when `delay` has passed in a run, to cause or to end a fault.
    pub fn after<R: Outcome>(&self, delay: Duration, script: impl FnOnce(&Sim) -> R + 'static) {
        let script = Box::new(move |sim: &Sim| script(sim).into_result());
        self.stage.cues.borrow_mut().add(self.now() + delay, Cue::Script(script));
    }

    /// The poll of an attached loop.
    pub(super) fn wait_for(&self, host: usize, wait: Wait) -> Result<(), Error> {
        let host = self.host_at(host);
        let catch_up = || loop {
            self.run_to(host.clock.get())?;
            if host.clock.get() <= self.now() || host.clock.get() == Instant::NEVER {
                return Ok(());
            }
        };
        host.begin_turn();
        catch_up()?;
        let Wait::Until(deadline) = wait else { return Ok(()) };
        let is_endless = deadline == Instant::NEVER;
        let limit = if is_endless { self.now() + self.stage.time_limit.get() } else { deadline };
        match self.run_until(limit, || self.has_events(&host))? {
            Halt::Done => {}
            halt if is_endless => {
                return Err(self.stuck(&halt).detail(format_args!("{} waits", host.name)));
            }
            _ => self.run_to(deadline)?,
        }
        catch_up()
    }

    fn stuck(&self, halt: &Halt) -> Error {
        if *halt == Halt::NothingLeft {
            return Error::new(ErrorKind::Deadlock, "run", "simulation");
        }
        let limit = self.stage.time_limit.get();
        Error::new(ErrorKind::TimedOut, "run", "simulation")
            .detail(format_args!("the time limit is {limit:?}"))
    }

    fn run_to(&self, time: Instant) -> Result<(), Error> {
        // What is set for `Duration::MAX` must stay in the future.
        let time = time.min(Instant::NEVER - Duration::from_nanos(1));
        self.run_until(time, || false)?;
        self.stage.network.borrow_mut().advance_to(time);
        Ok(())
    }

    fn run_until(&self, limit: Instant, is_done: impl Fn() -> bool) -> Result<Halt, Error> {
        self.stage.failure.borrow().clone().map_or(Ok(()), Err)?;
        if self.stage.lent_loops.get() > 0 || self.stage.is_running.replace(true) {
            return Err(Error::new(ErrorKind::AlreadyRunning, "run", "simulation"));
        }
        let _running = RunningFlag(&self.stage.is_running);
        while !is_done() {
            if let Some(halt) = self.step(limit)? {
                return Ok(halt);
            }
        }
        Ok(Halt::Done)
    }

    /// At one instant, packets come first, so that a loop finds all that is ready in one poll.
    fn step(&self, limit: Instant) -> Result<Option<Halt>, Error> {
        while let Some(index) = self.stage.stirred.pop() {
            let host = self.host_at(index);
            if host.pools.borrow().is_called() {
                self.start_jobs(&host);
            }
            self.stage.turns.borrow_mut().set(index, self.next_turn(&host));
        }
        let (turn_at, host) = self.stage.turns.borrow().first();
        let cue_at = self.stage.cues.borrow().next_at();
        let mut network = self.stage.network.borrow_mut();
        let packet_at = network.next_at();
        let at = packet_at.min(cue_at).min(turn_at);
        if at == Instant::NEVER {
            return Ok(Some(Halt::NothingLeft));
        }
        if at > limit {
            return Ok(Some(Halt::AtLimit));
        }
        network.advance_to(at);
        if at == packet_at {
            network.run_next();
            return Ok(None);
        }
        drop(network);
        if at == cue_at {
            self.run_cue()?;
        } else {
            let host = self.host_at(host);
            self.take_turn(&host)?;
        }
        Ok(None)
    }

    /// It holds until the host is stirred, because time never moves past a turn.
    fn next_turn(&self, host: &Host) -> Instant {
        if host.status.get() != Status::Running {
            return Instant::NEVER;
        }
        let clock = host.clock.get();
        if self.has_events(host) { clock } else { host.wakes_at.get().max(clock) }
    }

    fn has_events(&self, host: &Host) -> bool {
        host.ringing.is_set() || self.stage.network.borrow().machines[host.index].has_events()
    }

    fn start_jobs(&self, host: &Rc<Host>) {
        for task in host.pools.borrow().start_tasks() {
            let takes = self.stage.dice.borrow_mut().duration(self.stage.job_time.borrow().clone());
            let job = Cue::Job { host: Rc::clone(host), deaths: host.deaths.get(), task };
            self.stage.cues.borrow_mut().add(host.clock.get() + takes, job);
        }
    }

    fn run_cue(&self) -> Result<(), Error> {
        let cue = self.stage.cues.borrow_mut().pop();
        match cue {
            Some(Cue::Script(script)) => script(self).map_err(|failure| {
                self.fail(Error::new(ErrorKind::CallbackFailed, "run", "script").detail(failure))
            })?,
            Some(Cue::Job { host, deaths, task }) if deaths == host.deaths.get() => {
                let happening = Happening::Job(task.pool_name().into());
                self.stage.network.borrow_mut().record(host.index, happening);
                task.finish();
            }
            Some(Cue::Job { .. }) | None => {}
        }
        self.stage.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Keeps the first failure, so that it counts even if its `Result` is ignored.
    pub(super) fn fail(&self, error: Error) -> Error {
        self.stage.failure.borrow_mut().get_or_insert(error).clone()
    }
}
