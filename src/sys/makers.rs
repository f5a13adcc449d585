//! The part of the seam that makes sockets: the driver and its listeners.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::task::Waker;

use super::{
    AnyTransport, BindOptions, DatagramOptions, DatagramSocket, Endpoint, Event, FdWatch, Ready,
    Shape, Terminal, Token, Transport, Wait,
};

/// The poller, and the maker of everything that reports to it.
pub(crate) trait Driver {
    /// Appends every event that is waiting.
    fn poll(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<()>;
    /// Causes a [`Token::WAKE`] event, from any thread.
    fn waker(&self) -> Waker;
    fn raw_fd(&self) -> Option<RawFd>;

    fn listen(&mut self, address: &Endpoint, options: BindOptions)
    -> io::Result<Box<dyn Acceptor>>;
    /// Begins a connection; [`Transport::finish_connect`] tells how it went.
    fn connect(&mut self, address: &Endpoint) -> io::Result<Box<dyn Transport>>;
    fn pair(&mut self) -> io::Result<[Box<dyn Transport>; 2]>;
    fn adopt_stream(&mut self, socket: OwnedFd) -> io::Result<(Box<dyn Transport>, Endpoint)>;
    fn adopt_listener(&mut self, socket: OwnedFd) -> io::Result<Box<dyn Acceptor>>;
    fn bind_datagram(
        &mut self,
        address: SocketAddr,
        options: DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>>;
    fn adopt_datagram(&mut self, socket: OwnedFd) -> io::Result<Box<dyn DatagramSocket>>;
    /// Takes a pipe or terminal that no other process shares, and makes it non-blocking.
    fn adopt_device(
        &mut self,
        fd: OwnedFd,
        shape: Shape,
        terminal: Option<Terminal>,
    ) -> io::Result<Box<dyn Transport>>;
    /// Watches a descriptor that the caller keeps open until the watch is dropped.
    fn watch_fd(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Ready,
    ) -> io::Result<Box<dyn FdWatch>>;
}

/// A non-blocking listening socket. Dropping it closes it.
pub(crate) trait Acceptor {
    /// Starts its events.
    fn watch(&mut self, token: Token) -> io::Result<()>;
    /// `None` is a connection that died in the backlog, and more may follow it.
    fn accept(&mut self) -> io::Result<Option<(AnyTransport, Endpoint)>>;
    fn has_clients(&self) -> bool;
    /// How many clients can be held, beyond those being served, without starving the program.
    fn spare_descriptors(&self) -> usize {
        usize::MAX
    }
    /// With no descriptor left to accept into, turns away up to `limit` waiting clients.
    fn shed(&mut self, limit: usize);
    fn local(&self) -> Endpoint;
    fn raw_fd(&self) -> Option<RawFd>;
}
