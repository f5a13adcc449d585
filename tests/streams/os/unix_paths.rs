use std::fs;

use phaseloop::{ErrorKind, Stream, UnixListener};

use crate::kit::*;
use crate::support::virtual_loop;

#[test]
fn a_path_that_does_not_fit_is_an_error_and_never_cut() {
    let lp = &mut virtual_loop();
    let base = socket_path().display().to_string();
    for path in [format!("{base}{}", "x".repeat(120)), format!("{base}\0tail"), String::new()] {
        assert_eq!(
            UnixListener::bind(lp, &path, echo).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        let dialled = Slot::new();
        Stream::connect_unix(lp, &path, dialled.callback());
        finish(lp);
        assert_eq!(dialled.kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn abstract_names_need_linux_and_count_every_byte() {
    let lp = &mut virtual_loop();
    let short = format!("\0{}", socket_path().display());
    let long = format!("{short}\0");
    if !cfg!(target_os = "linux") {
        let error = UnixListener::bind(lp, short, echo).unwrap_err();
        return assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
    let listeners = [&short, &long].map(|name| UnixListener::bind(lp, name, echo).unwrap());
    Stream::connect_unix(lp, &long, connected);
    settle(lp);
    assert_eq!(listeners.map(|listener| listener.connections(lp)), [Some(0), Some(1)]);
}

#[test]
fn a_listener_removes_its_own_file_when_closed_or_dropped() {
    let (mut lp, path) = (virtual_loop(), socket_path());
    let listener = UnixListener::bind(&mut lp, &path, echo).unwrap();
    assert!(path.exists());
    listener.close(&mut lp);
    UnixListener::bind(&mut lp, &path, echo).expect("the path is free at once");
    drop(lp);
    assert!(!path.exists());
}

#[test]
fn a_listener_never_removes_the_file_of_another() {
    let (lp, path) = (&mut virtual_loop(), socket_path());
    let first = UnixListener::bind(lp, &path, echo).unwrap();
    assert_eq!(UnixListener::bind(lp, &path, echo).unwrap_err().kind(), ErrorKind::AddrInUse);
    fs::remove_file(&path).expect("the failed bind left the file");
    let successor = UnixListener::bind(lp, &path, echo).unwrap();
    first.close(lp);
    Stream::connect_unix(lp, &path, connected);
    settle(lp);
    assert_eq!(successor.connections(lp), Some(1));
}

#[test]
fn a_listener_takes_over_a_dead_socket_file_and_nothing_else() {
    let (lp, path) = (&mut virtual_loop(), socket_path());
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let heir = UnixListener::bind(lp, &path, echo).unwrap();
    assert_eq!(UnixListener::bind(lp, &path, echo).unwrap_err().kind(), ErrorKind::AddrInUse);
    settle(lp);
    assert_eq!(heir.connections(lp), Some(0), "the live listener saw the probe");
    Stream::connect_unix(lp, &path, connected);
    settle(lp);
    assert_eq!(heir.connections(lp), Some(1));

    heir.close(lp);
    fs::write(&path, "notes").unwrap();
    assert_eq!(UnixListener::bind(lp, &path, echo).unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(fs::read_to_string(&path).unwrap(), "notes");
    fs::remove_file(path).unwrap();
}
