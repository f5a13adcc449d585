//! Giving out serials, and telling from one where its handle was made.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::failure::Site;
use crate::runtime::id::Serial;

/// Serials are drawn in blocks, so that loops on other threads seldom meet at the counter.
const BLOCK: u64 = 1 << 24;

#[derive(Default)]
struct Block {
    last: u64,
}

impl Block {
    #[inline]
    fn next(&mut self, mut drawn: impl FnMut(u64)) -> Serial {
        static BLOCKS: AtomicU64 = AtomicU64::new(0);
        if self.last.is_multiple_of(BLOCK) {
            let block = BLOCKS.fetch_add(1, Ordering::Relaxed);
            drawn(block);
            self.last = block * BLOCK;
        }
        self.last += 1;
        Serial::new(self.last).expect("2^64 serials outlast any process")
    }
}

/// A handle has no room for its line, and its entry may be gone. So each line that makes things
/// to share draws blocks of its own, and a stale handle's serial still tells where it came from.
#[derive(Default)]
pub(super) struct Serials {
    rising: Block,
    by_site: BTreeMap<usize, Block>,
    sites: BTreeMap<u64, Site>,
}

impl Serials {
    /// Each is greater than the one before.
    #[inline]
    pub(super) fn next(&mut self) -> Serial {
        self.rising.next(|_| {})
    }

    pub(super) fn next_at(&mut self, site: Site) -> Serial {
        let block = self.by_site.entry(ptr::from_ref(site).addr()).or_default();
        block.next(|block| _ = self.sites.insert(block, site))
    }

    pub(super) fn site_of(&self, serial: Serial) -> Option<Site> {
        self.sites.get(&((serial.get() - 1) / BLOCK)).copied()
    }
}
