//! State, immediates, stale handles, locations, and dropping the loop.

use std::time::Duration;

use phaseloop::{
    Callback, Channel, Check, Direction, ErrorKind, FdWatcher, Idle, Loop, Prepare, RunMode, Scope,
    State, Stream, Timer,
};

use crate::helpers::*;

#[test]
fn state_is_shared_lent_and_taken() {
    let lp = &mut virtual_loop();
    let hits = State::new(lp, 1);
    lp.set_immediate(move |lp| lp[hits] += 1);
    lp.set_immediate(move |lp| *hits.get_mut(lp).unwrap() *= 10);
    lp.run().unwrap();
    hits.with(lp, |lp, value| {
        assert_eq!((hits.get(lp).copied(), hits.take(lp)), (None, None));
        *value += 1;
    });
    assert_eq!((hits.take(lp), hits.take(lp)), (Some(21), None));
    assert!(panic_message(|| lp[hits]).contains("is gone"));
    assert!(panic_message(|| hits.with(lp, |_, _| {})).contains("is gone"));
}

#[test]
fn with_puts_the_value_back_on_unwinding() {
    let lp = &mut virtual_loop();
    let hits = State::new(lp, 1);
    let message = panic_message(|| {
        hits.with(lp, |lp, value| {
            *value = 2;
            lp[hits] = 3;
        })
    });
    assert!(message.contains("inside its own `with`"), "{message}");
    assert_eq!(lp[hits], 2);
}

#[test]
fn state_closed_inside_with_does_not_land_in_its_slots_heir() {
    let lp = &mut virtual_loop();
    let state = State::new(lp, LogsDrop("old"));
    let heir = state.with(lp, |lp, _| {
        state.close(lp);
        assert_log(&[]);
        State::new(lp, LogsDrop("new"))
    });
    assert_log(&["old"]);
    assert_eq!(lp[heir].0, "new");
}

#[test]
fn stale_and_foreign_handles_reach_nothing() {
    fn make(lp: &mut Loop) -> (Timer, State<u8>, Idle, Scope, phaseloop::Immediate) {
        let timer = lp.set_interval(ms(1), |_, _| {});
        let (state, idle) = (State::new(lp, 7), Idle::start(lp, |_, _| {}));
        (timer, state, idle, Scope::new(lp), lp.set_immediate(|_| {}))
    }
    let lp = &mut virtual_loop();
    let stale = make(lp);
    stale.1.close(lp);
    lp.root_scope().cancel(lp);
    finish(lp, &[]);
    let live = make(lp);
    let due = live.0.deadline(lp);
    for (timer, state, idle, scope, immediate) in [stale, make(&mut virtual_loop())] {
        timer.start(lp, ms(9));
        timer.unref(lp);
        timer.move_to(lp, live.3);
        live.0.move_to(lp, scope);
        timer.close(lp);
        idle.stop(lp);
        immediate.close(lp);
        scope.drain(lp, ms(1));
        scope.cancel(lp);
        assert_eq!((timer.deadline(lp), timer.scope(lp), state.take(lp)), (None, None, None));
        assert_eq!((scope.enter(lp, |_| ()), scope.parent(lp)), (None, None));
        assert!(!(timer.is_active(lp) || immediate.is_active(lp) || scope.is_open(lp)));
    }
    assert_eq!((live.0.deadline(lp), live.0.scope(lp)), (due, Some(lp.root_scope())));
    assert_eq!((lp[live.1], lp.handles().filter(|handle| handle.keeps_alive).count()), (7, 2));
    assert!(live.2.is_active(lp) && live.3.is_open(lp) && live.4.is_active(lp));
}

#[test]
fn an_operation_on_a_foreign_handle_is_answered_with_closed() {
    let (lp, other) = (&mut virtual_loop(), &mut virtual_loop());
    let (foreign, _) = Stream::pair(other).unwrap();
    let (own, _) = Stream::pair(lp).unwrap();
    foreign.write_then(lp, "x", |_, result| log(result.unwrap_err().kind() == ErrorKind::Closed));
    foreign.close_then(lp, |_| log("closed"));
    lp.run().unwrap();
    assert_log(&["true", "closed"]);
    assert!(!own.is_closed(lp) && !foreign.is_closed(other));
}

#[test]
fn closing_is_idempotent_and_every_close_callback_runs_once() {
    let lp = &mut virtual_loop();
    let timer = lp.set_interval(ms(1), |_, _| log("tick"));
    timer.close_then(lp, |_| log("first"));
    timer.close(lp);
    timer.start(lp, Duration::ZERO);
    timer.close_then(lp, move |lp| timer.close_then(lp, |_| log("gone already")));
    finish(lp, &["first", "gone already"]);
}

#[test]
fn an_immediate_can_be_withdrawn_and_one_queued_by_another_waits_a_turn() {
    let lp = &mut virtual_loop();
    let last = State::new(lp, None::<phaseloop::Immediate>);
    let first = lp.set_immediate(move |lp| {
        lp[last].unwrap().close_then(lp, |_| log("withdrawn"));
        lp.set_immediate(|lp| log(lp.turn()));
    });
    lp[last] = Some(lp.set_immediate(|_| log("last")));
    assert!(first.is_active(lp));
    finish(lp, &["withdrawn", "2"]);
    assert!(!first.is_active(lp));
}

