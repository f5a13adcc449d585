//! The order of a turn, what keeps the loop alive, and the ways to run it.

use std::io::Write;
use std::time::Duration;

use phaseloop::{
    Callback, Check, ErrorKind, Idle, Loop, Prepare, RunMode, Scope, State, Stream, Timer,
};

use crate::helpers::*;

fn log_phase(lp: &mut Loop) {
    log(format!("{} {}", lp.turn(), lp.phase().unwrap()));
}

#[test]
fn a_turn_goes_through_the_phases_in_order() {
    let lp = &mut virtual_loop();
    let (stream, mut peer) = stream_and_peer(lp);
    peer.write_all(b"x").unwrap();
    stream.on_data(lp, move |lp, _| {
        log_phase(lp);
        Callback::new(lp, |lp, ()| log_phase(lp)).call(lp, ());
    });
    Check::start(lp, |lp, check| {
        log_phase(lp);
        check.close_then(lp, log_phase);
        lp.set_timeout(Duration::ZERO, log_phase);
        lp.stop();
    });
    Prepare::start(lp, |lp, _| log_phase(lp));
    Idle::start(lp, |lp, _| log_phase(lp));
    Callback::new(lp, |lp, ()| log_phase(lp)).call(lp, ());
    lp.set_timeout(Duration::ZERO, log_phase);
    lp.run().unwrap();
    let turn = "0 timers,1 pending,1 idle,1 prepare,1 poll,1 pending,1 check,1 close,1 timers";
    assert_eq!(take_log().join(","), turn);
    assert_eq!(lp.phase(), None);
}

#[test]
fn ticks_then_microtasks_drain_after_each_callback() {
    let lp = &mut virtual_loop();
    lp.set_immediate(|lp| {
        lp.queue_microtask(|lp| lp.next_tick(|_| log("late tick")));
        lp.queue_microtask(|_| log("microtask"));
        lp.next_tick(|_| log("tick"));
    });
    lp.set_immediate(|_| log("next"));
    finish(lp, &["tick", "microtask", "late tick", "next"]);
}

#[test]
fn an_empty_loop_returns_at_once() {
    let lp = &mut real_loop();
    State::new(lp, 0);
    Timer::new(lp, |_, _| log("stopped timer"));
    // A deadline is one of the loop's own handles.
    Scope::with_timeout(lp, PATIENCE);
    for mode in [RunMode::Default, RunMode::Once, RunMode::NoWait] {
        assert!(!lp.run_with(mode).unwrap());
    }
    assert_eq!(lp.turn(), 0);
    assert_log(&[]);
}

#[test]
fn each_kind_of_work_keeps_the_loop_alive() {
    let starts: [fn(&mut Loop); 6] = [
        |lp| _ = lp.set_timeout(ms(1), |_| log("ran")),
        |lp| _ = lp.set_immediate(|_| log("ran")),
        |lp| lp.next_tick(|_| log("ran")),
        |lp| Callback::new(lp, |_, ()| log("ran")).call(lp, ()),
        |lp| {
            let timer = Timer::new(lp, |_, _| {});
            timer.unref(lp);
            timer.close_then(lp, |_| log("ran"));
        },
        |lp| {
            let (ours, theirs) = Stream::pair(lp).unwrap();
            ours.unref(lp);
            ours.write_then(lp, "x", move |lp, _| {
                log("ran");
                ours.close(lp);
                theirs.close(lp);
            });
        },
    ];
    for start in starts {
        let lp = &mut virtual_loop();
        start(lp);
        assert!(lp.is_alive());
        // None of them may call back from inside the call that started it.
        assert_log(&[]);
        finish(lp, &["ran"]);
    }
}

#[test]
fn unreferencing_the_last_handle_in_prepare_keeps_the_poll_from_waiting() {
    let lp = &mut virtual_loop();
    let timeout = lp.set_timeout(ms(5), |lp| log_at(lp, "timeout"));
    Prepare::start(lp, move |lp, prepare| {
        timeout.unref(lp);
        prepare.close(lp);
    });
    lp.run().unwrap();
    assert_log(&[]);
    timeout.reref(lp);
    finish(lp, &["timeout@5ms"]);
}

