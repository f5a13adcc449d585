//! How a run ends, and what makes it fail.

use std::cell::RefCell;
use std::rc::Rc;

use phaseloop::sim::{self, Monkey, Sim};
use phaseloop::{ErrorKind, Failure, Idle, Loop, Prepare, State, Stream, TcpListener, Timer};

use crate::kit::*;
use crate::scene::*;
use crate::support::{Trace, ms};

fn greet(lp: &mut Loop) {
    let conn = Stream::connect(lp, "server:7", connected);
    conn.write(lp, "hello");
    conn.close(lp);
}

fn serve_badly(lp: &mut Loop) -> Result<(), Failure> {
    TcpListener::bind(lp, "0.0.0.0:7", |lp, conn| conn.on_data(lp, |_, _| panic!("planted")))?;
    Ok(())
}

#[test]
fn a_panic_in_a_connection_fails_the_seed_even_if_the_result_is_ignored() {
    let failed = sim::search(3..9, |sim| {
        sim.host("server", serve_badly)?;
        sim.client("client", greet)?;
        let _ = sim.run();
        Ok(())
    });
    let failed = failed.unwrap_err();
    assert_eq!((failed.seed, &*failed.reason), (3, "run host server: panicked (planted)"));
    assert!(failed.to_string().ends_with("PHASELOOP_SEED=3"));
}

#[test]
fn a_panic_on_another_host_fails_an_attached_loop() {
    let sim = Sim::new(0);
    sim.host("server", serve_badly).unwrap();
    let lp = &mut sim.attach("client").unwrap();
    greet(lp);
    assert_eq!(lp.run().unwrap_err().kind(), ErrorKind::Panicked);
}

#[test]
fn without_propagation_a_panic_costs_one_connection_and_is_in_the_trace() {
    let sim = Sim::new(0);
    sim.set_loop_builder(Loop::builder());
    sim.host("server", serve_badly).unwrap();
    sim.client("client", greet).unwrap();
    sim.run().unwrap();
    assert!(sim.trace().contains("server reports: panic: planted"));
}

#[test]
fn an_error_from_a_set_up_a_root_callback_or_a_script_fails_the_run() {
    let fail = || -> Result<(), Failure> { Err("planted".into()) };
    let sims = [0, 1, 2].map(Sim::new);
    sims[0].host("host", move |_| fail()).unwrap_err();
    sims[1].client("host", |lp| lp.set_timeout(ms(1), move |_| fail())).unwrap();
    sims[2].after(ms(1), move |_| fail());
    for error in sims.map(|sim| sim.run_for(secs(1)).unwrap_err()) {
        assert!(error.kind() == ErrorKind::CallbackFailed && error.to_string().contains("planted"));
    }
}

#[test]
fn a_wait_that_cannot_end_is_a_deadlock_or_meets_the_time_limit() {
    for (ticks, kind) in [(false, ErrorKind::Deadlock), (true, ErrorKind::TimedOut)] {
        let sim = Sim::new(0);
        sim.set_time_limit(secs(60));
        sim.host("server", serve_echo).unwrap();
        if ticks {
            sim.with("server", |lp| lp.set_interval(secs(1), |_, _| {}));
        }
        let wait =
            |lp: &mut Loop| Stream::connect(lp, "server:7", connected).on_data(lp, |_, _| {});
        sim.client("client", wait).unwrap();
        let error = sim.run().unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(
            error.to_string().contains(&format!("client waits for 1 × stream at {}", file!())),
            "{error}"
        );

        let lp = &mut sim.attach("attached").unwrap();
        wait(lp);
        assert_eq!(lp.run().unwrap_err().kind(), kind);
    }
}

#[test]
fn a_loop_that_never_waits_does_not_stop_the_clock() {
    let sim = Sim::new(0);
    sim.host("busy", |lp| Idle::start(lp, |_, _| {})).unwrap();
    sim.client("client", |lp| lp.set_timeout(secs(1), |_| {})).unwrap();
    sim.run().unwrap();
    let lp = &mut sim.attach("attached").unwrap();
    let idle = Idle::start(lp, |_, _| {});
    lp.set_timeout(secs(1), move |lp| idle.close(lp));
    lp.run().unwrap();
    assert_eq!(sim.elapsed().as_secs(), 2);
}

#[test]
fn a_client_that_stops_or_runs_dry_exits_and_its_sockets_close() {
    for stops in [false, true] {
        let sim = Sim::new(0);
        sim.host("server", serve_echo).unwrap();
        sim.client("client", |lp| {
            Stream::connect(lp, "server:7", connected);
            if stops {
                lp.set_interval(secs(1), |lp, _| lp.stop());
            }
        })
        .unwrap();
        sim.run().unwrap();
        sim.run_for(secs(1)).unwrap();
        assert_eq!(sim.with("server", |lp| lp.scope_count()), Some(0));
    }
}

