//! `run_for` on a virtual clock, when something keeps the poll from waiting.

use std::future::poll_fn;
use std::task::Poll;

use phaseloop::{Idle, Loop, Stream};

use crate::helpers::*;

fn immediates(lp: &mut Loop) {
    lp.set_immediate(immediates);
}

fn microtasks(lp: &mut Loop) {
    lp.queue_microtask(microtasks);
}

fn zero_timeouts(lp: &mut Loop) {
    lp.set_timeout(ms(0), zero_timeouts);
}

fn idle(lp: &mut Loop) {
    Idle::start(lp, |_, _| {});
}

fn zero_interval(lp: &mut Loop) {
    lp.set_interval(ms(0), |_, _| {});
}

fn waking_future(lp: &mut Loop) {
    lp.spawn(async |_| poll_fn(|cx| (cx.waker().wake_by_ref(), Poll::<()>::Pending).1).await);
}

fn ping_pong(lp: &mut Loop) {
    let (near, far) = Stream::pair(lp).unwrap();
    for end in [near, far] {
        end.on_data(lp, move |lp, bytes| end.write(lp, bytes));
    }
    near.write(lp, "x");
}

#[test]
fn the_run_ends_on_time_and_timers_fire_on_time() {
    let causes =
        [idle, immediates, microtasks, zero_timeouts, zero_interval, waking_future, ping_pong];
    for keep_busy in causes {
        let mut lp = Loop::builder().virtual_clock(true).microtask_budget(1000).build().unwrap();
        lp.on_error(|_, _| {});
        keep_busy(&mut lp);
        for due in [3, 10, 11] {
            lp.set_timeout(ms(due), |lp| log_at(lp, "timer"));
        }
        lp.run_for(ms(10)).unwrap();
        log_at(&lp, "end");
        assert_log(&["timer@3ms", "timer@10ms", "end@10ms"]);
    }
}

#[test]
fn a_long_exchange_takes_no_time() {
    let (lp, mut left) = (&mut virtual_loop(), 20_000);
    let (near, far) = Stream::pair(lp).unwrap();
    far.on_data(lp, move |lp, bytes| far.write(lp, bytes));
    near.on_data(lp, move |lp, bytes| {
        left -= 1;
        if left == 0 { log_at(lp, "done") } else { near.write(lp, bytes) }
    });
    near.write(lp, "x");
    lp.run_for(secs(60)).unwrap();
    assert_log(&["done@0ns"]);
}

#[test]
fn a_busy_spell_that_ends_takes_no_time() {
    let (lp, mut left) = (&mut virtual_loop(), 5000);
    Idle::start(lp, move |lp, idle| {
        left -= 1;
        if left == 0 {
            log_at(lp, "done");
            idle.close(lp);
        }
    });
    lp.run_for(ms(10)).unwrap();
    assert_log(&["done@0ns"]);
}
