//! What a future remembers of its reads.

use super::slot::Slot;
use crate::runtime::Loop;
use crate::stream::{Framing, Pulled, Stream};

/// A closed stream's dropped read may hold its last input or its error. The future may never ask
/// for those, so only the newest are kept.
const CLOSED_READS_KEPT: usize = 64;

/// At most one entry for each stream in each list: closed ones are weeded out as they grow.
#[derive(Default)]
pub(super) struct Reads {
    /// Every stream that the future has read from.
    pub(super) streams: Vec<Stream>,
    /// Reads that were dropped unfinished. The next read of the stream carries on from there.
    pub(super) dropped: Vec<Read>,
}

pub(super) struct Read {
    pub(super) stream: Stream,
    pub(super) piece: Framing,
    pub(super) slot: Slot<Pulled>,
}

impl Reads {
    pub(super) fn note(&mut self, lp: &Loop, stream: Stream) {
        if !self.streams.contains(&stream) {
            self.streams.retain(|stream| stream.scope(lp).is_some());
            let is_closed = |read: &Read| read.stream.scope(lp).is_none();
            let closed = self.dropped.iter().filter(|read| is_closed(read)).count();
            let excess = closed.saturating_sub(CLOSED_READS_KEPT);
            self.dropped.extract_if(.., |read| is_closed(read)).take(excess).for_each(drop);
            self.streams.push(stream);
        }
    }
}
