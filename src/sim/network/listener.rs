//! Listening sockets and their backlogs.

use std::collections::VecDeque;
use std::collections::btree_map::Range;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::rc::Rc;

use super::records::{Binding, EndId, Life, Listener, Segment, SocketId};
use super::{Network, SharedNetwork, SimSocket, Source};
use crate::sim::trace::Happening;
use crate::sys::{Acceptor, AnyTransport, BindOptions, Endpoint, Ready, Token};

impl Network {
    fn listeners_on(&self, host: usize) -> Range<'_, SocketId, Listener> {
        self.listeners.range(SocketId::all_on(host))
    }

    /// Listeners that share a port take turns, by the connection's number.
    fn listener_for(&self, id: EndId) -> Option<SocketId> {
        let end = &self.connections.get(&id.number)?.ends[id.side];
        let takers =
            self.listeners_on(end.host).filter(|(_, listener)| listener.takes(&end.address));
        let turn = id.number.checked_rem(takers.clone().count() as u64)?;
        takers.map(|(&key, _)| key).nth(turn as usize)
    }

    pub(super) fn is_backlog_full(&self, id: EndId) -> bool {
        self.listener_for(id).is_some_and(|key| self.listeners[&key].is_full())
    }

    pub(super) fn receive_syn(&mut self, id: EndId) {
        let Some(listener) = self.listener_for(id) else {
            return self.refuse(id, self.now, Segment::Reset);
        };
        self.admit(listener, id);
        self.send(id, self.now, Segment::SynAck);
    }

    fn admit(&mut self, key: SocketId, id: EndId) {
        if let Some(end) = self.end(id) {
            // Nobody has accepted it, so closing it is a reset.
            (end.life, end.is_held, end.resets_on_close) = (Life::Open, true, true);
        }
        let Some(listener) = self.listeners.get_mut(&key) else { return };
        listener.waiting.push_back(id);
        let (host, token) = (key.host, listener.token);
        self.record(host, Happening::Stream(id.number, "comes in"));
        self.notify(host, Source::Listener(key), token, Ready::READ);
    }

    pub(super) fn add_unix_connection(&mut self, host: usize, path: Endpoint) -> EndId {
        let id = self.add_connection([(host, Endpoint::Unnamed), (host, path)]);
        for side in [id, id.peer()] {
            if let Some(end) = self.end(side) {
                (end.life, end.is_held) = (Life::Open, true);
            }
        }
        id
    }

    pub(super) fn connect_unix(&mut self, host: usize, path: &Endpoint) -> io::Result<EndId> {
        let found = self.listeners_on(host).find(|(_, listener)| listener.takes(path));
        let (&key, listener) = found.ok_or(ErrorKind::NotFound)?;
        if listener.is_full() {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "the listener's backlog is full"));
        }
        let id = self.add_unix_connection(host, path.clone());
        self.admit(key, id.peer());
        Ok(id)
    }
}

pub(in crate::sim) struct SimListener {
    network: SharedNetwork,
    key: SocketId,
    local: Endpoint,
}

impl SimListener {
    pub(in crate::sim) fn bind(
        shared: &SharedNetwork,
        host: usize,
        address: &Endpoint,
        options: BindOptions,
    ) -> io::Result<Self> {
        let network = &mut *shared.borrow_mut();
        let mut neighbours = network.listeners_on(host).map(|(_, listener)| listener);
        let binding = match *address {
            Endpoint::Tcp(address) => {
                let taken: Vec<_> = neighbours.filter_map(|listener| listener.binding).collect();
                let wanted = Binding {
                    address,
                    ipv6_only: options.ipv6_only,
                    is_shared: options.reuse_port,
                };
                Some(network.claim(host, wanted, &taken)?)
            }
            _ if neighbours.any(|other| other.takes(address)) => {
                return Err(ErrorKind::AddrInUse.into());
            }
            _ => None,
        };
        let local =
            binding.map_or_else(|| address.clone(), |binding| Endpoint::Tcp(binding.address));
        let (key, backlog) =
            (SocketId { host, number: network.next_number() }, options.backlog as usize);
        let listener = Listener {
            address: local.clone(),
            binding,
            token: None,
            waiting: VecDeque::new(),
            backlog,
        };
        network.listeners.insert(key, listener);
        network.log(host, format_args!("listens on {local}"));
        Ok(Self { network: Rc::clone(shared), key, local })
    }
}

impl Acceptor for SimListener {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        if let Some(listener) = self.network.borrow_mut().listeners.get_mut(&self.key) {
            listener.token = Some(token);
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<Option<(AnyTransport, Endpoint)>> {
        let network = &mut *self.network.borrow_mut();
        let listener = network.listeners.get_mut(&self.key).ok_or(ErrorKind::WouldBlock)?;
        let id = listener.waiting.pop_front().ok_or(ErrorKind::WouldBlock)?;
        let Some(connection) = network.connections.get_mut(&id.number) else { return Ok(None) };
        connection.ends[id.side].resets_on_close = false;
        let [peer, local] =
            connection.ends.each_ref().map(|end| match (listener.binding, &end.address) {
                (Some(binding), Endpoint::Tcp(address)) => Endpoint::Tcp(binding.view(*address)),
                (_, other) => other.clone(),
            });
        Ok(Some((AnyTransport::Other(Box::new(SimSocket::new(&self.network, id, local))), peer)))
    }

    fn has_clients(&self) -> bool {
        self.network.borrow().listeners.get(&self.key).is_some_and(|it| !it.waiting.is_empty())
    }

    fn shed(&mut self, limit: usize) {
        for _ in 0..limit {
            let Ok(Some((mut client, _))) = self.accept() else { return };
            client.reset_on_drop();
        }
    }

    fn local(&self) -> Endpoint {
        self.local.clone()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        None
    }
}

impl Drop for SimListener {
    fn drop(&mut self) {
        let network = &mut *self.network.borrow_mut();
        let Some(listener) = network.listeners.remove(&self.key) else { return };
        network.forget_events(self.key.host, Source::Listener(self.key));
        listener.waiting.into_iter().for_each(|id| network.close_end(id));
    }
}
