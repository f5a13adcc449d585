//! Scope rule 8: closing listeners, and draining.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use phaseloop::{Callback, Loop, Prepare, Scope, State, TcpListener};

use crate::helpers::*;

/// A listener with one client, whose first byte closes the connection.
fn serve_one(lp: &mut Loop, server: Scope) -> (TcpListener, TcpStream) {
    let listener = server.enter(lp, |lp| {
        TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
            conn.on_data(lp, move |lp, _| {
                log("data");
                conn.abort(lp);
            });
            lp.scope().on_shutdown(lp, |_| log("connection hook"));
            lp.stop();
        })
    });
    let listener = listener.unwrap().unwrap();
    let client = TcpStream::connect(listener.local_addr(lp).unwrap()).unwrap();
    lp.run().unwrap();
    (listener, client)
}

#[test]
fn closing_a_listener_leaves_its_connections_alone() {
    let lp = &mut real_loop();
    let (listener, mut client) = serve_one(lp, lp.root_scope());
    listener.close(lp);
    client.write_all(b"x").unwrap();
    finish(lp, &["data"]);
}

#[test]
fn a_drain_closes_listeners_calls_hooks_and_waits_for_connections() {
    let lp = &mut real_loop();
    let server = scope(lp, "server", |_| {});
    let (listener, mut client) = serve_one(lp, server);
    server.on_shutdown(lp, |_| log("server hook"));
    server.drain(lp, PATIENCE);
    server.drain(lp, PATIENCE);
    assert!(listener.is_closed(lp));
    let late = server.enter(lp, |lp| TcpListener::bind(lp, "127.0.0.1:0", |_, _| {})).unwrap();
    assert!(late.unwrap().is_closed(lp));
    server.on_shutdown(lp, |_| log("late hook"));
    lp.run_for(ms(1)).unwrap();
    assert_log(&["server hook", "connection hook", "late hook"]);
    client.write_all(b"x").unwrap();
    finish(lp, &["data", "server Ended"]);
}

#[test]
fn a_drain_waits_for_operations_but_not_for_timers_or_watchers() {
    let lp = &mut virtual_loop();
    let draining = scope(lp, "scope", |lp| {
        lp.set_timeout(ms(50), |_| log("timeout"));
        Prepare::start(lp, |_, _| {});
    });
    let waiter = draining.enter(lp, |lp| Callback::new(lp, |_, ()| log("answered"))).unwrap();
    lp.set_timeout(ms(5), |lp| waiter.call(lp, ()));
    draining.drain(lp, Duration::MAX);
    lp.run().unwrap();
    log_at(lp, "end");
    finish(lp, &["answered", "scope Ended", "end@5ms"]);
}

#[test]
fn what_outlasts_the_shortest_grace_is_cancelled() {
    let lp = &mut forgiving_loop();
    let draining = scope(lp, "scope", |_| {});
    let (stream, _peer) = draining.enter(lp, stream_and_peer).unwrap();
    stream.on_close(lp, |lp, result| log_at(lp, &result.unwrap_err().kind().to_string()));
    for grace in [Duration::MAX, ms(20), ms(10), ms(30)] {
        draining.drain(lp, grace);
    }
    finish(lp, &["report TimedOut", "cancelled@10ms", "scope Cancelled"]);
}

#[test]
fn a_scope_with_nothing_to_wait_for_ends_even_without_a_grace() {
    let lp = &mut virtual_loop();
    scope(lp, "parent", |lp| _ = scope(lp, "child", |_| {})).drain(lp, Duration::ZERO);
    finish(lp, &["child Ended", "parent Ended"]);
}

#[test]
fn a_drain_does_not_sleep_through_its_grace_on_an_unreferenced_immediate() {
    fn start(lp: &mut Loop) {
        lp.set_immediate(|lp| log_at(lp, "ran")).unref(lp);
    }
    let lp = &mut virtual_loop();
    scope(lp, "before", start).drain(lp, ms(10));
    finish(lp, &["ran@0ns", "before Ended"]);
    scope(lp, "during", |lp| lp.scope().on_shutdown(lp, start)).drain(lp, ms(10));
    finish(lp, &["ran@0ns", "during Ended"]);
}

#[test]
fn draining_the_root_makes_run_return_and_leaves_the_loop_usable() {
    let lp = &mut forgiving_loop();
    let (root, kept) = (lp.root_scope(), State::new(lp, "kept"));
    for (holds_out, exit) in [(false, &["Ended"][..]), (true, &["report TimedOut", "Cancelled"])] {
        let _request = holds_out.then(|| Callback::new(lp, |_, ()| {}));
        lp.set_interval(ms(1), |_, _| {});
        lp.detached(|lp| lp.set_interval(ms(1), |_, _| {}));
        root.on_exit(lp, |_, exit| log(format!("{exit:?}")));
        lp.set_timeout(ms(3), move |lp| root.drain(lp, ms(10)));
        finish(lp, exit);
    }
    lp.set_timeout(ms(20), move |lp| log(lp[kept]));
    finish(lp, &["kept"]);
}

#[test]
fn a_drain_waits_for_what_the_last_exit_hook_starts() {
    let lp = &mut virtual_loop();
    let (last, answered) = (Scope::new(lp), State::new(lp, false));
    last.enter(lp, |lp| lp.set_immediate(move |lp| last.end(lp)));
    last.on_exit(lp, move |lp, _| {
        lp.detached(|lp| {
            let audit = Callback::new(lp, move |lp, ()| lp[answered] = true);
            lp.set_timeout(ms(5), |lp| audit.call(lp, ()))
        })
    });
    lp.root_scope().drain(lp, ms(100));
    lp.run().unwrap();
    assert!(lp[answered]);
}
