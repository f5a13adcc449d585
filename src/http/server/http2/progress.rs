//! Whether an HTTP/2 client is getting on. No I/O.
//!
//! While it is, a lane that stands still may only be waiting for its turn.

use std::cell::Cell;

use crate::Instant;

/// A trickle, such as an event stream's comments, keeps no other reply waiting.
const STRIDE: usize = 16 * 1024;

pub(super) struct Progress {
    /// When it last sent any body, and last took a stride of the replies.
    pub(super) sent: Cell<Instant>,
    pub(super) taken: Cell<Instant>,
    since_stride: Cell<usize>,
    /// What the socket held at the last look, and what has been written since.
    held: Cell<usize>,
    written: Cell<usize>,
}

impl Progress {
    pub(super) fn new(now: Instant) -> Self {
        let [since_stride, held, written] = Default::default();
        Self { sent: now.into(), taken: now.into(), since_stride, held, written }
    }

    pub(super) fn note_taken(&self, bytes: usize, now: Instant) {
        self.since_stride.update(|before| before + bytes);
        if self.since_stride.get() >= STRIDE {
            self.since_stride.set(0);
            self.taken.set(now);
        }
    }

    pub(super) fn note_written(&self, bytes: usize) {
        self.written.update(|before| before.saturating_add(bytes));
    }

    /// A whole window may fit in the socket, and the client renews it only when it has read much of that.
    pub(super) fn note_untaken(&self, untaken: usize, now: Instant) {
        let held = self.held.replace(untaken);
        let taken = held.saturating_add(self.written.take()).saturating_sub(untaken);
        // What went straight through may have done so long ago.
        if held.max(untaken) >= STRIDE {
            self.note_taken(taken.min(STRIDE), now);
        }
    }
}
