#[cfg(target_os = "linux")]
mod limits;
mod routes;
mod trees;

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use phaseloop::watch::Change::{self, Changed, Removed, Rescan};
use phaseloop::watch::{FileWatcher, WatchOptions};
use phaseloop::{ErrorKind, Loop, Scope};
use tempfile::{TempDir, tempdir};

use crate::kit::*;

struct Watch {
    watcher: FileWatcher,
    changes: Rc<RefCell<Vec<Change>>>,
}

impl Watch {
    fn new(lp: &mut Loop, path: &Path, options: WatchOptions) -> Self {
        let changes = Rc::<RefCell<Vec<Change>>>::default();
        let sink = Rc::clone(&changes);
        let record = move |_: &mut Loop, _, change| sink.borrow_mut().push(change);
        Self { watcher: FileWatcher::start_with(lp, path, options, record).unwrap(), changes }
    }

    /// Gives all that was reported until then.
    #[track_caller]
    fn until(&self, lp: &mut Loop, change: Change) -> Vec<Change> {
        run_until(lp, |_| self.changes.borrow().contains(&change));
        self.changes.take()
    }

    /// Waits for `change`, which must be the only one.
    #[track_caller]
    fn only(&self, lp: &mut Loop, change: Change) {
        assert_eq!(self.until(lp, change.clone()), [change]);
    }

    /// Waits for all of `changes`, in any order.
    #[track_caller]
    fn all(&self, lp: &mut Loop, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            run_until(lp, |_| self.changes.borrow().contains(&change));
        }
        assert!(!self.changes.take().contains(&Rescan));
    }

    /// Nothing has been reported by the time that a later change elsewhere is.
    #[track_caller]
    fn assert_quiet(&self, lp: &mut Loop) {
        let (_folder, file, _) = folder();
        let sentinel = watch(lp, &file);
        fs::remove_file(&file).unwrap();
        sentinel.until(lp, Removed(file));
        sentinel.watcher.close(lp);
        assert_eq!(self.changes.take(), []);
    }
}

fn watch(lp: &mut Loop, path: &Path) -> Watch {
    Watch::new(lp, path, WatchOptions::new())
}

fn both_ways() -> [WatchOptions; 2] {
    [WatchOptions::new(), WatchOptions::new().poll_every(ms(5))]
}

/// A directory with one file in it, and the path for another.
fn folder() -> (TempDir, PathBuf, PathBuf) {
    let folder = tempdir().unwrap();
    let [file, other] = ["file", "other"].map(|name| folder.path().join(name));
    fs::write(&file, "first").unwrap();
    (folder, file, other)
}

/// Makes or replaces a file in one step, after any directories that it needs.
fn put(file: &Path, contents: &str) {
    let draft = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    fs::write(&draft, contents).unwrap();
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    draft.persist(file).unwrap();
}

/// Makes or repoints a link in one step.
fn point(link: &Path, to: impl AsRef<Path>) {
    let draft = link.with_file_name("draft link");
    symlink(to, &draft).unwrap();
    fs::rename(draft, link).unwrap();
}

#[test]
fn a_save_in_several_steps_is_one_change() {
    for options in both_ways() {
        let (lp, (_folder, file, backup)) = (&mut real_loop(), folder());
        let watch = Watch::new(lp, &file, options);
        // A busy machine can make a save so slow that it really is two changes.
        let is_quick_save = |lp: &mut Loop| {
            let began = std::time::Instant::now();
            fs::rename(&file, &backup).unwrap();
            std::thread::sleep(ms(10));
            fs::write(&file, "half").unwrap();
            fs::write(&file, "half and half").unwrap();
            let is_quick = began.elapsed() < ms(40);
            let changes = watch.until(lp, Changed(file.clone()));
            assert!(!is_quick || changes.len() == 1, "{changes:?}");
            is_quick
        };
        assert!((0..50).any(|_| is_quick_save(lp)));
    }
}

