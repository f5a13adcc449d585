//! Deterministic simulation: unchanged server code on a faulty network, replayed from a seed.
//!
//! Each host has an ordinary [`Loop`]. All hosts share one thread and one virtual clock. No real
//! socket is opened, and nothing sleeps. This module needs the `sim` feature.
//!
//! ```
//! use phaseloop::{Failure, Loop, Stream, TcpListener, sim};
//!
//! fn serve(lp: &mut Loop) -> Result<(), Failure> {
//!     TcpListener::bind(lp, "0.0.0.0:7000", |lp, conn| {
//!         conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
//!     })?;
//!     Ok(())
//! }
//!
//! sim::check(0..100, |sim| {
//!     sim.host("server", serve)?;
//!     sim.client("client", |lp| {
//!         let conn = Stream::connect(lp, "server:7000", |_, conn| Ok(conn.map(drop)?));
//!         conn.write(lp, "hello\n");
//!         conn.on_line(lp, 100, move |lp, line| {
//!             assert_eq!(line, "hello");
//!             conn.close(lp);
//!         });
//!     })?;
//!     Ok(sim.run()?)
//! });
//! ```
//!
//! # Replaying a seed
//!
//! A seed produces the same trace, byte for byte, in debug and release builds and in any process,
//! as long as the code under test is deterministic. TLS uses the system's randomness, so the sizes
//! of its messages may vary.
//!
//! The [`inspect`](crate::inspect) module's chains, timelines and health figures work on a
//! simulated host, in virtual time. Start them in the host's set-up, and read them through
//! [`Sim::with`]. A failure's chain appears in the trace and, if the failure ends the run, in the
//! error too.
//!
//! # Differences from a real system
//!
//! - Child processes, signals, stdio, file watchers, adopted descriptors, multicast and broadcast
//!   fail with [`ErrorKind::NotSimulated`].
//! - Files are real, and all hosts share them. File calls complete at times that the seed decides.
//! - A pool job runs on the simulation's thread when its [time](Sim::set_job_time) is up, so it
//!   must not wait for another thread or for its own cancellation. As on a real loop, a panic in
//!   the job reaches its callback as an error.
//! - TCP has flow control but no congestion control. Acknowledgements are not packets, so a one-way
//!   partition stops the other direction only when its buffer is full.
//! - Each host has one IPv4 address besides loopback. Using an address that no host has fails at
//!   once with [`ErrorKind::Unreachable`].
//! - Socket errors have a kind, but no `raw_os_error`.
//! - Callbacks take no time. After 10,000 turns without a wait, each further turn takes 1 ms, so
//!   that a busy loop cannot stop the clock.
//! - A host's [`Prepare`](crate::Prepare) handles run again when it wakes, unless the host is
//!   [attached](Sim::attach).

mod agenda;
mod chaos;
mod dice;
mod driver;
mod faults;
mod host;
mod life;
mod link;
mod monkey;
mod network;
mod runner;
mod running;
mod schedule;
mod stage;
mod trace;
mod turns;

use std::cell::{Cell, RefCell};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use chaos::{Chaos, Fault};
pub use life::note;
pub use link::Link;
pub use monkey::Monkey;
pub use runner::{FailedSeed, check, search};
pub use schedule::Schedule;
pub use stage::Sim;

use self::dice::Dice;
use self::host::{Host, Role};
use self::network::Network;
use self::stage::Stage;
use self::turns::Stirred;
use crate::error::{Error, ErrorKind};
use crate::net::Directory;
use crate::runtime::{Loop, LoopBuilder, Outcome};
use crate::time::Instant;

/// Each host has a whole loop, so this stops a runaway set-up before it takes all memory.
const MOST_HOSTS: usize = 1024;

impl Sim {
    /// A simulation with no hosts. [`check`] makes one for each of many seeds.
    pub fn new(seed: u64) -> Self {
        let (mut dice, directory) = (Dice::new(seed), Directory::default());
        directory.set("localhost", vec![Ipv4Addr::LOCALHOST.into()]);
        let stirred = Stirred::default();
        let stage = Stage {
            seed,
            network: Rc::new(RefCell::new(Network::new(dice.fork(), stirred.clone()))),
            dice: RefCell::new(dice),
            directory,
            hosts: RefCell::default(),
            names: RefCell::default(),
            stirred,
            turns: RefCell::default(),
            running_clients: Cell::new(0),
            lent_loops: Cell::new(0),
            cues: RefCell::default(),
            loop_builder: RefCell::new(Loop::builder().propagate_panics(true)),
            job_time: RefCell::new(Duration::from_micros(50)..=Duration::from_millis(5)),
            time_limit: Cell::new(Duration::from_secs(3600)),
            is_running: Cell::new(false),
            failure: RefCell::default(),
        };
        Self { stage: Rc::new(stage) }
    }

    /// Adds a server, and calls `set_up` on its loop: now, and at each [restart](Self::restart).
    ///
    /// Other hosts reach the server by `name`, on the ports that it binds to `0.0.0.0` or `[::]`.
    /// The simulation runs the loop, so calling [`Loop::run`] in `set_up` fails with
    /// [`AlreadyRunning`](ErrorKind::AlreadyRunning).
    ///
    /// The host exits when its loop stops or has nothing left to do. Its sockets then close as they
    /// do when a real loop is dropped, with a reset if they have unsent bytes.
    ///
    /// # Errors
    /// If `set_up` fails, the name is taken or is not a host name, or there are 1,024 hosts already.
    pub fn host<R: Outcome>(
        &self,
        name: &str,
        set_up: impl Fn(&mut Loop) -> R + 'static,
    ) -> Result<(), Error> {
        self.add(name, Role::Server(Box::new(move |lp| set_up(lp).into_result())))?;
        self.restart(name)
    }

