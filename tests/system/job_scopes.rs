//! The scope rules, for jobs and for the file calls and lookups that are made of them.

use phaseloop::work::{Pool, PoolConfig};
use phaseloop::{Exit, Loop, Scope, fs};

use crate::kit::*;

/// A scope with a job that is running, and that must not be answered.
fn running_in(lp: &mut Loop, scope: Scope, pool: Pool) -> Gate {
    let (gate, work) = Gate::new();
    scope.enter(lp, |lp| pool.run(lp, work, |_, _| panic!("it was answered")));
    gate.await_start();
    gate
}

/// Queues a job, a file call and a lookup in `scope`, behind gates.
fn queue_one_of_each(lp: &mut Loop, scope: Scope, trace: &Trace) -> [Gate; 3] {
    let gates = [Pool::general(lp), Pool::for_files(lp), Pool::for_names(lp)].map(|pool| {
        pool.configure(lp, PoolConfig::new().threads(1)).unwrap();
        occupy(lp, pool)
    });
    let [job, file, name] = [(); 3].map(|()| {
        let trace = trace.clone();
        move |lp: &mut Loop, is_ok: bool| trace.push(is_ok && lp.scope() == scope)
    });
    scope.enter(lp, |lp| {
        lp.offload(|_| (), move |lp, result| job(lp, result.is_ok()));
        fs::metadata(lp, "/", move |lp, result| file(lp, result.is_ok()));
        lp.lookup("localhost", move |lp, result| name(lp, result.is_ok()));
    });
    gates
}

#[test]
fn operations_outlast_the_end_of_their_scope_and_are_answered_in_it() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let scope = Scope::new(lp);
    let (gates, exit) = (queue_one_of_each(lp, scope, &trace), exit_of(lp, scope));
    scope.end(lp);
    turns(lp, 3);
    assert!(!exit.is_set());
    drop(gates);
    assert_eq!(exit.wait(lp), Exit::Ended);
    assert_eq!(trace.take(), ["true"; 3]);
}

#[test]
fn queued_operations_are_dropped_by_a_cancellation_or_a_deadline() {
    for expected in [Exit::Cancelled, Exit::TimedOut] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        record_reports(lp);
        let scope = Scope::with_timeout(lp, secs(1));
        let (gates, exit) = (queue_one_of_each(lp, scope, &trace), exit_of(lp, scope));
        if expected == Exit::Cancelled {
            scope.cancel(lp);
        }
        lp.run_for(secs(1)).unwrap();
        assert_eq!(exit.take(), expected);
        drop(gates);
        finish(lp);
        assert!(trace.take().is_empty());
        assert_nothing_left(lp);
    }
}

#[test]
fn a_drain_waits_for_operations() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let scope = Scope::new(lp);
    let (gates, exit) = (queue_one_of_each(lp, scope, &trace), exit_of(lp, scope));
    scope.drain(lp, secs(5));
    lp.run_for(secs(4)).unwrap();
    drop(gates);
    assert_eq!(exit.wait(lp), Exit::Ended);
    assert_eq!(trace.take(), ["true"; 3]);
}

#[test]
fn a_cancelled_scope_starts_no_file_call() {
    let (lp, folder) = (&mut real_loop(), tempfile::tempdir().unwrap());
    let (scope, path) = (Scope::new(lp), folder.path().join("never"));
    scope.enter(lp, |lp| {
        scope.cancel(lp);
        fs::write(lp, &path, "x", |_, _| panic!("it was answered"));
    });
    finish(lp);
    assert_eq!((path.exists(), Pool::for_files(lp).threads(lp)), (false, Some(0)));
    assert_nothing_left(lp);
}

#[test]
fn a_running_job_finishes_unheard_and_its_scope_waits_for_that() {
    let (lp, (gate, work)) = (&mut virtual_loop(), Gate::new());
    let (scope, (saw, seen)) = (Scope::new(lp), std::sync::mpsc::channel());
    let work = move |cancellation: &_| saw.send(work(cancellation));
    scope.enter(lp, |lp| lp.offload(work, |_, _| panic!("it was answered")));
    gate.await_start();
    let (exit, began) = (exit_of(lp, scope), lp.now());
    scope.cancel(lp);
    lp.run().unwrap();
    assert_eq!((exit.is_set(), lp.now() - began), (false, secs(1)));
    drop(gate);
    assert!(seen.recv_timeout(PATIENCE).unwrap());
    assert_eq!(exit.wait(lp), Exit::Cancelled);
    assert_nothing_left(lp);
}

#[test]
fn a_scopes_deadline_replaces_the_thread_at_once() {
    let lp = &mut virtual_loop();
    record_reports(lp);
    let (pool, scope) = (one_thread(lp), Scope::with_timeout(lp, secs(2)));
    let _gate = running_in(lp, scope, pool);
    lp.run_for(secs(2)).unwrap();
    assert_eq!(ask(lp, |lp, reply| pool.run(lp, |_| 7, reply)).unwrap(), 7);
}

#[test]
fn a_stuck_job_holds_a_shutdown_for_no_longer_than_the_grace() {
    // When the job's own scope is cancelled: long before, just before, or never.
    for cancel_after in [secs(0), ms(4500), secs(9)] {
        let lp = &mut virtual_loop();
        let (root, scope, pool) = (lp.root_scope(), Scope::new(lp), Pool::general(lp));
        let (_gate, exit, began) = (running_in(lp, scope, pool), exit_of(lp, root), lp.now());
        lp.set_timeout(cancel_after, move |lp| scope.cancel(lp));
        let reports = record_reports(lp);
        root.drain(lp, secs(5));
        lp.run().unwrap();
        assert_eq!(exit.take(), Exit::Cancelled);
        assert!(reports.take().concat().contains("1 × job"));
        assert_eq!(lp.now() - began, if cancel_after == ms(4500) { ms(5500) } else { secs(5) });
        assert!(root.is_open(lp));
        assert_nothing_left(lp);
    }
}
