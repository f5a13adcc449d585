//! Giving out serials, and telling from one where its handle was made.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// A number that the process gives out once, so that no stale or foreign id can match.
pub(crate) type Serial = NonZeroU64;
type Site = &'static Location<'static>;

/// Serials are drawn in blocks, so that loops on other threads seldom meet at the counter.
const BLOCK: u64 = 1 << 24;

#[derive(Default)]
struct Block {
    last: u64,
}

impl Block {
    #[inline]
    fn next(&mut self, drawn: impl FnOnce(u64)) -> Serial {
        static BLOCKS: AtomicU64 = AtomicU64::new(0);
        if self.last.is_multiple_of(BLOCK) {
            std::hint::cold_path();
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
pub(crate) struct Serials {
    rising: Block,
    by_site: BTreeMap<usize, Block>,
    sites: BTreeMap<u64, Site>,
}

impl Serials {
    /// Each is greater than the one before.
    #[inline]
    pub(crate) fn next(&mut self) -> Serial {
        self.rising.next(|_| {})
    }

    pub(crate) fn next_at(&mut self, site: Site) -> Serial {
        let block = self.by_site.entry(ptr::from_ref(site).addr()).or_default();
        block.next(|block| _ = self.sites.insert(block, site))
    }

    pub(crate) fn site_of(&self, serial: Serial) -> Option<Site> {
        self.sites.get(&((serial.get() - 1) / BLOCK)).copied()
    }
}
