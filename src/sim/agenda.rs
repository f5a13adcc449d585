//! Things to do, by time and then in the order of adding.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use derive_where::derive_where;
use slab::Slab;

use crate::time::Instant;

#[derive_where(Default)]
pub(super) struct Agenda<T> {
    /// The time, the count of earlier additions, and the entry's key.
    order: BinaryHeap<Reverse<(Instant, u64, usize)>>,
    entries: Slab<T>,
    added: u64,
}

impl<T> Agenda<T> {
    pub(super) fn add(&mut self, at: Instant, entry: T) {
        self.order.push(Reverse((at, self.added, self.entries.insert(entry))));
        self.added += 1;
    }

    pub(super) fn next_at(&self) -> Instant {
        self.order.peek().map_or(Instant::NEVER, |Reverse((at, ..))| *at)
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        self.order.pop().map(|Reverse((.., key))| self.entries.remove(key))
    }
}
