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
}

pub(crate) trait Linked {
    fn links(&self) -> Links;
    fn links_mut(&mut self) -> &mut Links;
}

/// The head of a list, newest entry first.
#[derive(Clone, Copy)]
pub(crate) struct List(u32);

impl List {
    pub(crate) const EMPTY: Self = Self(NONE);

    pub(crate) fn first(self) -> Option<u32> {
        some(self.0)
    }

    #[inline]
    pub(crate) fn push<T: Linked>(&mut self, slab: &mut Slots<T>, index: u32) {
        *slab[index].links_mut() = Links { previous: NONE, next: self.0 };
        if let Some(first) = self.first() {
            slab[first].links_mut().previous = index;
        }
        self.0 = index;
    }

    #[inline]
    pub(crate) fn remove<T: Linked>(&mut self, slab: &mut Slots<T>, index: u32) {
        let Links { previous, next } = slab[index].links();
        match some(previous) {
            Some(previous) => slab[previous].links_mut().next = next,
            None => self.0 = next,
        }
        if let Some(next) = some(next) {
            slab[next].links_mut().previous = previous;
        }
    }

    pub(crate) fn iter<T: Linked>(self, slab: &Slots<T>) -> impl Iterator<Item = u32> {
        std::iter::successors(self.first(), |&index| slab[index].links().next())
    }
}
