//! Queues, permissions and inotify's resources.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::*;

fn cause_events(folder: &Path, count: usize) {
    let names = ["x", "y"].map(|name| folder.join(name));
    fs::write(&names[0], "").unwrap();
    (0..count).for_each(|number| fs::rename(&names[number % 2], &names[1 - number % 2]).unwrap());
}

#[test]
fn too_many_waiting_changes_become_a_rescan() {
    let (lp, (folder, file, _)) = (&mut real_loop(), folder());
    let watch = watch(lp, folder.path());
    // Twice the limit, and more: as many again may be settling while the loop stands still.
    for number in 0..40_000 {
        fs::hard_link(&file, folder.path().join(number.to_string())).unwrap();
    }
    // Each start waits for the worker, which so catches up before the loop takes anything.
    let _later = [(); 3].map(|()| super::watch(lp, &file));
    assert!(watch.until(lp, Rescan).len() < 40_000);
}

#[test]
fn an_overflow_in_the_kernel_tells_every_watcher_to_rescan() {
    use phaseloop::Signal;
    let mut process = subject(|| {
        let lp = &mut real_loop();
        // Neither hears of the busy files, so their own queues stay empty.
        let watches = [(); 2].map(|()| watch(lp, "file".as_ref()));
        crate::os::raise(Signal::STOP);
        watches.iter().for_each(|watch| assert_eq!(watch.until(lp, Rescan)[0], Rescan));
    });
    let (folder, ..) = folder();
    let mut process = process.current_dir(&folder).spawn().unwrap();
    crate::os::await_stop(process.id());
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    cause_events(folder.path(), limit.trim().parse::<usize>().unwrap() + 10);
    crate::os::send(process.id(), Signal::CONT);
    assert!(process.wait().unwrap().success());
}

/// The number of watches on each of the process's inotify instances.
fn system_watches() -> Vec<usize> {
    let is_inotify = |fd: &fs::DirEntry| {
        fs::read_link(fd.path()).is_ok_and(|it| it.ends_with("anon_inode:inotify"))
    };
    let info = |fd: fs::DirEntry| {
        fs::read_to_string(Path::new("/proc/self/fdinfo").join(fd.file_name())).ok()
    };
    let instances = fs::read_dir("/proc/self/fd").unwrap().flatten().filter(is_inotify);
    instances.filter_map(info).map(|info| info.matches("inotify wd:").count()).collect()
}

#[test]
fn watchers_share_an_instance_and_give_back_what_they_no_longer_need() {
    in_own_process(|| {
        let (lp, (top, file, link)) = (&mut real_loop(), folder());
        let threads_before = crate::os::threads();
        let keeper = watch(lp, &file);
        let (for_one, threads) = (system_watches(), crate::os::threads());
        let version = |number: usize| top.path().join(format!("{number}/file"));
        (0..100).for_each(|number| put(&version(number), ""));
        let many: Vec<_> = (0..100).map(|number| watch(lp, &version(number))).collect();
        assert_eq!((system_watches().len(), crate::os::threads()), (1, threads));
        many.iter().for_each(|watch| watch.watcher.close(lp));
        run_until(lp, |_| system_watches() == for_one);

        point(&link, version(0));
        let moving = watch(lp, &link);
        let for_two = system_watches();
        for number in 1..5 {
            point(&link, version(number));
            moving.only(lp, Changed(link.clone()));
        }
        assert_eq!(system_watches(), for_two);
        [keeper, moving].iter().for_each(|watch| watch.watcher.close(lp));
        run_until(lp, |_| system_watches().is_empty() && crate::os::threads() == threads_before);
    });
}

#[test]
fn a_tree_that_is_moved_out_gives_back_its_watches() {
    in_own_process(|| {
        let (lp, [top, outside]) = (&mut real_loop(), [(); 2].map(|()| tempdir().unwrap()));
        let watch = Watch::new(lp, top.path(), WatchOptions::new().recursive(true));
        let (before, file) = (system_watches(), top.path().join("a/b/c/file"));
        put(&file, "");
        watch.until(lp, Changed(file.clone()));
        assert_eq!(system_watches(), [before[0] + 3]);
        fs::rename(top.path().join("a"), outside.path().join("a")).unwrap();
        watch.until(lp, Removed(file));
        assert_eq!(system_watches(), before);
    });
}

#[test]
fn directories_that_cannot_be_read_neither_fail_a_watch_nor_hide_a_change() {
    let mut process = subject(|| {
        let (lp, top) = (&mut real_loop(), tempdir().unwrap());
        let [dark, app, file] = ["dark", "dark/app", "dark/app/file"].map(|it| top.path().join(it));
        let set_mode = |mode| fs::set_permissions(&dark, fs::Permissions::from_mode(mode)).unwrap();
        put(&dark.join("1/file"), "");
        put(&dark.join("2/file"), "");
        point(&app, "1");
        set_mode(0o300);
        let refusal = FileWatcher::start(lp, &dark, |_, _, _| {}).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
        let tree = Watch::new(lp, top.path(), WatchOptions::new().recursive(true));
        let watch = watch(lp, &file);
        point(&app, "2");
        watch.only(lp, Changed(file.clone()));
        set_mode(0o000);
        watch.only(lp, Removed(file.clone()));
        set_mode(0o700);
        watch.only(lp, Changed(file));
        tree.until(lp, Changed(dark.join("2/file")));
    });
    if rustix::process::geteuid().is_root() {
        // Root may read anything, and another user may not be able to reach the program by name.
        let as_root = std::mem::replace(&mut process, Command::new("/proc/self/exe"));
        process.args(as_root.get_args()).uid(65_534).stdout(std::process::Stdio::null());
        process.envs(as_root.get_envs().map(|(name, value)| (name, value.unwrap())));
    }
    assert!(process.status().unwrap().success());
}

#[test]
fn writes_and_reads_beside_the_way_are_not_asked_for() {
    in_own_process(|| {
        let (lp, folder) = (&mut real_loop(), tempfile::tempdir().unwrap());
        let config = folder.path().join("config");
        fs::write(&config, "").unwrap();
        phaseloop::watch::FileWatcher::start(lp, &config, |_, _, _| {}).unwrap();
        let infos = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
        let infos: String = infos.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
        let masks = infos.split(" mask:").skip(1).map(|it| it.split(' ').next().unwrap());
        let masks: Vec<_> = masks.map(|it| u32::from_str_radix(it, 16).unwrap()).collect();
        let with = |bit| masks.iter().filter(|&&mask| mask & bit != 0).count();
        assert_eq!((with(libc::IN_MODIFY), with(libc::IN_OPEN)), (1, 0));
        assert!(with(libc::IN_MOVED_TO) > 1);
    });
}
