//! Watching files and directories for changes. It needs the `watch` feature.

mod backend;
mod change;

use std::cell::RefCell;
use std::panic::Location;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::time::Duration;

pub use change::Change;

use crate::error::Error;
use crate::runtime::{Activity, CallResult, Handler, Id, Kind, Loop, Outcome, Role, handle_verbs};
use crate::sys::Ready;
use backend::{Backend, Next, Place, Subscription};

/// A watcher's share of one turn.
const CHANGES_PER_TURN: usize = 256;

static FILE_WATCHER: Kind = Kind {
    ready: deliver,
    close: |lp, id, _| {
        if let Some(watched) = lp.object_mut::<Watched>(id) {
            watched.subscription = None;
        }
        lp.retire(id);
    },
    describe: |lp, id, details| {
        let subscription =
            lp.object(id).and_then(|watched: &Watched| watched.subscription.as_ref());
        details.name = subscription.map(|subscription| subscription.path().display().to_string());
    },
    ..Kind::new("file watcher", Role::Plain)
};

/// The settings for [`FileWatcher::start_with`].
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::watch::{Change, FileWatcher, WatchOptions};
///
/// let site = tempfile::tempdir()?;
/// std::fs::create_dir(site.path().join("posts"))?;
///
/// let lp = &mut Loop::new()?;
/// let options = WatchOptions::new().recursive(true);
/// FileWatcher::start_with(lp, site.path(), options, |lp, watcher, change| {
///     if matches!(change, Change::Changed(path) if path.ends_with("posts/new.md")) {
///         println!("rebuilding");
///         watcher.close(lp);
///     }
/// })?;
/// std::fs::write(site.path().join("posts/new.md"), "# News")?;
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WatchOptions {
    recursive: bool,
    poll_every: Option<Duration>,
}

impl WatchOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also watches a directory's subdirectories, without following symbolic links. What is put
    /// into a new subdirectory in its first moments may go unreported, so list that when it appears.
    pub fn recursive(mut self, on: bool) -> Self {
        self.recursive = on;
        self
    }

    /// Reads and compares the files this often, in place of asking the system to report. It is for
    /// file systems that report nothing, such as NFS.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.poll_every = Some(interval);
        self
    }
}

/// Reports changes to a file, or to what is in a directory.
///
/// A file is watched by name, so the watch survives an editor's save by rename, and a removal
/// followed by a new file. If the directory itself goes, that is reported and the watcher closes.
///
/// ```
/// use phaseloop::watch::{Change, FileWatcher};
/// use phaseloop::{Loop, fs};
///
/// let directory = tempfile::tempdir()?;
/// let config = directory.path().join("config.toml");
/// std::fs::write(&config, "port = 1")?;
///
/// let lp = &mut Loop::new()?;
/// FileWatcher::start(lp, config.clone(), |lp, watcher, change| {
///     assert!(matches!(change, Change::Changed(path) if path.ends_with("config.toml")));
///     watcher.close(lp);
/// })?;
/// fs::write(lp, config, "port = 2", |_, written| Ok(written?));
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileWatcher {
    id: Id,
}

handle_verbs!(FileWatcher);

type OnChange = Box<dyn FnMut(&mut Loop, FileWatcher, Change) -> CallResult>;

struct Watched {
    subscription: Option<Subscription>,
    handler: Option<Handler<OnChange>>,
}

/// A backend costs a thread and, on Linux, one of a user's 128 inotify instances.
#[derive(Default)]
struct SharedBackend(Weak<RefCell<Backend>>);

impl FileWatcher {
    /// Starts to watch `path`. A symbolic link is followed once, now.
    ///
    /// # Errors
    /// If the path does not exist, or the system allows no more watches.
    #[track_caller]
    pub fn start<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        callback: impl FnMut(&mut Loop, FileWatcher, Change) -> R + 'static,
    ) -> Result<Self, Error> {
        Self::start_with(lp, path, WatchOptions::new(), callback)
    }

    /// Like [`start`](Self::start), with options. Starting a recursive watch walks the tree, and
    /// blocks the loop meanwhile.
    ///
    /// # Errors
    /// As for `start`, or if `poll_every` is zero.
    #[track_caller]
    pub fn start_with<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        options: WatchOptions,
        mut callback: impl FnMut(&mut Loop, FileWatcher, Change) -> R + 'static,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        #[cfg(feature = "sim")]
        lp.refuse_if_simulated("watch", path.display())?;
        let on_change: OnChange =
            Box::new(move |lp, watcher, change| callback(lp, watcher, change).into_result());
        let watched = Watched { subscription: None, handler: Some(Handler::new(on_change)) };
        let id = lp.insert(&FILE_WATCHER, Location::caller(), watched);
        let subscription = Place::of(path)
            .and_then(|place| {
                let backend = backend_for(lp, &place, &options)?;
                Subscription::new(backend, path, place, options.recursive, lp.reactor.bell(id))
            })
            .map_err(|error| Error::io("watch", format_args!("{path:?}"), error))
            .inspect_err(|_| lp.free(id))?;
        if let Some(watched) = lp.object_mut::<Watched>(id) {
            watched.subscription = Some(subscription);
        }
        lp.set_activity(id, Activity::Active);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        Ok(Self { id })
    }
}

fn backend_for(
    lp: &mut Loop,
    place: &Place,
    options: &WatchOptions,
) -> std::io::Result<Rc<RefCell<Backend>>> {
    // Ending a recursive watch would end the watches inside it.
    if options.recursive || options.poll_every.is_some() {
        return Backend::new(options.poll_every);
    }
    let SharedBackend(shared) = lp.singleton();
    let backend = shared
        .upgrade()
        .filter(|backend| backend.borrow().can_serve(place))
        .map_or_else(|| Backend::new(None), Ok)?;
    *shared = Rc::downgrade(&backend);
    Ok(backend)
}

fn deliver(lp: &mut Loop, id: Id) {
    for _ in 0..CHANGES_PER_TURN {
        if lp.is_leaving() {
            return;
        }
        let Some(Watched { subscription: Some(subscription), .. }) = lp.object(id) else { return };
        match subscription.next() {
            Next::Change(change) => lp.invoke_field(
                id,
                |it: &mut Watched| &mut it.handler,
                |lp, on_change| on_change(lp, FileWatcher { id }, change),
            ),
            Next::Nothing => return lp.clear_ready(id, Ready::READ),
            Next::Gone => return FileWatcher { id }.close(lp),
        }
    }
}
