//! Timeouts, deadlines and their inheritance.

use phaseloop::resilience::{BreakerConfig, BulkheadConfig, Jitter, Policy, RetryConfig};
use phaseloop::{Exit, Scope, State};

use crate::kit::{Act::*, FAIL, NONE, Rig, TestDone, describe, policy};
use crate::support::{Trace, ms, record_reports};

#[test]
fn a_timeout_cancels_the_attempts_scope() {
    let mut rig = Rig::new(policy().timeout(ms(50)));
    let (trace, began) = (Trace::default(), rig.now());
    let (inner, outer) = (trace.clone(), trace.clone());
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        assert_eq!(lp.deadline(), Some(began + ms(50)));
        lp.set_timeout(ms(51), inner.note("late"));
        let inner = inner.clone();
        lp.scope().on_exit(lp, move |lp, exit| {
            assert_eq!((exit, done.is_waiting(lp)), (Exit::TimedOut, false));
            done.finish(lp, Ok("too late"));
            inner.push("exit");
        });
    });
    call.start(&mut rig, move |_, result| outer.push(describe(&result)));
    rig.advance(100);
    assert_eq!(trace.take(), ["TimedOut", "exit"]);
    rig.assert_clean();
}

#[test]
fn the_deadline_includes_queueing_and_the_timeout_does_not() {
    let queue = BulkheadConfig::new(1).queue(5, ms(1000));
    let builder = policy().timeout(ms(50)).deadline(ms(100)).breaker(BreakerConfig::new());
    let mut rig = Rig::new(builder.bulkhead(queue));
    for _ in 0..4 {
        rig.call(&[Succeed(40)]);
    }
    assert_eq!(rig.finish(), ["ok@40", "ok@80", "TimedOut@100", "TimedOut@100"]);
    assert_eq!(rig.starts(), [0, 40, 80]);
    let window = rig.figures().window.unwrap();
    assert_eq!((window.calls, window.failed), (3, 1), "only the one that was running counts");
    rig.assert_clean();
}

#[test]
fn the_deadline_cuts_the_last_retry_short() {
    let retry = RetryConfig::new(9).backoff(ms(10), ms(10)).jitter(Jitter::None);
    let mut rig = Rig::new(policy().timeout(ms(40)).deadline(ms(120)).retry(retry));
    rig.call(&[Hang]);
    assert_eq!(rig.finish(), ["TimedOut@120"]);
    assert_eq!(rig.starts(), [0, 50, 100]);
    rig.assert_clean();
}

#[test]
fn an_inherited_deadline_keeps_the_loop_alive_and_records_nothing() {
    let mut rig = Rig::new(policy().breaker(BreakerConfig::new()).bulkhead(1));
    let (reports, began) = (record_reports(&mut rig), rig.now());
    let caller = Scope::with_timeout(&mut rig, ms(70));
    rig.call_in(caller, &[Hang], |call| call);
    assert_eq!(rig.finish(), NONE);
    assert_eq!((rig.now() - began, reports.take().len()), (ms(70), 1));
    assert_eq!(rig.figures().window.unwrap().calls, 0);
    rig.assert_clean();
}

#[test]
fn a_call_with_nothing_to_wait_for_does_not_hold_the_loop() {
    let mut rig = Rig::new(policy());
    rig.call(&[Hang]);
    assert_eq!(rig.finish(), NONE);
    assert_eq!(rig.figures().in_flight, 1);
}

#[test]
fn a_nested_call_inherits_the_earlier_deadline() {
    for (inner_timeout, answer, inner_failures) in
        [(30, "inner failed", 1), (50, "TimedOut", 1), (500, "TimedOut", 0)]
    {
        let mut rig = Rig::new(policy().timeout(ms(50)));
        let inner = Policy::builder("inner").timeout(ms(inner_timeout));
        let inner = inner.breaker(BreakerConfig::new()).build(&mut rig).unwrap();
        let (began, seen) = (rig.now(), State::new(&mut rig, Vec::new()));
        let call = rig.policy.attempt(move |lp, outer: TestDone| {
            let call = inner.attempt(move |lp, done| {
                assert_eq!(lp.deadline(), Some(began + ms(inner_timeout.min(50))));
                Hang.perform(lp, done);
            });
            call.start(lp, move |lp, _| outer.finish(lp, Err("inner failed")));
        });
        call.start(&mut rig, move |lp, result| lp[seen].push(describe(&result)));
        rig.finish();
        assert_eq!(rig[seen], [answer]);
        assert_eq!(inner.snapshot(&rig).unwrap().window.unwrap().failed, inner_failures);
        inner.close(&mut rig);
        rig.assert_clean();
    }
}

#[test]
fn a_nested_call_left_behind_still_ends_at_the_deadline() {
    let mut rig = Rig::new(policy().timeout(ms(50)));
    let inner = Policy::builder("inner").bulkhead(1).build(&mut rig).unwrap();
    let call = rig.policy.attempt(move |lp, done: TestDone| {
        inner.attempt(|lp, done| Hang.perform(lp, done)).start(lp, |_, _| panic!("cancelled"));
        done.finish(lp, Ok("ok"));
    });
    call.start(&mut rig, |_, result| assert!(result.is_ok()));
    rig.advance(49);
    assert_eq!(inner.snapshot(&rig).unwrap().in_flight, 1);
    rig.finish();
    inner.close(&mut rig);
    rig.assert_clean();
}

#[test]
fn a_call_whose_deadline_has_passed_never_starts() {
    let mut rig = Rig::new(policy().deadline(ms(10)).breaker(BreakerConfig::new()));
    record_reports(&mut rig);
    rig.call(&[FAIL]);
    let caller = Scope::with_timeout(&mut rig, ms(15));
    rig.block_for(ms(20));
    rig.call_in(caller, &[FAIL], |call| call);
    assert_eq!(rig.finish(), ["TimedOut@20", "TimedOut@20"]);
    assert!(rig.starts().is_empty());
    assert_eq!(rig.figures().window.unwrap().calls, 0);
}
