//! The rate limiter and the shedder.

use phaseloop::resilience::{BreakerConfig, RateLimiterConfig};
use phaseloop::{Scope, State};

use crate::kit::{Act::*, Rig, describe, policy};
use crate::support::ms;

fn two_a_second(max_wait: u64) -> RateLimiterConfig {
    RateLimiterConfig::new(2, ms(1000)).max_wait(ms(max_wait))
}

#[test]
fn unlike_resilience4j_a_hopeless_request_fails_at_once() {
    for builder in [
        policy().rate_limiter(two_a_second(999)),
        policy().rate_limiter(two_a_second(5000)).deadline(ms(1000)),
    ] {
        let mut rig = Rig::new(builder);
        rig.warm_up(&[Succeed(0); 2]);
        rig.call(&[Succeed(0)]);
        assert_eq!(rig.finish(), ["RateLimited@0"]);
        assert_eq!(rig.figures().available_permits, Some(0));
    }
}

#[test]
fn attempts_that_never_start_give_their_permits_back() {
    let mut rig = Rig::new(policy().rate_limiter(two_a_second(5000)).bulkhead(1));
    rig.call(&[Succeed(10)]);
    rig.call(&[Succeed(0)]);
    assert_eq!(rig.finish(), ["BulkheadFull@0", "ok@10"]);
    let waiters: Vec<_> = (0..5).map(|_| rig.call(&[Succeed(0)])).collect();
    assert_eq!((rig.figures().available_permits, rig.figures().queued), (Some(-4), 4));
    waiters.into_iter().for_each(|waiter| waiter.cancel(&mut rig));
    assert_eq!(rig.figures().available_permits, Some(1));
    rig.assert_clean();
}

#[test]
fn a_cancelled_waiters_turn_goes_to_the_next_caller_and_overbooks_no_period() {
    let mut rig = Rig::new(policy().rate_limiter(two_a_second(5000)));
    let callers: Vec<_> = (0..6).map(|_| rig.call(&[Succeed(0)])).collect();
    callers[2].cancel(&mut rig);
    rig.call(&[Succeed(0)]);
    rig.finish();
    assert_eq!(rig.starts(), [0, 0, 1000, 1000, 2000, 2000]);
}

#[test]
fn a_permit_comes_back_even_when_a_later_one_has_been_used() {
    let mut rig = Rig::new(policy().rate_limiter(RateLimiterConfig::new(4, ms(1000))));
    let callers: Vec<_> = (0..4).map(|_| rig.call(&[Succeed(0)])).collect();
    callers[2].cancel(&mut rig);
    callers[1].cancel(&mut rig);
    assert_eq!(rig.finish(), ["ok@0", "ok@0"]);
    assert_eq!(rig.figures().available_permits, Some(2));
    rig.call_with(&[Succeed(0)], |call| call.permits(3));
    rig.call_with(&[Succeed(0)], |call| call.permits(2));
    assert_eq!(rig.finish(), ["RateLimited@0", "ok@0"]);
    assert_eq!(rig.figures().available_permits, Some(0));
}

#[test]
fn callers_that_give_up_waiting_do_not_starve_the_limiter() {
    let mut rig = Rig::new(policy().rate_limiter(two_a_second(5000)));
    for _ in 0..300 {
        let caller = rig.call(&[Succeed(0)]);
        rig.set_timeout(ms(1050), move |lp| caller.cancel(lp));
        rig.advance(100);
    }
    let starts = rig.starts();
    for second in 0..30 {
        let started = starts.iter().filter(|&start| start / 1000 == second).count();
        assert_eq!(started, 2, "in second {second} of {starts:?}");
    }
}

#[test]
fn no_mix_of_sizes_and_cancellations_overbooks_or_loses_permits() {
    for seed in 0..100 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(policy().rate_limiter(RateLimiterConfig::new(40, ms(1000))));
        let (mut booked, mut left) = (Vec::new(), 40);
        for _ in 0..200 {
            if rng.bool() && !booked.is_empty() {
                let (caller, permits): (Scope, u32) = booked.swap_remove(rng.usize(..booked.len()));
                caller.cancel(&mut rig);
                left += permits;
            } else {
                let (permits, admitted) = (rng.u32(1..8), rig.figures().in_flight);
                let caller = rig.call_with(&[Succeed(0)], |call| call.permits(permits));
                let is_admitted = rig.figures().in_flight > admitted;
                // Several permits may be free but scattered.
                assert!(is_admitted == (permits <= left) || (!is_admitted && permits > 1));
                if is_admitted {
                    booked.push((caller, permits));
                    left -= permits;
                }
            }
            assert_eq!(rig.figures().available_permits, Some(left.into()), "seed {seed}");
        }
    }
}

#[test]
fn calls_are_shed_while_the_loop_lags_and_admitted_once_it_has_caught_up() {
    let mut rig = Rig::new(policy().shedder(ms(40)).breaker(BreakerConfig::new()));
    let (guard, seen) = (rig.policy, State::new(&mut rig, Vec::new()));
    let call = move |lp: &mut phaseloop::Loop| {
        let call = guard.attempt(|lp, done| Succeed(0).perform(lp, done));
        call.start(lp, move |lp, result| lp[seen].push(describe(&result)));
    };
    for (at, stall) in [(10, 30), (100, 200)] {
        rig.set_timeout(ms(at), move |lp| {
            call(lp);
            lp.block_for(ms(stall));
            call(lp);
            lp.set_immediate(call);
        });
    }
    rig.set_timeout(ms(350), call);
    rig.finish();
    let count = |answer| rig[seen].iter().filter(|seen| *seen == answer).count();
    assert_eq!((count("ok"), count("Shed")), (5, 2), "{:?}", rig[seen]);
    assert_eq!((rig[seen][6].as_str(), rig.figures().total.rejections), ("ok", 2));
    assert_eq!(rig.figures().window.unwrap().failed, 0);
    rig.assert_clean();
}

#[test]
fn an_unused_shedder_stops_waking_the_loop() {
    let mut rig = Rig::new(policy().shedder(ms(40)));
    rig.warm_up(&[Succeed(0)]);
    rig.advance(2000);
    let turn = rig.turn();
    rig.advance(60_000);
    assert!(rig.turn() - turn <= 2, "{} turns", rig.turn() - turn);
}

#[test]
fn neither_a_stall_nor_a_bulkheads_queue_lets_more_start_than_a_period_has() {
    let rate = RateLimiterConfig::new(2, ms(100)).max_wait(ms(5000));
    for is_stalled in [true, false] {
        let queue = phaseloop::resilience::BulkheadConfig::new(if is_stalled { 99 } else { 1 });
        let mut rig =
            Rig::new(policy().rate_limiter(rate.clone()).bulkhead(queue.queue(99, ms(5000))));
        rig.call(&[Succeed(if is_stalled { 0 } else { 650 })]);
        (1..24).for_each(|_| _ = rig.call(&[Succeed(0)]));
        if is_stalled {
            rig.set_timeout(ms(50), |lp| lp.block_for(ms(600)));
        }
        assert!(rig.finish().iter().all(|answer| answer.starts_with("ok")));
        let starts = rig.starts();
        let most = starts.chunk_by(|a, b| a / 100 == b / 100).map(<[_]>::len).max();
        assert_eq!((starts.len(), most), (24, Some(2)), "{starts:?}");
        rig.assert_clean();
    }
}
