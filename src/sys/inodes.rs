//! Watches that follow an inode, where the system has them.
//!
//! notify's inotify backend always asks for every open and write in a directory. For a directory
//! that is merely on the way to a watched path, such as `/tmp`, that can cost a whole core.

use std::io;
use std::path::Path;

pub(crate) trait InodeWatches: Send {
    /// Changes of name and of metadata are always reported, for `path` and its entries.
    fn watch(&mut self, path: &Path, with_writes: bool) -> notify::Result<()>;
    fn unwatch(&mut self, path: &Path);
}

/// `None` on a system without such watches.
pub(crate) fn watch_inodes(
    to: impl notify::EventHandler,
) -> Option<io::Result<Box<dyn InodeWatches>>> {
    cfg_select! {
        target_os = "linux" => Some(linux::start(to)),
        _ => {
            drop(to);
            None
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::os::fd::AsFd;
    use std::path::PathBuf;
    use std::sync::{Arc, Mutex};
    use std::thread;

    use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask, Watches};
    use notify::event::{AccessKind, AccessMode, DataChange, Flag, ModifyKind};
    use notify::{Event, EventKind};

    use super::*;
    use crate::locking;
    use crate::sys::readiness::{Direction, await_ready};

    type Paths = Arc<Mutex<HashMap<WatchDescriptor, PathBuf>>>;

    struct Watching {
        watches: Watches,
        paths: Paths,
        by_path: HashMap<PathBuf, WatchDescriptor>,
        /// Dropping it ends the thread.
        _stop: io::PipeWriter,
    }

    pub(super) fn start(mut to: impl notify::EventHandler) -> io::Result<Box<dyn InodeWatches>> {
        let (mut inotify, paths, (stopped, _stop)) =
            (Inotify::init()?, Paths::default(), io::pipe()?);
        let watching = Watching {
            watches: inotify.watches(),
            paths: Arc::clone(&paths),
            by_path: [].into(),
            _stop,
        };
        thread::Builder::new().name("inotify".into()).spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while await_ready(inotify.as_fd(), Direction::In, Some(stopped.as_fd()), None).is_ok() {
                let paths = locking::lock(&paths);
                for event in inotify.read_events(&mut buffer).into_iter().flatten() {
                    if event.mask.contains(EventMask::Q_OVERFLOW) {
                        to.handle_event(Ok(Event::new(EventKind::Other).set_flag(Flag::Rescan)));
                    } else if let Some(path) = paths.get(&event.wd) {
                        let path = event.name.map_or_else(|| path.clone(), |name| path.join(name));
                        to.handle_event(Ok(Event::new(kind_of(event.mask)).add_path(path)));
                    }
                }
            }
        })?;
        Ok(Box::new(watching))
    }

    fn kind_of(mask: EventMask) -> EventKind {
        if mask.intersects(EventMask::MODIFY | EventMask::ATTRIB) {
            EventKind::Modify(ModifyKind::Data(DataChange::Any))
        } else if mask.contains(EventMask::CLOSE_WRITE) {
            EventKind::Access(AccessKind::Close(AccessMode::Write))
        } else {
            EventKind::Any
        }
    }

    impl InodeWatches for Watching {
        fn watch(&mut self, path: &Path, with_writes: bool) -> notify::Result<()> {
            let names = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::ATTRIB;
            let mut mask = names | WatchMask::DELETE_SELF | WatchMask::MOVE_SELF;
            mask.set(WatchMask::MODIFY | WatchMask::CLOSE_WRITE, with_writes);
            // Held from before the watch begins, so that its first event finds its path.
            let mut paths = locking::lock(&self.paths);
            let watch = self.watches.add(path, mask).map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull => notify::Error::new(notify::ErrorKind::MaxFilesWatch),
                _ => notify::Error::io(error),
            })?;
            paths.insert(watch.clone(), path.into());
            self.by_path.insert(path.into(), watch);
            Ok(())
        }

        fn unwatch(&mut self, path: &Path) {
            if let Some(watch) = self.by_path.remove(path) {
                locking::lock(&self.paths).remove(&watch);
                // It fails if the watch went with its inode.
                let _ = self.watches.remove(watch);
            }
        }
    }
}
