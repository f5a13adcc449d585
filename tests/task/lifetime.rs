//! A future's scope.

use std::future::pending;

use phaseloop::{Exit, Loop, Scope, Timer};

use crate::support::{Trace, assert_nothing_left, ms, record_reports, virtual_loop};

struct NoteDrop(Trace);

impl Drop for NoteDrop {
    fn drop(&mut self) {
        self.0.push("dropped");
    }
}

fn note_exit(lp: &mut Loop, scope: Scope, trace: &Trace) {
    let trace = trace.clone();
    scope.on_exit(lp, move |_, exit| trace.push(format!("{exit:?}")));
}

#[test]
fn however_its_parent_stops_the_future_is_dropped() {
    type Stop = fn(Scope, &mut Loop);
    let time_out: Stop = |scope, lp| scope.set_deadline(lp, lp.now());
    let ways =
        [(Scope::cancel as Stop, "Cancelled"), (Scope::end, "Ended"), (time_out, "TimedOut")];
    for (stop, exit) in ways {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        record_reports(lp);
        let (parent, guard) = (Scope::new(lp), NoteDrop(trace.clone()));
        let spawn = |lp: &mut Loop| {
            lp.spawn(async move |task| {
                task.sleep(ms(100)).await;
                guard.0.push("went on");
                drop(guard);
            })
        };
        let future = parent.enter(lp, spawn).unwrap();
        note_exit(lp, future, &trace);
        lp.set_timeout(ms(10), move |lp| stop(parent, lp));
        lp.run().unwrap();
        assert_eq!(trace.take(), ["dropped", exit]);
        assert_nothing_left(lp);
    }
}

#[test]
fn finishing_closes_what_the_future_made() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let beat = trace.note("beat");
    let future = lp.spawn(async move |task| {
        let _: Timer = task.with(|lp| lp.set_interval(ms(10), move |lp, _| beat(lp))).await;
        task.sleep(ms(25)).await;
    });
    note_exit(lp, future, &trace);
    lp.run_for(ms(100)).unwrap();
    assert_eq!(trace.take(), ["beat", "beat", "Ended"]);
    assert_nothing_left(lp);
}

#[test]
fn a_future_can_cancel_itself_or_be_cancelled_before_its_first_poll() {
    let lp = &mut virtual_loop();
    lp.spawn(async |task| {
        task.with(|lp| lp.scope().cancel(lp)).await;
        panic!("it went on")
    });
    lp.spawn(async |_| panic!("it began")).cancel(lp);
    lp.run().unwrap();
    assert_nothing_left(lp);
}

#[test]
fn a_panic_or_an_error_costs_only_that_future() {
    let (lp, trace) = (&mut Loop::builder().virtual_clock(true).build().unwrap(), Trace::default());
    let reports = record_reports(lp);
    let (line, panics) = (line!(), lp.spawn(async |_| panic!("boom")));
    let errs = lp.spawn(async |_| Err("no luck".into()));
    let survives = lp.spawn(async |task| task.sleep(ms(1)).await);
    [panics, errs, survives].into_iter().for_each(|scope| note_exit(lp, scope, &trace));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["Failed", "Failed", "Ended"]);
    let reports = reports.take();
    assert!(reports[0].contains(&format!("boom, at {}:{line}:", file!())), "{reports:?}");
    assert!(reports[1].contains("no luck"), "{reports:?}");
    assert_nothing_left(lp);
}

#[test]
#[should_panic(expected = "inside a future")]
fn a_strict_loop_lets_an_assertion_out() {
    let lp = &mut virtual_loop();
    lp.spawn(async |_| panic!("inside a future"));
    lp.run().unwrap();
}

#[test]
fn a_drain_waits_for_futures_until_the_grace_is_over() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let quick = lp.spawn(async |task| task.sleep(ms(10)).await);
    let endless = lp.spawn(async |_| pending::<()>().await);
    note_exit(lp, quick, &trace);
    endless.on_exit(lp, |_, exit| assert_eq!(exit, Exit::Cancelled));
    let start = lp.now();
    let reports = crate::support::record_reports(lp);
    lp.root_scope().drain(lp, ms(50));
    lp.run().unwrap();
    assert!(reports.take().concat().contains("1 × future"));
    assert_eq!((trace.take(), lp.now() - start), (vec!["Ended".to_owned()], ms(50)));
}

#[test]
fn dropping_the_loop_drops_its_futures() {
    let (mut lp, trace) = (virtual_loop(), Trace::default());
    let guard = NoteDrop(trace.clone());
    lp.spawn(async move |task| {
        task.sleep(ms(100)).await;
        drop(guard);
    });
    lp.run_for(ms(1)).unwrap();
    assert!(trace.take().is_empty());
    drop(lp);
    assert_eq!(trace.take(), ["dropped"]);
}
