//! A slab that can give its memory back while a few entries stay, under the same keys.

use std::collections::BTreeMap;
use std::mem;
use std::ops::{Index, IndexMut};

use slab::Slab;

/// Less room than this, in entries, is not worth giving back.
pub(crate) const KEPT_ROOM: usize = 1 << 15;
/// A table is sparse when under one in this many of its slots is in use.
pub(crate) const SPARSE: usize = 16;

pub(crate) struct Slots<T> {
    slab: Slab<T>,
    /// Those that lay past the end when the slab shrank. The slab takes each back as it regrows.
    stragglers: BTreeMap<u32, T>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { slab: Slab::new(), stragglers: BTreeMap::new() }
    }
}

impl<T> Slots<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.slab.len() + self.stragglers.len()
    }

    #[inline]
    pub(crate) fn vacant_key(&self) -> u32 {
        self.slab.vacant_key() as u32
    }

    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> u32 {
        let key = self.slab.insert(value) as u32;
        if !self.stragglers.is_empty() {
            self.take_back();
        }
        key
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        self.slab.try_remove(key as usize).unwrap_or_else(|| self.remove_straggler(key))
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        self.slab.get(key as usize).or_else(|| straggler(&self.stragglers, key))
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.slab.get_mut(key as usize).or_else(|| straggler_mut(&mut self.stragglers, key))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let dense = self.slab.iter().map(|(key, value)| (key as u32, value));
        dense.chain(self.stragglers.iter().map(|(&key, value)| (key, value)))
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = T> {
        self.slab.drain().chain(mem::take(&mut self.stragglers).into_values())
    }

    #[inline]
    pub(crate) fn is_sparse(&self) -> bool {
        self.slab.capacity() > KEPT_ROOM && self.slab.capacity() / SPARSE > self.len()
    }

    pub(crate) fn shrink(&mut self) {
        if self.is_sparse() {
            let end = 2 * self.len();
            let late: Vec<_> = self.slab.iter().map(|(key, _)| key).filter(|&k| k >= end).collect();
            self.stragglers.extend(late.into_iter().map(|key| (key as u32, self.slab.remove(key))));
            self.slab.shrink_to_fit();
            self.take_back();
        }
    }

    /// Keeps the vacant key from being that of a straggler.
    #[cold]
    fn take_back(&mut self) {
        while let Some(first) = self.stragglers.first_entry()
            && *first.key() as usize == self.slab.vacant_key()
        {
            self.slab.insert(first.remove());
        }
    }

    #[cold]
    fn remove_straggler(&mut self, key: u32) -> T {
        self.stragglers.remove(&key).expect("the slot is in use")
    }
}

#[cold]
#[inline(never)]
pub(super) fn straggler<T>(stragglers: &BTreeMap<u32, T>, key: u32) -> Option<&T> {
    stragglers.get(&key)
}

#[cold]
#[inline(never)]
pub(super) fn straggler_mut<T>(stragglers: &mut BTreeMap<u32, T>, key: u32) -> Option<&mut T> {
    stragglers.get_mut(&key)
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        self.get(key).expect("the slot is in use")
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.get_mut(key).expect("the slot is in use")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hold_through_shrinking_and_regrowing() {
        let (mut slots, mut model) = (Slots::default(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..3 {
            for value in 0..2 * KEPT_ROOM {
                let key = slots.vacant_key();
                assert_eq!(slots.insert((round, value)), key);
                assert_eq!(model.insert(key, (round, value)), None, "a key was given twice");
            }
            for (key, value) in model.extract_if(.., |_, _| rng.u32(..100) > 0) {
                assert_eq!(slots.remove(key), value);
            }
            slots.shrink();
            assert!(slots.slab.capacity() <= 2 * model.len() && !slots.stragglers.is_empty());
            assert!(slots.iter().eq(model.iter().map(|(&key, value)| (key, value))));
            assert!(model.iter().all(|(&key, value)| slots[key] == *value));
        }
    }
}
