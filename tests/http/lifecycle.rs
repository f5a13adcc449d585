//! Requests' scopes, failures, idle connections and drains.

use phaseloop::http::{Response, Server, StatusCode};
use phaseloop::{Loop, Scope, State};

use crate::kit::*;
use crate::support::{Trace, assert_nothing_left, ms, record_reports, virtual_loop};

fn request(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: h\r\n\r\n")
}

#[test]
fn a_failed_handler_gives_500_or_a_reset_once_the_reply_has_begun() {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let reports = record_reports(lp);
    let server = Server::new(|lp, request, responder| {
        let held: Box<dyn std::any::Any> = match request.uri().query() {
            Some(_) => Box::new(responder.start(lp, Response::new(()))),
            None => Box::new(responder),
        };
        let held = State::new(lp, held);
        lp.set_timeout(ms(10), move |lp| match request.uri().path() {
            "/panic" => panic!("on purpose"),
            "/error" => Err("on purpose".into()),
            _ => {
                held.close(lp);
                Ok(())
            }
        });
    });
    let address = listen(lp, server);
    let survivor = Peer::connect(lp, address);
    for path in ["/panic", "/error", "/drop"] {
        survivor.ask(lp, request(path));
        lp.run_for(ms(20)).unwrap();
        assert_status(&survivor.take(), 500);
        assert_eq!(reports.take().len(), 1, "{path}");

        let begun = Peer::connect(lp, address);
        assert_status(&begun.ask(lp, request(&format!("{path}?begun"))), 200);
        lp.run_for(ms(20)).unwrap();
        assert_eq!((begun.take().as_str(), begun.ending()), ("", Ending::Reset), "{path}");
        reports.take();
    }
}

#[test]
fn a_connection_stays_flat_over_many_requests() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, _, responder| {
        State::new(lp, [0u8; 64]);
        lp.set_interval(secs(1), |_, _| panic!("it outlived its request"));
        responder.send(lp, Response::new("ok"));
    });
    let peer = visit(lp, server);
    assert_eq!(peer.ask(lp, GET), OK);
    let baseline = (lp.handles().count(), lp.scope_count());
    peer.stream.write(lp, GET.repeat(20_000));
    let dated = OK.len() + "date: Thu, 01 Jan 1970 00:00:00 GMT\r\n".len();
    spin_until(lp, |_| peer.received() == dated * 20_000);
    lp.run_for(secs(5)).unwrap();
    assert!(peer.take() == OK.repeat(20_000));
    assert_eq!(peer.ask(lp, GET), OK);
    assert_eq!((lp.handles().count(), lp.scope_count()), baseline);
}

#[test]
fn a_client_that_leaves_ends_its_request() {
    for (resets, wait) in [(true, 0), (false, 31)] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let exits = trace.clone();
        let server = Server::new(move |lp, _, responder| {
            let (responder, exits) = (State::new(lp, responder), exits.clone());
            lp.scope().on_exit(lp, move |lp, _| exits.push(lp[responder].is_waiting(lp)));
        });
        let peer = visit(lp, server);
        peer.ask(lp, GET);
        if resets {
            peer.stream.abort(lp)
        } else {
            peer.stream.close(lp)
        }
        lp.run_for(secs(wait) + ms(1)).unwrap();
        assert_eq!(trace.take(), ["false"]);
        assert_eq!(lp.scope_count(), 0);
    }
}

#[test]
fn an_idle_connection_is_closed_without_a_word() {
    let lp = &mut virtual_loop();
    let peer = visit(lp, mirror());
    peer.ask(lp, GET);
    lp.run_for(secs(74)).unwrap();
    assert_eq!((peer.ask(lp, "\r\n").as_str(), peer.ending()), ("", Ending::Open));
    lp.run_for(secs(1)).unwrap();
    assert_eq!((peer.take().as_str(), peer.ending()), ("", Ending::Closed));
}