#[test]
fn an_unreferenced_immediate_runs_only_if_a_check_phase_comes() {
    let lp = &mut virtual_loop();
    let immediate = lp.set_immediate(|lp| log_at(lp, "immediate"));
    immediate.unref(lp);
    assert!(!lp.is_alive());
    immediate.reref(lp);
    assert!(lp.is_alive());
    immediate.unref(lp);
    lp.set_timeout(ms(5), |_| {});
    finish(lp, &["immediate@5ms"]);
}

#[test]
fn an_unreferenced_immediate_does_not_hold_up_its_scopes_exit() {
    let lp = &mut virtual_loop();
    scope(lp, "scope", |lp| lp.set_immediate(|_| log("ran")).unref(lp)).end(lp);
    finish(lp, &["ran", "scope Ended"]);
}

#[test]
fn a_scopes_end_does_not_make_unreferenced_immediates_hold_the_loop_for_ever() {
    fn chain(lp: &mut Loop) {
        lp.set_immediate(chain).unref(lp);
    }
    let lp = &mut virtual_loop();
    chain(lp);
    scope(lp, "scope", |lp| lp.next_tick(|_| {})).end(lp);
    assert!(!lp.run_with(RunMode::NoWait).unwrap());
    assert_log(&["scope Ended"]);
}

#[test]
fn dropping_the_loop_drops_callbacks_and_runs_none() {
    fn callback() -> impl FnOnce(&mut Loop) {
        let held = LogsDrop("dropped");
        move |_| log(format!("ran, not {}", { held }.0))
    }
    let mut lp = virtual_loop();
    lp.set_timeout(Duration::ZERO, callback());
    lp.set_immediate(callback());
    lp.next_tick(callback());
    Timer::new(&mut lp, |_, _| {}).close_then(&mut lp, callback());
    lp.root_scope().on_shutdown(&mut lp, callback());
    scope(&mut lp, "scope", |lp| _ = State::new(lp, LogsDrop("dropped"))).cancel(&mut lp);
    let call = callback();
    let outlives = Callback::new(&mut lp, |lp, ()| call(lp));
    drop(lp);
    assert_log(&["dropped"; 7]);
    assert!(!outlives.is_waiting(&virtual_loop()));
}

#[test]
fn handles_name_the_line_that_made_them() {
    macro_rules! made {
        ($lp:ident, $make:expr) => {{
            let $lp = &mut virtual_loop();
            let _kept = $make;
            let places: Vec<_> =
                $lp.handles().map(|h| (h.location.file(), h.location.line())).collect();
            assert_eq!(places, [(file!(), line!())]);
        }};
    }
    made!(lp, lp.set_timeout(ms(1), |_| {}));
    made!(lp, lp.set_interval(ms(1), |_, _| {}));
    made!(lp, Timer::new(lp, |_, _| {}));
    made!(lp, Idle::start(lp, |_, _| {}));
    made!(lp, Prepare::start(lp, |_, _| {}));
    made!(lp, Check::start(lp, |_, _| {}));
    made!(lp, State::new(lp, 0));
    made!(lp, Callback::new(lp, |_, ()| {}));
    made!(lp, Callback::<()>::join(lp, 1, |_, _| {}));
    made!(lp, Callback::race(lp, 1, |_, ()| {}));
    made!(lp, Channel::open(lp, 1, |_, ()| {}));
    made!(lp, lp.remote());
    made!(lp, FdWatcher::start(lp, socket_with(b"").0, Direction::Read, |_, _, _| {}));
}

#[test]
fn failures_name_the_users_line() {
    macro_rules! blamed {
        ($lp:ident, $start:expr) => {{
            let $lp = &mut forgiving_loop();
            $lp.on_error(|_, f| log(format!("{}:{}", f.location().file(), f.location().line())));
            Scope::new($lp).enter($lp, |$lp| _ = $start);
            $lp.run_for(ms(2)).unwrap();
            assert_log(&[&format!("{}:{}", file!(), line!())]);
        }};
    }
    blamed!(lp, lp.next_tick(|_| panic!()));
    blamed!(lp, lp.queue_microtask(|_| panic!()));
    blamed!(lp, lp.set_immediate(|_| panic!()));
    blamed!(lp, lp.set_interval(ms(1), |_, _| panic!()));
    blamed!(lp, Idle::start(lp, |_, _| panic!()));
    blamed!(lp, Callback::new(lp, |_, ()| panic!()).call(lp, ()));
    blamed!(lp, State::new(lp, 0).close_then(lp, |_| panic!()));
    blamed!(lp, lp.detached(|lp| lp.scope().on_exit(lp, |_, _| panic!())));
    blamed!(lp, Scope::with_timeout(lp, ms(1)));
    blamed!(lp, lp.set_immediate(|_| "x".parse::<u8>().map(drop).or_else(|error| Err(error)?)));
    let lp = &mut forgiving_loop();
    lp.on_error(|_, failure| log(failure.location().line()));
    let remote = Scope::new(lp).enter(lp, |lp| lp.remote()).unwrap();
    let (_, line) = (remote.post(|_| panic!()), line!());
    finish(lp, &[&line.to_string()]);
}