#[test]
fn a_file_that_is_never_quiet_is_reported() {
    let (lp, (_folder, file, _)) = (&mut real_loop(), folder());
    let (watch, mut log) = (watch(lp, &file), fs::File::create(&file).unwrap());
    run_until(lp, |_| {
        std::io::Write::write_all(&mut log, b"!").unwrap();
        watch.changes.borrow().contains(&Changed(file.clone()))
    });
}

#[test]
fn a_file_is_followed_through_saves_by_rename_and_removals() {
    for options in both_ways() {
        let (lp, (_folder, file, draft)) = (&mut real_loop(), folder());
        let (watch, mut all) = (Watch::new(lp, &file, options), Vec::new());
        for save in 0..3 {
            fs::write(&draft, save.to_string()).unwrap();
            fs::rename(&draft, &file).unwrap();
            all.extend(watch.until(lp, Changed(file.clone())));
        }
        fs::remove_file(&file).unwrap();
        all.extend(watch.until(lp, Removed(file.clone())));
        fs::write(&file, "back").unwrap();
        all.extend(watch.until(lp, Changed(file.clone())));
        all.retain(|change| ![Changed(file.clone()), Removed(file.clone())].contains(change));
        assert_eq!(all, []);
    }
}

#[test]
fn a_directory_reports_its_entries_and_only_a_recursive_watch_looks_deeper() {
    for options in both_ways() {
        let (lp, (folder, file, other)) = (&mut real_loop(), folder());
        let deep = folder.path().join("sub/deep");
        fs::create_dir(deep.parent().unwrap()).unwrap();
        let [flat, tree] =
            [false, true].map(|on| Watch::new(lp, folder.path(), options.clone().recursive(on)));
        fs::write(&deep, "x").unwrap();
        tree.until(lp, Changed(deep.clone()));
        fs::rename(&file, &other).unwrap();
        let mut seen = flat.until(lp, Removed(file));
        if !seen.contains(&Changed(other.clone())) {
            seen.extend(flat.until(lp, Changed(other)));
        }
        assert!(!seen.contains(&Changed(deep)), "{seen:?}");
    }
}

#[test]
fn paths_are_reported_as_they_were_given_and_links_in_a_tree_are_not_followed() {
    let (lp, (folder, file, link), (outside, beyond, _)) = (&mut real_loop(), folder(), folder());
    symlink(outside.path(), &link).unwrap();
    let tree = Watch::new(lp, folder.path(), WatchOptions::new().recursive(true));
    let through_link = watch(lp, &link);
    fs::write(beyond, "x").unwrap();
    fs::write(&file, "x").unwrap();
    through_link.until(lp, Changed(link.join("file")));
    assert_eq!(tree.until(lp, Changed(file.clone()))[0], Changed(file));
}

#[test]
fn closing_one_of_two_watchers_on_a_file_leaves_the_other() {
    let (lp, (folder, file, _)) = (&mut real_loop(), folder());
    let [first, second, third] = [&file, &file, folder.path()].map(|path| watch(lp, path));
    first.watcher.close(lp);
    third.watcher.close(lp);
    fs::write(&file, "x").unwrap();
    second.until(lp, Changed(file));
    assert_eq!([first, third].map(|closed| closed.changes.take()), [[], []]);
}

#[test]
fn a_close_with_changes_waiting_even_inside_the_callback_is_final() {
    let (lp, (folder, ..), heard) = (&mut real_loop(), folder(), Slot::new());
    let (note, scope) = (heard.callback(), Scope::new(lp));
    let once = move |lp: &mut Loop, me: FileWatcher, change| {
        note(lp, change);
        me.close(lp);
    };
    FileWatcher::start(lp, folder.path(), once).unwrap();
    let scoped = scope.enter(lp, |lp| watch(lp, folder.path())).unwrap();
    let paths = ["a", "b", "c"].map(|name| folder.path().join(name));
    paths.iter().for_each(|path| fs::write(path, "x").unwrap());
    assert!(crate::os::is_readable(lp.backend_fd().unwrap(), PATIENCE));
    scope.end(lp);
    finish(lp);
    assert_eq!((heard.take(), scoped.changes.take()), (Changed(paths[0].clone()), vec![]));
    assert_nothing_left(lp);
}

