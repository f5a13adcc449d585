//! The machines, their kernels and the wires between them. No code of the user's runs in here.

mod datagram;
mod listener;
mod records;
mod socket;
mod transit;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::time::Duration;

pub(super) use datagram::SimDatagram;
pub(super) use listener::SimListener;
pub(super) use socket::SimSocket;

use self::records::{Binding, Bound, Connection, EndId, Listener, Packet, SocketId};
use super::agenda::Agenda;
use super::dice::Dice;
use super::trace::{Happening, Trace};
use super::turns::Stirred;
use super::{Link, Schedule};
use crate::error::{Error, ErrorKind};
use crate::sys::{Event, Ready, Token, VirtualTime};
use crate::time::Instant;

pub(super) type SharedNetwork = Rc<RefCell<Network>>;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
/// As on Linux.
const EPHEMERAL_PORTS: std::ops::RangeInclusive<u16> = 32_768..=60_999;

/// A socket, as the source of events.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Stream(EndId),
    Listener(SocketId),
    Datagram(SocketId),
}

pub(super) struct Machine {
    pub(super) name: String,
    pub(super) address: Ipv4Addr,
    /// The network's time, or later while the host's loop is stalled.
    pub(super) clock: Rc<VirtualTime>,
    pub(super) has_power: bool,
    /// The simulation is taking a turn of its loop.
    pub(super) is_in_turn: bool,
    pub(super) swallows_until: Instant,
    events: Vec<(Source, Event)>,
    /// The ports of its outgoing connections.
    dialled_from: BTreeSet<u16>,
    last_port: u16,
    /// Its ends of the connections that the network still has.
    ends: BTreeSet<EndId>,
}

impl Machine {
    pub(super) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }
}

/// One direction between two hosts.
pub(super) struct Route {
    pub(super) link: Option<Link>,
    /// A worse link, and when it passes.
    pub(super) degraded: Option<(Link, Instant)>,
    pub(super) cut_until: Instant,
    /// When what has been sent so far has left.
    free_at: Instant,
    datagram_bytes: usize,
}

enum Due {
    Segment(EndId),
    KeepAlive(EndId),
    Datagram(Box<Packet>),
    /// Word that nothing was bound to the port that this socket sent to.
    PortUnreachable(SocketId),
}

pub(super) struct Network {
    pub(super) now: Instant,
    pub(super) machines: Vec<Machine>,
    pub(super) default_link: Link,
    pub(super) schedule: Schedule,
    pub(super) trace: Trace,
    /// `now`, for the clocks, which are read while the network is borrowed.
    shared_now: Rc<Cell<Instant>>,
    stirred: Stirred,
    dice: Dice,
    routes: BTreeMap<(usize, usize), Route>,
    agenda: Agenda<Due>,
    connections: BTreeMap<u64, Box<Connection>>,
    listeners: BTreeMap<SocketId, Listener>,
    datagram_sockets: BTreeMap<SocketId, Bound>,
    last_number: u64,
}

impl Network {
    pub(super) fn new(dice: Dice, stirred: Stirred) -> Self {
        Self {
            now: Instant::ZERO,
            machines: Vec::new(),
            default_link: Link::new(),
            schedule: Schedule::Fuzzed,
            trace: Trace::default(),
            shared_now: Rc::new(Cell::new(Instant::ZERO)),
            stirred,
            dice,
            routes: BTreeMap::new(),
            agenda: Agenda::default(),
            connections: BTreeMap::new(),
            listeners: BTreeMap::new(),
            datagram_sockets: BTreeMap::new(),
            last_number: 0,
        }
    }

