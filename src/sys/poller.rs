//! epoll or kqueue, and the descriptors registered with it.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;

use mio::unix::SourceFd;

use super::{Event, FdWatch, Ready, Token};

/// Shared by the driver and by each registration, which must undo itself when dropped.
pub(super) struct Poller {
    pub(super) poll: RefCell<mio::Poll>,
    /// kqueue would take a second registration of one descriptor for a change to the first.
    /// It is indexed by descriptor, since the system gives out the lowest that is free.
    watched: RefCell<Vec<bool>>,
    pub(super) is_on_virtual_time: bool,
    /// kqueue has no event for it.
    pub(super) reports_urgent_data: bool,
}

impl Poller {
    pub(super) fn new(poll: mio::Poll, is_on_virtual_time: bool) -> Rc<Self> {
        let (poll, reports_urgent_data) = (RefCell::new(poll), cfg!(target_os = "linux"));
        Rc::new(Self { poll, watched: RefCell::default(), is_on_virtual_time, reports_urgent_data })
    }

    pub(super) fn raw_fd(&self) -> RawFd {
        self.poll.borrow().as_raw_fd()
    }

    fn set_watched(&self, fd: RawFd, is_watched: bool) {
        let mut watched = self.watched.borrow_mut();
        let length = watched.len().max(fd as usize + 1);
        watched.resize(length, false);
        watched[fd as usize] = is_watched;
    }

    pub(super) fn check_unwatched(&self, fd: RawFd) -> io::Result<()> {
        if self.watched.borrow().get(fd as usize) == Some(&true) {
            return Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "the loop already watches this descriptor",
            ));
        }
        Ok(())
    }
}

/// A descriptor's place in the poller. Drop it before the descriptor is closed: epoll goes on
/// reporting a closed descriptor while any duplicate of it lives.
pub(super) struct Registration {
    poller: Rc<Poller>,
    fd: RawFd,
    /// [`UNSTARTED`] at first. An `Option` would add a word to every connection.
    token: Token,
}

const UNSTARTED: Token = Token(u32::MAX - 2);

impl Registration {
    pub(super) fn new(poller: &Rc<Poller>, fd: RawFd) -> Self {
        Self { poller: Rc::clone(poller), fd, token: UNSTARTED }
    }

    pub(super) fn poller(&self) -> &Rc<Poller> {
        &self.poller
    }

    pub(super) fn start(&mut self, token: Token, interest: Ready) -> io::Result<()> {
        self.poller.check_unwatched(self.fd)?;
        let poll = self.poller.poll.borrow();
        poll.registry().register(
            &mut SourceFd(&self.fd),
            mio_token(token),
            mio_interest(interest),
        )?;
        self.poller.set_watched(self.fd, true);
        self.token = token;
        Ok(())
    }
}

impl FdWatch for Registration {
    fn rearm(&mut self, interest: Ready) -> io::Result<()> {
        let token = self.token;
        let poll = self.poller.poll.borrow();
        poll.registry().reregister(
            &mut SourceFd(&self.fd),
            mio_token(token),
            mio_interest(interest),
        )
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.token != UNSTARTED {
            self.poller.set_watched(self.fd, false);
            // This fails only if the registration is gone already.
            let _ = self.poller.poll.borrow().registry().deregister(&mut SourceFd(&self.fd));
        }
    }
}

pub(super) fn mio_token(token: Token) -> mio::Token {
    mio::Token(token.0 as usize)
}

fn mio_interest(interest: Ready) -> mio::Interest {
    let directions = match (interest.intersects(Ready::READ), interest.intersects(Ready::WRITE)) {
        (true, true) => mio::Interest::READABLE | mio::Interest::WRITABLE,
        (false, true) => mio::Interest::WRITABLE,
        (_, false) => mio::Interest::READABLE,
    };
    #[cfg(target_os = "linux")]
    if interest.intersects(Ready::IRREGULAR) {
        return directions | mio::Interest::PRIORITY;
    }
    directions
}

/// An error or hang-up means "try both directions": the system call says what happened.
#[inline]
pub(super) fn translate(event: &mio::event::Event) -> Event {
    let broken = event.is_error() || event.is_write_closed();
    let mut ready = Ready::READ.when(event.is_readable()) | Ready::WRITE.when(event.is_writable());
    if broken || event.is_read_closed() || event.is_priority() {
        std::hint::cold_path();
        ready = (ready | Ready::READ | Ready::IRREGULAR)
            | Ready::WRITE.when(broken)
            | Ready::ERROR.when(event.is_error())
            | Ready::HANG_UP.when(event.is_error() || event.is_read_closed());
    }
    Event { token: Token(event.token().0 as u32), ready }
}
