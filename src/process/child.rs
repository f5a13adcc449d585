//! A running child, as an operation of its scope.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::obstacle;
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{
    Activity, CallResult, Exit, Id, Kind, Loop, Manner, Outcome, Role, handle_verbs,
};
use crate::stream::Stream;
use crate::sys::{self, Endpoint, Hold, Process, Ready, Shape, Signal};

static CHILD: Kind = Kind {
    ready: |lp, id| Child { id }.note_exit(lp),
    close: |lp, id, manner| Child { id }.begin_close(lp, manner),
    alarm: |lp, id| Child { id }.time_out(lp),
    finalize: Some(|lp, id| Child { id }.finalize(lp)),
    describe: |lp, id, details| details.pid = Child { id }.pid(lp),
    ..Kind::new("child process", Role::Operation)
};

type OnExit = Box<dyn FnOnce(&mut Loop, Result<ExitStatus, Error>) -> CallResult>;

/// A child process.
///
/// The child keeps running when its scope finishes or is ended. Its pipes close at that point like
/// any other stream, so a child that prints afterwards gets SIGPIPE, as in a shell pipeline.
/// Closing the handle or dropping the loop also leaves the child running.
///
/// When the scope fails, times out or is cancelled, the child is killed with SIGKILL. If the child
/// leads a process group, the whole group is killed.
///
/// A child never becomes a zombie. One background thread reaps all children, even after their loop
/// is dropped, and no SIGCHLD handler is installed.
///
/// ```
/// use phaseloop::{Loop, process::Child};
/// use std::process::{Command, Stdio};
///
/// let lp = &mut Loop::new()?;
/// let mut sort = Command::new("sort");
/// sort.stdin(Stdio::piped()).stdout(Stdio::piped());
/// let child = Child::spawn(lp, &mut sort, |_, status| assert!(status.unwrap().success()))?;
/// let (input, output) = (child.stdin(lp).unwrap(), child.stdout(lp).unwrap());
/// input.write(lp, "pear\napple\n");
/// input.close(lp);
/// let mut expected = ["apple", "pear"].into_iter();
/// output.on_line(lp, 80, move |_, line| assert_eq!(Some(line), expected.next()));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Child {
    id: Id,
}

handle_verbs!(Child);

struct Spawned {
    process: Process,
    name: String,
    pipes: [Option<Stream>; 3],
    /// Which of them the user has asked for.
    claimed: [Cell<bool>; 3],
    on_exit: Option<OnExit>,
    /// Why we killed it.
    killed_for: Option<Error>,
    /// Puts off the reaping, and so the callback. Until then its group can be killed safely.
    hold: Option<Hold>,
}

impl Child {
    /// Starts `command`, with no signal blocked or ignored, and calls `callback` when the child has
    /// exited. The end of the child's output may arrive before or after that call.
    ///
    /// The callback gets an error if the child [timed out](Self::set_timeout), if the handle was
    /// closed, or if other code reaped the child so that its status is unknown.
    ///
    /// # Errors
    /// If the program cannot be started, or the current scope has failed or was cancelled. The
    /// error names the working directory or a script's interpreter, if that is at fault.
    #[track_caller]
    pub fn spawn<R: Outcome>(
        lp: &mut Loop,
        command: &mut Command,
        callback: impl FnOnce(&mut Loop, Result<ExitStatus, Error>) -> R + 'static,
    ) -> Result<Self, Error> {
        let child = Self::spawn_held(
            lp,
            Location::caller(),
            command,
            Box::new(|lp, status| callback(lp, status).into_result()),
        )?;
        child.release(lp);
        Ok(child)
    }

