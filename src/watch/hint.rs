//! What is taken from the system's events: where to look, never what will be found there.

use std::path::PathBuf;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind};

/// Names one watcher.
pub(super) type Key = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Hint {
    pub(super) path: PathBuf,
    pub(super) reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    /// It may have changed.
    Doubted,
    /// It has changed, even if its times are too coarse to show that.
    Written,
    /// The name may now stand for something else, or for nothing.
    Rebound,
}

impl Hint {
    pub(super) fn doubt(path: PathBuf) -> Self {
        Self { path, reason: Reason::Doubted }
    }

    /// Gives `None` if the system says that it has lost events.
    pub(super) fn all_in(event: notify::Result<Event>) -> Option<Vec<Self>> {
        let event = event.ok().filter(|event| !event.need_rescan())?;
        let reason = match event.kind {
            // Writes through a memory map make no event of their own.
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => Reason::Doubted,
            EventKind::Access(_) => return Some(Vec::new()),
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => Reason::Written,
            _ => Reason::Rebound,
        };
        Some(event.paths.into_iter().map(|path| Self { path, reason }).collect())
    }
}
