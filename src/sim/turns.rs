//! Whose turn is next, kept in order so that a step need not look at every host.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::mem;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::locking;
use crate::time::Instant;

const NO_TURN: (Instant, usize) = (Instant::NEVER, 0);

/// The hosts whose next turn or pool jobs may have changed.
#[derive(Clone, Default)]
pub(super) struct Stirred {
    list: Rc<RefCell<List>>,
    pub(super) woken: Arc<Woken>,
}

#[derive(Default)]
struct List {
    hosts: BinaryHeap<Reverse<usize>>,
    is_listed: Vec<bool>,
}

impl Stirred {
    pub(super) fn add(&self, host: usize) {
        let list = &mut *self.list.borrow_mut();
        if host >= list.is_listed.len() {
            list.is_listed.resize(host + 1, false);
        }
        if !mem::replace(&mut list.is_listed[host], true) {
            list.hosts.push(Reverse(host));
        }
    }

    /// The lowest first, since the dice are rolled for their jobs in this order.
    #[inline]
    pub(super) fn pop(&self) -> Option<usize> {
        if self.woken.any.load(Ordering::Relaxed) {
            self.woken.take().into_iter().for_each(|host| self.add(host));
        }
        let list = &mut *self.list.borrow_mut();
        let Reverse(host) = list.hosts.pop()?;
        list.is_listed[host] = false;
        Some(host)
    }
}

/// The way in for wakers and pools, which any thread may use. It is apart so that a step takes no lock.
#[derive(Default)]
pub(super) struct Woken {
    any: AtomicBool,
    hosts: Mutex<BTreeSet<usize>>,
}

impl Woken {
    pub(super) fn add(&self, host: usize) {
        self.lock_and_mark(true).insert(host);
    }

    fn take(&self) -> BTreeSet<usize> {
        mem::take(&mut self.lock_and_mark(false))
    }

    fn lock_and_mark(&self, any: bool) -> MutexGuard<'_, BTreeSet<usize>> {
        let hosts = locking::lock(&self.hosts);
        self.any.store(any, Ordering::Relaxed);
        hosts
    }
}

/// Each host's next turn, by time and then by host.
///
/// A tournament: the second half has a leaf for each host, and node `n` holds the earlier of
/// `2n` and `2n + 1`.
#[derive(Default)]
pub(super) struct Turns(Vec<(Instant, usize)>);

impl Turns {
    /// [`Instant::NEVER`] means that it needs none.
    pub(super) fn set(&mut self, host: usize, at: Instant) {
        if host >= self.0.len() / 2 {
            let old = mem::replace(&mut self.0, vec![NO_TURN; 2 * (host + 1).next_power_of_two()]);
            for (host, &(at, _)) in old[old.len() / 2..].iter().enumerate() {
                self.set(host, at);
            }
        }
        let (mut node, mut earliest) = (self.0.len() / 2 + host, (at, host));
        while node > 0 && mem::replace(&mut self.0[node], earliest) != earliest {
            earliest = earliest.min(self.0[node ^ 1]);
            node /= 2;
        }
    }

    pub(super) fn first(&self) -> (Instant, usize) {
        self.0.get(1).copied().unwrap_or(NO_TURN)
    }
}
