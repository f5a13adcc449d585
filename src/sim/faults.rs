//! Faults that a test causes by hand.

use std::rc::Rc;
use std::time::Duration;

use super::host::{Host, Role};
use super::{Link, Sim};
use crate::error::{Error, ErrorKind};

/// Faults. Each of these panics if it is given a name that no host has.
impl Sim {
    /// Sets the link between two hosts, in both directions. Naming one host twice sets its
    /// loopback, which otherwise has no latency.
    #[track_caller]
    pub fn set_link(&self, one: &str, other: &str, link: Link) {
        let (one, other) = (self.find(one).index, self.find(other).index);
        let network = &mut *self.stage.network.borrow_mut();
        network.route(one, other).link = Some(link);
        network.route(other, one).link = Some(link);
    }

    /// Drops all packets between two hosts until [`heal`](Self::heal). TCP keeps trying, ever less
    /// often, so a connection outlives a partition of up to 15 minutes.
    #[track_caller]
    pub fn partition(&self, one: &str, other: &str) {
        self.partition_one_way(one, other);
        self.partition_one_way(other, one);
    }

    /// Like [`partition`](Self::partition), for the packets in one direction.
    #[track_caller]
    pub fn partition_one_way(&self, from: &str, to: &str) {
        self.cut(&self.find(from), &self.find(to), Duration::MAX);
    }

    /// Drops all packets to and from a host until [`heal`](Self::heal). The connections that it has
    /// now stay silent even after that, as when a firewall has forgotten them.
    #[track_caller]
    pub fn black_hole(&self, host: &str) {
        self.swallow(&self.find(host), Duration::MAX);
    }

    /// Ends every partition and black hole.
    pub fn heal(&self) {
        let network = &mut *self.stage.network.borrow_mut();
        network.heal();
        if !network.machines.is_empty() {
            network.log(0, "and every other host: the network heals");
        }
    }

    /// Cuts a host's power. Its loop is dropped, and its peers are not notified. After a
    /// [`restart`](Self::restart), a peer that sends on an old connection gets a reset.
    ///
    /// # Panics
    /// Also if the host is [attached](Self::attach).
    #[track_caller]
    pub fn crash(&self, host: &str) {
        let host = self.find_owned(host);
        self.log(&host, "crashes");
        self.stage.network.borrow_mut().cut_power(host.index);
        self.drop_loop(&host);
    }

    /// Ends a host's process, as SIGKILL does. Its loop is dropped, its kernel closes the
    /// connections, and new ones are refused.
    ///
    /// # Panics
    /// Also if the host is [attached](Self::attach).
    #[track_caller]
    pub fn kill(&self, host: &str) {
        let host = self.find_owned(host);
        self.log(&host, "is killed");
        self.drop_loop(&host);
    }

    /// Runs a [host](Self::host)'s set-up again on a new loop, killing the old one if there is one.
    ///
    /// # Errors
    /// If the set-up fails, or the host is a client or is attached.
    #[track_caller]
    pub fn restart(&self, host: &str) -> Result<(), Error> {
        let host = self.find(host);
        let Role::Server(set_up) = &host.role else {
            let error = Error::new(ErrorKind::InvalidInput, "restart", &host.name);
            return Err(error.detail("only what `Sim::host` added can restart"));
        };
        self.drop_loop(&host);
        self.stage.network.borrow_mut().machines[host.index].has_power = true;
        self.boot(&host, set_up)
    }

    /// Blocks a host's loop, as a slow callback does. Its kernel still accepts and receives.
    #[track_caller]
    pub fn stall(&self, host: &str, duration: Duration) {
        let host = self.find(host);
        self.log(&host, format_args!("stalls{}", lasting(duration)));
        host.stall_until(self.now() + duration);
        self.stage.stirred.add(host.index);
    }

    pub(super) fn cut(&self, from: &Host, to: &Host, duration: Duration) {
        self.log(from, format_args!("cannot reach {}{}", to.name, lasting(duration)));
        let (until, network) = (self.now() + duration, &mut *self.stage.network.borrow_mut());
        let route = network.route(from.index, to.index);
        route.cut_until = route.cut_until.max(until);
    }

    pub(super) fn swallow(&self, host: &Host, duration: Duration) {
        self.log(host, format_args!("is a black hole{}", lasting(duration)));
        let (until, network) = (self.now() + duration, &mut *self.stage.network.borrow_mut());
        let machine = &mut network.machines[host.index];
        machine.swallows_until = machine.swallows_until.max(until);
        network.sever_connections(host.index);
    }

    #[track_caller]
    fn find_owned(&self, name: &str) -> Rc<Host> {
        let host = self.find(name);
        assert!(
            !matches!(host.role, Role::Attached),
            "{name:?} is attached: drop its loop to end it"
        );
        host
    }
}

pub(super) fn lasting(duration: Duration) -> String {
    if duration == Duration::MAX { String::new() } else { format!(" for {duration:.3?}") }
}