#[test]
fn a_missing_path_or_a_zero_interval_fails_at_the_start() {
    let (lp, (_folder, file, missing)) = (&mut real_loop(), folder());
    for options in both_ways() {
        let error = FileWatcher::start_with(lp, &missing, options, |_, _, _| {}).unwrap_err();
        assert_eq!(error.to_string(), format!("watch {missing:?}: not found"));
    }
    let spinning = WatchOptions::new().poll_every(ms(0));
    let error = FileWatcher::start_with(lp, file, spinning, |_, _, _| {}).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_nothing_left(lp);
}

#[test]
fn the_directorys_removal_or_renaming_is_reported_and_so_is_its_return() {
    for (options, renames) in
        both_ways().into_iter().flat_map(|way| [(way.clone(), false), (way, true)])
    {
        let (lp, (folder, file, _), elsewhere) = (&mut real_loop(), folder(), tempdir().unwrap());
        let watches =
            [folder.path(), &file].map(|path| (Watch::new(lp, path, options.clone()), path));
        match renames {
            true => fs::rename(&folder, elsewhere.path().join("moved")).unwrap(),
            false => fs::remove_dir_all(&folder).unwrap(),
        }
        for (watch, path) in &watches {
            assert!(!watch.until(lp, Removed(path.into())).contains(&Rescan));
        }
        for contents in ["back", "and followed"] {
            put(&file, contents);
            watches.iter().for_each(|(watch, _)| watch.all(lp, [Changed(file.clone())]));
        }
    }
}

#[test]
fn a_watcher_is_not_left_deaf_when_a_watched_ancestor_is_renamed() {
    let (lp, top) = (&mut real_loop(), tempdir().unwrap());
    let (middle, inner) = (top.path().join("a"), top.path().join("a/b"));
    fs::create_dir_all(&inner).unwrap();
    let [_, _, watch] = [top.path(), &middle, &inner].map(|path| watch(lp, path));
    fs::rename(&middle, top.path().join("z")).unwrap();
    watch.only(lp, Removed(inner));
}

#[test]
fn a_directory_that_is_swapped_for_another_is_not_mixed_up_with_it() {
    let (lp, top) = (&mut real_loop(), tempdir().unwrap());
    let [live, old] = ["live", "old"].map(|name| top.path().join(name));
    fs::create_dir(&live).unwrap();
    let first = watch(lp, &live);
    fs::rename(&live, &old).unwrap();
    fs::create_dir(&live).unwrap();
    let second = watch(lp, &live);
    first.watcher.close(lp);
    fs::write(old.join("stale"), "").unwrap();
    fs::remove_dir_all(&old).unwrap();
    fs::create_dir(live.join("fresh")).unwrap();
    assert_eq!(second.until(lp, Changed(live.join("fresh"))), [Changed(live.join("fresh"))]);
}

#[test]
fn a_watch_under_a_directorys_new_name_outlasts_the_one_under_its_old_name() {
    let (lp, top) = (&mut real_loop(), tempdir().unwrap());
    let [before, after] = ["before", "after"].map(|name| top.path().join(name));
    fs::create_dir_all(before.join("inner")).unwrap();
    let first = watch(lp, &before.join("inner"));
    fs::rename(&before, &after).unwrap();
    let second = watch(lp, &after.join("inner"));
    first.watcher.close(lp);
    fs::write(after.join("inner/file"), "").unwrap();
    second.until(lp, Changed(after.join("inner/file")));
}
