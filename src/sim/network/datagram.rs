//! UDP. The trace has every datagram that is dropped, with the reason.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::rc::Rc;

use super::records::{Binding, Bound, Packet, SocketId};
use super::{Due, Network, SharedNetwork, Source, not_simulated};
use crate::sys::{DatagramOptions, DatagramSocket, Ready, Received, Token, UdpOption};

const LARGEST_DATAGRAM: usize = 65_507;
const RECEIVE_BUFFER_BYTES: usize = 256 * 1024;
/// What one direction between two hosts holds, as a router's queue would.
const ROUTE_BYTES: usize = 4 * 1024 * 1024;

impl Network {
    pub(super) fn land_datagram(&mut self, packet: Packet) {
        let (from, host) = packet.hosts;
        self.route(from, host).datagram_bytes -= packet.size();
        if !self.lets_through(from, host) {
            return self.record(host, packet.happening("loses"));
        }
        let sockets = self.datagram_sockets.range_mut(SocketId::all_on(host));
        let takers = sockets.filter(|(_, socket)| {
            socket.binding.covers(packet.to) && socket.peer.is_none_or(|peer| peer == packet.from)
        });
        let mut takers: Vec<_> = takers.collect();
        let Some(turn) = usize::from(packet.from.port()).checked_rem(takers.len()) else {
            self.record(host, packet.happening("has no socket for"));
            if self.lets_through(host, from) {
                let (_, arrives) = self.travel(host, from, self.now, 0);
                self.agenda.add(arrives, Due::PortUnreachable(packet.sender));
            }
            return;
        };
        let (&key, socket) = takers.swap_remove(turn);
        if !socket.inbox.is_empty() && socket.inbox_bytes + packet.size() > socket.buffer_bytes {
            return self.record(host, packet.happening("has no room for"));
        }
        let (token, happening) = (socket.token, packet.happening("gets"));
        socket.inbox_bytes += packet.size();
        socket.inbox.push_back(packet);
        self.record(host, happening);
        self.notify(host, Source::Datagram(key), token, Ready::READ);
    }

    /// Only a connected socket is told.
    pub(super) fn refuse_datagram(&mut self, key: SocketId) {
        if let Some(socket) = self.datagram_sockets.get_mut(&key).filter(|s| s.peer.is_some()) {
            socket.was_refused = true;
            let (host, token) = (key.host, socket.token);
            self.notify(host, Source::Datagram(key), token, Ready::IRREGULAR);
        }
    }

    fn bound(&mut self, key: SocketId) -> io::Result<&mut Bound> {
        Ok(self.datagram_sockets.get_mut(&key).ok_or(ErrorKind::ConnectionAborted)?)
    }
}

pub(in crate::sim) struct SimDatagram {
    network: SharedNetwork,
    key: SocketId,
}

impl SimDatagram {
    pub(in crate::sim) fn bind(
        shared: &SharedNetwork,
        host: usize,
        address: SocketAddr,
        options: DatagramOptions,
    ) -> io::Result<Self> {
        let network = &mut *shared.borrow_mut();
        let neighbours = network.datagram_sockets.range(SocketId::all_on(host));
        let taken: Vec<_> = neighbours.map(|(_, socket)| socket.binding).collect();
        let is_shared = options.reuse_address || options.reuse_port;
        let binding = network.claim(
            host,
            Binding { address, ipv6_only: options.ipv6_only, is_shared },
            &taken,
        )?;
        let socket = Bound {
            binding,
            peer: None,
            token: None,
            inbox: VecDeque::new(),
            inbox_bytes: 0,
            buffer_bytes: RECEIVE_BUFFER_BYTES,
            was_refused: false,
        };
        let key = SocketId { host, number: network.next_number() };
        network.datagram_sockets.insert(key, socket);
        Ok(Self { network: Rc::clone(shared), key })
    }
}

impl DatagramSocket for SimDatagram {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.network.borrow_mut().bound(self.key)?.token = Some(token);
        Ok(())
    }

    fn connect(&mut self, peer: SocketAddr) -> io::Result<()> {
        let network = &mut *self.network.borrow_mut();
        let host = network.bound(self.key).map(|_| self.key.host)?;
        let path = network.find_path(host, peer.ip())?;
        network.bound(self.key)?.peer = Some(SocketAddr::new(path.destination, peer.port()));
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Received> {
        self.take_error().map_or(Ok(()), Err)?;
        let network = &mut *self.network.borrow_mut();
        let socket = network.bound(self.key)?;
        let packet = socket.inbox.pop_front().ok_or(ErrorKind::WouldBlock)?;
        socket.inbox_bytes -= packet.size();
        let length = packet.bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&packet.bytes[..length]);
        Ok(Received {
            length,
            from: socket.binding.view(packet.from),
            truncated: length < packet.bytes.len(),
        })
    }

    fn send(&mut self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        self.take_error().map_or(Ok(()), Err)?;
        if bytes.len() > LARGEST_DATAGRAM {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let network = &mut *self.network.borrow_mut();
        let socket = network.bound(self.key)?;
        let (host, local) = (self.key.host, socket.binding.address);
        let to = to.or(socket.peer).ok_or(ErrorKind::InvalidInput)?;
        let path = network.find_path(host, to.ip())?;
        if local.ip().is_loopback() && path.to != host {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the socket is bound to loopback"));
        }
        let source = if local.ip().is_unspecified() { path.source } else { local.ip() };
        let packet = Packet {
            sender: self.key,
            hosts: (host, path.to),
            from: SocketAddr::new(source, local.port()),
            to: SocketAddr::new(path.destination, to.port()),
            bytes: bytes.to_vec(),
        };
        let route = network.route(host, path.to);
        if route.datagram_bytes + packet.size() > ROUTE_BYTES {
            network.record(path.to, packet.happening("loses, on a full link,"));
            return Ok(());
        }
        route.datagram_bytes += packet.size();
        let (_, arrives) = network.travel(host, path.to, network.time_on(host), bytes.len());
        network.agenda.add(arrives, Due::Datagram(Box::new(packet)));
        Ok(())
    }

    fn take_error(&mut self) -> Option<io::Error> {
        let network = &mut *self.network.borrow_mut();
        let was_refused = std::mem::take(&mut network.bound(self.key).ok()?.was_refused);
        was_refused.then(|| ErrorKind::ConnectionRefused.into())
    }

    fn set_option(&mut self, option: UdpOption) -> io::Result<()> {
        match option {
            UdpOption::ReceiveBuffer(bytes) => {
                self.network.borrow_mut().bound(self.key)?.buffer_bytes = bytes
            }
            // Every host is one hop away, and a datagram leaves at once.
            UdpOption::Ttl(_) | UdpOption::SendBuffer(_) => {}
            _ => return Err(not_simulated("multicast or broadcast")),
        }
        Ok(())
    }

    fn local(&self) -> Option<SocketAddr> {
        Some(self.network.borrow().datagram_sockets.get(&self.key)?.binding.address)
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.network.borrow().datagram_sockets.get(&self.key)?.peer
    }

    fn raw_fd(&self) -> Option<RawFd> {
        None
    }
}

impl Drop for SimDatagram {
    fn drop(&mut self) {
        let network = &mut *self.network.borrow_mut();
        if network.datagram_sockets.remove(&self.key).is_some() {
            network.forget_events(self.key.host, Source::Datagram(self.key));
        }
    }
}
