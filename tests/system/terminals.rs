//! Each test has its own process, since children of other tests would inherit its terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};

use phaseloop::{ErrorKind, Loop, Stream};

use crate::kit::*;
use crate::os::{self, is_raw, pty, with_standard};

fn open(lp: &mut Loop, terminal: &File) -> Stream {
    Stream::from_fd(lp, terminal.try_clone().unwrap()).unwrap()
}

#[test]
fn stdio_on_a_terminal_reads_lines_until_ctrl_d_and_stays_blocking() {
    in_own_process(|| {
        let (lp, (mut master, terminal)) = (&mut real_loop(), pty());
        let shared = || Some(terminal.try_clone().unwrap().into());
        let stdin = with_standard(0, shared(), || Stream::stdin(lp).unwrap());
        let stdout = with_standard(1, shared(), || Stream::stdout(lp).unwrap());
        assert!(stdin.is_terminal(lp) && os::is_blocking(terminal.as_raw_fd()));
        let size = stdout.window_size(lp).unwrap();
        assert_eq!((size.columns, size.rows), (100, 30));
        ask(lp, |lp, reply| stdout.write_then(lp, "> ", reply)).unwrap();
        let mut prompt = [0; 2];
        master.read_exact(&mut prompt).unwrap();
        assert_eq!(&prompt, b"> ");
        // Each line is a short read with more behind it.
        master.write_all(b"one\ntwo\nthree\n\x04").unwrap();
        assert_eq!(read_to_end(lp, stdin), b"one\ntwo\nthree\n");
        assert!(os::is_blocking(terminal.as_raw_fd()));
    });
}

#[test]
fn a_master_gives_every_byte_and_then_the_end_when_its_peer_has_gone() {
    in_own_process(|| {
        let (lp, (master, mut terminal)) = (&mut real_loop(), pty());
        let stream = open(lp, &master);
        let writer = std::thread::spawn(move || terminal.write_all(&[b'x'; 200_000]).unwrap());
        assert!(read_to_end(lp, stream) == [b'x'; 200_000]);
        assert!(os::is_blocking(master.as_raw_fd()));
        writer.join().unwrap();
    });
}

#[test]
fn a_terminal_that_hangs_up_ends_its_input() {
    in_own_process(|| {
        let (lp, (master, terminal)) = (&mut real_loop(), pty());
        let stream = open(lp, &terminal);
        stream.on_data(lp, |_, _| {});
        turns(lp, 2);
        drop(master);
        assert_eq!(read_to_end(lp, stream), b"");
    });
}

#[test]
fn raw_mode_gives_single_keys_and_is_undone_by_request_or_by_a_close() {
    in_own_process(|| {
        let (lp, (mut master, terminal), key) = (&mut real_loop(), pty(), Slot::new());
        let (stream, note) = (open(lp, &terminal), key.callback());
        for on in [true, true, false, false, true] {
            stream.set_raw_mode(lp, on).unwrap();
            assert_eq!(is_raw(&terminal), on);
        }
        stream.on_data(lp, move |lp, bytes| note(lp, bytes.to_vec()));
        master.write_all(b"\x03").unwrap();
        assert_eq!(key.wait(lp), b"\x03");
        stream.close(lp);
        finish(lp);
        assert!(!is_raw(&terminal));
        assert_eq!(stream.set_raw_mode(lp, true).unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[test]
fn raw_mode_is_undone_by_a_panic() {
    in_own_process(|| {
        let (_master, terminal) = pty();
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let lp = &mut real_loop();
            open(lp, &terminal).set_raw_mode(lp, true).unwrap();
            lp.set_immediate(|_| panic!("on purpose"));
            lp.run()
        }));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"on purpose"));
        assert!(!is_raw(&terminal));
    });
}

#[test]
fn two_raw_streams_on_one_terminal_restore_it_in_either_order() {
    in_own_process(|| {
        for order in [[0, 1], [1, 0]] {
            let (lp, (_master, terminal)) = (&mut real_loop(), pty());
            let streams = [(); 2].map(|()| open(lp, &terminal));
            streams.iter().for_each(|stream| stream.set_raw_mode(lp, true).unwrap());
            for position in order {
                streams[position].close(lp);
                finish(lp);
            }
            assert!(!is_raw(&terminal));
        }
    });
}

#[test]
fn other_streams_have_no_mode_or_size() {
    let lp = &mut real_loop();
    let (stream, _) = Stream::pair(lp).unwrap();
    assert_eq!(stream.set_raw_mode(lp, true).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(stream.window_size(lp).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn raw_mode_is_undone_by_an_exit_or_a_fatal_signal() {
    use std::os::unix::process::ExitStatusExt;
    let mut process = subject(|| {
        os::set_handler(phaseloop::Signal::TERM, libc::SIG_DFL);
        let lp = &mut real_loop();
        Stream::stdin(lp).unwrap().set_raw_mode(lp, true).unwrap();
        if std::env::var("ENDING").unwrap() == "signal" {
            os::raise(phaseloop::Signal::TERM);
        }
        std::process::exit(0);
    });
    for (ending, signal) in [("exit", None), ("signal", Some(libc::SIGTERM))] {
        let (_master, terminal) = os::pty();
        let status = process.env("ENDING", ending).stdin(terminal.try_clone().unwrap()).status();
        let status = status.unwrap();
        assert_eq!((status.signal(), status.success()), (signal, signal.is_none()));
        assert!(!os::is_raw(&terminal), "after an {ending}");
    }
}
