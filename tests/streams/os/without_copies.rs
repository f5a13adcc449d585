//! Bytes that are sent from where they lie, or that stay in the kernel.

use std::fs;
use std::io::{ErrorKind as IoKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::thread;

use phaseloop::extend::freeze;
use phaseloop::{Bytes, ErrorKind, Loop};
use socket2::SockRef;

use super::intercept::{Call, HELD_BACK, SEND, SPLICE};
use super::std_ends;
use crate::kit::*;
use crate::support::{in_own_process, ms, real_loop, record_reports};

/// More than the buffers of two TCP sockets hold.
const BULK: usize = 24 << 20;

/// The two outer ends of a relay, and what becomes of its pipe.
fn relay(lp: &mut Loop) -> (TcpStream, TcpStream, Verdict) {
    let ((sender, source), (receiver, sink)) = (std_ends(lp), std_ends(lp));
    [source, sink].into_iter().for_each(|it| it.on_close(lp, |_, _| {}));
    (sender, receiver, piping(lp, source, sink))
}

fn open_pipes() -> usize {
    let targets = fs::read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().path().read_link());
    targets.flatten().filter(|it| it.to_string_lossy().starts_with("pipe:")).count() / 2
}

#[test]
fn a_relay_passes_bulk_whole_and_sends_little_of_it_from_memory() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let (mut sender, mut receiver, verdict) = relay(lp);
        thread::scope(|threads| {
            threads.spawn(move || sender.write_all(&pattern(BULK)).unwrap());
            threads.spawn(move || {
                let mut bytes = Vec::new();
                receiver.read_to_end(&mut bytes).unwrap();
                assert!(bytes == pattern(BULK));
            });
            SEND.with(Call::take_count);
            verdict.wait(lp).unwrap();
        });
        let sends = SEND.with(Call::take_count);
        assert!(sends < BULK / (64 << 10), "{sends} sends could have carried it all");
    });
}

#[test]
fn a_relay_in_bulk_keeps_to_a_low_write_limit_and_to_the_order_of_other_writes() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let ((mut sender, source), (sink, receiver)) = (std_ends(lp), tcp_ends(lp));
        sink.set_write_limit(lp, 130 << 10);
        let (verdict, received) =
            (piping(lp, source, sink), reading_slowly(lp, receiver, ms(0), |_| {}));
        let sending = thread::spawn(move || sender.write_all(&pattern(BULK)).unwrap());
        run_until(lp, |_| received.len() > BULK / 4);
        // The pattern has no such byte.
        sink.write_shared(lp, &b"\xff"[..]);
        verdict.wait(lp).unwrap();
        run_until(lp, |lp| receiver.is_closed(lp));
        sending.join().unwrap();
        let mut bytes = received.bytes();
        let mark = bytes.iter().position(|&byte| byte == 0xff).unwrap();
        assert!(mark > BULK / 4 && bytes.remove(mark) == 0xff && bytes == pattern(BULK));
        assert!(SPLICE.with(Call::take_count) > 0);
    });
}

#[test]
fn an_error_that_only_a_splice_is_told_fails_the_relay() {
    in_own_process(|| {
        for error in [&[libc::ECONNRESET], &[libc::EACCES]] {
            let lp = &mut real_loop();
            let (mut sender, mut receiver, verdict) = relay(lp);
            SPLICE.with(|call| call.fail_with(error));
            thread::scope(|threads| {
                threads.spawn(move || sender.write_all(&pattern(4 * BULK)).unwrap_err());
                threads.spawn(move || receiver.read_to_end(&mut Vec::new()).unwrap_err());
                verdict.wait(lp).unwrap_err();
            });
        }
    });
}

