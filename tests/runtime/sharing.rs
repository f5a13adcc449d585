//! What clients share: the shared scope, a loop's own values, and values that are lent.

use std::io::Write;

use phaseloop::{Callback, Loop, Scope, State, Stream};

use crate::helpers::*;

#[test]
fn what_is_shared_outlives_the_scope_and_the_deadline_that_it_was_made_under() {
    let lp = &mut forgiving_loop();
    let maker = Scope::with_timeout(lp, secs(1));
    let make = |lp: &mut Loop| {
        let count = State::new(lp, 7);
        lp.set_timeout(secs(2), move |lp| log(format!("{} {:?}", lp[count], lp.deadline())));
    };
    maker.enter(lp, |lp| lp.shared(make));
    finish(lp, &["report TimedOut", "7 None"]);
}

#[test]
fn a_bad_byte_costs_a_shared_connection_and_nothing_else() {
    let lp = &mut forgiving_loop();
    let [(bad, mut bad_peer), (good, mut good_peer)] = [(); 2].map(|()| lp.shared(stream_and_peer));
    for stream in [bad, good] {
        stream.on_line(lp, 8, |_, line| line.parse::<u8>().map(log).or(fail("a bad byte")));
    }
    bad_peer.write_all(b"x\n1\n").unwrap();
    settle(lp);
    assert!(bad.is_closed(lp));
    good_peer.write_all(b"2\n").unwrap();
    drop(good_peer);
    finish(lp, &["report a bad byte", "2"]);
}

#[test]
fn a_failed_write_callback_costs_its_shared_connection() {
    let lp = &mut forgiving_loop();
    let (stream, _peer) = lp.shared(stream_and_peer);
    lp.shared(|lp| stream.write_then(lp, "x", |_, _| fail("no luck")));
    finish(lp, &["report no luck"]);
}

#[test]
fn nobody_can_stop_the_shared_scope() {
    let lp = &mut virtual_loop();
    lp.shared(|lp| {
        lp.set_timeout(secs(2), |_| log("still here"));
        let shared = lp.scope();
        shared.set_deadline(lp, lp.now());
        shared.drain(lp, secs(1));
        shared.end(lp);
        shared.cancel(lp);
    });
    finish(lp, &["still here"]);
}

#[test]
fn a_drain_of_the_root_closes_what_is_shared_and_keeps_its_state() {
    let lp = &mut virtual_loop();
    let count = lp.shared(|lp| State::new(lp, 1));
    lp.shared(|lp| lp.set_interval(secs(1), |_, _| log("beat")));
    let (near, far) = lp.shared(Stream::pair).unwrap();
    far.on_data(lp, |_, _| {});
    near.on_close(lp, |lp, result| log_at(lp, &format!("{result:?}")));
    lp.root_scope().drain(lp, secs(5));
    finish(lp, &["Ok(())@0ns"]);
    lp.shared(|lp| lp.set_timeout(secs(1), move |lp| log(lp[count])));
    finish(lp, &["1"]);
}

#[test]
fn each_loop_makes_its_one_value_of_a_type_once() {
    struct Count(u32);
    for lp in &mut [virtual_loop(), virtual_loop()] {
        for expected in [1, 2] {
            let count = lp.local(|_| Count(0));
            count.0 += 1;
            assert_eq!(count.0, expected);
        }
    }
}

#[test]
fn a_lent_value_comes_back_if_the_borrower_is_cancelled_in_the_same_turn() {
    type Lend = fn(&mut Loop, Callback<u8>, Scope);
    fn lend(lp: &mut Loop, waiter: Callback<u8>) {
        waiter.call_or_else(lp, 7, |_, value| log(format!("back {value}")));
    }
    let cases: [(Lend, &str); 3] = [
        (|lp, waiter, _| lend(lp, waiter), "got 7"),
        (|lp, waiter, borrower| (lend(lp, waiter), borrower.cancel(lp)).0, "back 7"),
        (|lp, waiter, borrower| (borrower.cancel(lp), lend(lp, waiter)).0, "back 7"),
    ];
    for (case, expected) in cases {
        let lp = &mut virtual_loop();
        let borrower = Scope::new(lp);
        let wait = |lp: &mut Loop| Callback::new(lp, |_, value| log(format!("got {value}")));
        let waiter = borrower.enter(lp, wait).unwrap();
        lp.set_immediate(move |lp| case(lp, waiter, borrower));
        lp.set_timeout(secs(1), move |lp| borrower.end(lp));
        finish(lp, &[expected]);
    }
}

#[test]
fn a_value_that_was_lent_to_a_join_comes_back_if_the_join_is_given_up() {
    let lp = &mut virtual_loop();
    let mut parts = Callback::join(lp, 2, |_, _| log("joined"));
    parts.remove(0).call_or_else(lp, 7, |lp, value| log_at(lp, &format!("back {value}")));
    lp.set_timeout(secs(1), move |_| drop(parts));
    finish(lp, &["back 7@1s"]);
}
