//! Stand-ins for the systems that behave unlike inotify, made from notify's portable watcher.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::{
    Config, Event, EventHandler, PollWatcher, RecursiveMode, Result, Watcher, WatcherKind,
};
use tempfile::TempDir;

use super::Change::{self, Changed, Removed};
use super::system::{Open, System};
use super::{FileWatcher, WatchOptions};
use crate::runtime::Loop;

fn portable(mut handler: impl FnMut(Event) + Send + 'static) -> Result<PollWatcher> {
    let config = Config::default().with_poll_interval(Duration::from_millis(5));
    PollWatcher::new(
        move |event: Result<Event>| event.map_or((), &mut handler),
        config.with_compare_contents(true),
    )
}

/// Says nothing of writes to the files in a directory.
struct Kqueue(PollWatcher);

impl Watcher for Kqueue {
    fn new<F: EventHandler>(mut handler: F, _: Config) -> Result<Self> {
        let only_names = move |event: Event| {
            if !event.kind.is_modify() {
                handler.handle_event(Ok(event));
            }
        };
        portable(only_names).map(Self)
    }

    fn watch(&mut self, path: &Path, mode: RecursiveMode) -> Result<()> {
        self.0.watch(path, mode)
    }

    fn unwatch(&mut self, path: &Path) -> Result<()> {
        self.0.unwatch(path)
    }

    fn kind() -> WatcherKind {
        WatcherKind::Kqueue
    }
}

/// Stops for each watch and unwatch. While it is stopped, it appends to the file `victim` in each
/// directory that goes on being watched, as another process might.
struct FsEvents {
    handler: Arc<Mutex<dyn EventHandler>>,
    paths: Vec<(PathBuf, RecursiveMode)>,
    stream: Option<(PollWatcher, Arc<AtomicBool>)>,
}

impl FsEvents {
    fn restart(&mut self, path: &Path, mode: Option<RecursiveMode>) -> Result<()> {
        self.stream.take().inspect(|(_, is_on)| is_on.store(false, Ordering::SeqCst));
        self.paths.retain(|(other, _)| other != path);
        for victim in self.paths.iter().map(|(path, _)| path.join("victim")) {
            if let Ok(contents) = fs::read_to_string(&victim) {
                fs::write(victim, contents + "!")?;
            }
        }
        self.paths.extend(mode.map(|mode| (path.to_owned(), mode)));
        let (handler, is_on) = (Arc::clone(&self.handler), Arc::new(AtomicBool::new(true)));
        let switch = Arc::clone(&is_on);
        let mut stream = portable(move |event| {
            if is_on.load(Ordering::SeqCst) {
                handler.lock().unwrap().handle_event(Ok(event));
            }
        })?;
        for (path, mode) in &self.paths {
            assert!(path.parent().is_some(), "that would hear the whole disk");
            stream.watch(path, *mode)?;
        }
        self.stream = Some((stream, switch));
        Ok(())
    }
}

impl Watcher for FsEvents {
    fn new<F: EventHandler>(handler: F, _: Config) -> Result<Self> {
        Ok(Self { handler: Arc::new(Mutex::new(handler)), paths: Vec::new(), stream: None })
    }

    fn watch(&mut self, path: &Path, mode: RecursiveMode) -> Result<()> {
        self.restart(path, Some(mode))
    }

    fn unwatch(&mut self, path: &Path) -> Result<()> {
        self.restart(path, None)
    }

    fn kind() -> WatcherKind {
        WatcherKind::Fsevent
    }
}

/// An inotify whose user has no watches left.
struct Exhausted;

impl crate::sys::InodeWatches for Exhausted {
    fn watch(&mut self, _: &Path, _: bool) -> Result<()> {
        Err(notify::Error::new(notify::ErrorKind::MaxFilesWatch))
    }

    fn unwatch(&mut self, _: &Path) {}
}

struct Watch(FileWatcher, Rc<RefCell<Vec<Change>>>);

impl Watch {
    fn on(lp: &mut Loop, open: Open, path: &Path, recursive: bool) -> Self {
        let (changes, options) = (Rc::<RefCell<Vec<_>>>::default(), WatchOptions::new());
        let sink = Rc::clone(&changes);
        let record = Box::new(move |_: &mut Loop, _, change| {
            sink.borrow_mut().push(change);
            Ok(())
        });
        let watcher = FileWatcher::start_on(lp, open, path, &options.recursive(recursive), record);
        Self(watcher.unwrap(), changes)
    }

    #[track_caller]
    fn until(&self, lp: &mut Loop, change: Change) {
        let began = Instant::now();
        while !self.1.take().contains(&change) {
            assert!(began.elapsed() < Duration::from_secs(60), "no {change:?}");
            lp.run_for(Duration::from_millis(5)).unwrap();
        }
    }
}

/// A directory with a file at `inner`.
fn folder(inner: &str) -> (TempDir, PathBuf) {
    let top = tempfile::tempdir().unwrap();
    let file = top.path().join(inner);
    make(&file);
    (top, file)
}

fn make(file: &Path) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, "").unwrap();
}

/// Returns what the error hook heard.
fn files_directories_and_trees_are_followed(open: Open) -> Vec<String> {
    let (lp, (top, file)) = (&mut Loop::new().unwrap(), folder("app/etc/config"));
    let reports = Rc::<RefCell<Vec<String>>>::default();
    let sink = Rc::clone(&reports);
    lp.on_error(move |_, failure| sink.borrow_mut().push(failure.to_string()));
    let watches = [(&*file, false), (file.parent().unwrap(), false), (top.path(), true)]
        .map(|(path, recursive)| Watch::on(lp, open, path, recursive));
    let mut expect = |change: Change| watches.iter().for_each(|it| it.until(lp, change.clone()));
    for contents in ["a", "bb"] {
        fs::write(&file, contents).unwrap();
        expect(Changed(file.clone()));
    }
    fs::rename(top.path().join("app"), top.path().join("old")).unwrap();
    expect(Removed(file.clone()));
    make(&file);
    expect(Changed(file.clone()));
    fs::write(&file, "ccc").unwrap();
    expect(Changed(file.clone()));
    reports.take()
}

#[test]
fn writes_are_seen_though_kqueue_tells_only_of_names() {
    assert_eq!(files_directories_and_trees_are_followed(System::through::<Kqueue>), [""; 0]);
}

#[test]
fn fsevents_follows_a_path_without_watching_its_ancestors() {
    assert_eq!(files_directories_and_trees_are_followed(System::through::<FsEvents>), [""; 0]);
}

#[test]
fn what_happens_while_fsevents_restarts_for_another_watcher_is_reported() {
    let (lp, (top, victim), (other, _)) =
        (&mut Loop::new().unwrap(), folder("victim"), folder("a"));
    let first = Watch::on(lp, System::through::<FsEvents>, top.path(), false);
    let second = Watch::on(lp, System::through::<FsEvents>, other.path(), false);
    first.until(lp, Changed(victim.clone()));
    second.0.close(lp);
    first.until(lp, Changed(victim));
}

#[test]
fn a_watcher_that_gets_no_watches_says_so_once_and_misses_nothing() {
    let reports =
        files_directories_and_trees_are_followed(|_| Ok(System::Inodes(Box::new(Exhausted))));
    assert_eq!(reports.len(), 3, "{reports:?}");
    assert!(reports.iter().all(|it| it.contains("max_user_watches")), "{reports:?}");
}