#[test]
fn a_drain_closes_idle_connections_and_lets_busy_ones_finish() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        let delay = if request.uri() == "/slow" { secs(2) } else { ms(0) };
        lp.set_timeout(delay, |lp| responder.text(lp, StatusCode::OK, "done"));
    });
    let service = Scope::new(lp);
    let address = service.enter(lp, |lp| listen(lp, server)).unwrap();
    let [silent, idle, busy, sending] = [(); 4].map(|()| Peer::connect(lp, address));
    idle.ask(lp, GET);
    busy.ask(lp, request("/slow"));
    sending.ask(lp, &GET[..9]);
    service.drain(lp, secs(60));
    lp.run_for(secs(1)).unwrap();
    assert_eq!([silent.ending(), idle.ending()], [Ending::Closed; 2]);
    sending.stream.write(lp, &GET[9..]);
    lp.run_for(secs(2)).unwrap();
    for peer in [&busy, &sending] {
        assert!(peer.take().ends_with("connection: close\r\n\r\ndone"));
    }
    [silent, idle, busy, sending].iter().for_each(|peer| peer.stream.close(lp));
    settle(lp);
    assert_nothing_left(lp);
}

#[test]
fn a_deadline_header_counts_only_when_adopted() {
    for (adopts, status) in [(true, 504), (false, 200)] {
        let lp = &mut virtual_loop();
        record_reports(lp);
        let server =
            Server::new(|lp, _, it| lp.set_timeout(secs(1), |lp| it.send(lp, with_status(200))));
        let peer = visit(lp, server.adopt_deadline(adopts));
        peer.ask(lp, format!("{POST}X-Timeout-Ms: 250\r\n\r\n"));
        lp.run_for(secs(2)).unwrap();
        assert_status(&peer.take(), status);
    }
}

#[test]
fn empty_lines_do_not_keep_a_connection_open() {
    let lp = &mut virtual_loop();
    let peer = visit(lp, mirror());
    for byte in ["\r", "\n"].repeat(8) {
        assert_eq!(peer.ending(), Ending::Open);
        peer.ask(lp, byte);
        lp.run_for(ms(4700)).unwrap();
    }
    assert_eq!((peer.take(), peer.ending()), (String::new(), Ending::Closed));
}

#[test]
fn an_upgraded_request_ends_with_its_stream_whoever_hears_the_close() {
    for is_accepted in [true, false] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let exits = trace.clone();
        let server = Server::new(move |lp, _, responder| {
            let exits = exits.clone();
            lp.scope().on_exit(lp, move |_, _| exits.push("exit"));
            responder.upgrade(lp, with_status(101), |lp, stream, _| {
                stream.on_data(lp, |_, _| {});
                stream.on_close(lp, |_, _| {});
                lp.set_interval(secs(1), move |lp, _| stream.write(lp, "ping"));
            });
        });
        let peer = if is_accepted {
            visit(lp, server)
        } else {
            let (ours, theirs) = phaseloop::Stream::pair(lp).unwrap();
            server.serve(lp, theirs);
            Peer::of(lp, ours)
        };
        assert_status(&peer.ask(lp, GET), 101);
        peer.stream.close(lp);
        settle(lp);
        assert_eq!(trace.take(), ["exit"], "{is_accepted}");
    }
}

#[test]
fn an_upgraded_stream_holds_a_drain_up_unless_its_hook_closes_it() {
    for (has_hook, seconds) in [(false, 60), (true, 0)] {
        let lp = &mut virtual_loop();
        let server = Server::new(move |lp, _, responder| {
            responder.upgrade(lp, with_status(101), move |lp, stream, _| {
                stream.on_data(lp, |_, _| {});
                if has_hook {
                    lp.scope().on_shutdown(lp, move |lp| stream.abort(lp));
                }
            });
        });
        let (scope, trace) = (Scope::new(lp), Trace::default());
        let address = scope.enter(lp, |lp| listen(lp, server)).unwrap();
        assert_status(&Peer::connect(lp, address).ask(lp, GET), 101);
        let (began, exits) = (lp.now(), trace.clone());
        scope.on_exit(lp, move |lp, _| exits.push((lp.now() - began).as_secs()));
        let reports = crate::support::record_reports(lp);
        scope.drain(lp, secs(60));
        lp.run_for(secs(70)).unwrap();
        assert_eq!(reports.take().len(), usize::from(!has_hook));
        assert_eq!(trace.take(), [seconds.to_string()]);
    }
}
