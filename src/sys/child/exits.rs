//! An epoll or kqueue of its own, on which the system announces that children have exited.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mio::{Events, Poll, Registry, Token, Waker};

#[cfg(not(target_os = "linux"))]
use super::with_kqueue::ExitWatch;
#[cfg(target_os = "linux")]
use super::with_pidfd::ExitWatch;
use crate::locking;

const WAKE: Token = Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 64;

/// Dropping it ends the wait, and closes all its descriptors before it returns.
pub(super) struct Exits {
    registry: Registry,
    waker: Waker,
    waiter: Waiter,
    watches: BTreeMap<Token, ExitWatch>,
}

/// Lets one thread wait while others add children.
#[derive(Clone)]
pub(super) struct Waiter(Arc<Mutex<Option<Poll>>>);

impl Exits {
    pub(super) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            registry: poll.registry().try_clone()?,
            waker: Waker::new(poll.registry(), WAKE)?,
            waiter: Waiter(Arc::new(Mutex::new(Some(poll)))),
            watches: BTreeMap::new(),
        })
    }

    /// The reason for a refusal does not matter, since the remedy is the same for all.
    pub(super) fn try_watch(&mut self, child: Token, pid: u32) {
        if self.watches.len() < ExitWatch::most()
            && let Ok(watch) = ExitWatch::start(&self.registry, child, pid)
        {
            self.watches.insert(child, watch);
        }
    }

    pub(super) fn unwatch(&mut self, child: Token) {
        self.watches.remove(&child);
    }

    pub(super) fn is_watching(&self, child: Token) -> bool {
        self.watches.contains_key(&child)
    }

    pub(super) fn watched(&self) -> impl Iterator<Item = Token> {
        self.watches.keys().copied()
    }

    pub(super) fn waiter(&self) -> Waiter {
        self.waiter.clone()
    }

    pub(super) fn wake(&self) {
        // It fails only if its descriptor is closed.
        let _ = self.waker.wake();
    }
}

impl Drop for Exits {
    fn drop(&mut self) {
        self.wake();
        *self.waiter.lock() = None;
    }
}

impl Waiter {
    /// Gives the children whose exit was announced. It may return early, and with stale tokens.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> Vec<Token> {
        let mut events = Events::with_capacity(EVENTS_PER_WAIT);
        if let Some(poll) = &mut *self.lock() {
            // Only a signal makes it fail, and then there are no events.
            let _ = poll.poll(&mut events, timeout);
        }
        events.iter().map(|event| event.token()).filter(|&token| token != WAKE).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Poll>> {
        locking::lock(&self.0)
    }
}
