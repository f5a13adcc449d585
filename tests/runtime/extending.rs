//! What a library author builds on: handle types, guarded runs, drop tokens and reports.

use phaseloop::extend::{Closing, Custom, HandleKind, Role};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Error, ErrorKind, Exit, Loop, Phase, Scope, Stream, handle_verbs, inspect};

use crate::support::{
    Slot, Trace, assert_nothing_left, record_reports, secs, settle, virtual_loop,
};

#[derive(Clone, Copy, Debug)]
struct Lease(Custom<Trace>);

handle_verbs!(Lease, 0);

fn note(lp: &Loop, lease: Custom<Trace>, what: impl ToString) {
    lease.get(lp).unwrap().push(what);
}

const fn lease(role: Role) -> HandleKind<Trace> {
    HandleKind::new("lease")
        .role(role)
        .on_close(|lp, it, closing| note(lp, it, format!("{closing:?}")))
        .on_alarm(|lp, it| note(lp, it, format!("alarm in {}", lp.phase().unwrap())))
        .on_shutdown(|lp, it| note(lp, it, "shutdown"))
        .describe(|_, details| details.name = Some("printer".into()))
}

static PLAIN: HandleKind<Trace> = lease(Role::Plain);
static OPERATION: HandleKind<Trace> = lease(Role::Operation);
static SERVICE: HandleKind<Trace> = lease(Role::Service);

#[test]
fn an_active_handle_is_named_keeps_the_loop_alive_and_hears_its_alarm() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (lease, line) = (PLAIN.open(lp, trace.clone()), line!());
    lease.set_alarm(lp, lp.now() + secs(5));
    assert!(!lp.is_alive());
    lease.set_active(lp, true);
    let why = inspect::why_running(lp).to_string();
    assert!(
        why.contains(&format!("lease at {}:{line}", file!())) && why.contains("printer"),
        "{why}"
    );
    lp.set_timeout(secs(6), move |lp| lease.close(lp));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["alarm in timers", "Graceful"]);
    assert_nothing_left(lp);
}

#[test]
fn each_role_meets_each_stop_as_documented() {
    type Stop = fn(Scope, &mut Loop);
    let stops: [Stop; 3] = [Scope::finish, Scope::end, Scope::cancel];
    for (kind, fates) in [
        (&PLAIN, ["Graceful", "Graceful", "Aborted"]),
        (&OPERATION, ["", "", "Aborted"]),
        (&SERVICE, ["", "Graceful", "Aborted"]),
    ] {
        for (stop, fate) in stops.into_iter().zip(fates) {
            let (lp, trace) = (&mut virtual_loop(), Trace::default());
            let scope = Scope::new(lp);
            let lease = scope.enter(lp, |lp| kind.open(lp, trace.clone())).unwrap();
            stop(scope, lp);
            assert_eq!(trace.take().concat(), fate);
            lease.take(lp);
            lp.run().unwrap();
            assert!(trace.take().is_empty(), "`take` calls no hook");
            assert_nothing_left(lp);
        }
    }
}

#[test]
fn a_drain_tells_an_operation_and_waits_for_it() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (lease, began) = (OPERATION.open(lp, trace.clone()), lp.now());
    lp.set_timeout(secs(2), move |lp| lease.close(lp));
    lp.root_scope().drain(lp, secs(9));
    lp.run().unwrap();
    assert_eq!((trace.take().join(" "), lp.now() - began), ("shutdown Graceful".into(), secs(2)));
}

#[test]
fn a_handle_that_lingers_holds_its_close_callback_until_it_is_taken_or_aborted() {
    static FLUSHING: HandleKind<Trace> = lease(Role::Plain).on_close(|lp, it, closing| {
        note(lp, it, format!("{closing:?}"));
        it.linger(lp);
    });
    for (is_cancelled, last) in [(false, &["closed"][..]), (true, &["Aborted", "closed"])] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let scope = Scope::new(lp);
        let lease = scope.enter(lp, |lp| FLUSHING.open(lp, trace.clone())).unwrap();
        lease.close_then(lp, trace.note("closed"));
        settle(lp);
        assert_eq!(trace.take(), ["Graceful"]);
        if is_cancelled {
            scope.cancel(lp)
        } else {
            drop(lease.take(lp))
        }
        settle(lp);
        assert_eq!(trace.take(), last);
    }
}