#[test]
fn a_packet_waits_only_for_bytes_or_a_fin_that_follow_at_once() {
    let lp = &mut real_loop();
    let (_client, server) = std_ends(lp);
    let mut held_back = |write: &dyn Fn(&mut Loop)| {
        write(lp);
        settle(lp);
        HELD_BACK.take()
    };
    assert_eq!(held_back(&|lp| server.write(lp, "alone")), [false]);
    let framed = |lp: &mut Loop| {
        server.write(lp, "head");
        server.write_shared(lp, pattern(33_000));
        server.write(lp, "tail");
    };
    assert_eq!(held_back(&framed), [true, true, false]);
    let last = |lp: &mut Loop| {
        server.write(lp, "last");
        server.shutdown(lp);
    };
    assert_eq!(held_back(&last), [true]);
}

#[test]
fn a_reset_in_the_middle_of_bulk_never_looks_like_its_end() {
    let lp = &mut real_loop();
    let (mut sender, mut receiver, verdict) = relay(lp);
    thread::scope(|threads| {
        threads.spawn(move || {
            sender.write_all(&pattern(BULK)).unwrap();
            SockRef::from(&sender).set_linger(Some(secs(0))).unwrap();
        });
        threads.spawn(move || {
            let mut bytes = Vec::new();
            assert_eq!(
                receiver.read_to_end(&mut bytes).unwrap_err().kind(),
                IoKind::ConnectionReset
            );
            assert!(!bytes.is_empty() && pattern(BULK).starts_with(&bytes));
        });
        assert_eq!(verdict.wait(lp).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn bulk_behind_urgent_data_is_not_stranded() {
    let lp = &mut real_loop();
    let (mut sender, mut receiver, verdict) = relay(lp);
    thread::scope(|threads| {
        threads.spawn(move || {
            sender.write_all(&pattern(BULK / 2)).unwrap();
            SockRef::from(&sender).send_out_of_band(b"!").unwrap();
            sender.write_all(&pattern(BULK / 2)).unwrap();
        });
        threads.spawn(move || {
            let mut bytes = Vec::new();
            receiver.read_to_end(&mut bytes).unwrap();
            assert!(bytes == pattern(BULK / 2).repeat(2));
        });
        verdict.wait(lp).unwrap();
    });
    assert!(SPLICE.with(Call::take_count) > 0);
}

#[test]
#[allow(unsafe_code, reason = "std cannot set signal dispositions")]
fn frozen_bytes_for_a_dead_peer_raise_no_sigpipe_and_are_counted_as_lost() {
    in_own_process(|| {
        // SAFETY: the default disposition runs none of our code.
        assert_ne!(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) }, libc::SIG_ERR);
        let lp = &mut real_loop();
        let (client, server) = std_ends(lp);
        drop(client);
        let verdict = closing(lp, server);
        server.write_shared(lp, freeze(&pattern(16 << 20)));
        let error = verdict.wait(lp).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BrokenPipe);
        assert!(unsent(error) > 8 << 20);
    });
}

#[test]
fn copied_shared_and_frozen_bytes_keep_their_order_on_any_stream() {
    in_own_process(|| {
        let bytes = Bytes::from(pattern(3 << 20));
        let frozen = freeze(&bytes);
        on_each_transport(|lp, ends| {
            let ((near, far), mut at) = (ends(lp), 0);
            for (round, length) in
                [5, 40_000, 2_000_000, 1, 70_000, 9, 2, 3, 50_000].into_iter().enumerate()
            {
                let range = at..at + length;
                at += length;
                match round % 3 {
                    0 => near.write(lp, &bytes[range]),
                    1 => near.write_shared(lp, bytes.slice(range)),
                    _ => near.write_shared(lp, frozen.slice(range)),
                }
            }
            assert_eq!(near.queued_bytes(lp), Some(at));
            near.close(lp);
            let received = reading(lp, far);
            finish(lp);
            received.assert_is(&bytes[..at]);
        });
    });
}

#[test]
fn frozen_bytes_outlast_their_buffer_in_the_sockets() {
    in_own_process(|| {
        let lp = &mut real_loop();
        let (mut client, server) = std_ends(lp);
        let mut expected = Vec::new();
        for round in 0..3 {
            server.write_shared(lp, freeze(&[round; 33_000]));
            settle(lp);
            assert_eq!(server.queued_bytes(lp), Some(0));
            expected.extend([round; 33_000]);
        }
        assert_eq!(SEND.with(Call::take_count), 0, "they were copied");
        let mut received = vec![9; expected.len()];
        client.read_exact(&mut received).unwrap();
        assert!(received == expected && freeze(b"").is_empty());
    });
}

#[test]
fn pipes_are_limited_and_none_outlives_the_streams_that_used_it() {
    in_own_process(|| {
        let (lp, bytes, before) = (&mut real_loop(), freeze(&pattern(BULK / 2)), open_pipes());
        let ends: Vec<_> = (0..20).map(|_| tcp_ends(lp)).collect();
        ends.iter().for_each(|(near, _)| near.write_shared(lp, bytes.clone()));
        settle(lp);
        assert_eq!(open_pipes(), before + 16);
        for &(near, far) in ends.iter().rev() {
            let received = reading(lp, far);
            run_until(lp, |_| received.len() == bytes.len());
            received.assert_is(&bytes);
            assert_eq!(near.queued_bytes(lp), Some(0));
        }
        assert_eq!(open_pipes(), before + 8);
        ends.iter().for_each(|(near, _)| near.close(lp));
        finish(lp);
        assert_eq!(open_pipes(), before);
    });
}

#[test]
fn shared_bytes_are_held_until_they_are_sent_and_no_longer() {
    let (lp, owner) = (&mut real_loop(), Arc::<[u8]>::from(pattern(BULK)));
    let (near, far) = tcp_ends(lp);
    near.write_shared(lp, Bytes::from_owner(Arc::clone(&owner)));
    settle(lp);
    assert_eq!(Arc::strong_count(&owner), 2, "it was copied");
    let received = reading(lp, far);
    run_until(lp, |_| received.len() == BULK);
    received.assert_is(&owner);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn an_owner_of_shared_bytes_that_panics_in_its_drop_costs_the_stream_nothing() {
    struct Bomb(Vec<u8>);

    impl AsRef<[u8]> for Bomb {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("the owner's drop");
        }
    }

    let lp = &mut real_loop();
    let (near, far) = tcp_ends(lp);
    near.write_shared(lp, Bytes::from_owner(Bomb(pattern(PLENTY))));
    near.close(lp);
    let received = reading(lp, far);
    finish(lp);
    received.assert_is(&pattern(PLENTY));
}

#[test]
fn a_callback_that_fails_loses_the_bytes_that_it_shared_and_not_earlier_ones() {
    let lp = &mut real_loop();
    let (reports, (client, server)) = (record_reports(lp), tcp_ends(lp));
    server.on_line(lp, 8, move |lp, line| {
        server.write_shared(lp, line.repeat(40_000));
        Ok(_ = line.parse::<u8>()?)
    });
    client.write(lp, "1\n2\nx\n");
    let (received, verdict) = (reading(lp, client), closing(lp, client));
    assert_eq!(verdict.wait(lp).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(received.text() == "1".repeat(40_000) + &"2".repeat(40_000));
    assert!(only(reports.take()).contains("invalid digit"));
}

#[test]
fn input_that_waits_in_several_queues_is_not_overwritten_by_later_reads() {
    let lp = &mut real_loop();
    let ((sender, source), viewers) = (tcp_ends(lp), [tcp_ends(lp), pair(lp)]);
    source.on_data(lp, move |lp, bytes| viewers.iter().for_each(|it| it.0.write(lp, bytes)));
    sender.write(lp, pattern(BULK));
    sender.close(lp);
    run_until(lp, |lp| source.is_closed(lp));
    let received = viewers.map(|(_, viewer)| reading(lp, viewer));
    run_until(lp, |_| received.iter().all(|it| it.len() == BULK));
    received.iter().for_each(|it| it.assert_is(&pattern(BULK)));
}
