//! Signals, as callbacks on the loop.

use std::os::fd::AsFd;
use std::panic::Location;
use std::time::Duration;

use crate::error::Error;
use crate::runtime::{Activity, CallResult, Handler, Id, Kind, Loop, Outcome, Role, handle_verbs};
use crate::sys::{FdWatch, Purpose, Ready, Signal, SignalPipe};

static SIGNAL_WATCHER: Kind = Kind {
    ready: deliver,
    close: |lp, id, _| {
        if let Some(watched) = lp.object_mut::<Watched>(id) {
            watched.source = None;
        }
        lp.retire(id);
    },
    describe: |lp, id, details| {
        details.name = lp.object(id).map(|it: &Watched| it.signal.to_string())
    },
    ..Kind::new("signal watcher", Role::Plain)
};

/// It outlasts the end of the root scope, whose streams may still have to flush.
static SHUTDOWN_WATCHER: Kind = Kind { role: Role::Internal, ..SIGNAL_WATCHER };

type OnSignal = Box<dyn FnMut(&mut Loop, SignalWatcher) -> CallResult>;

/// Calls back, in the poll phase, when the process gets a signal.
///
/// The signal is delivered to every watcher on every loop, and to other crates' handlers. Signals
/// that repeat quickly may result in a single call. When the last watcher of a signal closes, the
/// signal's previous action is restored.
///
/// ```
/// use phaseloop::{Loop, Signal, SignalWatcher};
/// use std::process::{self, Command};
///
/// let lp = &mut Loop::new()?;
/// SignalWatcher::start(lp, Signal::HUP, |lp, watcher| {
///     println!("reloading");
///     watcher.close(lp);
/// })?;
/// let hang_up = format!("kill -HUP {}", process::id());
/// assert!(Command::new("sh").args(["-c", &hang_up]).status()?.success());
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SignalWatcher {
    id: Id,
}

handle_verbs!(SignalWatcher);

struct Watched {
    signal: Signal,
    /// The watch is dropped before the descriptor.
    source: Option<(Box<dyn FdWatch>, SignalPipe)>,
    handler: Option<Handler<OnSignal>>,
}

impl SignalWatcher {
    /// Starts to watch. It keeps the loop alive until it is closed or unreferenced.
    ///
    /// # Errors
    /// If the signal does not exist or cannot be handled, as with SIGKILL, SIGSTOP and faults such
    /// as SIGSEGV; or if the system has no descriptors left.
    #[track_caller]
    pub fn start<R: Outcome>(
        lp: &mut Loop,
        signal: Signal,
        callback: impl FnMut(&mut Loop, SignalWatcher) -> R + 'static,
    ) -> Result<Self, Error> {
        Self::open(lp, &SIGNAL_WATCHER, signal, Purpose::Watch, callback)
    }

    #[track_caller]
    fn open<R: Outcome>(
        lp: &mut Loop,
        kind: &'static Kind,
        signal: Signal,
        purpose: Purpose,
        mut callback: impl FnMut(&mut Loop, SignalWatcher) -> R + 'static,
    ) -> Result<Self, Error> {
        #[cfg(feature = "sim")]
        lp.refuse_if_simulated("watch", signal)?;
        let failed = |error| Error::io("watch", signal, error);
        let (pipe, token) = (SignalPipe::open(signal, purpose).map_err(failed)?, lp.next_token());
        let watch = lp.reactor.driver.watch_fd(pipe.as_fd(), token, Ready::READ).map_err(failed)?;
        let on_signal: OnSignal = Box::new(move |lp, watcher| callback(lp, watcher).into_result());
        let watched =
            Watched { signal, source: Some((watch, pipe)), handler: Some(Handler::new(on_signal)) };
        let id = lp.insert(kind, Location::caller(), watched);
        lp.set_activity(id, Activity::Active);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        Ok(Self { id })
    }
}

fn deliver(lp: &mut Loop, id: Id) {
    let Some(Watched { source: Some((_, pipe)), .. }) = lp.object_mut(id) else { return };
    if !pipe.take_arrivals() {
        return lp.clear_ready(id, Ready::READ);
    }
    lp.invoke_field(
        id,
        |it: &mut Watched| &mut it.handler,
        |lp, on_signal| on_signal(lp, SignalWatcher { id }),
    );
}

impl Loop {
    /// Shuts down gracefully on SIGTERM or SIGINT: the root scope [drains](crate::Scope::drain)
    /// for up to `grace`, and [`run`](Self::run) returns `Ok`. A second signal ends the process at
    /// once, even if a callback is blocking the loop. This does not keep the loop alive.
    ///
    /// A repeat of the same signal within 250 ms does not count as a second signal, because a
    /// wrapper process may forward a Ctrl-C that the terminal has also sent. If another loop has
    /// already received the signal and still exists, this loop starts to drain at once.
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn drain_on_signal(&mut self, grace: Duration) -> Result<(), Error> {
        let (root, site) = (self.root_scope(), Location::caller());
        for signal in [Signal::TERM, Signal::INT] {
            let drain = move |lp: &mut Loop, _| root.drain_at(lp, site, grace);
            let watcher =
                SignalWatcher::open(self, &SHUTDOWN_WATCHER, signal, Purpose::ShutDown, drain)?;
            watcher.move_to(self, root);
            watcher.unref(self);
        }
        Ok(())
    }
}
