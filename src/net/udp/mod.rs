//! UDP sockets.

mod batch;
mod closing;
mod errors;
mod receiving;
mod sending;
mod socket;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::panic::Location;
use std::rc::Rc;

pub use socket::{Datagram, UdpSocket};

use super::address::{ToAddress, socket_addr};
use super::options::UdpBindOptions;
use crate::error::{Error, ErrorKind};
use crate::runtime::{Kind, Loop, Role};
use crate::sys::{DatagramSocket, Ready, UdpOption};
use socket::{Socket, Stage, closed};

static UDP_SOCKET: Kind = Kind {
    ready: |lp, id| UdpSocket { id }.use_readiness(lp),
    pending: |lp, id| UdpSocket { id }.deliver_error(lp),
    alarm: |lp, id| UdpSocket { id }.retry(lp),
    close: |lp, id, manner| UdpSocket { id }.begin_close(lp, manner),
    last_call: |lp, id| UdpSocket { id }.send_last(lp),
    finalize: Some(|lp, id| UdpSocket { id }.deliver_last_errors(lp)),
    describe: |lp, id, details| {
        details.local = UdpSocket { id }.local_addr(lp).map(|address| address.to_string());
        details.peer = UdpSocket { id }.peer_addr(lp).map(|address| address.to_string());
    },
    ..Kind::new("udp socket", Role::Plain)
};

impl UdpSocket {
    /// Binds a socket. With port 0, [`local_addr`](Self::local_addr) tells the port.
    ///
    /// # Errors
    /// If the address is malformed, taken or not allowed, or the system has no descriptors left.
    #[track_caller]
    pub fn bind(lp: &mut Loop, address: impl ToAddress) -> Result<Self, Error> {
        Self::bind_with(lp, address, UdpBindOptions::new())
    }

    /// Like [`bind`](Self::bind), with options.
    ///
    /// # Errors
    /// Also if an option is not supported.
    #[track_caller]
    pub fn bind_with(
        lp: &mut Loop,
        address: impl ToAddress,
        options: UdpBindOptions,
    ) -> Result<Self, Error> {
        let address = socket_addr("bind", &address)?;
        let os = lp.reactor.driver.bind_datagram(address, options.bind);
        Self::start(lp, os.map_err(|error| Error::io("bind", address, error))?, options)
    }

    /// Takes over a socket, and makes it non-blocking.
    ///
    /// # Errors
    /// If the loop watches its descriptor already.
    #[track_caller]
    pub fn from_std(lp: &mut Loop, socket: std::net::UdpSocket) -> Result<Self, Error> {
        let os = lp.reactor.driver.adopt_datagram(socket.into());
        Self::start(
            lp,
            os.map_err(|error| Error::io("adopt", "udp socket", error))?,
            UdpBindOptions::new(),
        )
    }

    #[track_caller]
    fn start(
        lp: &mut Loop,
        mut os: Box<dyn DatagramSocket>,
        options: UdpBindOptions,
    ) -> Result<Self, Error> {
        os.watch(lp.next_token()).map_err(|error| Error::io("watch", "udp socket", error))?;
        let socket = Socket {
            peer: os.peer(),
            os: Some(os),
            options,
            on_datagram: None,
            stage: Stage::Bound,
            paused: false,
            batch: Rc::clone(lp.singleton()),
            undelivered: VecDeque::new(),
            replies: None,
            queue: VecDeque::new(),
            queued_bytes: 0,
            on_error: None,
            errors: VecDeque::new(),
        };
        let udp = Self { id: lp.insert(&UDP_SOCKET, Location::caller(), socket) };
        udp.change(lp, |_| {});
        lp.admit(udp.id);
        Ok(udp)
    }

    /// Fixes its peer: [`send`](Self::send) goes there, only that peer is heard, and a refusal
    /// from it comes to [`on_error`](Self::on_error).
    ///
    /// # Errors
    /// If the socket is closed or has datagrams queued, or the address is malformed or unreachable.
    pub fn connect(self, lp: &mut Loop, address: impl ToAddress) -> Result<(), Error> {
        let address = socket_addr("connect", &address)?;
        self.send_replies(lp);
        let Some(Socket { os: Some(os), peer, queue, .. }) = self.open(lp) else {
            return Err(closed("connect"));
        };
        if !queue.is_empty() {
            return Err(
                Error::new(ErrorKind::Busy, "connect", address).detail("datagrams are queued")
            );
        }
        os.connect(address).map_err(|error| Error::io("connect", address, error))?;
        *peer = Some(address);
        self.change(lp, |_| {});
        Ok(())
    }

    /// Sets an option, such as broadcast or the membership of a multicast group.
    ///
    /// # Errors
    /// If the socket is closed, or the system refuses.
    pub fn set_option(self, lp: &mut Loop, option: UdpOption) -> Result<(), Error> {
        self.send_replies(lp);
        let os = self
            .open(lp)
            .and_then(|socket| socket.os.as_mut())
            .ok_or_else(|| closed("configure"))?;
        os.set_option(option).map_err(|error| Error::io("set", format_args!("{option:?}"), error))
    }

    /// The address that it is bound to.
    pub fn local_addr(self, lp: &Loop) -> Option<SocketAddr> {
        self.get(lp)?.os.as_ref()?.local()
    }

    /// The peer that it is connected to.
    pub fn peer_addr(self, lp: &Loop) -> Option<SocketAddr> {
        self.get(lp)?.peer
    }

    /// The descriptor, if it has one. It stays the loop's: do not read, write or close it.
    pub fn raw_fd(self, lp: &Loop) -> Option<RawFd> {
        self.get(lp)?.os.as_ref()?.raw_fd()
    }

    fn use_readiness(self, lp: &mut Loop) {
        let ready = lp.port(self.id).map_or(Ready::NONE, |port| port.readiness());
        // kqueue shows an error as input, which a socket that is not receiving would never meet.
        let is_receiving = self.get(lp).is_some_and(Socket::is_receiving);
        let is_connected = self.peer_addr(lp).is_some();
        let suspect = Ready::IRREGULAR | Ready::READ.when(is_connected && !is_receiving);
        if ready.intersects(suspect) {
            lp.clear_ready(self.id, suspect);
            if let Some(socket) = self.get_mut(lp)
                && let Some(error) = socket.os.as_mut().and_then(|os| os.take_error())
            {
                let error = Error::io("send to", socket.describe(None), error);
                self.note_error(lp, error);
            }
        }
        if ready.intersects(Ready::WRITE) {
            self.send_queued(lp);
            self.shut_if_sent(lp);
        }
        if ready.intersects(Ready::READ)
            && is_receiving
            && let Some(batch) = self.get(lp).map(|socket| Rc::clone(&socket.batch))
        {
            self.receive(lp, &mut batch.borrow_mut());
        }
    }
}
