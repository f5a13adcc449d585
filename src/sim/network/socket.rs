//! A connected socket's system calls.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::Duration;

use super::records::{End, EndId, Life, Segment, Travelling};
use super::{Network, SharedNetwork, Source};
use crate::sim::Schedule;
use crate::sim::trace::Happening;
use crate::sys::{Endpoint, Ready, Shape, SocketOption, Token, Transport, Untaken};

/// Small enough that a slow link delivers a large write little by little.
const SEGMENT_BYTES: usize = 16 * 1024;

pub(in crate::sim) struct SimSocket {
    network: SharedNetwork,
    id: EndId,
    local: Endpoint,
}

impl SimSocket {
    pub(super) fn new(network: &SharedNetwork, id: EndId, local: Endpoint) -> Self {
        Self { network: Rc::clone(network), id, local }
    }

    pub(in crate::sim) fn connect(
        shared: &SharedNetwork,
        host: usize,
        to: &Endpoint,
    ) -> io::Result<Self> {
        let network = &mut *shared.borrow_mut();
        let Endpoint::Tcp(address) = to else {
            return Ok(Self::new(shared, network.connect_unix(host, to)?, Endpoint::Unnamed));
        };
        let path = network.find_path(host, address.ip())?;
        let port = network.free_port(host, |_| true)?;
        network.machines[host].dialled_from.insert(port);
        let local = Endpoint::Tcp(SocketAddr::new(path.source, port));
        let remote = Endpoint::Tcp(SocketAddr::new(path.destination, address.port()));
        let id = network.add_connection([(host, local.clone()), (path.to, remote)]);
        network.record(host, Happening::Connect(id.number, *address));
        network.send(id, network.time_on(host), Segment::Syn);
        Ok(Self::new(shared, id, local))
    }

    pub(in crate::sim) fn pair(shared: &SharedNetwork, host: usize) -> [Self; 2] {
        let id = shared.borrow_mut().add_unix_connection(host, Endpoint::Unnamed);
        [id, id.peer()].map(|id| Self::new(shared, id, Endpoint::Unnamed))
    }

    fn is_tcp(&self) -> bool {
        matches!(self.local, Endpoint::Tcp(_))
    }
}

impl Network {
    /// A host that has exited has lost its sockets, though its loop is kept.
    fn held_end(&mut self, id: EndId) -> io::Result<&mut End> {
        Ok(self.end(id).filter(|end| end.is_held).ok_or(ErrorKind::ConnectionAborted)?)
    }
}

impl Transport for SimSocket {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        let network = &mut *self.network.borrow_mut();
        let end = network.held_end(self.id)?;
        end.token = Some(token);
        let is_over = end.has_got_fin || end.life == Life::Dead;
        let ready = Ready::READ.when(is_over || !end.inbox.is_empty())
            | Ready::WRITE.when(end.life != Life::Opening)
            | (Ready::IRREGULAR | Ready::HANG_UP).when(is_over)
            | Ready::ERROR.when(end.error.is_some());
        let host = end.host;
        if ready != Ready::NONE {
            network.notify(host, Source::Stream(self.id), Some(token), ready);
        }
        Ok(())
    }

    fn shape(&self) -> Shape {
        Shape::Socket
    }

    fn finish_connect(&mut self) -> io::Result<()> {
        let network = &mut *self.network.borrow_mut();
        let end = network.held_end(self.id)?;
        match end.error.take() {
            Some(error) => Err(error.into()),
            None if end.life == Life::Opening => Err(ErrorKind::WouldBlock.into()),
            None => Ok(()),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let network = &mut *self.network.borrow_mut();
        let size = network.connections.get(&self.id.number).map_or(0, |c| c.buffer_bytes);
        let end = network.held_end(self.id)?;
        if end.inbox.is_empty() {
            if self.is_tcp() && end.has_got_fin {
                return Ok(0);
            }
            return match end.error.take() {
                Some(error) => Err(error.into()),
                None if end.has_got_fin || end.life == Life::Dead => Ok(0),
                None => Err(ErrorKind::WouldBlock.into()),
            };
        }
        // The inbox is a ring, and a short read must mean that it is empty.
        let mut count = end.inbox.read(buffer)?;
        count += end.inbox.read(&mut buffer[count..])?;
        end.owed += count;
        if end.owed >= size.div_ceil(4) && end.life == Life::Open {
            let (host, credit) = (end.host, Segment::Credit(std::mem::take(&mut end.owed)));
            network.send(self.id, network.time_on(host), credit);
        }
        Ok(count)
    }

    fn short_read_drains(&self) -> bool {
        self.is_tcp()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let network = &mut *self.network.borrow_mut();
        let end = network.held_end(self.id)?;
        if end.life == Life::Dead || end.has_sent_fin {
            let error = end.error.take_if(|_| self.is_tcp());
            return Err(error.unwrap_or(ErrorKind::BrokenPipe).into());
        }
        if end.life == Life::Opening || end.credit == 0 {
            end.has_unsent = true;
            return Err(ErrorKind::WouldBlock.into());
        }
        let (host, mut count) = (end.host, bytes.len().min(end.credit));
        if count > 1 && network.schedule == Schedule::Fuzzed && network.dice.one_in(3) {
            count = network.dice.number(1..=count - 1);
        }
        let end = network.held_end(self.id)?;
        end.credit -= count;
        end.has_unsent = count < bytes.len();
        for piece in bytes[..count].chunks(SEGMENT_BYTES) {
            network.send(self.id, network.time_on(host), Segment::Data(piece.to_vec()));
        }
        Ok(count)
    }

    fn shutdown(&mut self) -> io::Result<()> {
        let network = &mut *self.network.borrow_mut();
        let end = network.held_end(self.id)?;
        if end.life == Life::Dead {
            return end.error.take_if(|_| self.is_tcp()).map_or(Ok(()), |error| Err(error.into()));
        }
        if !std::mem::replace(&mut end.has_sent_fin, true) {
            let host = end.host;
            network.send(self.id, network.time_on(host), Segment::Fin);
        }
        Ok(())
    }

    fn untaken(&self) -> Untaken {
        let network = &mut *self.network.borrow_mut();
        let unread = network.end(self.id.peer()).map_or(0, |peer| peer.inbox.len());
        let Some(end) = network.end(self.id).filter(|end| end.life != Life::Dead) else {
            return Untaken::default();
        };
        let size = |it: &Travelling| if let Segment::Data(it) = &it.segment { it.len() } else { 0 };
        let travelling: usize = end.wire.iter().map(size).sum();
        Untaken::new(travelling + if self.is_tcp() { 0 } else { unread }, self.is_tcp())
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.network.borrow_mut().end(self.id)?.error.take().map(Into::into)
    }

    fn reset_on_drop(&mut self) {
        if let Some(end) = self.network.borrow_mut().end(self.id) {
            end.resets_on_close = true;
        }
    }

    fn set_option(&mut self, option: SocketOption) -> io::Result<()> {
        if !self.is_tcp() {
            return Err(io::Error::new(ErrorKind::Unsupported, "not a TCP stream"));
        }
        if let SocketOption::KeepAlive(idle) = option {
            let network = &mut *self.network.borrow_mut();
            network.held_end(self.id)?.keep_alive =
                idle.map(|idle| idle.max(Duration::from_secs(1)));
            network.schedule_keep_alive(self.id);
        }
        Ok(())
    }

    fn local(&self) -> Endpoint {
        self.local.clone()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        None
    }
}

impl Drop for SimSocket {
    fn drop(&mut self) {
        self.network.borrow_mut().close_end(self.id);
    }
}