    /// The child counts as running until it is [released](Self::release) or killed.
    pub(super) fn spawn_held(
        lp: &mut Loop,
        site: Site,
        command: &mut Command,
        on_exit: OnExit,
    ) -> Result<Self, Error> {
        let name = format!("{:?}", command.get_program());
        #[cfg(feature = "sim")]
        lp.refuse_if_simulated("spawn", &name)?;
        if lp.scope().stop_reason(lp).is_some_and(|exit| exit != Exit::Ended) {
            return Err(Error::new(ErrorKind::Cancelled, "spawn", name));
        }
        let failed = |error| Error::io("spawn", &name, error);
        let (process, pipes) = sys::spawn(command).map_err(|error| {
            let obstacle = obstacle::describe(command, error.kind());
            obstacle.into_iter().fold(failed(error), Error::detail)
        })?;
        let spawned = Spawned {
            process: process.clone(),
            name: name.clone(),
            pipes: [None; 3],
            claimed: Default::default(),
            on_exit: None,
            killed_for: None,
            hold: None,
        };
        let child = Self { id: lp.insert(&CHILD, site, spawned) };
        let bell = lp.reactor.bell(child.id);
        let opened = Hold::new(&process, move || bell.ring())
            .map_err(failed)
            .and_then(|hold| Ok((hold, open_pipes(lp, site, &name, pipes)?)));
        let (hold, pipes) = opened.inspect_err(|_| {
            process.kill();
            lp.free(child.id);
        })?;
        if let Some(spawned) = child.get_mut(lp) {
            (spawned.pipes, spawned.on_exit) = (pipes, Some(on_exit));
            spawned.hold = Some(hold);
        }
        lp.set_activity(child.id, Activity::Active);
        lp.set_interest(child.id, Ready::READ);
        lp.admit(child.id);
        Ok(child)
    }

    /// Its process id, until its callback has run.
    pub fn pid(self, lp: &Loop) -> Option<u32> {
        self.get(lp).map(|spawned| spawned.process.pid)
    }

    /// Its standard input, if that was [piped](std::process::Stdio::piped). Close it to end the input.
    pub fn stdin(self, lp: &Loop) -> Option<Stream> {
        self.claim(lp, 0)
    }

    /// Its standard output, if that was piped. Read it, or the child blocks when the pipe is full.
    pub fn stdout(self, lp: &Loop) -> Option<Stream> {
        self.claim(lp, 1)
    }

    /// Its standard error, if that was piped.
    pub fn stderr(self, lp: &Loop) -> Option<Stream> {
        self.claim(lp, 2)
    }

    /// Sends a signal to the child. After the child has exited this does nothing, so it can never
    /// signal another process that reuses the id.
    ///
    /// # Errors
    /// If the signal does not exist, or the child now runs as another user.
    pub fn kill(self, lp: &mut Loop, signal: Signal) -> Result<(), Error> {
        let Some(Spawned { process, name, .. }) = self.get(lp) else { return Ok(()) };
        process.signal(signal).map_err(|error| Error::io("signal", name, error))
    }

    /// Kills the child with SIGKILL if it is still running after `timeout`. Its callback then gets
    /// [`ErrorKind::TimedOut`].
    pub fn set_timeout(self, lp: &mut Loop, timeout: Duration) {
        lp.set_alarm(self.id, lp.read_clock() + timeout);
    }

    pub(super) fn release(self, lp: &mut Loop) {
        if let Some(spawned) = self.get_mut(lp) {
            spawned.hold = None;
        }
    }

    fn time_out(self, lp: &mut Loop) {
        let Some(Spawned { process, hold, .. }) = self.get(lp) else { return };
        match (process.has_ended(), hold) {
            (false, _) => self.kill_for(lp, ErrorKind::TimedOut, "it was killed"),
            (true, Some(_)) => self.kill_for(lp, ErrorKind::TimedOut, "its pipes stayed open"),
            // Its status is on the way.
            (true, None) => {}
        }
    }

    pub(super) fn close_unclaimed_stdin(self, lp: &mut Loop) {
        if let Some(stdin) = self.get(lp).filter(|s| !s.claimed[0].get()).and_then(|s| s.pipes[0]) {
            stdin.close(lp);
        }
    }

