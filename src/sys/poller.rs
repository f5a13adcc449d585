//! epoll or kqueue, and the descriptors registered with it.

use std::cell::RefCell;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::{io, mem};

use mio::unix::SourceFd;

use super::{Event, FdWatch, Ready, Token};

/// Whether the system's token has room for a generation beside the descriptor.
const HAS_GENERATIONS: bool = usize::BITS >= 64;

/// Shared by the driver and by each registration, which must undo itself when dropped.
pub(super) struct Poller {
    pub(super) poll: RefCell<mio::Poll>,
    /// It is indexed by descriptor, since the system gives out the lowest that is free.
    watches: RefCell<Vec<Watch>>,
    pub(super) is_on_virtual_time: bool,
    /// kqueue has no event for it.
    pub(super) reports_urgent_data: bool,
}

#[derive(Clone, Copy)]
struct Watch {
    /// It rises as each watch begins and as it ends, so it is odd during one.
    generation: u32,
    token: Token,
}

impl Watch {
    const NONE: Self = Self { generation: 0, token: Token(0) };

    /// What the system's events carry.
    fn tag(self, fd: RawFd) -> mio::Token {
        mio::Token((u64::from(self.generation) << 32 | fd as u64) as usize)
    }
}

impl Poller {
    pub(super) fn new(poll: mio::Poll, is_on_virtual_time: bool) -> Rc<Self> {
        let (poll, reports_urgent_data) = (RefCell::new(poll), cfg!(target_os = "linux"));
        Rc::new(Self { poll, watches: RefCell::default(), is_on_virtual_time, reports_urgent_data })
    }

    pub(super) fn raw_fd(&self) -> RawFd {
        self.poll.borrow().as_raw_fd()
    }

    fn watch_of(&self, fd: RawFd) -> Watch {
        self.watches.borrow().get(fd as usize).copied().unwrap_or(Watch::NONE)
    }

    /// kqueue would take a second registration of one descriptor for a change to the first.
    pub(super) fn check_unwatched(&self, fd: RawFd) -> io::Result<()> {
        if self.watch_of(fd).generation % 2 == 1 {
            return Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "the loop already watches this descriptor",
            ));
        }
        Ok(())
    }

    /// Appends the events of current watches and of the waker, and tells how many there were in all.
    #[inline]
    pub(super) fn translate(&self, batch: &mio::Events, events: &mut Vec<Event>) -> usize {
        let (watches, mut count) = (self.watches.borrow(), 0);
        for event in batch {
            count += 1;
            let fd = event.token().0 as u32;
            let token = match watches.get(fd as usize) {
                Some(watch) if watch.tag(fd as RawFd) == event.token() => watch.token,
                _ if event.token() == WAKER => Token::WAKE,
                _ => continue,
            };
            events.push(Event { token, ready: readiness(event) });
        }
        count
    }
}

/// No descriptor has these numbers.
pub(super) const WAKER: mio::Token = mio::Token(u32::MAX as usize);
pub(super) const TIMER: mio::Token = mio::Token(u32::MAX as usize - 1);

/// A descriptor's place in the poller. Drop it before the descriptor is closed.
pub(super) struct Registration {
    poller: Rc<Poller>,
    fd: RawFd,
    is_started: bool,
}

impl Registration {
    pub(super) fn new(poller: &Rc<Poller>, fd: RawFd) -> Self {
        Self { poller: Rc::clone(poller), fd, is_started: false }
    }

    pub(super) fn poller(&self) -> &Rc<Poller> {
        &self.poller
    }

    pub(super) fn start(&mut self, token: Token, interest: Ready) -> io::Result<()> {
        self.poller.check_unwatched(self.fd)?;
        let (poll, fd, interest) = (self.poller.poll.borrow(), self.fd, mio_interest(interest));
        let watch = Watch { generation: self.poller.watch_of(fd).generation + 1, token };
        match poll.registry().register(&mut SourceFd(&fd), watch.tag(fd), interest) {
            // A socket that was left to its close has come back as a duplicate, under its old number.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                poll.registry().reregister(&mut SourceFd(&fd), watch.tag(fd), interest)?;
            }
            outcome => outcome?,
        }
        let mut watches = self.poller.watches.borrow_mut();
        let length = watches.len().max(fd as usize + 1);
        watches.resize(length, Watch::NONE);
        (watches[fd as usize], self.is_started) = (watch, true);
        Ok(())
    }

    /// Saves a system call for a descriptor that is about to be closed, since the close ends the watch
    /// too. If a duplicate lives on, epoll goes on reporting it, but under a generation that has passed.
    pub(super) fn leave_to_close(&mut self) {
        if HAS_GENERATIONS {
            self.end();
        }
    }

    /// Tells whether it had started.
    fn end(&mut self) -> bool {
        if self.is_started {
            let watch = &mut self.poller.watches.borrow_mut()[self.fd as usize];
            watch.generation = watch.generation.wrapping_add(1);
        }
        mem::take(&mut self.is_started)
    }
}

impl FdWatch for Registration {
    fn rearm(&mut self, interest: Ready) -> io::Result<()> {
        let (poll, tag) = (self.poller.poll.borrow(), self.poller.watch_of(self.fd).tag(self.fd));
        poll.registry().reregister(&mut SourceFd(&self.fd), tag, mio_interest(interest))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.end() {
            // This fails only if the registration is gone already.
            let _ = self.poller.poll.borrow().registry().deregister(&mut SourceFd(&self.fd));
        }
    }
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
fn readiness(event: &mio::event::Event) -> Ready {
    let broken = event.is_error() || event.is_write_closed();
    let mut ready = Ready::READ.when(event.is_readable()) | Ready::WRITE.when(event.is_writable());
    if broken || event.is_read_closed() || event.is_priority() {
        std::hint::cold_path();
        ready = (ready | Ready::READ | Ready::IRREGULAR)
            | Ready::WRITE.when(broken)
            | Ready::ERROR.when(event.is_error())
            | Ready::HANG_UP.when(event.is_error() || event.is_read_closed());
    }
    ready
}
