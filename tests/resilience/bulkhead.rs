//! Slots, the queue, and the limit.

use std::sync::mpsc;

use phaseloop::resilience::{BulkheadConfig, Snapshot};
use phaseloop::work::{Job, Pool};
use phaseloop::{Loop, State};

use crate::kit::{Act::*, NONE, Rig, TestDone, describe, policy};
use crate::support::{PATIENCE, ms, real_loop, spin_until};

fn queued(limit: usize, length: usize, max_wait: u64) -> Rig {
    Rig::new(policy().bulkhead(BulkheadConfig::new(limit).queue(length, ms(max_wait))))
}

fn bulkhead(rig: &Rig) -> Snapshot {
    rig.policy.bulkhead(rig).unwrap().snapshot(rig).unwrap()
}

/// Finds the free slots by taking them.
fn free_slots(rig: &mut Rig) -> usize {
    rig.starts();
    let callers: Vec<_> = (0..10).map(|_| rig.call(&[Hang])).collect();
    rig.advance(0);
    callers.into_iter().for_each(|caller| caller.cancel(rig));
    rig.starts().len()
}

#[test]
fn the_queue_is_bounded_and_first_come_first_served() {
    let mut rig = queued(1, 2, 1000);
    for name in ["a", "b", "c", "d"] {
        rig.call(&[Fail(10, name)]);
    }
    assert_eq!((bulkhead(&rig).in_flight, bulkhead(&rig).queued), (1, 2));
    assert_eq!((rig.figures().in_flight, rig.figures().queued), (1, 2));
    assert_eq!(rig.advance(10), ["BulkheadFull@0", "a@10"]);
    rig.call(&[Fail(10, "e")]);
    assert_eq!(rig.finish(), ["b@20", "c@30", "e@40"]);
    rig.assert_clean();
}

#[test]
fn waiters_that_time_out_take_no_slot_with_them() {
    let mut rig = queued(2, 50, 20);
    for _ in 0..52 {
        rig.call(&[Succeed(100)]);
    }
    assert_eq!(rig.advance(99), ["BulkheadFull@20"; 50]);
    assert_eq!(rig.finish(), ["ok@100"; 2]);
    assert_eq!(free_slots(&mut rig), 2);
    rig.assert_clean();
}

#[test]
fn a_slot_that_comes_as_the_wait_ends_is_used() {
    let mut rig = queued(1, 1, 20);
    rig.call(&[Succeed(20)]);
    rig.call(&[Succeed(5)]);
    assert_eq!(rig.finish(), ["ok@20", "ok@25"]);
    assert_eq!(free_slots(&mut rig), 1);
}

#[test]
fn a_call_cancelled_at_any_stage_returns_its_slot_exactly_once() {
    for stage in ["admitted", "queued", "given a slot", "running", "just finished"] {
        let mut rig = queued(1, 20, 1000);
        let is_second = matches!(stage, "queued" | "given a slot");
        let blocker = is_second.then(|| rig.call(&[Hang]));
        let held = State::new(&mut rig, None);
        let call = rig.policy.attempt(move |lp, done: TestDone| lp[held] = Some(done));
        let caller = phaseloop::Scope::new(&mut rig);
        caller.enter(&mut rig, |lp| call.start(lp, |_, _| panic!("it was cancelled")));
        if stage != "admitted" {
            rig.advance(1);
        }
        match stage {
            "given a slot" => blocker.unwrap().cancel(&mut rig),
            "just finished" => rig[held].take().unwrap().finish(&mut rig, Ok("ok")),
            _ => {}
        }
        caller.cancel(&mut rig);
        blocker.into_iter().for_each(|blocker| blocker.cancel(&mut rig));
        assert_eq!(bulkhead(&rig).in_flight, 0, "{stage}");
        assert_eq!(free_slots(&mut rig), 1, "{stage}");
        rig.assert_clean();
    }
}

#[test]
fn the_slot_of_an_attempt_that_timed_out_is_free_by_the_time_its_caller_hears() {
    let mut rig = Rig::new(policy().timeout(ms(10)).bulkhead(1));
    let (guard, second) = (rig.policy, State::new(&mut rig, String::new()));
    let hang_with_work = |lp: &mut Loop, done| {
        phaseloop::Stream::pair(lp).unwrap();
        Hang.perform(lp, done);
    };
    guard.attempt(hang_with_work).start(&mut rig, move |lp, _| {
        let again = guard.attempt(|lp, done| Succeed(0).perform(lp, done));
        again.start(lp, move |lp, result| lp[second] = describe(&result));
    });
    rig.finish();
    assert_eq!(rig[second], "ok");
}