    pub(crate) fn kill_for(self, lp: &mut Loop, kind: ErrorKind, detail: &str) {
        if let Some(spawned) = self.get_mut(lp) {
            spawned.killed_for.get_or_insert(Error::new(kind, "run", &spawned.name).detail(detail));
            spawned.process.kill();
            spawned.hold = None;
        }
    }

    fn claim(self, lp: &Loop, fd: usize) -> Option<Stream> {
        let spawned = self.get(lp)?;
        spawned.claimed[fd].set(true);
        spawned.pipes[fd]
    }

    fn get(self, lp: &Loop) -> Option<&Spawned> {
        lp.object(self.id)
    }

    fn get_mut(self, lp: &mut Loop) -> Option<&mut Spawned> {
        lp.object_mut(self.id)
    }

    fn begin_close(self, lp: &mut Loop, manner: Manner) {
        let Some(spawned) = self.get_mut(lp).filter(|_| manner == Manner::Abort) else {
            return lp.retire(self.id);
        };
        spawned.process.kill();
        spawned.hold = None;
        let on_exit = spawned.on_exit.take();
        lp.dispose_for(self.id, on_exit);
        // Its scope exits only when it has been reaped.
        lp.set_activity(self.id, Activity::Busy);
    }

    fn note_exit(self, lp: &mut Loop) {
        let Some(spawned) = self.get_mut(lp) else { return };
        let unknown =
            |error| Error::io("wait for", &spawned.name, error).detail("its status is unknown");
        let status = spawned.process.take_status().map(|status| status.map_err(unknown));
        let status = spawned.killed_for.take().map(Err).or(status);
        lp.retire(self.id);
        self.report(lp, status);
    }

    /// Closes the pipes that would otherwise stay open for as long as their scope.
    fn finalize(self, lp: &mut Loop) {
        let has_exited = self.get(lp).is_some_and(|spawned| spawned.on_exit.is_none());
        self.report(lp, None);
        let Some(Spawned { pipes, claimed, .. }) = self.get(lp) else { return };
        let is_spare = |fd: usize, pipe: Stream| {
            !claimed[fd].get() || (fd == 0 && has_exited && !pipe.is_fed(lp))
        };
        for pipe in
            [0, 1, 2].map(|fd| pipes[fd].filter(|&pipe| is_spare(fd, pipe))).into_iter().flatten()
        {
            pipe.close(lp);
        }
    }

    fn report(self, lp: &mut Loop, status: Option<Result<ExitStatus, Error>>) {
        let (Some(scope), Some(site)) = (lp.owner_of(self.id), lp.site_of(self.id)) else { return };
        let Some(Spawned { on_exit, name, .. }) = self.get_mut(lp) else { return };
        let Some(on_exit) = on_exit.take() else { return };
        let status = status.unwrap_or_else(|| Err(Error::new(ErrorKind::Closed, "wait for", name)));
        lp.invoke_in(scope, site, |lp| on_exit(lp, status));
    }
}

fn open_pipes(
    lp: &mut Loop,
    site: Site,
    name: &str,
    pipes: [Option<OwnedFd>; 3],
) -> Result<[Option<Stream>; 3], Error> {
    let roles =
        [("stdin", Shape::WriteOnly), ("stdout", Shape::ReadOnly), ("stderr", Shape::ReadOnly)];
    let mut streams = [None; 3];
    for (position, (pipe, (role, shape))) in pipes.into_iter().zip(roles).enumerate() {
        let Some(pipe) = pipe else { continue };
        let peer = Endpoint::Named(format!("{role} of {name}").into());
        let transport = lp
            .reactor
            .driver
            .adopt_device(pipe, shape, None)
            .map_err(|error| Error::io("open", &peer, error));
        let stream = transport.and_then(|transport| Stream::open(lp, site, transport, peer, None));
        streams[position] =
            Some(stream.inspect_err(|_| {
                streams.iter().flatten().for_each(|open: &Stream| open.abort(lp))
            })?);
    }
    Ok(streams)
}