#[test]
fn a_guarded_call_can_keep_one() {
    let (lp, trace, kept) = (&mut virtual_loop(), Trace::default(), Slot::new());
    let shared = trace.clone();
    let call = Policy::builder("lease").build(lp).unwrap().attempt(move |lp, done: Done<_, ()>| {
        let [lease, _spare] = [(); 2].map(|()| Lease(PLAIN.open(lp, shared.clone())));
        done.keep(lp, lease);
        done.finish(lp, Ok(lease));
        lease
    });
    call.start(lp, kept.callback());
    lp.run().unwrap();
    assert_eq!(kept.take().unwrap().scope(lp), Some(lp.root_scope()));
    assert_eq!(trace.take(), ["Graceful"]);
}

#[test]
fn a_token_aborts_its_handle_after_the_callback_unless_it_is_disarmed() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let [dropped, mut answered] = [(); 2].map(|()| PLAIN.open(lp, trace.clone()).drop_token(lp));
    let after = trace.note("dropped");
    lp.set_immediate(move |lp| {
        answered.disarm();
        drop((dropped, answered));
        after(lp);
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["dropped", "Aborted"]);
}

#[test]
fn a_ready_hook_runs_each_turn_and_microtasks_drain_between_its_calls() {
    static PUMP: HandleKind<Trace> = HandleKind::<Trace>::new("pump").on_ready(|lp, pump| {
        assert_eq!((lp.phase(), Some(lp.scope())), (Some(Phase::Poll), pump.scope(lp)));
        let trace = pump.get(lp).unwrap().clone();
        for _ in 0..2 {
            trace.push(lp.turn());
            assert!(pump.call(lp, |lp| lp.queue_microtask(trace.note("microtask"))));
            assert_eq!(Some(lp.scope()), pump.scope(lp));
        }
        pump.set_active(lp, lp.turn() < 2);
    });
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let pump = Scope::new(lp).enter(lp, |lp| PUMP.open(lp, trace.clone())).unwrap();
    pump.set_active(lp, true);
    pump.set_ready(lp, true);
    lp.run().unwrap();
    assert_eq!(trace.take().join(" "), "1 microtask 1 microtask 2 microtask 2 microtask");
}

#[test]
fn a_panic_in_a_hook_costs_the_handles_scope() {
    static BUGGY: HandleKind<()> = HandleKind::new("buggy")
        .on_alarm(|_, _| panic!("in the alarm"))
        .on_close(|lp, it, closing| {
            it.linger(lp);
            assert_eq!(closing, Closing::Graceful, "in the close");
        });
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let (reports, scope, exit) = (record_reports(lp), Scope::new(lp), Slot::new());
    scope.enter(lp, |lp| BUGGY.open(lp, ()).set_alarm(lp, lp.now()));
    scope.on_exit(lp, exit.callback());
    settle(lp);
    let reports = reports.take();
    assert!(
        matches!(&reports[..], [a, b] if a.contains("in the alarm") && b.contains("in the close"))
    );
    assert_eq!(exit.take(), Exit::Failed);
    assert_nothing_left(lp);
}

