//! The send queue. Loopback always has room, so the refusals are put into `send`.

#[path = "../streams/os/intercept.rs"]
#[allow(dead_code, reason = "only `send` is needed here")]
mod intercept;

use std::net::SocketAddr;

use phaseloop::{ErrorKind, Loop, Scope, UdpBindOptions, UdpSocket};

use crate::kit::*;
use crate::udp::{bound, errors_of, plain, receive};

/// A sender whose next calls fail with `errors`, its address, and its peer. It does have
/// room, so the first `EAGAIN` is followed by an event, and it takes two to make it wait.
fn congested(
    lp: &mut Loop,
    options: UdpBindOptions,
    errors: &'static [i32],
) -> (UdpSocket, SocketAddr, UdpSocket) {
    let ((sender, at), (peer, peer_at)) = (bound(lp, options), plain(lp));
    sender.connect(lp, peer_at).unwrap();
    intercept::SEND.with(|send| send.fail_with(errors));
    (sender, at, peer)
}

#[test]
fn queued_datagrams_leave_in_order_at_the_next_event_and_past_a_bad_one() {
    let (lp, oversized) = (&mut virtual_loop(), Slot::new());
    let (sender, at, peer) = congested(lp, UdpBindOptions::new(), &[libc::EAGAIN; 2]);
    let numbers: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    sender.send(lp, &numbers[0]);
    sender.send_then(lp, noise(70_000), oversized.callback());
    numbers[1..].iter().for_each(|number| sender.send(lp, number));
    turns(lp, 3);
    assert_eq!((sender.queued_datagrams(lp), lp.next_timeout()), (Some(101), None));
    assert_eq!(sender.connect(lp, at).unwrap_err().kind(), ErrorKind::Busy);
    // Any event tells that the socket is writable.
    peer.send_to(lp, "", at);
    assert_eq!(receive(lp, peer, 100), numbers);
    assert_eq!(oversized.kind(), ErrorKind::TooLarge);
}

#[test]
fn a_buffer_shortage_is_retried_by_the_clock_and_holds_the_loop() {
    let (lp, sent) = (&mut virtual_loop(), Slot::new());
    let (sender, _, peer) = congested(lp, UdpBindOptions::new(), &[libc::ENOBUFS; 3]);
    let began = lp.now();
    sender.unref(lp);
    sender.send_then(lp, "late", sent.callback());
    lp.run().unwrap();
    sent.take().unwrap();
    assert_eq!(lp.now() - began, ms(30));
    assert_eq!(receive(lp, peer, 1), ["late"]);
}

#[test]
fn the_queue_is_bounded_even_for_empty_datagrams_and_a_close_gives_up_in_time() {
    let (lp, queued) = (&mut virtual_loop(), Slot::new());
    let (sender, ..) = congested(lp, UdpBindOptions::new().send_queue(128), &[libc::EAGAIN; 4000]);
    let errors = errors_of(lp, sender);
    sender.send_then(lp, "", queued.callback());
    sender.send(lp, "");
    let refused = ask(lp, |lp, reply| sender.send_then(lp, "", reply));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::WriteQueueFull);
    let began = lp.now();
    sender.close(lp);
    lp.run().unwrap();
    assert_eq!([queued.kind(), errors.take().kind()], [ErrorKind::TimedOut; 2]);
    assert_eq!(lp.now() - began, secs(30));
}

#[test]
fn a_close_or_a_drain_sends_the_datagrams_that_wait_for_room() {
    for drains in [false, true] {
        let lp = &mut virtual_loop();
        let (sender, _, peer) = congested(lp, UdpBindOptions::new(), &[libc::ENOBUFS; 5]);
        let (scope, numbers) = (Scope::new(lp), Vec::from_iter((0..100).map(|it| it.to_string())));
        sender.move_to(lp, scope);
        numbers.iter().for_each(|number| sender.send(lp, number));
        if drains {
            scope.drain(lp, secs(5))
        } else {
            sender.close(lp)
        }
        lp.run().unwrap();
        assert!(sender.is_closed(lp));
        assert_eq!(receive(lp, peer, 100), numbers);
    }
}

#[test]
fn a_stopped_scope_calls_nothing_and_the_loss_is_reported_once() {
    for (is_cancelled, report) in [(true, "cancelled"), (false, "timed out")] {
        let lp = &mut virtual_loop();
        let (sender, ..) = congested(lp, UdpBindOptions::new(), &[libc::EAGAIN; 2]);
        let (scope, reports) = (Scope::with_timeout(lp, secs(1)), record_reports(lp));
        let errors = errors_of(lp, sender);
        sender.move_to(lp, scope);
        sender.send(lp, "lost");
        if is_cancelled {
            scope.cancel(lp);
        }
        lp.run().unwrap();
        let reports = reports.take();
        assert!(reports.len() == 1 && reports[0].contains(report), "{reports:?}");
        assert!(!errors.is_set());
    }
}