#[test]
fn resizing_admits_waiters_and_stops_nothing() {
    let mut rig = queued(1, 9, 1000);
    let handle = rig.policy.bulkhead(&rig).unwrap();
    for _ in 0..5 {
        rig.call(&[Succeed(10)]);
    }
    rig.advance(2);
    handle.resize(&mut rig, 3);
    assert_eq!(rig.advance(2), NONE);
    handle.resize(&mut rig, 1);
    assert_eq!(rig.finish(), ["ok@10", "ok@12", "ok@12", "ok@22", "ok@32"]);
    rig.assert_clean();
}

#[test]
fn an_adaptive_limit_follows_latency_within_its_range() {
    let mut rig = Rig::new(policy().bulkhead(BulkheadConfig::new(8).adaptive(2..=12, ms(50))));
    let mut limits_after = |waves: usize, calls: usize, latency: u64| -> Vec<usize> {
        let wave = |_| {
            for _ in 0..calls {
                rig.call(&[Succeed(latency)]);
            }
            rig.finish();
            rig.figures().concurrency_limit.unwrap()
        };
        (0..waves).map(wave).collect()
    };
    assert_eq!(limits_after(30, 1, 10).last(), Some(&8), "a limit that is not used does not grow");
    assert_eq!(limits_after(5, 20, 80), [6, 4, 3, 2, 2], "one cut a wave");
    let recovery = limits_after(30, 20, 10);
    assert!(recovery.is_sorted() && recovery[0] <= 3 && recovery[29] == 12, "{recovery:?}");
}

#[test]
fn a_pool_job_that_outlasts_its_timeout_holds_the_slot_until_it_ends() {
    let mut rig = Rig::new(policy().timeout(ms(10)).bulkhead(1));
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let (answer, mut ends) = (State::new(&mut rig, String::new()), Some((began, released)));
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        let (began, released) = ends.take().unwrap();
        let work = move |_: &_| {
            began.send(()).unwrap();
            released.recv_timeout(PATIENCE)
        };
        Pool::general(lp).run(lp, work, move |lp, _| done.finish(lp, Ok("unheard")));
        has_begun.recv_timeout(PATIENCE).unwrap();
    });
    call.start(&mut rig, move |lp, result| lp[answer] = describe(&result));
    rig.advance(20);
    rig.call(&[Succeed(0)]);
    assert_eq!(rig.advance(0), ["BulkheadFull@20"]);
    assert_eq!(rig[answer], "TimedOut");

    release.send(()).unwrap();
    // An abandoned job need not hold the loop, so turn it until the thread has reported.
    let began = std::time::Instant::now();
    while bulkhead(&rig).in_flight > 0 {
        assert!(began.elapsed() < PATIENCE, "the slot never came back");
        std::thread::yield_now();
        rig.advance(0);
    }
    rig.call(&[Succeed(0)]);
    assert_eq!(rig.finish(), ["ok@20"]);
}

#[test]
fn a_job_that_its_attempt_has_given_up_holds_the_slot_until_it_returns() {
    let ways: [fn(&mut Loop, Job, TestDone); 3] = [
        |lp, job, _| job.set_timeout(lp, ms(20)),
        |lp, job, done| {
            job.cancel(lp);
            done.finish(lp, Err("given up"));
        },
        |lp, job, done| {
            done.finish(lp, Err("given up"));
            job.cancel(lp);
        },
    ];
    for (give_up, is_nested) in ways.map(|it| (it, false)).into_iter().chain([(ways[0], true)]) {
        let mut rig = Rig::on(real_loop(), policy().bulkhead(1));
        let ((release, released), (begin, begun)) = (mpsc::channel::<()>(), mpsc::channel());
        let mut ends = Some((begin, released));
        let operation = move |lp: &mut Loop, done: TestDone| {
            let ((begin, released), answer) = (ends.take().unwrap(), done.clone());
            let work = move |_: &_| (begin.send(()), released.recv_timeout(PATIENCE));
            let job = lp.offload(work, move |lp, _| answer.finish(lp, Err("given up")));
            begun.recv_timeout(PATIENCE).unwrap();
            give_up(lp, job, done);
        };
        let call = if is_nested {
            let mut inner = Some(policy().build(&mut rig).unwrap().attempt(operation));
            rig.policy.attempt(move |lp, done: TestDone| {
                inner.take().unwrap().start(lp, move |lp, _| done.finish(lp, Err("inner")));
            })
        } else {
            rig.policy.attempt(operation)
        };
        let is_answered = State::new(&mut rig, false);
        call.start(&mut rig, move |lp, _| lp[is_answered] = true);
        spin_until(&mut rig, |lp| lp[is_answered]);
        assert_eq!(bulkhead(&rig).in_flight, 1);
        release.send(()).unwrap();
        rig.finish();
        assert_eq!(bulkhead(&rig).in_flight, 0);
    }
}
