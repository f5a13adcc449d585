//! A slab that can give its memory back while a few entries stay, under the same keys.

use std::hint::cold_path;
use std::mem;
use std::ops::{Index, IndexMut};

use derive_where::derive_where;
use slab::Slab;

use super::scattered::Scattered;

/// Less room than this, in entries, is not worth giving back.
pub(crate) const KEPT_ROOM: usize = 1 << 15;
/// A table is sparse when under one in this many of its slots is in use.
pub(crate) const SPARSE: usize = 16;

#[derive_where(Default)]
pub(crate) struct Slots<T> {
    slab: Slab<T>,
    /// Those that lay past the end when the slab shrank. The slab takes each back as it regrows.
    stragglers: Scattered<T>,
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
        if self.stragglers.len() > 0 {
            self.take_back();
        }
        key
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, key: u32) -> T {
        if self.slab.contains(key as usize) {
            return self.slab.remove(key as usize);
        }
        self.stragglers.remove(key as usize).expect("the slot is in use")
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        self.slab.get(key as usize).or_else(|| {
            cold_path();
            self.stragglers.get(key as usize)
        })
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.slab.get_mut(key as usize).or_else(|| {
            cold_path();
            self.stragglers.get_mut(key as usize)
        })
    }

    /// `None` also if the keys are the same.
    pub(crate) fn get_both_mut(&mut self, a: u32, b: u32) -> Option<(&mut T, &mut T)> {
        let (Self { slab, stragglers }, a, b) = (self, a as usize, b as usize);
        match (slab.contains(a), slab.contains(b)) {
            _ if a == b => None,
            (true, true) => slab.get2_mut(a, b),
            (true, false) => slab.get_mut(a).zip(stragglers.get_mut(b)),
            (false, true) => stragglers.get_mut(a).zip(slab.get_mut(b)),
            (false, false) => stragglers.get_both_mut(a, b),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.slab.iter().chain(self.stragglers.iter()).map(|(key, value)| (key as u32, value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slab.iter_mut().map(|(_, value)| value).chain(self.stragglers.values_mut())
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
            let keys = self.slab.iter().take(self.slab.len()).map(|(key, _)| key);
            let late: Vec<_> = keys.filter(|&key| key >= end).collect();
            for key in late {
                self.stragglers.get_or_insert(key, self.slab.remove(key));
            }
            self.slab.shrink_to_fit();
            self.take_back();
        }
    }

    /// Keeps the vacant key from being that of a straggler.
    #[cold]
    fn take_back(&mut self) {
        while let Some(straggler) = self.stragglers.remove(self.slab.vacant_key()) {
            self.slab.insert(straggler);
        }
    }
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: u32) -> &T {
        self.get(key).expect("the slot is in use")
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.get_mut(key).expect("the slot is in use")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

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
            assert!(slots.slab.capacity() <= 2 * model.len() && slots.stragglers.len() > 0);
            assert!(slots.iter().eq(model.iter().map(|(&key, value)| (key, value))));
            assert!(model.iter().all(|(&key, value)| slots[key] == *value));
            let next = model.iter().skip(1).zip(&model);
            for ((&a, first), (&b, second)) in next.chain(model.iter().rev().zip(&model)) {
                let both = slots.get_both_mut(a, b).map(|both| (*both.0, *both.1));
                assert_eq!(both, (a != b).then_some((*first, *second)));
            }
        }
    }
}
