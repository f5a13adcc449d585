//! The blocks of large files that are in demand, kept in memory for a second.
//!
//! `sendfile` would need no cache, but it sends the file's own pages. A change in place would then
//! reach bytes that are on their way, and a client would get them with no error.

use std::collections::HashMap;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crc32fast::Hasher;

use crate::Loop;
use crate::extend::freeze;

const BLOCK_BYTES: u64 = 1024 * 1024;
/// A smaller file costs about as much to read as to look up.
const SMALLEST_FILE: u64 = 64 * 1024;
/// With the blocks of earlier seconds that downloads still hold.
const MOST_BYTES: usize = 32 * 1024 * 1024;
const MOST_COUNTED: usize = 4096;
/// Keeping a block costs about as much as reading and sending it twice.
const READS_BEFORE_KEEPING: u64 = 3;
/// It is short because a write through a memory map need not change a file's times.
const LIFETIME: Duration = Duration::from_secs(1);
/// A file's times can be this coarse, so a younger one could change again and keep them.
const SETTLED_AGE: Duration = Duration::from_secs(2);

/// Names one version of one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    file: (u64, u64),
    length: u64,
    times: [i64; 4],
}

impl Stamp {
    pub(super) fn of(it: &Metadata) -> Self {
        let times = [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()];
        Self { file: (it.dev(), it.ino()), length: it.len(), times }
    }
}

pub(super) fn may_keep(length: u64, modified: SystemTime, now: SystemTime) -> bool {
    length >= SMALLEST_FILE && now.duration_since(modified).is_ok_and(|age| age >= SETTLED_AGE)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Block {
    stamp: Stamp,
    start: u64,
}

impl Block {
    pub(super) fn at(stamp: Stamp, offset: u64) -> Self {
        Self { stamp, start: offset - offset % BLOCK_BYTES }
    }

    pub(super) fn range(self) -> Range<u64> {
        self.start..self.start + self.len()
    }

    fn len(self) -> u64 {
        BLOCK_BYTES.min(self.stamp.length - self.start)
    }
}

/// Bytes of a file, with their checksum.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) sum: Hasher,
}

impl Piece {
    pub(super) fn of(bytes: Bytes) -> Self {
        let mut sum = Hasher::new();
        sum.update(&bytes);
        Self { bytes, sum }
    }
}

enum Entry {
    /// So many of its bytes have been read from the file.
    Counted(u64),
    /// A thread is loading it, or has failed to.
    Claimed,
    Kept(Piece),
}

/// One second's cache. The pool's threads use it.
pub(super) struct Cache {
    entries: Mutex<HashMap<Block, Entry>>,
    held: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Current {
    cache: Weak<Cache>,
    held: Arc<AtomicUsize>,
}

impl Cache {
    /// A timer owns it, so that an idle server holds nothing.
    pub(super) fn of(lp: &mut Loop) -> Arc<Self> {
        let current = lp.local(|_| Current::default());
        if let Some(cache) = current.cache.upgrade() {
            return cache;
        }
        let cache = Arc::new(Self { entries: Mutex::default(), held: Arc::clone(&current.held) });
        current.cache = Arc::downgrade(&cache);
        let owned = Arc::clone(&cache);
        let expire = move |lp: &mut Loop| {
            lp.local(|_| Current::default()).cache = Weak::new();
            drop(owned);
        };
        lp.shared(|lp| lp.set_timeout(LIFETIME, expire).unref(lp));
        cache
    }

    /// Gives the block if it is in demand, by `load` at first. If not, the caller reads `wanted` bytes.
    pub(super) fn get(
        &self,
        block: Block,
        wanted: u64,
        load: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Option<Piece> {
        let mut entries = self.entries();
        if entries.len() >= MOST_COUNTED && !entries.contains_key(&block) {
            return None;
        }
        match entries.entry(block).or_insert(Entry::Counted(0)) {
            Entry::Kept(piece) => return Some(piece.clone()),
            Entry::Claimed => return None,
            Entry::Counted(read) if *read < READS_BEFORE_KEEPING * block.len() => {
                *read += wanted;
                return None;
            }
            entry => *entry = Entry::Claimed,
        }
        drop(entries);
        let room = Room::take(&self.held, block.len() as usize)?;
        let piece = Piece::of(Bytes::from_owner(Kept { bytes: freeze(&load()?), _room: room }));
        self.entries().insert(block, Entry::Kept(piece.clone()));
        Some(piece)
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Block, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A share of [`MOST_BYTES`].
struct Room(Arc<AtomicUsize>, usize);

impl Room {
    fn take(held: &Arc<AtomicUsize>, bytes: usize) -> Option<Self> {
        let add = |held| Some(held + bytes).filter(|&it| it <= MOST_BYTES);
        held.try_update(Relaxed, Relaxed, add).ok().map(|_| Self(Arc::clone(held), bytes))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

struct Kept {
    bytes: Bytes,
    _room: Room,
}

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(number: u64) -> Block {
        Block::at(Stamp { file: (1, 1), length: u64::MAX, times: [0; 4] }, number * BLOCK_BYTES)
    }

    fn ask(cache: &Cache, number: u64) -> Option<Piece> {
        cache.get(block(number), BLOCK_BYTES, || Some(vec![0; BLOCK_BYTES as usize]))
    }

    fn demand(cache: &Cache, number: u64) -> Option<Piece> {
        (0..10).find_map(|_| ask(cache, number))
    }

    fn next_second(lp: &mut Loop) -> Arc<Cache> {
        lp.set_timeout(LIFETIME, |_| {});
        lp.run().unwrap();
        Cache::of(lp)
    }

    #[test]
    fn a_block_is_loaded_once_at_its_fourth_reading_and_dropped_after_a_second() {
        let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
        let cache = Cache::of(lp);
        assert_eq!([(); 4].map(|()| ask(&cache, 0).is_some()), [false, false, false, true]);
        assert!(Cache::of(lp).get(block(0), 1, || panic!("it is kept")).is_some());
        drop(cache);
        let cache = next_second(lp);
        assert!(cache.held.load(Relaxed) == 0 && ask(&cache, 0).is_none());
    }

    #[test]
    fn blocks_that_downloads_hold_count_towards_the_limit() {
        let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
        let mut held: Vec<_> = (0..40).filter_map(|it| demand(&Cache::of(lp), it)).collect();
        assert_eq!(held.len(), 32);
        let cache = next_second(lp);
        assert!(demand(&cache, 0).is_none());
        held.pop();
        assert!(demand(&cache, 1).is_some());
    }

    #[test]
    fn it_counts_only_so_many_blocks() {
        let cache = Cache::of(&mut Loop::new().unwrap());
        (0..2 * MOST_COUNTED as u64).for_each(|it| assert!(ask(&cache, it).is_none()));
        assert_eq!(cache.entries().len(), MOST_COUNTED);
        assert!(demand(&cache, 0).is_some());
    }
}