    pub(super) fn add_machine(&mut self, name: String) -> usize {
        let host = self.machines.len();
        self.machines.push(Machine {
            name,
            address: Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + host as u32),
            clock: Rc::new(VirtualTime::following(Rc::clone(&self.shared_now))),
            has_power: true,
            is_in_turn: false,
            swallows_until: Instant::ZERO,
            events: Vec::new(),
            dialled_from: BTreeSet::new(),
            ends: BTreeSet::new(),
            last_port: *EPHEMERAL_PORTS.end(),
        });
        host
    }

    pub(super) fn advance_to(&mut self, time: Instant) {
        if time > self.now {
            self.now = time;
            self.shared_now.set(time);
        }
    }

    pub(super) fn next_at(&self) -> Instant {
        self.agenda.next_at()
    }

    pub(super) fn run_next(&mut self) {
        match self.agenda.pop() {
            Some(Due::Segment(from)) => self.move_segment(from),
            Some(Due::KeepAlive(end)) => self.keep_alive(end),
            Some(Due::Datagram(packet)) => self.land_datagram(*packet),
            Some(Due::PortUnreachable(socket)) => self.refuse_datagram(socket),
            None => {}
        }
    }

    pub(super) fn take_events(&mut self, host: usize, has_rung: bool, events: &mut Vec<Event>) {
        let first = events.len();
        events.extend(self.machines[host].events.drain(..).map(|(_, event)| event));
        events.extend(has_rung.then_some(Event { token: Token::WAKE, ready: Ready::READ }));
        if self.schedule == Schedule::Fuzzed {
            self.dice.shuffle(&mut events[first..]);
        }
    }

    /// Closes a host's sockets, as its kernel does when the process ends.
    pub(super) fn close_sockets(&mut self, host: usize) {
        self.datagram_sockets.extract_if(SocketId::all_on(host), |_, _| true).for_each(drop);
        self.listeners.extract_if(SocketId::all_on(host), |_, _| true).for_each(drop);
        for end in self.ends_on(host) {
            self.close_end(end);
        }
        self.machines[host].events.clear();
        self.stirred.add(host);
    }

    /// Closes a host's sockets as dropping its loop would: unsent bytes make that a reset.
    pub(super) fn drop_sockets(&mut self, host: usize) {
        for id in self.ends_on(host) {
            if let Some(end) = self.end(id) {
                end.resets_on_close |= end.has_unsent;
            }
        }
        self.close_sockets(host);
    }

    pub(super) fn route(&mut self, from: usize, to: usize) -> &mut Route {
        self.routes.entry((from, to)).or_insert(Route {
            link: None,
            degraded: None,
            cut_until: Instant::ZERO,
            free_at: Instant::ZERO,
            datagram_bytes: 0,
        })
    }

    pub(super) fn link(&self, from: usize, to: usize) -> Link {
        let own = self.routes.get(&(from, to)).and_then(|route| {
            route
                .degraded
                .filter(|&(_, until)| self.now < until)
                .map(|(link, _)| link)
                .or(route.link)
        });
        own.unwrap_or(if from == to { Link::LOOPBACK } else { self.default_link })
    }

    pub(super) fn heal(&mut self) {
        self.routes
            .values_mut()
            .for_each(|route| (route.cut_until, route.degraded) = (Instant::ZERO, None));
        self.machines.iter_mut().for_each(|machine| machine.swallows_until = Instant::ZERO);
    }

    pub(super) fn log(&mut self, host: usize, text: impl ToString) {
        self.record(host, Happening::Text(text.to_string()));
    }

    pub(super) fn record(&mut self, host: usize, happening: Happening) {
        self.trace.push(self.now, host, happening);
    }

    fn time_on(&self, host: usize) -> Instant {
        self.machines[host].clock.get()
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// When a packet that is sent `at` leaves its host, and when it reaches the other.
    fn travel(&mut self, from: usize, to: usize, at: Instant, bytes: usize) -> (Instant, Instant) {
        let (link, mut leaves) = (self.link(from, to), at);
        if let Some(rate) = link.bytes_per_second.filter(|_| bytes > 0) {
            let route = self.route(from, to);
            leaves =
                route.free_at.max(at) + Duration::from_nanos(bytes as u64 * 1_000_000_000 / rate);
            route.free_at = leaves;
        }
        (leaves, leaves + link.latency + self.dice.up_to(link.jitter))
    }

    /// Whether a packet that is due now gets through.
    fn lets_through(&mut self, from: usize, to: usize) -> bool {
        let swallows = |host: usize| self.now < self.machines[host].swallows_until;
        let is_blocked = !self.machines[to].has_power
            || (from != to && (swallows(from) || swallows(to)))
            || self.routes.get(&(from, to)).is_some_and(|route| self.now < route.cut_until);
        !is_blocked && !self.dice.percent(self.link(from, to).loss_percent)
    }

    fn notify(&mut self, host: usize, source: Source, token: Option<Token>, ready: Ready) {
        let Some(token) = token else { return };
        if !self.machines[host].has_events() {
            self.stirred.add(host);
        }
        match self.machines[host]
            .events
            .iter_mut()
            .rev()
            .take(8)
            .find(|(other, _)| *other == source)
        {
            Some((_, event)) => event.ready = event.ready | ready,
            None => self.machines[host].events.push((source, Event { token, ready })),
        }
    }

    /// A closed socket's token may soon be another handle's.
    fn forget_events(&mut self, host: usize, source: Source) {
        self.machines[host].events.retain(|(other, _)| *other != source);
        self.stirred.add(host);
    }

    /// The host that has `destination`, and the addresses that the two ends see.
    fn find_path(&self, from: usize, destination: IpAddr) -> io::Result<Path> {
        let destination = match destination.to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            other if other.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
            other => other,
        };
        if destination.is_loopback() {
            return Ok(Path { to: from, source: destination, destination });
        }
        if destination.is_multicast() || destination == Ipv4Addr::BROADCAST {
            return Err(not_simulated("multicast or broadcast"));
        }
        let to = match destination {
            IpAddr::V4(ip) => ip.to_bits().checked_sub(FIRST_ADDRESS.to_bits()),
            IpAddr::V6(_) => None,
        };
        let to = to.map(|to| to as usize).filter(|&to| to < self.machines.len());
        let to = to.ok_or(io::ErrorKind::HostUnreachable)?;
        Ok(Path { to, source: self.machines[from].address.into(), destination })
    }

    /// Checks an address that is to be bound, and gives it a port if it has none.
    fn claim(
        &mut self,
        host: usize,
        mut wanted: Binding,
        taken: &[Binding],
    ) -> io::Result<Binding> {
        let ip = wanted.address.ip();
        if !(ip.is_unspecified() || ip.is_loopback() || ip == self.machines[host].address) {
            return Err(io::ErrorKind::AddrNotAvailable.into());
        }
        if wanted.address.port() == 0 {
            let is_free = |port| taken.iter().all(|other| other.address.port() != port);
            wanted.address.set_port(self.free_port(host, is_free)?);
        }
        if taken.iter().any(|other| other.collides_with(wanted)) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        Ok(wanted)
    }

    fn free_port(&mut self, host: usize, is_free: impl Fn(u16) -> bool) -> io::Result<u16> {
        let machine = &mut self.machines[host];
        let (first, last) = EPHEMERAL_PORTS.into_inner();
        let mut ports = (machine.last_port + 1..=last).chain(first..=machine.last_port);
        let port = ports.find(|port| !machine.dialled_from.contains(port) && is_free(*port));
        machine.last_port = port.ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(machine.last_port)
    }
}

struct Path {
    to: usize,
    source: IpAddr,
    destination: IpAddr,
}

pub(super) fn not_simulated(what: &str) -> io::Error {
    io::Error::other(Error::new(ErrorKind::NotSimulated, "use", what))
}
