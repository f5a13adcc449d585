//! The clients that have connected to a listener, and wait to be served.

use std::collections::VecDeque;
use std::io;

use crate::sys::{Acceptor, AnyTransport, Endpoint};

/// The most that the first seal takes. Clients who keep coming must not keep the socket open.
const AT_ONCE: usize = 65_536;
/// The most that is taken after that, which is as many as wait in a backlog by default.
const AFTERWARDS: usize = 4096;

pub(super) type Client = (AnyTransport, Endpoint);

pub(super) struct Backlog {
    pub(super) acceptor: Option<Box<dyn Acceptor>>,
    /// Once it is sealed: how many more it may take from the system.
    left: Option<usize>,
    taken: VecDeque<Client>,
}

impl Backlog {
    pub(super) fn new(acceptor: Option<Box<dyn Acceptor>>) -> Self {
        Self { acceptor, left: None, taken: VecDeque::new() }
    }

    /// Keeps the clients that are waiting, and closes the socket to newcomers. It has to stay open
    /// while more wait than there is `room` or there are spare descriptors for.
    pub(super) fn seal(&mut self, room: usize) -> io::Result<()> {
        let room = room.max(self.acceptor.as_ref().map_or(0, |it| it.spare_descriptors()));
        let mut left = self.left.unwrap_or(AT_ONCE);
        let outcome = loop {
            self.acceptor.take_if(|acceptor| left == 0 || !acceptor.has_clients());
            let Some(acceptor) = self.acceptor.as_mut().filter(|_| self.taken.len() < room) else {
                break Ok(());
            };
            match acceptor.accept() {
                Ok(client) => self.taken.extend(client),
                Err(error) => break Err(error),
            }
            left -= 1;
        };
        self.left = Some(left.min(AFTERWARDS));
        outcome
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.left.is_some()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.acceptor.is_none() && self.taken.is_empty()
    }

    /// As [`Acceptor::accept`]. There is `room` for at least this one.
    pub(super) fn next(&mut self, room: usize) -> io::Result<Option<Client>> {
        match &mut self.acceptor {
            Some(acceptor) if self.left.is_none() => acceptor.accept(),
            _ => match (self.seal(room), self.taken.pop_front()) {
                (Err(error), None) => Err(error),
                (_, client) => Ok(client),
            },
        }
    }
}

/// The system resets the clients that it still has, too.
impl Drop for Backlog {
    fn drop(&mut self) {
        self.taken.iter_mut().for_each(|(transport, _)| transport.reset_on_drop());
    }
}
