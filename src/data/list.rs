//! Doubly linked lists threaded through the entries of a slab.

use super::slots::Slots;

const NONE: u32 = u32::MAX;

fn some(index: u32) -> Option<u32> {
    (index != NONE).then_some(index)
}

/// An entry's place in its list.
#[derive(Clone, Copy)]
pub(crate) struct Links {
    previous: u32,
    next: u32,
}

impl Links {
    pub(crate) const UNLINKED: Self = Self { previous: NONE, next: NONE };

    pub(crate) fn next(self) -> Option<u32> {
        some(self.next)
    }

    /// Joins an entry's neighbours. If it was the first, gives the list's new head.
    #[inline]
    pub(crate) fn unlink<T: Linked>(self, slab: &mut Slots<T>) -> Option<List> {
        if let Some(next) = self.next() {
            slab[next].links_mut().previous = self.previous;
        }
        let Some(previous) = some(self.previous) else { return Some(List(self.next)) };
        slab[previous].links_mut().next = self.next;
        None
    }
}

pub(crate) trait Linked {
    fn links(&self) -> Links;
    fn links_mut(&mut self) -> &mut Links;
}

impl<T: Linked> Slots<T> {
    /// Brings what unlinking `entry` will write into the cache, if the result is used.
    #[inline]
    pub(crate) fn read_neighbours(&self, entry: &T) -> u32 {
        let read = |index| self.get(index).map_or(0, |neighbour| neighbour.links().next);
        read(entry.links().previous) ^ read(entry.links().next)
    }
}

/// The head of a list, newest entry first.
#[derive(Clone, Copy)]
pub(crate) struct List(u32);

impl List {
    pub(crate) const EMPTY: Self = Self(NONE);

    pub(crate) fn first(self) -> Option<u32> {
        some(self.0)
    }

    /// Puts a new entry in the slab, and first in the list.
    #[inline(always)]
    pub(crate) fn insert<T: Linked>(&mut self, slab: &mut Slots<T>, mut entry: T) -> u32 {
        *entry.links_mut() = Links { previous: NONE, next: self.0 };
        let index = slab.insert(entry);
        self.set_first(slab, index);
        index
    }

    /// Puts an entry that is in no list first in this one.
    pub(crate) fn push<T: Linked>(&mut self, slab: &mut Slots<T>, index: u32) {
        *slab[index].links_mut() = Links { previous: NONE, next: self.0 };
        self.set_first(slab, index);
    }

    #[inline]
    fn set_first<T: Linked>(&mut self, slab: &mut Slots<T>, index: u32) {
        if let Some(second) = some(std::mem::replace(&mut self.0, index)) {
            slab[second].links_mut().previous = index;
        }
    }

    #[inline]
    pub(crate) fn iter<T: Linked>(mut self, slab: &Slots<T>) -> impl Iterator<Item = (u32, &T)> {
        std::iter::from_fn(move || {
            let (index, entry) = self.first().map(|index| (index, &slab[index]))?;
            self.0 = entry.links().next;
            Some((index, entry))
        })
    }
}
