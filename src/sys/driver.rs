//! The operating system's side of the seam.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use super::datagram::OsDatagram;
use super::device::OsDevice;
use super::listener::{OsListener, SpareDescriptor};
use super::poller::{Poller, Registration, TIMER, WAKER};
use super::precise_wait::PreciseWait;
use super::socket::OsSocket;
use super::{
    Acceptor, BindOptions, Clock, DatagramOptions, DatagramSocket, Driver, Endpoint, Event,
    FdWatch, Ready, Shape, Terminal, Token, Transport, Wait,
};
use crate::time::Instant;

const EVENTS_PER_CALL: usize = 1024;
/// A full batch is followed by another call, so that no deadline fires ahead of input that has
/// arrived. The limit keeps a flood of edges from holding the loop here.
const CALLS_PER_POLL: usize = 256;

pub(crate) struct OsDriver {
    clock: Clock,
    poller: Rc<Poller>,
    batch: mio::Events,
    precise_wait: PreciseWait,
    waker: Waker,
    spare: Rc<SpareDescriptor>,
}

struct PollWaker(mio::Waker);

impl Wake for PollWaker {
    fn wake(self: Arc<Self>) {
        // It fails only when the poller is gone, and then there is nobody to wake.
        let _ = self.0.wake();
    }
}

impl OsDriver {
    pub(crate) fn new(clock: Clock) -> io::Result<Self> {
        let poll = mio::Poll::new()?;
        let waker = mio::Waker::new(poll.registry(), WAKER)?;
        Ok(Self {
            precise_wait: PreciseWait::new(poll.registry(), TIMER)?,
            poller: Poller::new(poll, clock.is_virtual()),
            clock,
            batch: mio::Events::with_capacity(EVENTS_PER_CALL),
            waker: Arc::new(PollWaker(waker)).into(),
            spare: Rc::default(),
        })
    }

    #[inline(always)]
    fn gather(&mut self, mut timeout: Option<Duration>, events: &mut Vec<Event>) -> io::Result<()> {
        for _ in 0..CALLS_PER_POLL {
            let outcome = self.poller.poll.borrow_mut().poll(&mut self.batch, timeout);
            timeout = Some(Duration::ZERO);
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome?,
            }
            if self.poller.translate(&self.batch, events) < EVENTS_PER_CALL {
                break;
            }
        }
        Ok(())
    }

    fn own(&self, fd: OwnedFd) -> io::Result<socket2::Socket> {
        if let Err(error) = self.poller.check_unwatched(fd.as_raw_fd()) {
            // Closing it would pull the descriptor from under the handle that watches it.
            let _ = fd.into_raw_fd();
            return Err(error);
        }
        let socket = socket2::Socket::from(fd);
        socket.set_nonblocking(true)?;
        socket.set_cloexec(true)?;
        Ok(socket)
    }
}

impl Driver for OsDriver {
    fn poll(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<()> {
        let timeout = match wait {
            Wait::Until(Instant::NEVER) => None,
            Wait::Until(at) if !self.clock.is_virtual() => self.precise_wait.prepare(at)?,
            Wait::Until(_) | Wait::No => Some(Duration::ZERO),
        };
        self.gather(timeout, events)?;
        if let Wait::Until(deadline) = wait
            && deadline != Instant::NEVER
            && self.clock.is_virtual()
            && events.is_empty()
        {
            self.clock.sleep(deadline - self.clock.now());
        }
        Ok(())
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.poller.raw_fd())
    }

    fn listen(
        &mut self,
        address: &Endpoint,
        options: BindOptions,
    ) -> io::Result<Box<dyn Acceptor>> {
        Ok(Box::new(OsListener::bind(&self.poller, &self.spare, address, options)?))
    }

    fn connect(&mut self, address: &Endpoint) -> io::Result<Box<dyn Transport>> {
        Ok(Box::new(OsSocket::connect(&self.poller, address)?))
    }

    fn pair(&mut self) -> io::Result<[Box<dyn Transport>; 2]> {
        let (first, second) =
            socket2::Socket::pair(socket2::Domain::UNIX, socket2::Type::STREAM, None)?;
        Ok([self.adopt_stream(first.into())?.0, self.adopt_stream(second.into())?.0])
    }

    fn adopt_stream(&mut self, socket: OwnedFd) -> io::Result<(Box<dyn Transport>, Endpoint)> {
        let (socket, peer) = OsSocket::adopt(&self.poller, self.own(socket)?)?;
        Ok((Box::new(socket), peer))
    }

    fn adopt_listener(&mut self, socket: OwnedFd) -> io::Result<Box<dyn Acceptor>> {
        let socket = self.own(socket)?;
        // `accept` would answer as it does for one bad connection, and be tried again for ever.
        if socket.r#type()? == socket2::Type::DGRAM {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is a datagram socket"));
        }
        Ok(Box::new(OsListener::new(&self.poller, &self.spare, socket, None)))
    }

    fn bind_datagram(
        &mut self,
        address: SocketAddr,
        options: DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        Ok(Box::new(OsDatagram::bind(&self.poller, address, options)?))
    }

    fn adopt_datagram(&mut self, socket: OwnedFd) -> io::Result<Box<dyn DatagramSocket>> {
        Ok(Box::new(OsDatagram::new(&self.poller, self.own(socket)?)?))
    }

    fn adopt_device(
        &mut self,
        fd: OwnedFd,
        shape: Shape,
        terminal: Option<Terminal>,
    ) -> io::Result<Box<dyn Transport>> {
        Ok(Box::new(OsDevice::new(&self.poller, fd, shape, terminal)?))
    }

    fn watch_fd(
        &mut self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Ready,
    ) -> io::Result<Box<dyn FdWatch>> {
        let mut registration = Registration::new(&self.poller, fd.as_raw_fd());
        registration.start(token, interest)?;
        Ok(Box::new(registration))
    }
}
