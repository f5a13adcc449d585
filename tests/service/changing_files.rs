//! Static files that change during a download.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use phaseloop::Loop;
use phaseloop::http::{Client, Files, Request, Router};

use crate::kit::*;
use crate::support::real_loop;

/// More than the sockets can hold.
const LARGE: usize = 24 << 20;

/// If the file is to be in demand, it is fetched often enough for the server to keep it.
fn serve(lp: &mut Loop, path: &Path, bytes: &[u8], is_in_demand: bool) -> SocketAddr {
    write_long_ago(path, bytes);
    let files = Files::new(path.parent().unwrap());
    let address = listen(lp, Router::new().files("/", files).into_server().unwrap());
    let mut visitor = Visitor::Http1(Client::new(lp), address);
    for _ in 0..if is_in_demand { 4 } else { 0 } {
        assert!(visitor.with(lp, "GET /large", &[]).body() == bytes);
    }
    address
}

fn contents(length: usize) -> Vec<u8> {
    prose(4099).repeat(length / 4099 + 1)[..length].to_vec()
}

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

/// Makes the change once the head has come, and tells whether the download was completed.
fn survives(is_in_demand: bool, change: fn(&Path)) -> bool {
    // A reset waits, by the clock, until the client has the bytes before it.
    let (folder, lp) = (tempfile::tempdir().unwrap(), &mut real_loop());
    let (path, original) = (folder.path().join("large"), contents(LARGE));
    let address = serve(lp, &path, &original, is_in_demand);
    let (reports, ending) = (record_reports(lp), Slot::new());
    let request = Request::get(format!("http://{address}/large")).body(()).unwrap();
    let on_end = ending.callback();
    Client::new(lp).send_streaming(lp, request, move |lp, response| {
        change(&path);
        response.unwrap().body().collect(lp, 2 * LARGE, on_end);
    });
    spin_until(lp, |_| ending.is_set());
    match (ending.take(), &reports.take()[..]) {
        (Ok(body), []) if body == original => true,
        (Err(_), [it]) if it.contains("large") && it.contains("was changed") => false,
        (body, reports) => panic!("{:?} with {reports:?}", body.map(|it| it.len())),
    }
}

#[test]
fn a_file_that_is_changed_in_place_is_never_sent_as_if_whole() {
    for is_in_demand in [false, true] {
        assert!(!survives(is_in_demand, |it| open(it).set_len(2 << 20).unwrap()));
        assert!(!survives(is_in_demand, |it| fs::write(it, vec![b'!'; LARGE + 1]).unwrap()));
        assert!(!survives(is_in_demand, |it| write_long_ago(it, &vec![b'!'; LARGE])));
        assert!(!survives(is_in_demand, |it| {
            for offset in [0, 20 << 20, LARGE as u64] {
                open(it).write_all_at(b"!", offset).unwrap();
            }
        }));
    }
}

#[test]
fn appending_touching_deleting_and_renaming_leave_a_download_whole() {
    for is_in_demand in [false, true] {
        assert!(survives(is_in_demand, |it| open(it).write_all_at(b"!", LARGE as u64).unwrap()));
        assert!(survives(is_in_demand, |it| open(it).set_modified(UNIX_EPOCH + secs(1)).unwrap()));
        assert!(survives(is_in_demand, |it| fs::remove_file(it).unwrap()));
        assert!(survives(is_in_demand, |it| {
            fs::write(it.with_extension("new"), "new").unwrap();
            fs::rename(it.with_extension("new"), it).unwrap();
        }));
    }
}

#[test]
fn a_change_does_not_reach_bytes_that_are_on_their_way() {
    [false, true].into_iter().for_each(change_behind_a_stalled_client);
}

fn change_behind_a_stalled_client(is_in_demand: bool) {
    let (folder, lp) = (tempfile::tempdir().unwrap(), &mut real_loop());
    let (path, original) = (folder.path().join("large"), contents(1 << 20));
    let mut client = TcpStream::connect(serve(lp, &path, &original, is_in_demand)).unwrap();
    // The listener does not keep the loop alive, and a reset may be reported.
    let (_alive, _reports) = (lp.set_timeout(secs(600), |_| {}), record_reports(lp));
    client.write_all(b"GET /large HTTP/1.0\r\n\r\n").unwrap();
    client.set_nonblocking(true).unwrap();
    spin_until(lp, |_| client.peek(&mut [0; 4096]).is_ok_and(|count| count == 4096));

    open(&path).write_all_at(&[b'!'; 1000], 0).unwrap();
    open(&path).set_len(500_001).unwrap();
    let mut reply = Vec::new();
    spin_until(lp, |_| {
        !client.read_to_end(&mut reply).is_err_and(|it| it.kind() == ErrorKind::WouldBlock)
    });
    let body = &reply[reply.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4..];
    assert!(body.len() > 1000 && original.starts_with(body));
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_file_that_has_settled_is_kept_and_any_change_to_it_shows_at_once() {
    crate::support::in_own_process(|| {
        let bytes_read = || {
            let figures = fs::read_to_string("/proc/self/io").unwrap();
            figures.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
        };
        let (folder, lp) = (tempfile::tempdir().unwrap(), &mut virtual_loop());
        let (path, original) = (folder.path().join("large"), contents(1_500_000));
        let address = serve(lp, &path, &original, false);
        let mut visitor = Visitor::Http1(Client::new(lp), address);
        let just_now = lp.system_time() - secs(1);
        let mut readings_for_ten = |expected: &[u8]| {
            let before = bytes_read();
            (0..10).for_each(|_| assert!(visitor.with(lp, "GET /large", &[]).body() == expected));
            (bytes_read() - before) / expected.len()
        };
        assert_eq!([(); 2].map(|()| readings_for_ten(&original)), [4, 0]);

        let other = original.to_ascii_uppercase();
        write_long_ago(&path, &other);
        assert_eq!(readings_for_ten(&other), 4);
        open(&path).set_modified(just_now).unwrap();
        assert_eq!(readings_for_ten(&other), 10);
    });
}