#[test]
fn timers_run_on_entry_and_prepare_handles_before_each_wait() {
    let (sim, trace) = (Sim::new(0), Trace::default());
    sim.client("host", |lp| {
        lp.set_immediate(trace.note("immediate"));
        lp.set_timeout(ms(0), trace.note("timer"));
        let (is_dirty, flush) = (State::new(lp, false), trace.note("flush"));
        lp.set_timeout(secs(1), move |lp| lp[is_dirty] = true);
        lp.set_timeout(secs(9), |_| {});
        let prepare = Prepare::start(lp, move |lp, _| {
            if std::mem::take(&mut lp[is_dirty]) {
                flush(lp);
            }
        });
        prepare.unref(lp);
    })
    .unwrap();
    sim.run_for(secs(2)).unwrap();
    assert_eq!(trace.take(), ["timer", "immediate", "flush"]);
    assert_eq!(sim.with("host", |lp| lp.idle_time()), Some(secs(1)));
}

#[test]
fn a_leak_is_named_with_its_line() {
    let sim = Sim::new(0);
    sim.host("server", serve_echo).unwrap();
    sim.client("client", greet).unwrap();
    sim.check_leaks(secs(10)).unwrap();
    let (_, line) = (sim.with("server", |lp| Timer::new(lp, |_, _| {})), line!());
    let error = sim.check_leaks(secs(10)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Leak);
    assert!(
        error.to_string().contains(&format!("server still has 1 × timer at {}:{line}", file!())),
        "{error}"
    );
}

#[test]
fn misuse_is_refused() {
    let sim = Sim::new(0);
    assert_eq!(sim.run().unwrap_err().kind(), ErrorKind::InvalidInput);
    sim.client("db", |_| {}).unwrap();
    for (name, kind) in [
        ("DB", ErrorKind::AlreadyExists),
        ("localhost", ErrorKind::AlreadyExists),
        ("a b", ErrorKind::InvalidInput),
        ("", ErrorKind::InvalidInput),
    ] {
        assert_eq!(sim.host(name, |_| {}).unwrap_err().kind(), kind);
    }
    assert_eq!(sim.restart("db").unwrap_err().kind(), ErrorKind::InvalidInput);
    let nested = Trace::default();
    let note = nested.clone();
    sim.after(ms(1), move |sim| note.push(sim.run_for(ms(1)).unwrap_err().kind()));
    sim.run_for(ms(1)).unwrap();
    assert_eq!(nested.take(), [ErrorKind::AlreadyRunning.to_string()]);
    sim.monkey("monkey", Monkey::new("typo:80")).unwrap();
    assert!(sim.run().unwrap_err().to_string().contains("\"typo\": not found"));
}

#[test]
fn a_long_trace_says_how_much_it_has_dropped() {
    let sim = Sim::new(0);
    sim.client("host", |lp| (0..100_003).for_each(|number| sim::note(lp, number))).unwrap();
    let trace = sim.trace();
    // Besides the notes, the host starts and exits.
    assert!(trace.starts_with("(5 earlier lines were not kept)\n"));
    assert_eq!(trace.lines().count(), 100_001);
}

#[test]
fn running_a_loop_that_the_simulation_runs_is_refused() {
    let sim = Sim::new(0);
    sim.host("server", serve_echo).unwrap();
    let error = sim.with("server", |lp| lp.run_for(secs(1))).unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyRunning);
    sim.client("client", greet).unwrap();
    sim.run().unwrap();

    let error = sim.host("other", |lp| -> Result<(), Failure> {
        serve_echo(lp)?;
        Ok(lp.run()?)
    });
    let text = error.unwrap_err().to_string();
    assert!(text.contains("the simulation runs this loop"), "{text}");
}

#[test]
fn running_the_simulation_while_a_loop_is_lent_is_refused() {
    let sim = Sim::new(0);
    sim.host("server", |lp| lp.set_interval(ms(1), |_, _| {})).unwrap();
    let run = |_: &mut Loop| {
        assert_eq!(sim.run_for(secs(1)).unwrap_err().kind(), ErrorKind::AlreadyRunning);
    };
    sim.with("server", run).unwrap();
    sim.client("client", run).unwrap();
    sim.run().unwrap();
}

#[test]
fn a_host_that_stops_with_unsent_bytes_resets_its_peer_as_a_dropped_loop_does() {
    let cut = Err(ErrorKind::ConnectionReset);
    for (length, expected) in [(100, Ok(())), (PLENTY, cut)] {
        let sim = Sim::new(0);
        sim.host("server", move |lp| {
            TcpListener::bind(lp, "0.0.0.0:7", move |lp, conn| {
                conn.write(lp, pattern(length));
                lp.stop();
            })?;
            Ok(())
        })
        .unwrap();
        let lp = &mut sim.attach("client").unwrap();
        let conn = Stream::connect(lp, "server:7", connected);
        let (received, verdict) = (reading(lp, conn), closing(lp, conn));
        assert_eq!(await_slot(lp, &verdict).map_err(|error| error.kind()), expected);
        assert_eq!(received.len() == length, expected.is_ok());
    }
}

#[test]
fn many_hosts_take_their_turns_by_time_and_then_in_the_order_of_adding() {
    let (sim, order) = (Sim::new(0), Rc::new(RefCell::new(Vec::new())));
    let mut turns: Vec<_> = (0..300).map(|host| (1 + host * 7 % 10, host)).collect();
    for &(delay, host) in &turns {
        let order = Rc::clone(&order);
        sim.client(&format!("host-{host}"), |lp| {
            lp.set_timeout(ms(delay), move |_| order.borrow_mut().push((delay, host)));
        })
        .unwrap();
    }
    sim.run().unwrap();
    turns.sort();
    assert_eq!(*order.borrow(), turns);
}
