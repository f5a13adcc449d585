//! What goes on, and what stops, when a client leaves.

use phaseloop::resilience::{Done, Policy};
use phaseloop::{Callback, Loop, Scope, State, Stream, TcpListener, inspect};

use crate::helpers::*;

/// Connects a client that sends one line, for which `handler` is called on the server.
fn visit(lp: &mut Loop, handler: impl Fn(&mut Loop, Stream) + Copy + 'static) -> Stream {
    let accept = move |lp: &mut Loop, conn: Stream| {
        conn.on_line(lp, 64, move |lp, _| handler(lp, conn));
    };
    let listener = TcpListener::bind(lp, "127.0.0.1:0", accept).unwrap();
    let client = Stream::connect(lp, listener.local_addr(lp).unwrap(), |_, it| it.unwrap());
    client.on_data(lp, |_, _| {});
    client.write(lp, "hello\n");
    settle(lp);
    listener.close(lp);
    client
}

const WAYS_TO_LEAVE: [fn(Stream, &mut Loop); 2] = [Stream::close, Stream::abort];

#[test]
fn a_key_expires_after_its_client_has_closed_or_reset() {
    for (leave, seconds) in WAYS_TO_LEAVE.into_iter().flat_map(|it| [1, 29, 31].map(|n| (it, n))) {
        let lp = &mut virtual_loop();
        let client = visit(lp, move |lp, conn| {
            let key = State::new(lp, "key");
            lp.set_timeout(secs(seconds), move |lp| log_at(lp, lp[key]));
            conn.write(lp, "stored\n");
        });
        leave(client, lp);
        finish(lp, &[&format!("key@{seconds}s")]);
    }
}

#[test]
fn what_repeats_or_is_unreferenced_stops_with_the_client() {
    for leave in WAYS_TO_LEAVE {
        let lp = &mut virtual_loop();
        let client = visit(lp, |lp, _| {
            lp.set_interval(secs(1), |lp, _| log_at(lp, "beat"));
            lp.set_timeout(secs(3), |_| log("timeout")).unref(lp);
            let future = lp.spawn(async |task| {
                let _held = LogsDrop("future dropped");
                task.sleep(secs(3)).await;
                log("future");
            });
            future.unref(lp);
        });
        lp.run_for(ms(1500)).unwrap();
        leave(client, lp);
        finish(lp, &["beat@1s", "future dropped"]);
    }
}

#[test]
fn on_stop_comes_at_once_and_on_exit_after_the_last_work() {
    let lp = &mut virtual_loop();
    let client = visit(lp, |lp, _| {
        State::new(lp, LogsDrop("state"));
        lp.scope().on_stop(lp, |_, exit| log(format!("stop {exit:?}")));
        lp.scope().on_exit(lp, |lp, _| log_at(lp, "exit"));
        lp.set_timeout(secs(1), |lp| {
            lp.set_interval(ms(1), |_, _| log("interval"));
            lp.spawn(async |task| task.sleep(secs(1)).await);
        });
    });
    client.abort(lp);
    settle(lp);
    assert_log(&["stop Ended"]);
    let why = inspect::why_running(lp).to_string();
    assert!(why.contains("timeout") && why.contains("has finished and waits for it"), "{why}");
    finish(lp, &["exit@2s", "state"]);
}

#[test]
fn on_stop_goes_from_parent_to_child_and_before_on_close_however_the_client_leaves() {
    for leave in WAYS_TO_LEAVE {
        let lp = &mut virtual_loop();
        let client = visit(lp, |lp, conn| {
            Scope::new(lp).on_stop(lp, |_, _| log("child"));
            lp.scope().on_stop(lp, |_, _| log("first"));
            lp.scope().on_stop(lp, |_, _| log("second"));
            conn.on_close(lp, |_, _| log("close"));
        });
        leave(client, lp);
        finish(lp, &["first", "second", "child", "close"]);
    }
}

#[test]
fn a_client_with_more_stop_hooks_than_the_queue_holds_does_not_end_the_run() {
    let lp = &mut Loop::builder().virtual_clock(true).queue_limit(8).build().unwrap();
    lp.on_error(|_, failure| log(failure.to_string().contains("queue full").to_string()));
    visit(lp, |lp, conn| {
        (0..10).for_each(|_| lp.scope().on_stop(lp, |_, _| {}));
        conn.close(lp);
    });
    finish(lp, &["true"]);
}

#[test]
fn a_heartbeat_that_sets_itself_again_is_cut_with_one_report_for_its_line() {
    fn beat(lp: &mut Loop) {
        log("beat");
        lp.set_timeout(secs(1), beat);
    }
    fn sleepy(lp: &mut Loop) {
        log("beat");
        lp.spawn(async |task| -> () {
            loop {
                task.sleep(secs(1)).await;
                log("beat");
            }
        });
    }
    for start in [beat, sleepy] {
        let lp = &mut virtual_loop();
        let reports = record_reports(lp);
        let clients = [(); 3].map(|()| visit(lp, move |lp, _| start(lp)));
        lp.run_for(secs(200)).unwrap();
        assert_eq!(take_log().len(), 3 * 201, "there is no limit while the client stays");
        clients.into_iter().for_each(|client| client.abort(lp));
        finish(lp, &["beat"; 300]);
        let [report] = &reports.take()[..] else { panic!("there must be one report") };
        for part in [file!(), "`unref`", "`lp.detached`"] {
            assert!(report.contains(part), "{report}");
        }
    }
}