#[test]
fn a_panic_in_a_guarded_run_costs_one_request_and_not_the_connection() {
    static OWED: HandleKind<Stream> = HandleKind::<Stream>::new("reply").on_close(|lp, it, _| {
        it.get(lp).copied().unwrap().write(lp, "error\n");
    });
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let (reports, trace) = (record_reports(lp), Trace::default());
    let (client, conn) = Stream::pair(lp).unwrap();
    conn.on_line(lp, 80, move |lp, line| {
        let request = Scope::new(lp);
        let has_succeeded = request.run(lp, |lp| {
            let reply = OWED.open(lp, conn);
            lp.set_timeout(secs(1), move |lp| conn.write(lp, "later\n"));
            assert_ne!(line, "panic");
            conn.write(lp, format!("{}\n", line.parse::<u8>()?));
            reply.take(lp);
            request.finish(lp);
            Ok(())
        });
        assert_eq!(has_succeeded, line.len() == 1);
    });
    let heard = trace.clone();
    client.on_line(lp, 80, move |_, line| heard.push(line));
    client.write(lp, "1\npanic\nmany\n2\n");
    lp.run_for(secs(2)).unwrap();
    assert_eq!(trace.take(), ["1", "error", "error", "2", "later", "later"]);
    assert_eq!((reports.take().len(), lp.scope_count()), (2, 0));
}

#[test]
fn a_scope_that_was_cancelled_runs_nothing() {
    let lp = &mut virtual_loop();
    let scope = Scope::new(lp);
    scope.cancel(lp);
    assert!(!scope.run(lp, |_| panic!("cancelled")));
    lp.run().unwrap();
    assert!(!scope.run(lp, |_| panic!("exited")));
}

#[test]
fn a_report_names_its_line_and_fails_nothing() {
    let lp = &mut virtual_loop();
    let (reports, trace) = (record_reports(lp), Trace::default());
    let (error, after) =
        (Error::new(ErrorKind::Busy, "renew", "lease").detail(7), trace.note("on"));
    let line = line!() + 2;
    lp.set_immediate(move |lp| {
        lp.report(error);
        lp.set_immediate(after)
    });
    lp.run().unwrap();
    assert_eq!(reports.take(), [format!("renew lease: busy (7), at {}:{line}:12", file!())]);
    assert_eq!(trace.take(), ["on"]);
}

#[test]
fn a_root_that_was_finished_is_as_new_in_the_next_run() {
    fn tick(lp: &mut Loop, left: u32) {
        (left > 0).then(|| lp.set_timeout(secs(1), move |lp| tick(lp, left - 1)));
    }
    let lp = &mut virtual_loop();
    lp.root_scope().finish(lp);
    lp.run().unwrap();
    let began = lp.now();
    tick(lp, 200);
    lp.run().unwrap();
    assert_eq!(lp.now() - began, secs(200));
}

#[test]
fn a_service_may_start_work_or_linger_as_its_scope_exits() {
    static GOODBYE: HandleKind<Trace> = lease(Role::Service).on_close(|lp, it, _| {
        lp.set_immediate(it.get(lp).unwrap().note("goodbye"));
        Scope::new(lp);
    });
    static SLOW: HandleKind<Trace> = lease(Role::Service)
        .on_close(|lp, it, _| {
            it.linger(lp);
            it.set_active(lp, true);
            it.set_alarm(lp, lp.now() + secs(5));
        })
        .on_alarm(|lp, it| it.take(lp).unwrap().push("goodbye"));
    for kind in [&GOODBYE, &SLOW] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let scope = Scope::new(lp);
        scope.enter(lp, |lp| kind.open(lp, trace.clone()));
        scope.finish(lp);
        lp.run().unwrap();
        assert_eq!(trace.take(), ["goodbye"]);
        assert!(lp.turn() < 10);
        assert_nothing_left(lp);
    }
}

#[test]
fn a_close_hook_that_cancels_its_scope_is_not_called_inside_itself() {
    static RASH: HandleKind<Trace> = lease(Role::Operation).on_close(|lp, it, closing| {
        it.linger(lp);
        lp.scope().cancel(lp);
        note(lp, it, format!("{closing:?}"));
    });
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let open = |lp: &mut Loop| Scope::new(lp).enter(lp, |lp| RASH.open(lp, trace.clone())).unwrap();
    drop(open(lp).drop_token(lp));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["Aborted"]);
    open(lp).close(lp);
    lp.run().unwrap();
    assert_eq!(trace.take(), ["Graceful", "Aborted"]);
    assert_nothing_left(lp);
}
