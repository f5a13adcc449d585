//! The system's UDP sockets.

#[cfg(target_os = "linux")]
mod batch;

use std::io;
use std::mem::MaybeUninit;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::rc::Rc;

use socket2::{Domain, MaybeUninitSlice, SockAddr, Socket, Type};

use super::poller::{Poller, Registration};
use super::{
    DatagramOptions, DatagramSocket, FdWatch, Membership, Ready, Received, Token, UdpOption,
    uninterrupted,
};

pub(super) struct OsDatagram {
    // Declared first, so that it is dropped before the socket closes.
    registration: Registration,
    socket: Socket,
    is_v6: bool,
    /// Another process may read it too, and should find all that this one has not delivered.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    is_adopted: bool,
    awaits_room: bool,
}

impl OsDatagram {
    /// Takes a non-blocking socket.
    pub(super) fn new(poller: &Rc<Poller>, socket: Socket) -> io::Result<Self> {
        let is_v6 = socket.local_addr()?.is_ipv6();
        let registration = Registration::new(poller, socket.as_raw_fd());
        Ok(Self { registration, socket, is_v6, is_adopted: true, awaits_room: false })
    }

    pub(super) fn bind(
        poller: &Rc<Poller>,
        address: SocketAddr,
        options: DatagramOptions,
    ) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        socket.set_nonblocking(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(options.ipv6_only)?;
        }
        if options.reuse_address {
            cfg_select! {
                target_os = "linux" => socket.set_reuse_address(true)?,
                _ => socket.set_reuse_port(true)?,
            }
        }
        let address = SockAddr::from(address);
        if options.reuse_port {
            super::listener::share_port(&socket, &address)?;
        }
        socket.bind(&address)?;
        Ok(Self { is_adopted: false, ..Self::new(poller, socket)? })
    }

    /// Room is watched for only while there is none, or each datagram that left would be an event.
    fn await_room(&mut self, is_full: bool) -> io::Result<()> {
        if self.awaits_room != is_full {
            self.registration.rearm(Ready::READ | Ready::WRITE.when(is_full))?;
            self.awaits_room = is_full;
        }
        Ok(())
    }

    /// A dual-stack socket reaches IPv4 by mapped addresses, and only Linux takes them unmapped.
    fn reachable(&self, address: SocketAddr) -> SocketAddr {
        match address.ip() {
            IpAddr::V4(ip) if self.is_v6 => SocketAddr::from((ip.to_ipv6_mapped(), address.port())),
            _ => address,
        }
    }
}

impl DatagramSocket for OsDatagram {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.registration.start(token, Ready::READ)
    }

    fn connect(&mut self, peer: SocketAddr) -> io::Result<()> {
        uninterrupted(|| self.socket.connect(&self.reachable(peer).into()))
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<Received> {
        // SAFETY: the layouts are the same, and socket2 promises to write only initialised bytes.
        let buffer = unsafe { &mut *(ptr::from_mut(buffer) as *mut [MaybeUninit<u8>]) };
        let buffers = &mut [MaybeUninitSlice::new(buffer)];
        let (length, flags, from) = uninterrupted(|| self.socket.recv_from_vectored(buffers))?;
        let from = from.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok(Received { length, from, truncated: flags.is_truncated() })
    }

    fn send(&mut self, bytes: &[u8], to: Option<SocketAddr>) -> io::Result<()> {
        let send = || match to {
            Some(to) => self.socket.send_to(bytes, &self.reachable(to).into()),
            None => self.socket.send(bytes),
        };
        let outcome = uninterrupted(send).map(drop);
        match &outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.await_room(true)?,
            // If that fails, the price is only some needless events.
            _ => drop(self.await_room(false)),
        }
        outcome
    }

    #[cfg(target_os = "linux")]
    fn batch_limit(&self) -> usize {
        if self.is_adopted { 1 } else { super::DATAGRAMS_PER_CALL }
    }

    #[cfg(target_os = "linux")]
    fn receive_many(
        &mut self,
        buffer: &mut [u8],
        most: usize,
        received: &mut Vec<Received>,
    ) -> io::Result<()> {
        match most {
            1 => self.receive(buffer).map(|it| received.push(it)),
            // An error cuts a batch short too, but comes with an event.
            _ => batch::receive(self.socket.as_raw_fd(), buffer, most, received),
        }
    }

    #[cfg(target_os = "linux")]
    fn send_many(&mut self, datagrams: &mut dyn Iterator<Item = (&[u8], SocketAddr)>) -> usize {
        batch::send(
            self.socket.as_raw_fd(),
            datagrams.map(|(bytes, to)| (bytes, self.reachable(to))),
        )
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.socket.take_error().unwrap_or_else(Some)
    }

    fn set_option(&mut self, option: UdpOption) -> io::Result<()> {
        let (socket, is_v6) = (&self.socket, self.is_v6);
        if is_v6 {
            // Linux sends a dual-stack socket's IPv4 traffic by the IPv4 options. Others refuse them.
            let _ = match option {
                UdpOption::Ttl(hops) => socket.set_ttl_v4(hops.into()),
                UdpOption::MulticastTtl(hops) => socket.set_multicast_ttl_v4(hops.into()),
                UdpOption::MulticastLoop(on) => socket.set_multicast_loop_v4(on),
                _ => Ok(()),
            };
        }
        // socket2 would cut off the upper bits.
        let fitted = |bytes: usize| bytes.min(libc::c_int::MAX as usize);
        match option {
            UdpOption::Broadcast(on) => socket.set_broadcast(on),
            UdpOption::Ttl(hops) if is_v6 => socket.set_unicast_hops_v6(hops.into()),
            UdpOption::Ttl(hops) => socket.set_ttl_v4(hops.into()),
            UdpOption::MulticastTtl(hops) if is_v6 => socket.set_multicast_hops_v6(hops.into()),
            UdpOption::MulticastTtl(hops) => socket.set_multicast_ttl_v4(hops.into()),
            UdpOption::MulticastLoop(on) if is_v6 => socket.set_multicast_loop_v6(on),
            UdpOption::MulticastLoop(on) => socket.set_multicast_loop_v4(on),
            UdpOption::MulticastInterfaceV4(interface) => socket.set_multicast_if_v4(&interface),
            UdpOption::MulticastInterfaceV6(interface) => socket.set_multicast_if_v6(interface),
            UdpOption::Join(Membership::V4(group, on)) => socket.join_multicast_v4(&group, &on),
            UdpOption::Join(Membership::V6(group, on)) => socket.join_multicast_v6(&group, on),
            UdpOption::Leave(Membership::V4(group, on)) => socket.leave_multicast_v4(&group, &on),
            UdpOption::Leave(Membership::V6(group, on)) => socket.leave_multicast_v6(&group, on),
            UdpOption::ReceiveBuffer(bytes) => socket.set_recv_buffer_size(fitted(bytes)),
            UdpOption::SendBuffer(bytes) => socket.set_send_buffer_size(fitted(bytes)),
        }
    }

    fn local(&self) -> Option<SocketAddr> {
        self.socket.local_addr().ok()?.as_socket()
    }

    fn peer(&self) -> Option<SocketAddr> {
        self.socket.peer_addr().ok()?.as_socket()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.socket.as_raw_fd())
    }
}
