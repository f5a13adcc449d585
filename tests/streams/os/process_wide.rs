//! Signals and descriptors, each test in a process of its own.

#![allow(unsafe_code, reason = "std cannot set limits or signal dispositions")]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::iter;
use std::os::unix::net::UnixStream;

use phaseloop::{ErrorKind, Stream, TcpListener, UnixListener};

use super::{bound_socket, inspect, std_client, std_ends};
use crate::kit::*;
use crate::support::{in_own_process, real_loop, record_reports, virtual_loop};

fn limit_descriptors(count: libc::rlim_t) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid to write.
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) }, 0);
    limit.rlim_cur = count;
    // SAFETY: `limit` is valid to read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) }, 0);
}

fn use_up_descriptors() -> Vec<File> {
    limit_descriptors(64);
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn writing_to_a_dead_peer_raises_no_sigpipe() {
    in_own_process(|| {
        // SAFETY: the default disposition runs none of our code.
        assert_ne!(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) }, libc::SIG_ERR);
        on_each_transport(|lp, ends| {
            let (near, far) = ends(lp);
            // After a FIN, TCP answers the reset with EPIPE, the error that comes with the signal.
            far.set_timeout(lp, phaseloop::StreamTimeout::Linger, secs(0));
            far.close(lp);
            closing(lp, far).wait(lp).unwrap();
            let error = writing(lp, near, pattern(16 << 20)).wait(lp).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::BrokenPipe);
        });
    });
}

#[test]
fn at_the_descriptor_limit_a_listener_reports_turns_clients_away_and_recovers() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let reports = record_reports(lp);
        let listener = TcpListener::bind(lp, "127.0.0.1:0", echo).unwrap();
        let address = listener.local_addr(lp).unwrap();
        for round in 1..=2 {
            let mut refused = [std_client(address), std_client(address)];
            let hoard = use_up_descriptors();
            run_until(lp, |_| refused.iter().all(|client| client.peer_addr().is_err()));
            for client in &mut refused {
                let error = client.read(&mut [0]).unwrap_err();
                assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
            }
            assert!(only(reports.take()).contains("too many open files"), "round {round}");
            drop(hoard);
            let client = std_client(address);
            run_until(lp, |lp| listener.connections(lp) == Some(1));
            drop(client);
            run_until(lp, |lp| listener.connections(lp) == Some(0));
        }
    });
}

#[test]
fn without_even_a_spare_descriptor_a_listener_neither_spins_nor_goes_deaf() {
    in_own_process(|| {
        let (lp, path) = (&mut virtual_loop(), socket_path());
        let reports = record_reports(lp);
        let listener = UnixListener::bind(lp, &path, echo).unwrap();
        let _waiting = UnixStream::connect(&path).unwrap();
        // No number is allowed, so giving up the spare frees none.
        limit_descriptors(0);
        lp.run_for(secs(10)).unwrap();
        limit_descriptors(64);
        assert!(lp.turn() < 300, "{} turns", lp.turn());
        assert!(only(reports.take()).contains("too many open files"));
        assert_eq!(listener.connections(lp), Some(0));
        lp.run_for(secs(1)).unwrap();
        assert_eq!(listener.connections(lp), Some(1));
    });
}

#[test]
fn opening_a_stream_at_the_descriptor_limit_is_a_named_error() {
    in_own_process(|| {
        let (lp, dialled) = (&mut real_loop(), Slot::new());
        let (_held, address) = bound_socket();
        let _hoard = use_up_descriptors();
        assert_eq!(Stream::pair(lp).unwrap_err().kind(), ErrorKind::TooManyOpenFiles);
        Stream::connect(lp, address, dialled.callback());
        finish(lp);
        assert_eq!(dialled.kind(), ErrorKind::TooManyOpenFiles);
    });
}

#[test]
fn no_failure_or_ending_leaks_a_descriptor() {
    in_own_process(|| {
        let open = || fs::read_dir("/dev/fd").unwrap().count();
        let ((_held, refusing), before) = (bound_socket(), open());
        let mut owner = real_loop();
        let lp = &mut owner;
        let listener = TcpListener::bind(lp, "127.0.0.1:0", echo).unwrap();
        let (busy, listening) = (listener.local_addr(lp).unwrap(), open());

        assert_eq!(TcpListener::bind(lp, busy, echo).unwrap_err().kind(), ErrorKind::AddrInUse);
        // No machine has an address that is kept for documentation, and a bind sends nothing.
        let error = TcpListener::bind(lp, "192.0.2.1:0", echo).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrNotAvailable);
        let dialled = Slot::new();
        Stream::connect(lp, refusing, dialled.callback());
        dialled.wait(lp).unwrap_err();
        for end in [Stream::close, Stream::abort] {
            let (client, server) = tcp_ends(lp);
            echo(lp, server);
            end(client, lp);
        }
        run_until(lp, |lp| lp.handles().all(|handle| handle.kind != "stream"));
        assert_eq!(open(), listening);

        tcp_ends(lp);
        drop(owner);
        assert_eq!(open(), before);
    });
}

#[test]
fn frozen_bytes_take_no_descriptors_from_a_process_that_has_few() {
    in_own_process(|| {
        limit_descriptors(256);
        let (lp, open) = (&mut real_loop(), || fs::read_dir("/proc/self/fd").unwrap().count());
        let (near, far) = tcp_ends(lp);
        let (received, before) = (reading(lp, far), open());
        near.write_shared(lp, phaseloop::extend::freeze(&pattern(PLENTY)));
        run_until(lp, |_| received.len() == PLENTY);
        received.assert_is(&pattern(PLENTY));
        assert_eq!(open(), before);
    });
}

#[test]
fn the_duplicate_of_a_closed_socket_is_not_heard_by_its_successor() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let (old_client, old) = std_ends(lp);
        let (number, _duplicate) = (old.raw_fd(lp), inspect(old.raw_fd(lp)));
        let (ours, _theirs) = UnixStream::pair().unwrap();
        old.abort(lp);
        settle(lp);
        let new = Stream::from_std(lp, ours.try_clone().unwrap()).unwrap();
        assert_eq!(new.raw_fd(lp), number);
        new.on_hang_up(lp, |_| panic!("that was another socket's peer"));
        drop(old_client);
        settle(lp);
    });
}

#[test]
fn a_socket_can_be_adopted_again_under_the_number_that_it_had() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let first = Stream::from_std(lp, ours.try_clone().unwrap()).unwrap();
        let number = first.raw_fd(lp);
        first.abort(lp);
        let second = Stream::from_std(lp, ours.try_clone().unwrap()).unwrap();
        assert_eq!(second.raw_fd(lp), number);
        let received = reading(lp, second);
        settle(lp);
        theirs.write_all(b"again").unwrap();
        run_until(lp, |_| received.text() == "again");
    });
}
