//! The bytes that a stream has yet to send.

use std::collections::VecDeque;
use std::mem;
use std::panic::{self, AssertUnwindSafe};

use bytes::{Buf, Bytes};

use crate::failure::{Failure, Site};
use crate::report::{self, Severity};
use crate::sys::Conduit;

/// An empty queue keeps room for a head, a body and a few more.
const KEPT_PIECES: usize = 8;

/// Bytes that are queued where they lie, without a copy.
pub(crate) enum Piece {
    Shared(Shared),
    /// With a pipe that holds the first of them, once they are being sent.
    Frozen(Shared, Option<Conduit>),
    InKernel(Conduit),
}

/// With the line that wrote them, since the `Drop` of their owner may be the user's code.
pub(crate) struct Shared(Bytes, Option<Site>);

impl Drop for Shared {
    fn drop(&mut self) {
        let bytes = mem::take(&mut self.0);
        if let (Err(payload), Some(site)) =
            (panic::catch_unwind(AssertUnwindSafe(|| drop(bytes))), self.1)
        {
            report::emit(Severity::Error, Failure::from_panic(site, &*payload));
        }
    }
}

impl Piece {
    pub(crate) fn shared(bytes: Bytes, site: Site) -> Self {
        Self::Shared(Shared(bytes, Some(site)))
    }

    pub(crate) fn frozen(bytes: Bytes, site: Site) -> Self {
        Self::Frozen(Shared(bytes, Some(site)), None)
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Shared(Shared(bytes, _)) | Self::Frozen(Shared(bytes, _), _) => bytes.len(),
            Self::InKernel(conduit) => conduit.len(),
        }
    }
}

/// What one call can send.
pub(crate) enum Front<'a> {
    Bytes(&'a [u8]),
    Frozen(&'a [u8], &'a mut Option<Conduit>),
    InKernel(&'a mut Conduit),
}

/// Large pieces, if there are any, and then the bytes that were copied, in one run.
#[derive(Default)]
pub(crate) struct WriteQueue {
    len: usize,
    /// How many of its first bytes [`cut_back`](Self::cut_back) spares.
    sealed: usize,
    pieces: VecDeque<Piece>,
    copied: Vec<u8>,
    /// Those before this have been sent.
    start: usize,
}

impl WriteQueue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.copied.capacity()
    }

    fn copied(&self) -> &[u8] {
        &self.copied[self.start..]
    }

    #[inline]
    pub(crate) fn front(&mut self) -> Front<'_> {
        match self.pieces.front_mut() {
            None => Front::Bytes(&self.copied[self.start..]),
            Some(Piece::Shared(Shared(bytes, _))) => Front::Bytes(bytes),
            Some(Piece::Frozen(Shared(bytes, _), ahead)) => Front::Frozen(bytes, ahead),
            Some(Piece::InKernel(conduit)) => Front::InKernel(conduit),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.copied.extend_from_slice(bytes);
    }

    /// It must not be empty.
    pub(crate) fn push_piece(&mut self, piece: Piece) {
        if !self.copied.is_empty() {
            let earlier = Bytes::copy_from_slice(self.copied());
            self.pieces.push_back(Piece::Shared(Shared(earlier, None)));
            self.copied.clear();
            self.start = 0;
        }
        self.len += piece.len();
        self.pieces.push_back(piece);
    }

    #[inline]
    pub(crate) fn seal(&mut self) {
        self.sealed = self.len;
    }

    /// Drops what was pushed since the last [`seal`](Self::seal), and tells how much that was.
    pub(crate) fn cut_back(&mut self) -> usize {
        let dropped = mem::replace(&mut self.len, self.sealed) - self.sealed;
        let of_copied = dropped.min(self.copied().len());
        self.copied.truncate(self.copied.len() - of_copied);
        let mut left = dropped - of_copied;
        while left > 0 {
            match self.pieces.back_mut() {
                // Only a run of copied bytes can be the work of two callbacks.
                Some(Piece::Shared(Shared(bytes, _))) if bytes.len() > left => {
                    bytes.truncate(bytes.len() - mem::take(&mut left));
                }
                _ => left -= self.pieces.pop_back().expect("the length counts it").len(),
            }
        }
        self.consume_copied(0);
        dropped
    }

    /// So many bytes of the [front](Self::front) have been sent.
    #[inline(always)]
    pub(crate) fn consume(&mut self, count: usize) {
        (self.len, self.sealed) = (self.len - count, self.sealed.saturating_sub(count));
        if self.pieces.is_empty() { self.consume_copied(count) } else { self.consume_piece(count) }
    }

    /// The rest moves up only when it is no longer than what has gone, so each byte pays for one move.
    #[inline]
    fn consume_copied(&mut self, count: usize) {
        self.start += count;
        if self.start == self.copied.len() {
            self.copied.clear();
            self.start = 0;
        } else if self.copied().len() <= self.start {
            self.copied.drain(..mem::take(&mut self.start));
        }
    }

    #[inline(never)]
    fn consume_piece(&mut self, count: usize) {
        // A conduit has counted for itself.
        if let Some(Piece::Shared(it) | Piece::Frozen(it, _)) = self.pieces.front_mut() {
            it.0.advance(count);
        }
        self.pieces.pop_front_if(|it| it.len() == 0);
        if self.pieces.is_empty() {
            self.pieces.shrink_to(KEPT_PIECES);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn copies_and_pieces_keep_their_order_through_sends_and_cuts() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut queue, mut model, mut sealed) = (WriteQueue::default(), Vec::new(), 0usize);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..rng.usize(1..20)).map(|_| rng.u8(..)).collect();
            match rng.u8(..8) {
                0 | 1 => {
                    queue.push(&bytes);
                    model.extend(bytes);
                }
                2 => {
                    model.extend(&bytes);
                    queue.push_piece(Piece::shared(bytes.into(), Location::caller()));
                }
                3 => {
                    queue.seal();
                    sealed = model.len();
                }
                4 => assert_eq!(queue.cut_back(), model.split_off(sealed).len()),
                _ => {
                    let Front::Bytes(front) = queue.front() else { unreachable!() };
                    assert!(model.starts_with(front) && front.is_empty() == model.is_empty());
                    let count = front.len().min(bytes.len());
                    queue.consume(count);
                    model.drain(..count);
                    sealed = sealed.saturating_sub(count);
                }
            }
            assert_eq!(queue.len(), model.len());
        }
    }
}
