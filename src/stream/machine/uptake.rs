//! How the peer is getting on with the bytes that the system holds for it.

use std::mem;

use crate::sys::Untaken;

/// Less than this may be heartbeats on their way, which a dead program's system would take too.
const BACKLOG_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Uptake {
    /// As of the last look.
    pub(super) untaken: Untaken,
    /// Since the last look.
    handed_over: usize,
    /// Since the count was last [restarted](Self::restart_count).
    pub(super) taken: u64,
}

pub(super) enum Progress {
    /// What was taken as soon as it was written has been counted by that write.
    None,
    Some,
    OnBacklog,
}

impl Uptake {
    #[inline]
    pub(super) fn on_written(&mut self, count: usize) {
        self.handed_over = self.handed_over.wrapping_add(count);
    }

    pub(super) fn restart_count(&mut self) {
        (self.handed_over, self.taken) = (0, 0);
    }

    pub(super) fn on_look(&mut self, untaken: Untaken) -> Progress {
        let before = mem::replace(&mut self.untaken, untaken).bytes;
        let offered = before.saturating_add(mem::take(&mut self.handed_over));
        let taken = offered.saturating_sub(untaken.bytes);
        self.taken += taken as u64;
        match (before, taken) {
            (0, _) | (_, 0) => Progress::None,
            (BACKLOG_BYTES.., _) => Progress::OnBacklog,
            _ => Progress::Some,
        }
    }
}