    /// Adds a host that [`run`](Self::run) waits for, and calls `set_up` on its loop.
    ///
    /// # Errors
    /// As for [`host`](Self::host).
    pub fn client<R: Outcome>(
        &self,
        name: &str,
        set_up: impl FnOnce(&mut Loop) -> R,
    ) -> Result<(), Error> {
        self.boot(&*self.add(name, Role::Client)?, |lp| set_up(lp).into_result())
    }

    /// Adds a host whose loop you run yourself. The other hosts run whenever that loop polls. If
    /// another host fails or the simulation deadlocks, the loop's `run` returns the error.
    ///
    /// # Errors
    /// As for [`host`](Self::host).
    #[track_caller]
    pub fn attach(&self, name: &str) -> Result<Loop, Error> {
        self.build_loop(&*self.add(name, Role::Attached)?)
    }

    /// Calls `visit` with a host's loop, to read its state or to give it work. Returns `None` if
    /// the host is down or is attached. Neither the loop nor the simulation can be run inside
    /// `visit`.
    ///
    /// # Panics
    /// If no host has the name.
    #[track_caller]
    pub fn with<T>(&self, host: &str, visit: impl FnOnce(&mut Loop) -> T) -> Option<T> {
        let host = self.find(host);
        self.lend(&host, |lp| {
            lp.update_time();
            let value = visit(lp);
            self.review(&host, lp);
            value
        })
    }

    /// A host's address: 10.0.0.1 for the first, and so on.
    ///
    /// # Panics
    /// If no host has the name.
    #[track_caller]
    pub fn address(&self, host: &str) -> IpAddr {
        let index = self.find(host).index;
        self.stage.network.borrow().machines[index].address.into()
    }

    /// Makes lookups of `name` find these addresses from now on. With none, they fail.
    pub fn set_name(&self, name: &str, addresses: impl IntoIterator<Item = IpAddr>) {
        self.stage.directory.set(name, addresses.into_iter().collect());
    }

    /// Sets the link between hosts that have none [of their own](Self::set_link).
    pub fn set_default_link(&self, link: Link) {
        self.stage.network.borrow_mut().default_link = link;
    }

    /// Sets whether the simulation varies the orders that the loop does not guarantee.
    pub fn set_schedule(&self, schedule: Schedule) {
        self.stage.network.borrow_mut().schedule = schedule;
    }

    /// How long a pool job takes, name lookups included; from 50 µs to 5 ms by default.
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn set_job_time(&self, range: RangeInclusive<Duration>) {
        assert!(!range.is_empty(), "there is no job time in {range:?}");
        *self.stage.job_time.borrow_mut() = range;
    }

    /// How much virtual time one [`run`](Self::run) may take; an hour by default.
    pub fn set_time_limit(&self, limit: Duration) {
        self.stage.time_limit.set(limit);
    }

    /// Sets the builder for the loops that start from now on. Its clock and seed are ignored.
    ///
    /// The default has [`propagate_panics`](LoopBuilder::propagate_panics) on, so that any panic
    /// fails the run. To test panic isolation itself, pass `Loop::builder()`.
    pub fn set_loop_builder(&self, builder: LoopBuilder) {
        *self.stage.loop_builder.borrow_mut() = builder;
    }

    /// Its seed.
    pub fn seed(&self) -> u64 {
        self.stage.seed
    }

    /// The virtual time since it was made.
    pub fn elapsed(&self) -> Duration {
        self.now() - Instant::ZERO
    }

    /// A line for each packet, fault, pool job, error report and [`note`], with its time and host.
    /// It keeps the last 100,000, and says how many came before.
    pub fn trace(&self) -> String {
        let network = self.stage.network.borrow();
        let names: Vec<&str> = network.machines.iter().map(|machine| &*machine.name).collect();
        network.trace.render(&names)
    }

    fn add(&self, name: &str, role: Role) -> Result<Rc<Host>, Error> {
        let refuse = |kind| Error::new(kind, "add host", format_args!("{name:?}"));
        let mut hosts = self.stage.hosts.borrow_mut();
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !is_name {
            return Err(
                refuse(ErrorKind::InvalidInput).detail("expected a host name, such as db-1")
            );
        }
        let (mut names, key) = (self.stage.names.borrow_mut(), name.to_ascii_lowercase());
        if key == "localhost" || names.contains_key(&key) {
            return Err(refuse(ErrorKind::AlreadyExists));
        }
        if hosts.len() == MOST_HOSTS {
            return Err(refuse(ErrorKind::QueueFull)
                .detail(format_args!("the limit is {MOST_HOSTS} hosts")));
        }
        let network = &mut *self.stage.network.borrow_mut();
        let index = network.add_machine(name.to_owned());
        let machine = &network.machines[index];
        self.stage.directory.set(name, vec![machine.address.into()]);
        names.insert(key, index);
        let (clock, woken) = (Rc::clone(&machine.clock), Arc::clone(&self.stage.stirred.woken));
        hosts.push(Rc::new(Host::new(index, name.to_owned(), role, clock, woken)));
        Ok(Rc::clone(&hosts[index]))
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim")
            .field("seed", &self.seed())
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}
