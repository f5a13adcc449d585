use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{panic, thread};

use phaseloop::{ErrorKind, Exit, Inherited, InheritedSocket, Loop, Signal, Stream};

use crate::kit::*;
use crate::os::{is_readable, raise};

#[test]
fn a_signal_drains_the_root_and_the_grace_cuts_what_stays() {
    in_own_process(|| {
        for signal in [Signal::TERM, Signal::INT] {
            let lp = &mut virtual_loop();
            lp.drain_on_signal(secs(5)).unwrap();
            assert!(!lp.is_alive());
            let (exit, began) = (exit_of(lp, lp.root_scope()), lp.now());
            Stream::pair(lp).unwrap().0.on_data(lp, |_, _| {});
            let reports = record_reports(lp);
            raise(signal);
            lp.run().unwrap();
            assert!(reports.take().concat().contains("2 × stream made at tests/"));
            assert_eq!((exit.take(), lp.now() - began), (Exit::Cancelled, secs(5)));
        }
    });
}

#[test]
fn a_second_signal_ends_a_process_whose_loop_is_stuck() {
    let mut process = subject(|| {
        let lp = &mut real_loop();
        lp.drain_on_signal(secs(5)).unwrap();
        raise(Signal::INT);
        raise(Signal::TERM);
    });
    assert_eq!(process.status().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_second_signal_ends_a_process_that_is_only_flushing() {
    let mut process = subject(|| {
        let (lp, (_unread, pipe)) = (&mut virtual_loop(), std::io::pipe().unwrap());
        lp.drain_on_signal(secs(5)).unwrap();
        Stream::from_fd(lp, pipe).unwrap().write(lp, noise(1 << 20));
        raise(Signal::INT);
        run_until(lp, |lp| lp.root_scope().stop_reason(lp).is_some());
        raise(Signal::TERM);
    });
    assert_eq!(process.status().unwrap().signal(), Some(libc::SIGTERM));
}

/// Runs `process` as a service manager would, with `socket` as descriptor 3.
#[track_caller]
fn activate(process: &Command, socket: impl Into<OwnedFd>, variables: &str) {
    let script = format!("export {variables}; exec \"$@\" 3<&0 </dev/null");
    let status = through_shell(process, &script).stdin(socket.into()).status().unwrap();
    assert!(status.success(), "with {variables}");
}

fn reset_connection() -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let peer = socket2::Socket::from(listener.accept().unwrap().0);
    peer.set_linger(Some(ms(0))).unwrap();
    drop(peer);
    assert!(is_readable(connection.as_raw_fd(), PATIENCE));
    connection
}

#[test]
fn an_inherited_socket_is_named_classified_taken_once_and_kept_from_children() {
    let process = subject(|| {
        let [Inherited { name, socket, .. }] = &Inherited::take_all().unwrap()[..] else {
            panic!("not one socket");
        };
        let kind = match socket {
            InheritedSocket::Tcp(_) => "tcp",
            InheritedSocket::Unix(_) => "unix",
            InheritedSocket::Udp(_) => "udp",
            _ => "other",
        };
        assert_eq!(name.as_deref(), Some(kind));
        assert!(Inherited::take_all().unwrap().is_empty());
        assert!(!sh("true <&3").stderr(Stdio::null()).status().unwrap().success());
    });
    let (folder, tcp) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let sockets: [(_, OwnedFd); 6] = [
        ("other", reset_connection().into()),
        ("other", TcpStream::connect(tcp.local_addr().unwrap()).unwrap().into()),
        ("other", std::io::pipe().unwrap().0.into()),
        ("tcp", tcp.into()),
        ("unix", UnixListener::bind(folder.path().join("s")).unwrap().into()),
        ("udp", UdpSocket::bind("127.0.0.1:0").unwrap().into()),
    ];
    for (kind, socket) in sockets {
        activate(&process, socket, &format!("LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES={kind}"));
    }
}

#[test]
fn sockets_meant_for_another_process_are_left_alone() {
    let process = subject(|| assert!(Inherited::take_all().unwrap().is_empty()));
    for variables in ["LISTEN_FDS=1", "LISTEN_PID=$PPID LISTEN_FDS=1", "LISTEN_PID=$$"] {
        activate(&process, std::io::pipe().unwrap().0, variables);
    }
}

#[test]
fn a_wrong_count_never_takes_the_loops_own_descriptors() {
    let process = subject(|| {
        let _lp = real_loop();
        assert_eq!(Inherited::take_all().unwrap_err().kind(), ErrorKind::InvalidInput);
    });
    for count in ["200", "-1", "many"] {
        activate(
            &process,
            std::io::pipe().unwrap().0,
            &format!("LISTEN_PID=$$ LISTEN_FDS={count}"),
        );
    }
}

#[test]
fn there_is_a_loop_for_each_core_each_on_its_own_thread() {
    let (numbers, threads) = (Mutex::new(Vec::new()), Mutex::new(std::collections::HashSet::new()));
    let set_up = |_: &mut Loop, number| {
        numbers.lock().unwrap().push(number);
        threads.lock().unwrap().insert(thread::current().id());
    };
    Loop::builder().run_per_core(set_up).unwrap();
    let cores = thread::available_parallelism().unwrap().get();
    assert_eq!(numbers.into_inner().unwrap(), Vec::from_iter(0..cores));
    assert_eq!(threads.into_inner().unwrap().len(), cores);
    let none = Loop::builder().run_on_threads(0, |_, _| {});
    assert_eq!(none.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn one_loops_failure_or_panic_stops_the_others() {
    let run = |last: fn(&mut Loop) -> Result<(), phaseloop::Failure>| {
        Loop::builder().run_on_threads(3, |lp, number| {
            lp.set_timeout(PATIENCE, |_| std::process::abort());
            if number == 2 { last(lp) } else { Ok(()) }
        })
    };
    let set_up = run(|lp| Ok(phaseloop::UdpSocket::bind(lp, "no port").map(drop)?));
    assert_eq!(set_up.unwrap_err().kind(), ErrorKind::InvalidInput);
    let callback = run(|lp| {
        lp.set_immediate(|_| Err("broken".into()));
        Ok(())
    });
    assert_eq!(callback.unwrap_err().kind(), ErrorKind::CallbackFailed);
    let panic = panic::catch_unwind(|| run(|_| panic!("broken"))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"broken"));
}
