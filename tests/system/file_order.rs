//! Calls on one file take effect in the order in which they were made.

use std::fs::OpenOptions;

use phaseloop::fs::{self, File};
use phaseloop::work::{Pool, PoolConfig};
use phaseloop::{Error, ErrorKind, Loop, State};
use tempfile::tempdir;

use crate::kit::*;

fn done<T>(_: &mut Loop, result: Result<T, Error>) {
    result.map(drop).unwrap();
}

#[test]
fn the_last_contents_asked_for_win_however_the_path_is_spelt() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let (path, other_spelling) = (folder.path().join("p"), folder.path().join("a/../p"));
    std::fs::create_dir(folder.path().join("a")).unwrap();
    for round in 0..30 {
        if round % 2 == 0 {
            fs::replace(lp, &path, noise(1 << 20), done);
            fs::replace(lp, &other_spelling, "new", done);
        } else {
            fs::write(lp, &path, noise(1 << 20), done);
            fs::write(lp, &other_spelling, "new", done);
        }
        assert!(ask(lp, |lp, reply| fs::read(lp, &path, reply)).unwrap() == b"new");
    }
}

#[test]
fn appends_and_their_callbacks_keep_their_order() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let (path, mut options) = (folder.path().join("log"), OpenOptions::new());
    options.append(true).create(true);
    let log = ask(lp, |lp, reply| File::open_with(lp, &path, &options, reply)).unwrap();
    let (answered, mut expected) = (State::new(lp, 0), String::new());
    for number in 0..10_000 {
        let line = format!("{number}\n");
        log.write_at(lp, expected.len() as u64, line.clone(), move |lp, written| {
            assert!(written.is_ok() && lp[answered] == number);
            lp[answered] += 1;
        });
        expected += &line;
    }
    let stream = log.into_stream(lp).unwrap();
    stream.write(lp, "end");
    stream.close(lp);
    finish(lp);
    assert!(std::fs::read_to_string(path).unwrap() == expected + "end");
}

#[test]
fn a_directory_and_what_is_in_it_keep_their_order() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let [draft, site] = ["draft", "site"].map(|name| folder.path().join(name));
    for _ in 0..20 {
        let page = Slot::new();
        fs::create_dir(lp, &draft, done);
        fs::write(lp, draft.join("a"), noise(1 << 20), done);
        fs::copy(lp, draft.join("a"), draft.join("b"), done);
        fs::rename(lp, &draft, &site, done);
        fs::read(lp, site.join("b"), page.callback());
        fs::remove_dir_all(lp, &site, done);
        finish(lp);
        assert!(page.take().unwrap() == noise(1 << 20) && !site.exists());
    }
}

#[test]
fn a_call_that_is_stuck_holds_up_only_those_that_must_follow_it() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let [fifo, other] = ["fifo", "other"].map(|name| folder.path().join(name));
    assert!(sh("mkfifo fifo").current_dir(&folder).status().unwrap().success());
    let [withdrawn, removed] = [Slot::new(), Slot::new()];
    let stuck = fs::read(lp, &fifo, |_, _| {});
    let first = fs::write(lp, &fifo, "never", withdrawn.callback());
    fs::remove_file(lp, &fifo, removed.callback());
    ask(lp, |lp, reply| fs::write(lp, other, "x", reply)).unwrap();
    assert_eq!(Pool::for_files(lp).queued(lp), Some(2));
    first.cancel(lp);
    assert_eq!(withdrawn.wait(lp).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(!removed.is_set());
    stuck.set_timeout(lp, ms(1));
    removed.wait(lp).unwrap();
}

#[test]
fn a_stream_waits_while_the_pool_is_full() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let (path, pool, written) = (folder.path().join("log"), Pool::for_files(lp), Slot::new());
    let log = ask(lp, |lp, reply| File::create(lp, &path, reply)).unwrap().into_stream(lp).unwrap();
    pool.configure(lp, PoolConfig::new().threads(1).queue_limit(0)).unwrap();
    let gate = occupy(lp, pool);
    log.write_then(lp, "line\n", written.callback());
    let refused = ask(lp, |lp, reply| fs::metadata(lp, &path, reply));
    assert_eq!((refused.unwrap_err().kind(), written.is_set()), (ErrorKind::QueueFull, false));
    drop(gate);
    written.wait(lp).unwrap();
    assert_eq!(std::fs::read(path).unwrap(), b"line\n");
}

#[test]
fn a_write_that_is_stuck_does_not_hold_up_its_neighbours_through_their_directory() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let ([fifo, other], listed) = (["fifo", "other"].map(|it| folder.path().join(it)), Slot::new());
    assert!(sh("mkfifo fifo").current_dir(&folder).status().unwrap().success());
    fs::write(lp, &fifo, "stuck", done);
    ask(lp, |lp, reply| fs::metadata(lp, &folder, reply)).unwrap();
    ask(lp, |lp, reply| fs::create_dir_all(lp, &folder, reply)).unwrap();
    fs::list(lp, &folder, listed.callback());
    ask(lp, |lp, reply| fs::write(lp, other, "x", reply)).unwrap();
    assert!(!listed.is_set());
    assert_eq!(std::fs::read(fifo).unwrap(), b"stuck");
    listed.wait(lp).unwrap();
}

#[test]
fn a_call_follows_what_was_written_to_the_files_stream() {
    let (lp, folder) = (&mut real_loop(), tempdir().unwrap());
    let ([log, copy], copied) = (["log", "copy"].map(|it| folder.path().join(it)), Slot::new());
    let file = ask(lp, |lp, reply| File::create(lp, &log, reply)).unwrap();
    let stream = file.into_stream(lp).unwrap();
    stream.write(lp, noise(1 << 20));
    turns(lp, 1);
    stream.write(lp, "rotated");
    fs::copy(lp, &log, &copy, done);
    fs::read(lp, &copy, copied.callback());
    stream.write(lp, ", and more");
    stream.close(lp);
    finish(lp);
    assert!(copied.take().unwrap() == [noise(1 << 20), b"rotated".into()].concat());
    assert!(std::fs::read(log).unwrap() == [noise(1 << 20), b"rotated, and more".into()].concat());
}

#[test]
fn dropping_the_loop_finishes_the_changes_that_were_asked_for() {
    let (mut lp, folder) = (real_loop(), tempdir().unwrap());
    let path = folder.path().join("state");
    (0..20).for_each(|version| _ = fs::replace(&mut lp, &path, version.to_string(), done));
    drop(lp);
    assert_eq!(std::fs::read_to_string(path).unwrap(), "19");
}
