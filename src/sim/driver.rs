//! The simulation's side of the seam.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::task::Waker;

use super::Sim;
use super::host::Ringing;
use super::network::{SharedNetwork, SimDatagram, SimListener, SimSocket, not_simulated};
use crate::error::{Error, ErrorKind};
use crate::sys::{
    Acceptor, BindOptions, DatagramOptions, DatagramSocket, Driver, Endpoint, Event, FdWatch,
    Ready, Shape, Terminal, Token, Transport, Wait,
};

const REAL_DESCRIPTOR: &str = "a real descriptor";

pub(super) struct SimDriver {
    pub(super) network: SharedNetwork,
    pub(super) host: usize,
    pub(super) ringing: Arc<Ringing>,
    /// For a loop that its owner runs: its polls are when the rest of the simulation moves.
    pub(super) drives: Option<Sim>,
}

impl Driver for SimDriver {
    fn poll(&mut self, wait: Wait, events: &mut Vec<Event>) -> io::Result<()> {
        if let Some(sim) = &self.drives {
            sim.wait_for(self.host, wait).map_err(io::Error::other)?;
        } else if !self.network.borrow().machines[self.host].is_in_turn {
            // Nothing would move the clock or the network, so the run would spin for ever.
            let error = Error::new(ErrorKind::AlreadyRunning, "run", "")
                .detail("the simulation runs this loop; to run one yourself, use `Sim::attach`");
            return Err(io::Error::other(error));
        }
        let has_rung = self.ringing.take();
        self.network.borrow_mut().take_events(self.host, has_rung, events);
        Ok(())
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.ringing).into()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        None
    }

    fn listen(
        &mut self,
        address: &Endpoint,
        options: BindOptions,
    ) -> io::Result<Box<dyn Acceptor>> {
        Ok(Box::new(SimListener::bind(&self.network, self.host, address, options)?))
    }

    fn connect(&mut self, address: &Endpoint) -> io::Result<Box<dyn Transport>> {
        Ok(Box::new(SimSocket::connect(&self.network, self.host, address)?))
    }

    fn pair(&mut self) -> io::Result<[Box<dyn Transport>; 2]> {
        Ok(SimSocket::pair(&self.network, self.host).map(|socket| Box::new(socket) as _))
    }

    fn bind_datagram(
        &mut self,
        address: SocketAddr,
        options: DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        Ok(Box::new(SimDatagram::bind(&self.network, self.host, address, options)?))
    }

    fn adopt_stream(&mut self, _: OwnedFd) -> io::Result<(Box<dyn Transport>, Endpoint)> {
        Err(not_simulated(REAL_DESCRIPTOR))
    }

    fn adopt_listener(&mut self, _: OwnedFd) -> io::Result<Box<dyn Acceptor>> {
        Err(not_simulated(REAL_DESCRIPTOR))
    }

    fn adopt_datagram(&mut self, _: OwnedFd) -> io::Result<Box<dyn DatagramSocket>> {
        Err(not_simulated(REAL_DESCRIPTOR))
    }

    fn adopt_device(
        &mut self,
        _: OwnedFd,
        _: Shape,
        _: Option<Terminal>,
    ) -> io::Result<Box<dyn Transport>> {
        Err(not_simulated(REAL_DESCRIPTOR))
    }

    fn watch_fd(&mut self, _: BorrowedFd<'_>, _: Token, _: Ready) -> io::Result<Box<dyn FdWatch>> {
        Err(not_simulated(REAL_DESCRIPTOR))
    }
}