#[test]
fn the_limit_counts_links_and_not_timeouts_or_other_steps() {
    fn step(lp: &mut Loop, left: u32) {
        match left {
            0 => log("job done"),
            _ => _ = lp.set_immediate(move |lp| step(lp, left - 1)),
        }
    }
    let lp = &mut strict(Loop::builder().virtual_clock(true).timeout_chain_limit(2));
    let client = visit(lp, |lp, _| {
        for n in 1..=5 {
            lp.set_timeout(secs(n), |lp| _ = lp.set_timeout(secs(9), |_| log("second link")));
        }
        lp.set_timeout(ms(500), |lp| step(lp, 1000));
    });
    client.abort(lp);
    finish(lp, &[&["job done"][..], &["second link"; 5]].concat());
}

#[test]
fn expiries_that_a_long_job_sets_are_no_chain_even_beside_one_that_is_cut() {
    fn beat(lp: &mut Loop) {
        lp.set_timeout(ms(1), |lp| _ = lp.set_immediate(beat));
    }
    fn job(lp: &mut Loop, left: u32) {
        lp.set_timeout(ms(1), |_| log("expired"));
        lp.block_for(ms(1));
        if left > 1 {
            lp.set_immediate(move |lp| job(lp, left - 1));
        }
    }
    let lp = &mut forgiving_loop();
    let client = visit(lp, |lp, _| {
        beat(lp);
        lp.set_timeout(secs(1), |lp| job(lp, 300));
    });
    client.abort(lp);
    finish(lp, &[&["report TimeoutChain"][..], &["expired"; 300]].concat());
}

#[test]
fn a_future_that_is_cut_keeps_its_expiry() {
    let lp = &mut forgiving_loop();
    let client = visit(lp, |lp, _| {
        lp.spawn(async |task| -> () {
            task.with(|lp| lp.set_timeout(secs(600), |_| log("expired"))).await;
            loop {
                task.sleep(secs(1)).await;
            }
        });
    });
    client.abort(lp);
    finish(lp, &["report TimeoutChain", "expired"]);
}

#[test]
fn a_client_of_a_server_that_is_left_over_has_no_limit() {
    fn beat(lp: &mut Loop) {
        log("beat");
        lp.set_timeout(secs(1), beat);
    }
    for main_lasts in [ms(0), secs(1)] {
        let lp = &mut virtual_loop();
        let server = async |task: &phaseloop::task::Task| {
            let listen = |lp: &mut Loop| TcpListener::bind(lp, "127.0.0.1:0", |lp, _| beat(lp));
            let listener = task.with(listen).await.unwrap();
            task.with(move |lp| Stream::connect(lp, listener.local_addr(lp).unwrap(), |_, _| {}))
                .await;
            std::future::pending::<()>().await
        };
        lp.spawn(async move |task| {
            task.with(move |lp| lp.spawn(server)).await;
            task.sleep(main_lasts).await;
        });
        lp.run_for(ms(299_500)).unwrap();
        assert_eq!(take_log().len(), 300);
    }
}

#[test]
fn expiries_do_not_reset_a_client_that_has_finished_sending() {
    let lp = &mut virtual_loop();
    let client = visit(lp, |lp, _| {
        for seconds in [20, 30, 40] {
            lp.set_timeout(secs(seconds), |lp| log_at(lp, "expired"));
        }
    });
    client.on_close(lp, |_, result| log(result.is_ok()));
    client.shutdown(lp);
    finish(lp, &["expired@20s", "expired@30s", "true", "expired@40s"]);
}

#[test]
fn a_connection_does_not_wait_for_the_expiry_of_the_future_that_served_it() {
    let lp = &mut virtual_loop();
    let client = visit(lp, |lp, conn| {
        lp.spawn(async move |task| {
            task.read_line(conn, 64).await.unwrap();
            task.with(|lp| lp.set_timeout(secs(20), |_| log("expired"))).await;
        });
    });
    client.on_close(lp, |_, result| log(result.is_ok()));
    client.write(lp, "set\n");
    finish(lp, &["true", "expired"]);
}

#[test]
fn a_future_whose_write_finds_its_client_gone_keeps_its_expiry() {
    let lp = &mut virtual_loop();
    let client = State::new(lp, None::<Stream>);
    let connected = visit(lp, move |lp, conn| {
        lp.spawn(async move |task| {
            task.with(|lp| lp.set_timeout(secs(60), |_| log("expired"))).await;
            task.sleep(secs(1)).await;
            task.with(move |lp| lp[client].unwrap().abort(lp)).await;
            task.write(conn, "stored\n").await?;
            Ok(())
        });
    });
    lp[client] = Some(connected);
    finish(lp, &["expired"]);
}

