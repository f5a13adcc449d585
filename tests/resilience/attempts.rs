//! An attempt's scope, its `Done`, and the answer.

use std::panic::{self, AssertUnwindSafe};

use phaseloop::resilience::{BreakerConfig, RetryConfig};
use phaseloop::{Phase, Scope, State, Timer};

use crate::kit::{Act::*, FAIL, NONE, Rig, TestDone, describe, forgiving_loop, policy};
use crate::support::{Trace, ms, record_reports};

#[test]
fn neither_the_attempt_nor_the_answer_runs_inside_start_or_finish() {
    let mut rig = Rig::new(policy());
    let (caller, trace) = (Scope::new(&mut rig), Trace::default());
    let (during, after) = (trace.clone(), trace.clone());
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        assert_eq!(lp.scope().parent(lp), Some(caller));
        done.finish(lp, Ok("first"));
        done.finish(lp, Ok("second"));
        lp.next_tick(during.note("tick"));
    });
    caller.enter(&mut rig, |lp| {
        call.start(lp, move |lp, result| {
            assert_eq!((lp.scope(), lp.phase()), (caller, Some(Phase::Pending)));
            after.push(describe(&result));
            caller.end(lp);
        });
    });
    trace.push("started");
    rig.finish();
    assert_eq!(trace.take(), ["started", "tick", "first"]);
    rig.assert_clean();
}

#[test]
fn each_way_to_fail_is_told_apart_and_counts_against_the_dependency() {
    let builder = policy().timeout(ms(10)).breaker(BreakerConfig::new());
    let mut rig = Rig::on(forgiving_loop(), builder);
    for act in [FAIL, Panic, ReturnErr, DropDone, Hang] {
        rig.call(&[act]);
    }
    assert_eq!(rig.finish(), ["down@0", "Panicked@0", "Failed@0", "Abandoned@0", "TimedOut@10"]);
    assert_eq!(rig.figures().window.unwrap().failed, 5);
    rig.assert_clean();
}

#[test]
fn done_is_abandoned_only_when_its_last_clone_goes() {
    let mut rig = Rig::new(policy());
    let (began, answer) = (rig.now(), State::new(&mut rig, None));
    let call = rig.policy.attempt(|lp, done: TestDone| {
        let other = done.clone();
        lp.set_timeout(ms(5), move |_| drop(done));
        lp.set_timeout(ms(9), move |_| drop(other));
    });
    call.start(&mut rig, move |lp, result| lp[answer] = Some((describe(&result), lp.now())));
    rig.finish();
    assert_eq!(rig[answer], Some(("Abandoned".to_owned(), began + ms(9))));
}

#[test]
fn a_done_that_is_kept_has_no_say_in_later_calls() {
    let mut rig = Rig::new(policy());
    let kept = State::new(&mut rig, None);
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        done.finish(lp, Ok("first"));
        lp[kept] = Some(done);
    });
    call.start(&mut rig, |_, _| {});
    rig.finish();
    rig.call(&[Succeed(20)]);
    rig.advance(10);
    let old = rig[kept].take().unwrap();
    assert!(!old.is_waiting(&rig));
    old.finish(&mut rig, Ok("again"));
    drop(old);
    assert_eq!(rig.finish(), ["ok@20"]);
    rig.call(&[DropDone]);
    assert_eq!(rig.finish(), ["Abandoned@20"]);
}

#[test]
fn a_call_outlives_the_end_of_its_caller_but_not_a_cancellation() {
    let mut rig = Rig::new(policy().breaker(BreakerConfig::new()));
    let (ended, cancelled) = (rig.call(&[Succeed(20)]), rig.call(&[Fail(20, "unheard")]));
    rig.advance(10);
    assert!(!ended.is_open(&rig));
    cancelled.cancel(&mut rig);
    assert_eq!(rig.finish(), ["ok@20"]);
    assert_eq!((rig.figures().window.unwrap().calls, rig.figures().total.cancelled), (1, 1));
    rig.assert_clean();
}

#[test]
fn a_call_from_a_cancelled_scope_takes_nothing() {
    let mut rig = Rig::new(policy().bulkhead(1));
    let caller = Scope::new(&mut rig);
    caller.cancel(&mut rig);
    rig.call_in(caller, &[Succeed(0)], |call| call);
    assert_eq!(rig.finish(), NONE);
    assert!(rig.starts().is_empty());
    rig.assert_clean();
}