#[test]
fn the_poll_does_not_wait_while_there_is_other_work() {
    let works: [fn(&mut Loop); 6] = [
        |lp| lp.stop(),
        |lp| Idle::start(lp, |_, _| {}).unref(lp),
        |lp| _ = lp.set_immediate(|_| {}),
        |lp| Callback::new(lp, |_, ()| {}).call(lp, ()),
        |lp| Timer::new(lp, |_, _| {}).close_then(lp, |_| {}),
        |lp| Scope::new(lp).end(lp),
    ];
    for work in works {
        let lp = &mut virtual_loop();
        lp.set_timeout(ms(5), |_| log("waited"));
        Prepare::start(lp, move |lp, _| work(lp));
        Check::start(lp, |lp, _| log_at(lp, "check"));
        lp.run_with(RunMode::Once).unwrap();
        assert_log(&["check@0ns"]);
    }
}

#[test]
fn an_idle_handle_does_not_starve_timers() {
    let lp = &mut virtual_loop();
    let idle = Idle::start(lp, |lp, _| lp.block_for(ms(1)));
    lp.set_timeout(ms(3), move |lp| {
        log_at(lp, "timeout");
        idle.close(lp);
    });
    finish(lp, &["timeout@3ms"]);
}

#[test]
fn stop_ends_the_run_after_the_turn_and_is_then_cleared() {
    let lp = &mut virtual_loop();
    lp.set_immediate(|lp| {
        lp.stop();
        lp.set_timeout(Duration::ZERO, |_| log("same turn"));
        lp.set_immediate(|_| log("next turn"));
    });
    assert!(lp.run_with(RunMode::Default).unwrap());
    assert_log(&["same turn"]);
    lp.stop();
    lp.run().unwrap();
    assert_log(&[]);
    finish(lp, &["next turn"]);
}

#[test]
fn once_waits_and_no_wait_does_not() {
    let lp = &mut virtual_loop();
    lp.set_timeout(ms(5), |lp| log_at(lp, "first"));
    lp.set_timeout(ms(9), |lp| log_at(lp, "second"));
    assert!(lp.run_with(RunMode::NoWait).unwrap());
    assert_log(&[]);
    assert!(lp.run_with(RunMode::Once).unwrap());
    assert_log(&["first@5ms"]);
    assert!(!lp.run_with(RunMode::Once).unwrap());
    assert_log(&["second@9ms"]);
}

#[test]
fn an_operation_that_fails_at_once_still_answers_later() {
    let lp = &mut virtual_loop();
    let stream = Stream::connect(lp, "no port", |_, result| log(result.is_err()));
    stream.write_then(lp, "x", |_, result| log(result.is_err()));
    stream.on_close(lp, |_, _| log("closed"));
    assert_log(&[]);
    finish(lp, &["true", "true", "closed"]);
}

#[test]
fn closing_fails_each_operation_once_and_then_calls_the_close_callback() {
    let lp = &mut virtual_loop();
    let (stream, mut peer) = stream_and_peer(lp);
    peer.write_all(b"x").unwrap();
    stream.on_data(lp, |_, _| log("data"));
    for name in ["first", "second"] {
        stream.write_then(lp, "x", move |_, r| log(format!("{name} {:?}", r.unwrap_err().kind())));
    }
    stream.abort(lp);
    stream.close_then(lp, |_| log("closed"));
    finish(lp, &["first Aborted", "second Aborted", "closed"]);
}

#[test]
fn closing_from_a_close_callback_does_not_put_the_loop_to_sleep() {
    let lp = &mut virtual_loop();
    lp.set_timeout(ms(5), |lp| log_at(lp, "timeout"));
    let [first, second] = [(); 2].map(|()| Timer::new(lp, |_, _| {}));
    first.close_then(lp, move |lp| second.close_then(lp, |lp| log_at(lp, "closed")));
    finish(lp, &["closed@0ns", "timeout@5ms"]);
}

