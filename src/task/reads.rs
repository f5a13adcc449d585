//! What a future remembers of its reads.

use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::runtime::Loop;
use crate::stream::{Pulled, Stream};

/// A closed stream's dropped read may hold its error. The future may never ask for those, so only
/// the newest are kept.
const CLOSED_READS_KEPT: usize = 64;

/// At most one entry for each stream in each list: closed ones are weeded out as they grow.
#[derive(Default)]
pub(super) struct Reads {
    /// Every stream that the future has read from, and whether a listener accepted it.
    pub(super) streams: Vec<(Stream, bool)>,
    /// Reads that were dropped unfinished. The next read of the stream carries on from there.
    pub(super) dropped: Vec<(Stream, Slot<Pulled>)>,
    /// The last error that a read or a write gave, and its stream.
    pub(super) last_error: Option<(Stream, Error)>,
}

impl Reads {
    pub(super) fn note(&mut self, lp: &Loop, stream: Stream) {
        if !self.streams.iter().any(|&(known, _)| known == stream) {
            let is_closed = |stream: Stream| stream.scope(lp).is_none();
            self.streams.retain(|it| !is_closed(it.0));
            let closed = self.dropped.iter().filter(|it| is_closed(it.0)).count();
            let excess = closed.saturating_sub(CLOSED_READS_KEPT);
            self.dropped.extract_if(.., |it| is_closed(it.0)).take(excess).for_each(drop);
            self.streams.push((stream, stream.is_accepted(lp)));
        }
    }

    pub(super) fn take_dropped(&mut self, stream: Stream) -> Option<Slot<Pulled>> {
        let place = self.dropped.iter().position(|it| it.0 == stream)?;
        Some(self.dropped.remove(place).1)
    }

    /// Whether the future only passes on that its own client has left, which is no failure.
    pub(super) fn is_hang_up(&self, lp: &Loop, failure: &Failure) -> bool {
        let Some((stream, error)) = &self.last_error else { return false };
        let is_left_over = lp.registry.scopes[lp.current()].is_left_over;
        let is_own = match lp.client_of(lp.scope()) {
            Some((client, _)) => client == stream.id,
            None => self.streams.contains(&(*stream, true)),
        };
        is_own
            && failure.downcast_ref().is_some_and(|returned| error.is_clone_of(returned))
            && (error.kind().is_hang_up() || (error.kind() == ErrorKind::Closed && is_left_over))
    }
}