#[test]
fn a_stored_callback_holds_nothing_open_but_runs_while_its_scope_lives() {
    for (work, expected) in [(1, &["exit"][..]), (3, &["called", "exit"])] {
        let lp = &mut virtual_loop();
        let waiter = State::new(lp, None);
        let client = visit(lp, move |lp, _| {
            lp[waiter] = Some(Callback::new(lp, |_, ()| log("called")));
            lp.scope().on_exit(lp, |_, _| log("exit"));
            lp.set_timeout(secs(work), |_| {});
        });
        let waiter = lp[waiter].take().unwrap();
        assert!(waiter.is_waiting(lp));
        client.abort(lp);
        settle(lp);
        assert!(!waiter.is_waiting(lp));
        lp.set_timeout(secs(2), |lp| waiter.call(lp, ()));
        finish(lp, expected);
    }
}

#[test]
fn a_future_leaves_its_timeouts_and_futures_running() {
    let lp = &mut virtual_loop();
    lp.spawn(async |task| {
        task.with(|lp| {
            lp.set_timeout(secs(1), |_| log("timeout"));
            lp.spawn(async |task| {
                task.sleep(secs(2)).await;
                log("future");
            });
        })
        .await
    });
    finish(lp, &["timeout", "future"]);
}

#[test]
fn an_attempt_leaves_its_timeouts_running_and_its_slot_free() {
    let lp = &mut virtual_loop();
    let policy = Policy::builder("p").timeout(secs(1)).bulkhead(1).build(lp).unwrap();
    let call = move || {
        policy.attempt(|lp, done: Done<(), ()>| {
            lp.set_timeout(secs(5), |lp| log_at(lp, "expiry"));
            done.finish(lp, Ok(()));
        })
    };
    call().start(lp, move |lp, _| call().start(lp, |_, result| log(result.is_ok())));
    lp.run().unwrap();
    assert_log(&["true", "expiry@5s", "expiry@5s"]);
}

#[test]
fn what_an_attempts_timeouts_and_futures_start_is_free_of_its_timeout() {
    let lp = &mut virtual_loop();
    let policy = Policy::builder("p").timeout(secs(1)).build(lp).unwrap();
    let slow = Policy::builder("slow").build(lp).unwrap();
    let call = policy.attempt(move |lp, done: Done<(), ()>| {
        lp.set_timeout(ms(800), move |lp| {
            let wait = |lp: &mut Loop, done: Done<(), ()>| {
                lp.set_timeout(secs(2), move |lp| done.finish(lp, Ok(())));
            };
            slow.attempt(wait).start(lp, |_, result| log(result.is_ok()));
        });
        done.finish(lp, Ok(()));
    });
    call.start(lp, |_, _| {});
    lp.run().unwrap();
    assert_log(&["true"]);
}

#[test]
fn ending_by_hand_drops_what_a_finish_left() {
    let lp = &mut virtual_loop();
    let scope = State::new(lp, lp.scope());
    let client = visit(lp, move |lp, _| {
        lp[scope] = lp.scope();
        lp.set_timeout(secs(1), |_| log("timeout"));
    });
    client.abort(lp);
    settle(lp);
    assert_eq!(lp.scope_count(), 1);
    lp[scope].end(lp);
    finish(lp, &[]);
}

#[test]
fn a_drain_waits_for_the_work_that_was_left_if_it_is_due_within_the_grace() {
    let lp = &mut virtual_loop();
    let client = visit(lp, |lp, _| {
        lp.set_timeout(secs(3600), |_| log("expiry"));
        lp.set_timeout(secs(3), |lp| _ = lp.set_timeout(secs(1), |_| log("second step")));
        lp.spawn(async |task| {
            task.sleep(secs(2)).await;
            log("audit");
        });
    });
    client.abort(lp);
    lp.set_timeout(secs(9), |_| log("no client left this"));
    lp.root_scope().on_exit(lp, |lp, exit| log_at(lp, &format!("{exit:?}")));
    lp.root_scope().drain(lp, secs(10));
    finish(lp, &["audit", "second step", "Ended@4s"]);
}

#[test]
fn a_failure_says_what_work_it_dropped_and_where_that_was_made() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let line = line!() + 2;
    let client = visit(lp, |lp, _| {
        (0..2).for_each(|_| _ = lp.set_timeout(secs(1), |_| log("timeout")));
        lp.set_immediate(|_| log("immediate"));
        lp.next_tick(|_| fail("no luck"));
    });
    client.abort(lp);
    finish(lp, &[]);
    let [report] = &reports.take()[..] else { panic!("there must be one report") };
    for (work, line) in [("2 × timeout", line), ("1 × immediate", line + 1)] {
        assert!(
            report.contains(&format!("dropped {work} made at {}:{line}:", file!())),
            "{report}"
        );
    }
}