#[test]
fn finishing_closes_the_attempts_handles_but_those_kept_for_the_answer() {
    let mut rig = Rig::new(policy().retry(RetryConfig::new(2)));
    let timers = State::new(&mut rig, Vec::new());
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        let [plain, kept] = [(); 2].map(|()| Timer::new(lp, |_, _| {}));
        done.finish(lp, if lp[timers].is_empty() { Err("again") } else { Ok("ok") });
        done.keep(lp, kept);
        lp[timers].extend([plain, kept]);
    });
    call.start(&mut rig, |_, result| assert!(result.is_ok()));
    rig.finish();
    let owners: Vec<_> = rig[timers].iter().map(|timer| timer.scope(&rig)).collect();
    assert_eq!(owners, [None, None, None, Some(rig.root_scope())]);
}

#[test]
fn a_failure_after_the_result_goes_to_the_error_hook() {
    let mut rig = Rig::new(policy().bulkhead(1));
    let (reports, answer) = (record_reports(&mut rig), State::new(&mut rig, String::new()));
    let call = rig.policy.attempt(|lp, done: TestDone| {
        done.finish(lp, Ok("ok"));
        Err("afterthought".into())
    });
    call.start(&mut rig, move |lp, result| lp[answer] = describe(&result));
    rig.finish();
    assert_eq!(rig[answer], "ok");
    assert!(matches!(&reports.take()[..], [only] if only.contains("afterthought")));
    rig.assert_clean();
}

#[test]
fn a_panic_in_a_predicate_or_fallback_is_the_answer_and_leaves_the_counts_right() {
    let builder = policy().retry(RetryConfig::new(3)).breaker(BreakerConfig::new()).bulkhead(5);
    let mut rig = Rig::on(forgiving_loop(), builder);
    rig.call_with(&[FAIL], |call| call.retry_if(|_| panic!("retry_if")));
    rig.call_with(&[FAIL], |call| call.retry_after(|_| panic!("retry_after")));
    rig.call_with(&[FAIL], |call| call.ignore_if(|_| panic!("ignore_if")));
    rig.call_with(&[FAIL], |call| call.trip_if(|_| panic!("trip_if")));
    rig.call_with(&[FAIL], |call| call.at_most_once().fallback(|_, _| panic!("fallback")));
    assert_eq!(rig.finish(), ["Panicked@0"; 5]);
    assert_eq!((rig.figures().total.failures, rig.figures().window.unwrap().failed), (5, 5));
    rig.assert_clean();
}

#[test]
fn a_loop_that_propagates_panics_lets_those_of_attempts_and_predicates_out() {
    for act in [Panic, FAIL] {
        let mut rig = Rig::new(policy().bulkhead(1));
        rig.call_with(&[act], |call| call.retry_if(|_| panic!("predicate")));
        assert!(panic::catch_unwind(AssertUnwindSafe(|| rig.run())).is_err());
        assert_eq!(rig.finish(), ["Panicked@0"]);
        rig.assert_clean();
    }
}

#[test]
fn a_drain_waits_for_a_call_that_is_backing_off() {
    let mut rig = Rig::new(policy().retry(RetryConfig::new(2)));
    rig.call_with(&[FAIL, Succeed(5)], |call| call.retry_after(|_| Some(ms(100))));
    rig.advance(1);
    rig.root_scope().drain(&mut rig, ms(1000));
    assert_eq!(rig.finish(), ["ok@105"]);
}

#[test]
fn an_attempt_whose_scope_is_ended_by_hand_may_still_finish() {
    let mut rig = Rig::new(policy().timeout(ms(50)));
    let (held, answer) = (State::new(&mut rig, None), State::new(&mut rig, String::new()));
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        lp[held] = Some(done);
        lp.scope().end(lp);
    });
    call.start(&mut rig, move |lp, result| lp[answer] = describe(&result));
    rig.advance(10);
    rig[held].take().unwrap().finish(&mut rig, Ok("ok"));
    rig.finish();
    assert_eq!(rig[answer], "ok");
    rig.assert_clean();
}
