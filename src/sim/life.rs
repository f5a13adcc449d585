//! A host's loop, from set-up to exit.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use super::Sim;
use super::driver::SimDriver;
use super::host::{Host, Role, Status};
use super::network::SharedNetwork;
use crate::error::{Error, ErrorKind};
use crate::failure::panic_message;
use crate::runtime::{CallResult, Loop};
use crate::sys::Clock;
use crate::time::Instant;

/// Where a simulated loop's notes go.
#[derive(Default)]
struct Notebook(Option<(SharedNetwork, usize)>);

/// Adds a line to the [trace](Sim::trace), under the loop's host. Outside a simulation it does
/// nothing.
///
/// ```
/// use phaseloop::sim::{self, Sim};
///
/// let sim = Sim::new(0);
/// sim.client("app", |lp| sim::note(lp, "ready"))?;
/// assert!(sim.trace().contains("app ready"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub fn note(lp: &mut Loop, text: impl Display) {
    if let Some((network, host)) = &lp.singleton::<Notebook>().0 {
        let text = text.to_string();
        network.borrow_mut().log(*host, text);
    }
}

impl Sim {
    #[track_caller]
    pub(super) fn build_loop(&self, host: &Host) -> Result<Loop, Error> {
        let stage = &self.stage;
        let driver = SimDriver {
            network: Rc::clone(&stage.network),
            host: host.index,
            ringing: Arc::clone(&host.ringing),
            drives: matches!(host.role, Role::Attached).then(|| Self { stage: Rc::clone(stage) }),
        };
        let builder = stage.loop_builder.borrow().clone().seed(stage.dice.borrow_mut().seed());
        // The simulation moves the clock of a loop that is too busy to wait.
        let clock = Clock::Virtual(Rc::clone(&host.clock));
        let mut lp = builder.virtual_clock(false).build_on(clock, Box::new(driver))?;
        let (woken, index) = (Arc::clone(&stage.stirred.woken), host.index);
        host.pools.borrow().serve(&mut lp, move || woken.add(index));
        stage.directory.serve(&mut lp);
        lp.singleton::<Notebook>().0 = Some((Rc::clone(&stage.network), host.index));
        lp.on_error(|lp, failure| note(lp, format_args!("reports: {failure}")));
        Ok(lp)
    }

    pub(super) fn boot(
        &self,
        host: &Host,
        set_up: impl FnOnce(&mut Loop) -> CallResult,
    ) -> Result<(), Error> {
        *host.lp.borrow_mut() = Some(self.build_loop(host)?);
        self.set_status(host, Status::Running);
        host.wakes_at.set(Instant::NEVER);
        let address = self.stage.network.borrow().machines[host.index].address;
        self.log(host, format_args!("starts at {address}"));
        self.run_on(host, |lp| {
            set_up(lp).map_err(|failure| {
                Error::new(ErrorKind::CallbackFailed, "set up", "").detail(failure)
            })?;
            host.note_set_up(lp);
            lp.step(None)
        })
    }

    pub(super) fn take_turn(&self, host: &Host) -> Result<(), Error> {
        let waited = host.begin_turn();
        let mark = |on| self.stage.network.borrow_mut().machines[host.index].is_in_turn = on;
        mark(true);
        let outcome = self.run_on(host, |lp| lp.step(Some(waited)));
        mark(false);
        outcome
    }

    /// Runs the host's code. A failure that leaves its loop ends the simulation.
    fn run_on(
        &self,
        host: &Host,
        run: impl FnOnce(&mut Loop) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let outcome = self.lend(host, |lp| {
            let outcome =
                panic::catch_unwind(AssertUnwindSafe(|| run(lp))).unwrap_or_else(|payload| {
                    Err(Error::new(ErrorKind::Panicked, "run", "").detail(panic_message(&*payload)))
                });
            host.waiting_since.set(host.clock.get());
            match outcome {
                Ok(ControlFlow::Continue(())) => self.review(host, lp),
                Ok(ControlFlow::Break(())) => self.exit(host, Status::Stopped),
                Err(error) => {
                    self.log(host, format_args!("fails: {error}"));
                    self.set_status(host, Status::Stopped);
                    return Err(self.fail(error.about("run host", &host.name)));
                }
            }
            Ok(())
        });
        outcome.unwrap_or(Ok(()))
    }

    /// Works out when the host's loop needs its next turn.
    pub(super) fn review(&self, host: &Host, lp: &Loop) {
        match host.status.get() {
            Status::Running | Status::Finished if lp.is_alive() => {
                self.set_status(host, Status::Running);
                host.wakes_at
                    .set(lp.next_timeout().map_or(Instant::NEVER, |wait| host.clock.get() + wait));
            }
            Status::Running => self.exit(host, Status::Finished),
            Status::Finished | Status::Stopped | Status::Down => {}
        }
    }

    /// The loop is kept, so that a test can still read its state.
    fn exit(&self, host: &Host, status: Status) {
        self.set_status(host, status);
        self.log(host, "exits");
        self.stage.network.borrow_mut().drop_sockets(host.index);
    }

    /// Drops the host's loop, with no callback run.
    pub(super) fn drop_loop(&self, host: &Host) {
        host.clock.set(self.stage.network.borrow().now);
        host.waiting_since.set(host.clock.get());
        self.set_status(host, Status::Down);
        host.deaths.set(host.deaths.get() + 1);
        // The kernel closes the sockets: the loop has no chance to turn a cut into a reset.
        self.stage.network.borrow_mut().close_sockets(host.index);
        drop(host.lp.take());
        drop(host.pools.take());
    }
}