#[test]
fn a_watcher_may_close_itself_and_a_sibling_and_start_another() {
    macro_rules! check {
        ($kind:ident) => {
            let lp = &mut virtual_loop();
            $kind::start(lp, |lp, last| {
                log(format!("last {}", lp.turn()));
                last.close(lp);
            });
            let sibling = $kind::start(lp, |_, _| log("sibling"));
            $kind::start(lp, move |lp, first| {
                first.close(lp);
                sibling.close(lp);
                $kind::start(lp, |lp, added| {
                    log(format!("added {}", lp.turn()));
                    added.close(lp);
                });
            });
            // Without it the poll would wait for ever on behalf of a check handle.
            lp.set_immediate(|lp| lp.set_immediate(|_| {}));
            finish(lp, &["last 1", "added 2"]);
        };
    }
    check!(Idle);
    check!(Prepare);
    check!(Check);
}

#[test]
fn a_chain_of_pending_callbacks_gets_nine_rounds_in_a_turn() {
    fn chain(lp: &mut Loop) {
        log("link");
        Callback::new(lp, |lp, ()| chain(lp)).call(lp, ());
    }
    let lp = &mut virtual_loop();
    Callback::new(lp, |lp, ()| chain(lp)).call(lp, ());
    lp.run_with(RunMode::Once).unwrap();
    assert_log(&["link"; 9]);
}

#[test]
fn a_nested_run_is_an_error_and_the_outer_one_goes_on() {
    let lp = &mut virtual_loop();
    lp.set_immediate(|lp| {
        for result in [lp.run(), lp.run_for(ms(1)), lp.run_with(RunMode::NoWait).map(drop)] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::AlreadyRunning);
        }
        lp.set_timeout(ms(2), |_| log("went on"));
    });
    finish(lp, &["went on"]);
}

#[test]
fn run_for_includes_its_last_instant_and_nothing_later() {
    let lp = &mut virtual_loop();
    lp.set_timeout(ms(10), |lp| {
        lp.set_immediate(|lp| lp.set_timeout(Duration::ZERO, |lp| log_at(lp, "chained")))
    });
    lp.set_timeout(ms(10) + Duration::from_nanos(1), |_| log("later"));
    lp.run_for(ms(10)).unwrap();
    assert_log(&["chained@10ms"]);
    lp.run_for(ms(10)).unwrap();
    log_at(lp, "end");
    finish(lp, &["later", "end@20ms"]);
}

#[test]
fn stop_cuts_run_for_short_however_long_it_is() {
    for duration in [ms(10), Duration::MAX] {
        let lp = &mut virtual_loop();
        lp.set_immediate(|lp| {
            lp.stop();
            lp.set_immediate(|lp| log_at(lp, "next turn"));
        });
        lp.run_for(duration).unwrap();
        assert_log(&[]);
        finish(lp, &["next turn@0ns"]);
    }
}

#[test]
fn idle_time_counts_waiting_and_not_callbacks() {
    let lp = &mut virtual_loop();
    lp.set_timeout(ms(10), |lp| lp.block_for(ms(7)));
    lp.set_timeout(ms(20), |_| {});
    lp.run().unwrap();
    assert_eq!(lp.idle_time(), ms(13));
}

#[test]
fn a_poll_that_does_not_wait_adds_no_idle_time() {
    for mode in [RunMode::NoWait, RunMode::Once] {
        let lp = &mut real_loop();
        lp.set_timeout(Duration::ZERO, |_| log("ran"));
        lp.run_with(mode).unwrap();
        assert_log(&["ran"]);
        assert_eq!(lp.idle_time(), Duration::ZERO, "{mode:?}");
    }
}

#[test]
fn a_seed_repeats_the_random_numbers() {
    let nonces = |mut lp: Loop| [lp.nonce(), lp.nonce()];
    assert_eq!(nonces(strict(Loop::builder().seed(1))), nonces(strict(Loop::builder().seed(1))));
    let [one, other] = [(); 2].map(|()| nonces(strict(Loop::builder())));
    assert!(one != other && one[0] != one[1]);
    let draw = |seed| strict(Loop::builder().seed(seed)).random();
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}
