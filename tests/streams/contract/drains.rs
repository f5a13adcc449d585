//! What a drain waits for, and what it says of the rest.

use phaseloop::{Callback, Exit, ListenOptions, Loop, State, Stream, TcpListener};

use crate::kit::*;
use crate::support::{Trace, ms, real_loop, record_reports, virtual_loop};

fn exit_of_root(lp: &mut Loop) -> Slot<Exit> {
    let exit = Slot::new();
    lp.root_scope().on_exit(lp, exit.callback());
    exit
}

#[test]
fn clients_that_wait_in_the_backlog_are_answered_before_a_hook_takes_them_for_idle() {
    for limit in [usize::MAX, 7] {
        let (lp, count) = (&mut real_loop(), if cfg!(target_os = "linux") { 300 } else { 100 });
        let (server, options) =
            (phaseloop::Scope::new(lp), ListenOptions::new().max_connections(limit));
        let listen = |lp: &mut Loop| {
            TcpListener::bind_with(lp, "127.0.0.1:0", options, |lp, conn| {
                echo(lp, conn);
                lp.scope().on_shutdown(lp, move |lp| conn.close(lp));
            })
        };
        let listener = server.enter(lp, listen).unwrap().unwrap();
        let address = listener.local_addr(lp).unwrap();
        listener.pause(lp);
        let clients: Vec<_> = (0..count).map(|_| Stream::connect(lp, address, connected)).collect();
        let sent: Vec<_> = clients.iter().map(|&client| writing(lp, client, "request")).collect();
        run_until(lp, |_| sent.iter().all(Slot::is_set));
        lp.run_for(ms(20)).unwrap();
        let replies: Vec<_> = clients.iter().map(|&client| reading(lp, client)).collect();
        listener.resume(lp);
        server.drain(lp, secs(30));
        let late = Slot::new();
        Stream::connect(lp, address, late.callback());
        assert_eq!(late.wait(lp).unwrap_err().kind(), phaseloop::ErrorKind::ConnectionRefused);
        run_until(lp, |lp| {
            assert!(listener.connections(lp).unwrap_or(0) <= limit);
            listener.is_closed(lp)
        });
        finish(lp);
        replies.iter().for_each(|reply| assert_eq!(reply.text(), "request"));
    }
}

#[test]
fn an_unreferenced_stream_or_future_is_not_waited_for_but_its_bytes_are_sent() {
    let lp = &mut virtual_loop();
    let (scope, (idle, peer)) = (phaseloop::Scope::new(lp), pair(lp));
    idle.move_to(lp, scope);
    reading(lp, idle);
    idle.unref(lp);
    idle.write(lp, pattern(PLENTY));
    peer.on_end(lp, |_| {});
    let received = reading(lp, peer);
    let dream = |lp: &mut Loop| lp.spawn(async |task| task.sleep(secs(100)).await).unref(lp);
    scope.enter(lp, dream);
    let (began, seen) = (lp.now(), Slot::new());
    let note = seen.callback();
    scope.on_exit(lp, move |lp, exit| note(lp, (exit, lp.now() - began < secs(1))));
    scope.drain(lp, secs(3));
    assert_eq!(seen.wait(lp), (Exit::Ended, true));
    settle(lp);
    received.assert_is(&pattern(PLENTY));
}

#[test]
fn a_grace_that_runs_out_gives_one_report_of_what_was_cut_by_line() {
    let lp = &mut virtual_loop();
    let (reports, line) = (record_reports(lp), line!());
    let pairs = [(); 3].map(|()| Stream::pair(lp).unwrap());
    let _unanswered = Callback::new(lp, |_, ()| {});
    lp.root_scope().drain(lp, secs(5));
    pairs.iter().for_each(|(near, _)| near.write(lp, pattern(PLENTY)));
    pairs[0].0.close(lp);
    finish(lp);
    let report = only(reports.take());
    let expected =
        [("grace ran out), at", 3), ("6 × stream made at", 1), ("1 × callback made at", 2)];
    for (words, offset) in expected {
        assert!(report.contains(&format!("{words} {}:{}:", file!(), line + offset)), "{report}");
    }
}

#[test]
fn a_grace_also_ends_the_cut_of_a_connection_that_failed_earlier() {
    let lp = &mut virtual_loop();
    let (reports, (client, server)) = (record_reports(lp), unix_ends(lp));
    server.set_auto_pause(lp, false);
    server.on_data(lp, |_, _| Err("planted".into()));
    server.write(lp, pattern(PLENTY));
    client.write(lp, "fail");
    settle(lp);
    let began = lp.now();
    lp.root_scope().drain(lp, secs(2));
    finish(lp);
    assert_eq!((lp.now() - began, reports.take().len()), (secs(2), 2));
}

#[test]
fn a_pool_closes_after_the_requests_in_flight_and_the_drain_waits_for_it() {
    for is_shared in [false, true] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (pooled, database) = if is_shared { lp.shared(pair) } else { pair(lp) };
        let heard = trace.clone();
        database.on_line(lp, 9, move |_, line| heard.push(line));
        pooled.scope(lp).unwrap().on_drained(lp, move |lp| {
            let flushed = Callback::new(lp, move |lp, ()| {
                pooled.write(lp, "quit\n");
                pooled.close(lp);
            });
            lp.set_timeout(ms(5), |lp| flushed.call(lp, ()));
        });
        let ((client, server), answered) = (unix_ends(lp), State::new(lp, false));
        server.on_data(lp, move |lp, _| {
            lp.set_timeout(ms(400), move |lp| {
                pooled.write(lp, "query\n");
                lp[answered] = true;
                server.close(lp);
            })
        });
        client.write(lp, "ask");
        reading(lp, client);
        database.move_to(lp, lp.root_scope());
        let exit = exit_of_root(lp);
        lp.root_scope().on_drained(lp, move |lp| assert!(lp[answered]));
        lp.root_scope().drain(lp, secs(5));
        finish(lp);
        assert_eq!((trace.take(), exit.take()), (vec!["query".into(), "quit".into()], Exit::Ended));
    }
}
