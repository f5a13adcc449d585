//! The watches that this system offers.

use std::io;
use std::sync::Arc;

use notify::{Watcher, WatcherKind};

use crate::sys::{self, InodeWatches};

pub(super) enum System {
    /// inotify: a watch is cheap, follows an inode, and covers a directory's own entries.
    Inodes(Box<dyn InodeWatches>),
    /// FSEvents: a watch takes in all that is below it, so one on an ancestor would hear the whole
    /// disk. notify restarts the stream for each watch and unwatch, and what happens then is lost.
    Subtrees(Box<dyn Watcher + Send>),
    Nothing,
}

type Hear = Arc<dyn Fn(notify::Result<notify::Event>) + Send + Sync>;
/// Makes a system, which reports to its argument.
pub(super) type Open = fn(Hear) -> io::Result<System>;

impl System {
    pub(super) fn native(hear: Hear) -> io::Result<Self> {
        let hear_inodes = Arc::clone(&hear);
        match sys::watch_inodes(move |event| hear_inodes(event)) {
            Some(watches) => watches.map(Self::Inodes),
            None => Self::through::<notify::RecommendedWatcher>(hear),
        }
    }

    pub(super) fn through<W: Watcher + Send + 'static>(hear: Hear) -> io::Result<Self> {
        // notify's kqueue backend hears no writes to a directory's files. When the directory
        // changes it opens some entry and all below it, and it keeps removed files open.
        if W::kind() != WatcherKind::Fsevent {
            return Ok(Self::Nothing);
        }
        let config = notify::Config::default().with_follow_symlinks(false);
        let watcher = W::new(move |event| hear(event), config).map_err(io::Error::other)?;
        Ok(Self::Subtrees(Box::new(watcher)))
    }
}
