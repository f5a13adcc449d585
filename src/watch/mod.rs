//! Watching files and directories for changes. It needs the `watch` feature.

// The system's events only say where to look. A worker thread resolves the path again, compares
// what it finds with what it found before, and reports the difference once it has settled. Polling
// is the same comparison on a timer, so every system gives the same answers.

mod backend;
mod change;
mod coverage;
mod hint;
mod inbox;
mod outbox;
mod route;
mod settling;
mod stamp;
mod system;
#[cfg(test)]
mod tests;
mod view;
mod worker;

use std::io;
use std::panic::Location;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::time::Duration;

pub use change::Change;

use crate::error::{Error, ErrorKind};
use crate::runtime::{Activity, CallResult, Handler, Id, Kind, Loop, Outcome, Role, handle_verbs};
use crate::sys::Ready;
use backend::{Backend, Subscription};
use outbox::News;
use route::Route;
use stamp::Evidence;
use system::{Open, System};
use view::Subject;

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

    /// Also watches a directory's subdirectories, without following symbolic links. When a
    /// directory is added or removed, everything in it is reported too.
    pub fn recursive(mut self, on: bool) -> Self {
        self.recursive = on;
        self
    }

    /// Reads and compares the files at this interval, instead of relying on the operating system's
    /// notifications. Use it for changes that the system does not report: those that another
    /// machine makes over NFS, mounting a file system on the path, and writing to a file in a
    /// watched directory through a hard link elsewhere.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.poll_every = Some(interval);
        self
    }
}

/// Reports changes to a file, or to what is in a directory.
///
/// The watcher reports a change whenever reading the path would return something different: after a
/// write, a save by renaming, or the replacement of any directory or symbolic link in the path. If
/// the path disappears, the watcher reports it as [removed](Change::Removed) and waits for it to
/// return. A symbolic link inside a watched directory is not followed.
///
/// A change is reported once the path has been quiet for 50 ms, so the steps of one save result in
/// one call. A path that never goes quiet is reported every 250 ms. If a writer pauses halfway, the
/// watcher reports the partial write, and later reports the rest as another change.
///
/// If the system cannot watch a path, the watcher polls its metadata every 250 ms, or less often if
/// polling would take more than a tenth of the time. This applies:
///
/// - on FreeBSD, to everything;
/// - on macOS, to the directories and links that lead to the path;
/// - on Linux, to unreadable directories, and to whatever remains when inotify runs out of watches.
///   Running out is reported once to the [error hook](Loop::on_error).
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

/// A backend costs two threads and, on Linux, one of a user's 128 inotify instances.
#[derive(Default)]
struct SharedBackend(Weak<Backend>);

impl FileWatcher {
    /// Starts to watch `path`. If it is a directory, this call blocks while the directory is
    /// listed.
    ///
    /// A relative path is resolved against the current working directory. Changing the directory
    /// later has no effect on the watcher.
    ///
    /// # Errors
    /// If the path does not exist or is an unreadable directory, or if the system cannot provide a
    /// thread or a descriptor.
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
        let on_change: OnChange =
            Box::new(move |lp, watcher, change| callback(lp, watcher, change).into_result());
        Self::start_on(lp, System::native, path.as_ref(), &options, on_change)
    }

    /// Tests put stand-ins for other systems in the place of `open`.
    #[track_caller]
    fn start_on(
        lp: &mut Loop,
        open: Open,
        path: &Path,
        options: &WatchOptions,
        on_change: OnChange,
    ) -> Result<Self, Error> {
        #[cfg(feature = "sim")]
        lp.refuse_if_simulated("watch", path.display())?;
        let watched = Watched { subscription: None, handler: Some(Handler::new(on_change)) };
        let id = lp.insert(&FILE_WATCHER, Location::caller(), watched);
        let subscription = Route::new(path)
            .and_then(|route| {
                let evidence =
                    options.poll_every.map_or(Evidence::Metadata, |_| Evidence::Contents);
                let subject =
                    Subject { shown: path.into(), route, recursive: options.recursive, evidence };
                Subscription::new(backend_for(lp, open, options)?, subject, lp.reactor.bell(id))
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

fn backend_for(lp: &mut Loop, open: Open, options: &WatchOptions) -> io::Result<Rc<Backend>> {
    // Their walks can be long, and the start of any watcher on the same worker would wait for them.
    if options.recursive || options.poll_every.is_some() {
        return Backend::new(open, options.poll_every);
    }
    let SharedBackend(shared) = lp.singleton();
    let backend = shared.upgrade().map_or_else(|| Backend::new(open, None), Ok)?;
    *shared = Rc::downgrade(&backend);
    Ok(backend)
}

fn deliver(lp: &mut Loop, id: Id) {
    for _ in 0..CHANGES_PER_TURN {
        if lp.is_leaving() {
            return;
        }
        let Some(Watched { subscription: Some(subscription), .. }) = lp.object(id) else {
            return;
        };
        match subscription.next() {
            Some(News::Change(change)) => lp.invoke_field(
                id,
                |it: &mut Watched| &mut it.handler,
                |lp, on_change| on_change(lp, FileWatcher { id }, change),
            ),
            Some(News::OutOfWatches) => {
                let path = subscription.path();
                let error = Error::new(ErrorKind::QueueFull, "watch", format_args!("{path:?}"));
                let advice = "out of watches, so it is polled; raise fs.inotify.max_user_watches";
                if let Some(site) = lp.site_of(id) {
                    lp.report_at(site, error.detail(advice));
                }
            }
            None => return lp.clear_ready(id, Ready::READ),
        }
    }
}
