//! The state of a simulation.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use super::agenda::Agenda;
use super::dice::Dice;
use super::host::{Host, Role, Status};
use super::network::SharedNetwork;
use super::turns::{Stirred, Turns};
use crate::error::Error;
use crate::net::Directory;
use crate::runtime::{CallResult, Loop, LoopBuilder};
use crate::time::Instant;
use crate::work::StartedTask;

/// Hosts on a simulated network. All that happens in it follows from its seed.
///
/// ```
/// use phaseloop::sim::Sim;
/// use phaseloop::{ErrorKind, Stream};
///
/// let sim = Sim::new(42);
/// sim.host("server", |_| {})?;
/// sim.client("client", |lp| {
///     Stream::connect(lp, "server:80", |_, conn| {
///         assert_eq!(conn.unwrap_err().kind(), ErrorKind::TimedOut);
///     })
/// })?;
/// sim.partition("client", "server");
/// sim.run()?;
/// assert_eq!(sim.elapsed().as_secs(), 127);
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct Sim {
    pub(super) stage: Rc<Stage>,
}

/// Shared with the drivers of attached loops. Only a host's own loop is borrowed while its code runs.
pub(super) struct Stage {
    pub(super) seed: u64,
    pub(super) dice: RefCell<Dice>,
    pub(super) network: SharedNetwork,
    pub(super) directory: Directory,
    pub(super) hosts: RefCell<Vec<Rc<Host>>>,
    /// Each host's index, by its name in lower case.
    pub(super) names: RefCell<BTreeMap<String, usize>>,
    pub(super) stirred: Stirred,
    /// Right for every host that is not `stirred`.
    pub(super) turns: RefCell<Turns>,
    pub(super) running_clients: Cell<usize>,
    pub(super) lent_loops: Cell<usize>,
    pub(super) cues: RefCell<Agenda<Cue>>,
    pub(super) loop_builder: RefCell<LoopBuilder>,
    pub(super) job_time: RefCell<RangeInclusive<Duration>>,
    pub(super) time_limit: Cell<Duration>,
    pub(super) is_running: Cell<bool>,
    pub(super) failure: RefCell<Option<Error>>,
}

/// What is due besides packets and turns.
pub(super) enum Cue {
    Script(Box<dyn FnOnce(&Sim) -> CallResult>),
    Job { host: Rc<Host>, deaths: u64, task: StartedTask },
}

/// Counts a loop as lent until it is dropped, even by a panic.
struct Loan<'a>(&'a Cell<usize>);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Sim {
    pub(super) fn host_at(&self, index: usize) -> Rc<Host> {
        Rc::clone(&self.stage.hosts.borrow()[index])
    }

    /// Gives a host's loop, if it has one, to code that may change when its next turn is.
    pub(super) fn lend<T>(&self, host: &Host, visit: impl FnOnce(&mut Loop) -> T) -> Option<T> {
        let lent = &self.stage.lent_loops;
        lent.set(lent.get() + 1);
        let _loan = Loan(lent);
        self.stage.stirred.add(host.index);
        host.lp.borrow_mut().as_mut().map(visit)
    }

    pub(super) fn set_status(&self, host: &Host, status: Status) {
        let old = host.status.replace(status);
        if old == status {
            return;
        }
        self.stage.stirred.add(host.index);
        if matches!(host.role, Role::Client) {
            let (running, count) =
                (&self.stage.running_clients, |of| usize::from(of == Status::Running));
            running.set(running.get() + count(status) - count(old));
        }
    }

    pub(super) fn now(&self) -> Instant {
        self.stage.network.borrow().now
    }

    #[track_caller]
    pub(super) fn find(&self, name: &str) -> Rc<Host> {
        match self.stage.names.borrow().get(&name.to_ascii_lowercase()) {
            Some(&index) => self.host_at(index),
            None => panic!("the simulation has no host named {name:?}"),
        }
    }

    pub(super) fn log(&self, host: &Host, text: impl Display) {
        self.stage.network.borrow_mut().log(host.index, text);
    }
}
