//! The state of a simulation.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use super::agenda::Agenda;
use super::dice::Dice;
use super::host::Host;
use super::network::SharedNetwork;
use crate::error::Error;
use crate::net::Directory;
use crate::runtime::{CallResult, LoopBuilder};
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

impl Sim {
    pub(super) fn now(&self) -> Instant {
        self.stage.network.borrow().now
    }

    #[track_caller]
    pub(super) fn find(&self, name: &str) -> Rc<Host> {
        match self.stage.hosts.borrow().iter().find(|host| host.name.eq_ignore_ascii_case(name)) {
            Some(host) => Rc::clone(host),
            None => panic!("the simulation has no host named {name:?}"),
        }
    }

    pub(super) fn log(&self, host: &Host, text: impl Display) {
        self.stage.network.borrow_mut().log(host.index, text);
    }
}
