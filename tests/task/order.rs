//! When a future is polled.

use std::future::poll_fn;
use std::task::Poll;

use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;
use phaseloop::State;

use crate::support::{Trace, assert_nothing_left, ms, virtual_loop};

#[test]
fn the_first_poll_is_a_microtask_and_with_lets_nothing_in_between() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    lp.queue_microtask(trace.note("before"));
    let (first, second) = (trace.note("first"), trace.note("second"));
    lp.spawn(async move |task| {
        task.with(first).await;
        task.with(second).await;
    });
    lp.queue_microtask(trace.note("after"));
    lp.next_tick(trace.note("tick"));
    trace.push("script");
    lp.run().unwrap();
    assert_eq!(trace.take(), ["script", "tick", "before", "first", "second", "after"]);
    assert_nothing_left(lp);
}

#[test]
fn a_wake_from_a_callback_is_served_before_the_next_callback() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (sender, receiver) = oneshot::channel();
    let log = trace.clone();
    lp.spawn(async move |_| log.push(receiver.await.unwrap()));
    lp.set_timeout(ms(5), move |_| sender.send("woken").unwrap());
    lp.set_timeout(ms(5), trace.note("next timer"));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["woken", "next timer"]);
}

#[test]
fn a_future_woken_during_its_own_poll_waits_for_the_next_turn() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let log = trace.clone();
    // From an early phase, where a poll phase is still to come in the same turn.
    phaseloop::Idle::start(lp, move |lp, idle| {
        idle.close(lp);
        let log = log.clone();
        lp.spawn(async move |task| {
            for _ in 0..3 {
                log.push(task.with(|lp| lp.turn()).await);
                let mut has_yielded = false;
                poll_fn(|context| {
                    if std::mem::replace(&mut has_yielded, true) {
                        return Poll::Ready(());
                    }
                    context.waker().wake_by_ref();
                    Poll::Pending
                })
                .await;
            }
        });
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["1", "2", "3"]);
    assert_nothing_left(lp);
}

#[test]
fn a_future_that_only_uses_the_loop_yields_at_its_share_and_goes_on() {
    let lp = &mut virtual_loop();
    let turns = State::new(lp, std::collections::BTreeSet::new());
    lp.spawn(async move |task| {
        for _ in 0..2500 {
            let turn = task.with(|lp| lp.turn()).await;
            task.with(|lp| lp[turns].insert(turn)).await;
        }
    });
    lp.run().unwrap();
    assert_eq!(lp[turns].len(), 5);
}

#[test]
fn futures_that_wake_each_other_leave_room_for_other_callbacks() {
    const ROUNDS: u32 = 10_000;
    let lp = &mut virtual_loop();
    let rounds = State::new(lp, 0);
    let ((ping, mut pings), (pong, mut pongs)) = (mpsc::unbounded(), mpsc::unbounded());
    lp.spawn(async move |task| {
        for _ in 0..ROUNDS {
            ping.unbounded_send(()).unwrap();
            pongs.next().await.unwrap();
            task.with(move |lp| lp[rounds] += 1).await;
        }
    });
    lp.spawn(async move |_| {
        while pings.next().await.is_some() {
            pong.unbounded_send(()).unwrap();
        }
    });
    lp.set_immediate(move |lp| assert!((1..ROUNDS).contains(&lp[rounds])));
    lp.run().unwrap();
    assert_eq!(lp[rounds], ROUNDS);
}
