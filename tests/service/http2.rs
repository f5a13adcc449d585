//! What is particular to HTTP/2.

use std::cell::Cell;
use std::rc::Rc;
use std::task::Poll;

use h2::Reason;
use phaseloop::http::{
    Body, HeaderMap, Request, Responder, Response, Server, StatusCode, Trailers,
};
use phaseloop::{ErrorKind, Exit, ListenOptions, Loop, Scope, Stream, inspect};

use crate::http1::{GET, assert_status, mirror};
use crate::identity::Identity;
use crate::kit::*;
use crate::support::assert_nothing_left;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

fn visit(lp: &mut Loop, server: Server) -> H2 {
    let address = listen(lp, server);
    let mut client = H2::connect(lp, address);
    client.settle(lp);
    client
}

/// A streaming server whose requests the test answers by hand.
fn by_hand() -> (Server, Slot<(Request<Body>, Responder)>) {
    let requests = Slot::new();
    let found = requests.callback();
    (Server::streaming(move |lp, request, responder| found(lp, (request, responder))), requests)
}

fn reason(result: Result<Reply, h2::Error>) -> Option<Reason> {
    result.unwrap_err().reason()
}

#[test]
fn one_port_speaks_both_and_handlers_see_the_same_request() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        let fields = request.headers();
        let text = format!(
            "{:?} {} {:?} {:?} {:?}",
            request.version(),
            request.uri(),
            fields["host"],
            fields.get("cookie"),
            responder.peer_addr(lp).unwrap().ip()
        );
        let head = Response::builder()
            .header("connection", "keep-alive")
            .header("keep-alive", "timeout=5");
        responder.send(
            lp,
            head.header("transfer-encoding", "chunked")
                .header("content-length", 1)
                .body(text)
                .unwrap(),
        );
    });
    let address = listen(lp, server);
    let mut client = H2::connect(lp, address);
    let lane = client.send(lp, request("GET /a?b", &[("cookie", "a=1"), ("cookie", "b=2")], ""));
    let reply = client.finish(lp, lane).unwrap();
    assert_eq!(brief(&reply), r#"200 HTTP/2.0 /a?b "h" Some("a=1; b=2") 127.0.0.1"#);
    assert!(reply.headers().keys().eq(["date", "content-length"]), "{:?}", reply.headers());
    assert!(Peer::connect(lp, address).ask(lp, GET).ends_with(r#"HTTP/1.1 / "h" None 127.0.0.1"#));
}

#[test]
fn it_is_offered_by_alpn_unless_it_is_off() {
    let identity = Identity::of("127.0.0.1");
    let own = identity.acceptor().with_alpn(["http/1.1"]).unwrap();
    for (server, expected) in [
        (mirror().tls(identity.acceptor()), Some(&b"h2"[..])),
        (mirror().tls(own), Some(b"http/1.1")),
        (mirror().tls(identity.acceptor()).max_streams(0), None),
    ] {
        let lp = &mut virtual_loop();
        let (address, connector) =
            (listen(lp, server), identity.connector().with_alpn(["h2", "http/1.1"]).unwrap());
        let stream = connector.connect(lp, address, |_, connected| assert!(connected.is_ok()));
        settle(lp);
        assert_eq!(stream.tls_session(lp).unwrap().alpn, expected);
        if expected == Some(b"h2") {
            let (mut client, body) = (H2::over(lp, stream), prose(1_000_000));
            let lane = client.send(lp, request("PUT /", &[], &body));
            assert!(client.finish(lp, lane).unwrap().body().ends_with(&body));
        }
    }
    let lp = &mut virtual_loop();
    assert_status(&crate::http1::visit(lp, mirror().max_streams(0)).ask(lp, PREFACE), 505);
}

#[test]
fn input_split_at_every_byte_gives_the_same_request_with_its_trailers() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        let trailers = request.extensions().get::<Trailers>().unwrap().clone();
        responder
            .send(lp, Response::builder().extension(trailers).body(request.into_body()).unwrap());
    });
    let address = listen(lp, server);
    let mut client = H2::connect(lp, address);
    client.splits = true;
    let (mut lane, fields) = (
        client.open(lp, request("POST /", &[], ""), false),
        HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]),
    );
    lane.upload.send_data("one, ".into(), false).unwrap();
    lane.upload.send_data("two".into(), false).unwrap();
    lane.upload.send_trailers(fields.clone()).unwrap();
    let reply = client.finish(lp, lane).unwrap();
    assert_eq!(
        (&*brief(&reply), reply.extensions().get()),
        ("200 one, two", Some(&Trailers(fields)))
    );
}

#[test]
fn microtasks_drain_between_the_requests_of_one_read() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let seen = trace.clone();
    let address = listen(
        lp,
        Server::new(move |lp, _, responder| {
            seen.push("handler");
            lp.queue_microtask(seen.note("microtask"));
            responder.text(lp, StatusCode::OK, "");
        }),
    );
    // Each is GET, http, / and the authority h.
    let get = |id| [0, 0, 6, 1, 5, 0, 0, 0, id, 0x82, 0x86, 0x84, 1, 1, b'h'];
    Peer::connect(lp, address).ask(lp, [PREFACE, &get(1), &get(3)].concat());
    assert_eq!(trace.take(), ["handler", "microtask", "handler", "microtask"]);
}

#[test]
fn a_reset_cancels_its_own_scope_and_a_client_that_leaves_only_finishes_it() {
    let (lp, trace, (server, requests)) = (&mut virtual_loop(), Trace::default(), by_hand());
    let mut client = visit(lp, server);
    let [mut first, _second, mut third] = ["first", "second", "third"].map(|name| {
        let lane = client.open(lp, request("POST /", &[], ""), false);
        client.settle(lp);
        let ((_, responder), trace) = (requests.take(), trace.clone());
        responder.scope().enter(lp, |lp| lp.set_timeout(secs(1), trace.note(name)));
        responder.scope().on_stop(lp, move |_, exit| trace.push(format!("{name} {exit:?}")));
        (lane, Some(responder))
    });
    assert!(
        inspect::why_running(lp).to_string().contains(file!())
            && count(lp, "http/2 connection") == 1
    );
    third.1.take().unwrap().text(lp, StatusCode::ACCEPTED, "");
    first.0.upload.send_reset(Reason::CANCEL);
    third.0.upload.send_reset(Reason::CANCEL);
    client.settle(lp);
    assert_eq!(
        trace.take(),
        [format!("third {:?}", Exit::Ended), format!("first {:?}", Exit::Cancelled)]
    );
    assert!(!first.1.unwrap().is_waiting(lp));
    client.stream.abort(lp);
    lp.run_for(secs(2)).unwrap();
    assert_eq!(trace.take(), [&format!("second {:?}", Exit::Ended), "second", "third"]);
}

#[test]
fn a_failure_costs_only_its_own_stream() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let (mut client, reports) = (visit(lp, server), record_reports(lp));
    let mut begin = |lp: &mut Loop| {
        let lane = client.get(lp, "/");
        client.settle(lp);
        (lane, requests.take().1)
    };
    let [(cut, first), (short, second), (upgrade, third), (sound, fourth)] =
        [(); 4].map(|()| begin(lp));
    let scope = first.scope();
    let _writer = first.start(lp, Response::new(()));
    scope.run(lp, |_| Err::<(), phaseloop::Failure>("broken".into()));
    second.start(lp, Response::builder().header("content-length", 5).body(()).unwrap()).finish(lp);
    third.upgrade(lp, Response::new(()), |_, _, _| -> () { panic!("HTTP/2 has no upgrades") });
    fourth.text(lp, StatusCode::OK, "sound");
    let reasons = [cut, short, upgrade].map(|lane| reason(client.finish(lp, lane)).unwrap());
    assert_eq!(
        reasons,
        [Reason::INTERNAL_ERROR, Reason::INTERNAL_ERROR, Reason::HTTP_1_1_REQUIRED]
    );
    assert_eq!(
        (&*brief(&client.finish(lp, sound).unwrap()), reports.take().len()),
        ("200 sound", 2)
    );
}

#[test]
fn a_window_that_stays_shut_holds_its_writer_back_and_in_time_is_reset() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let mut client = visit(lp, server);
    let mut lane = client.get(lp, "/");
    client.settle(lp);
    let (writer, written) = (requests.take().1.start(lp, Response::new(())), Rc::new(Cell::new(0)));
    let total = Rc::clone(&written);
    let pump = move |lp: &mut Loop, writer: &phaseloop::http::BodyWriter| {
        while !writer.is_full(lp) {
            writer.write(lp, [0; 10_000]);
            total.update(|it| it + 10_000);
        }
    };
    pump(lp, &writer);
    writer.on_drain(lp, pump);
    let mut body = client.head_of(lp, &mut lane).unwrap().into_body();
    for round in 1..4 {
        client.settle(lp);
        lp.run_for(secs(20)).unwrap();
        assert!((round * 65_535..round * 65_535 + 80_000).contains(&written.get()), "{written:?}");
        while let Poll::Ready(data) = body.poll_data(&mut context()) {
            body.flow_control().release_capacity(data.unwrap().unwrap().len()).unwrap();
        }
    }
    client.settle(lp);
    lp.run_for(secs(31)).unwrap();
    assert!(writer.is_closed(lp));
    assert_eq!(reason(client.collect(lp, Response::new(body))), Some(Reason::CANCEL));
    assert!(client.end.is_none());
}

#[test]
fn an_unread_upload_holds_its_sender_back_and_no_other() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let (mut client, large) = (visit(lp, server.max_buffered(600_000)), prose(5_000_000));
    let held = client.send(lp, request("PUT /", &[], &large));
    client.settle(lp);
    let (first, responder) = requests.take();
    lp.run_for(secs(100)).unwrap();
    for (lane, responder, body) in [None, Some((held, responder, *first.body()))].map(|it| {
        it.unwrap_or_else(|| {
            let lane = client.send(lp, request("PUT /", &[], &large));
            client.settle(lp);
            let (second, responder) = requests.take();
            (lane, responder, *second.body())
        })
    }) {
        let received = Rc::new(std::cell::RefCell::new(Vec::new()));
        let sink = Rc::clone(&received);
        body.on_data(lp, move |_, bytes| sink.borrow_mut().extend_from_slice(bytes));
        body.on_end(lp, move |lp, end| responder.text(lp, StatusCode::OK, format!("{end:?}")));
        assert_eq!(brief(&client.finish(lp, lane).unwrap()), "200 Ok(())");
        assert!(*received.borrow() == large);
    }
}

#[test]
fn a_body_can_be_read_after_an_early_202() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let seen = trace.clone();
    let mut client = visit(
        lp,
        Server::streaming(move |lp, request, responder| {
            responder.text(lp, StatusCode::ACCEPTED, "");
            let seen = seen.clone();
            lp.spawn(async move |task| {
                task.sleep(secs(1)).await;
                seen.push(task.collect(request.into_body(), 1 << 20).await?.len());
                Ok(())
            });
        }),
    );
    let _lanes = [10, 600_000].map(|length| client.send(lp, request("PUT /", &[], prose(length))));
    client.settle(lp);
    lp.run_for(secs(1)).unwrap();
    (0..3).for_each(|_| client.settle(lp));
    assert_eq!((trace.take(), count(lp, "http body")), (vec!["10".into(), "600000".into()], 0));
}

#[test]
fn the_servers_limits_cost_a_request_and_not_the_connection() {
    let lp = &mut virtual_loop();
    let mut client = visit(lp, mirror().max_body(100_000).max_head(20_000).max_buffered(150_000));
    let many: Vec<_> = (0..300).map(|number| format!("x{number}")).collect();
    let many: Vec<_> = many.iter().map(|name| (&**name, "")).collect();
    for (request, status) in [
        (request("PUT /", &[], prose(100_000)), 200),
        (request("PUT /", &[], prose(100_001)), 413),
        (request("PUT /", &[("content-length", "100001")], prose(100_001)), 413),
        (request("GET /", &[("x", &"x".repeat(20_000))], ""), 431),
        (request("GET /", &many, ""), 431),
        (request("GET /", &[("expect", "much")], ""), 417),
    ] {
        let lane = client.send(lp, request);
        assert_eq!(client.finish(lp, lane).unwrap().status(), status);
    }
    let [stalled, crowded] = [(); 2].map(|()| {
        let mut lane =
            client.open(lp, request("PUT /", &[("content-length", "100000")], ""), false);
        lane.upload.send_data(prose(90_000).into(), false).unwrap();
        client.settle(lp);
        lane
    });
    assert_eq!(client.finish(lp, crowded).unwrap().status(), 503);
    lp.run_for(secs(30)).unwrap();
    assert_eq!(client.finish(lp, stalled).unwrap().status(), 408);
    let lane = client.send(lp, request("PUT /", &[], prose(100_000)));
    assert_eq!(client.finish(lp, lane).unwrap().status(), 200);
}

#[test]
fn continue_is_sent_when_the_body_is_wanted_and_a_broken_upload_is_an_error() {
    let (lp, (server, requests), end) = (&mut virtual_loop(), by_hand(), Slot::new());
    let mut client = visit(lp, server);
    let mut lane = client.open(lp, request("PUT /", &[("expect", "100-continue")], ""), false);
    client.settle(lp);
    let (request, responder) = requests.take();
    responder.interim().send(lp, &crate::http1::with_status(103));
    request.body().collect(lp, 100, end.callback());
    for status in [103, 100] {
        assert_eq!(
            client.wait(lp, |it| lane.response.poll_informational(it)).unwrap().unwrap().status(),
            status
        );
    }
    lp.run_for(secs(31)).unwrap();
    assert_eq!(
        (end.kind(), client.finish(lp, lane).unwrap().status().as_u16()),
        (ErrorKind::TimedOut, 408)
    );
}

#[test]
fn streams_past_the_limit_wait_and_too_many_resets_close_the_connection() {
    let (lp, started) = (&mut virtual_loop(), Rc::new(Cell::new(0)));
    let (tally, mut waiting) = (Rc::clone(&started), Vec::new());
    let server = Server::new(move |_, _, responder| {
        tally.update(|it| it + 1);
        waiting.push(responder);
    });
    let mut client = visit(lp, server.max_streams(2));
    let lanes = [(); 3].map(|()| client.get(lp, "/"));
    client.settle(lp);
    assert_eq!(started.get(), 2);
    drop(lanes);
    let mut churn = |lp: &mut Loop, resets| {
        for _ in 0..resets {
            if client.end.is_none() {
                let mut lane = client.get(lp, "/");
                lane.upload.send_reset(Reason::CANCEL);
                (0..3).for_each(|_| client.turn(lp));
            }
        }
        client.settle(lp);
        client.end.as_ref().map(|end| end.as_ref().unwrap_err().reason())
    };
    assert_eq!(churn(lp, 900), None);
    lp.run_for(secs(10)).unwrap();
    assert_eq!(churn(lp, 900), None);
    assert_eq!(churn(lp, 200), Some(Some(Reason::ENHANCE_YOUR_CALM)));
}

#[test]
fn an_idle_or_half_begun_connection_is_closed_in_time() {
    let lp = &mut virtual_loop();
    let address = listen(lp, mirror());
    let (mut idle, half) = (H2::connect(lp, address), Peer::connect(lp, address));
    half.ask(lp, &PREFACE[..20]);
    idle.settle(lp);
    lp.run_for(secs(11)).unwrap();
    assert_eq!((half.ending(), count(lp, "http/2 connection")), (Ending::Closed, 1));
    lp.run_for(secs(65)).unwrap();
    idle.settle(lp);
    assert!(matches!(idle.end, Some(Ok(()))) && count(lp, "http/2 connection") == 0);
}

#[test]
fn an_idle_connection_gives_its_place_to_a_new_client() {
    let lp = &mut virtual_loop();
    let listener =
        mirror().bind_with(lp, "127.0.0.1:0", ListenOptions::new().max_connections(1)).unwrap();
    let address = listener.local_addr(lp).unwrap();
    let mut first = H2::connect(lp, address);
    let lane = first.get(lp, "/");
    first.finish(lp, lane).unwrap();
    let second = Peer::connect(lp, address);
    second.stream.write(lp, GET);
    lp.run_for(secs(2)).unwrap();
    assert_status(&second.take(), 200);
}

#[test]
fn a_drain_sends_goaway_finishes_the_open_streams_and_does_not_wait_for_the_silent() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let (scope, exit) = (Scope::new(lp), Slot::new());
    scope.on_exit(lp, exit.callback());
    let address = scope.enter(lp, |lp| listen(lp, server)).unwrap();
    let (mut busy, mut silent) = (H2::connect(lp, address), H2::connect(lp, address));
    let lane = busy.get(lp, "/");
    silent.settle(lp);
    scope.drain(lp, secs(10));
    busy.settle(lp);
    lp.run_for(secs(2)).unwrap();
    assert_eq!(count(lp, "http/2 connection"), 1);
    requests.take().1.send(lp, Response::new(prose(1_000_000)));
    assert_eq!(busy.finish(lp, lane).unwrap().body().len(), 1_000_000);
    for client in [&mut busy, &mut silent] {
        client.settle(lp);
        assert!(matches!(client.end, Some(Ok(()))), "{:?}", client.end);
    }
    assert_eq!(exit.take(), Exit::Ended);
    assert_nothing_left(lp);
}

#[test]
fn a_reply_is_sent_though_the_loop_stops_straight_after_it() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let mut client = visit(lp, server);
    let lane = client.get(lp, "/");
    client.settle(lp);
    let responder = requests.take().1;
    lp.set_immediate(move |lp| {
        responder.text(lp, StatusCode::OK, "bye");
        lp.stop();
    });
    lp.run().unwrap();
    assert!(client.stream.has_news(lp));
    assert_eq!(brief(&client.finish(lp, lane).unwrap()), "200 bye");
}

#[test]
fn a_reply_leaves_in_the_turn_of_a_handler_that_stops_the_loop() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, _, responder| {
        responder.text(lp, StatusCode::OK, "bye");
        lp.stop();
    });
    let mut client = visit(lp, server);
    // This is one turn.
    let lane = client.get(lp, "/");
    assert!(client.stream.has_news(lp));
    assert_eq!(brief(&client.finish(lp, lane).unwrap()), "200 bye");
}

fn frame(kind: u8, flags: u8, id: u8, content: &[u8]) -> Vec<u8> {
    [&[0, 0, content.len() as u8, kind, flags, 0, 0, 0, id], content].concat()
}

/// A POST to `path` at `http://h`, whose body is to follow.
fn post(path: &str) -> Vec<u8> {
    let fields = [&[0x83, 0x86, 4, path.len() as u8], path.as_bytes(), &[1, 1, b'h']].concat();
    [PREFACE, &frame(1, 4, 1, &fields)].concat()
}

#[test]
fn a_connection_whose_requests_are_answered_at_once_is_not_idle() {
    let lp = &mut virtual_loop();
    let mut client = visit(lp, mirror());
    for _ in 0..5 {
        lp.run_for(secs(60)).unwrap();
        let lane = client.get(lp, "/");
        assert_eq!(client.finish(lp, lane).unwrap().status(), 200);
    }
}

#[test]
fn an_echo_sleeps_while_its_upload_does() {
    let lp = &mut virtual_loop();
    let echo =
        Server::streaming(|lp, it, responder| responder.send(lp, Response::new(it.into_body())));
    let mut client = visit(lp, echo);
    let mut lane = client.open(lp, request("PUT /", &[], ""), false);
    lane.upload.send_data("a".into(), false).unwrap();
    client.settle(lp);
    let turns = Rc::new(Cell::new(0));
    let tally = Rc::clone(&turns);
    phaseloop::Check::start(lp, move |_, _| tally.update(|it| it + 1));
    lp.run_for(secs(1)).unwrap();
    assert!(turns.get() < 10, "{turns:?}");
}

#[test]
fn the_end_of_an_accepted_upload_counts_though_the_farewell_comes_with_it() {
    let (lp, (server, requests), body) = (&mut virtual_loop(), by_hand(), Slot::new());
    let peer = crate::http1::visit(lp, server);
    peer.ask(lp, post("/a\"b"));
    let (request, responder) = requests.take();
    request.body().collect(lp, 10, body.callback());
    responder.text(lp, StatusCode::ACCEPTED, "");
    settle(lp);
    peer.ask(lp, [frame(0, 1, 1, b"all"), frame(7, 0, 0, &[0; 8])].concat());
    assert_eq!((request.uri().path(), &*body.take().unwrap()), ("/a%22b", &b"all"[..]));
}

#[test]
fn a_client_that_has_finished_sending_gets_its_reply() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let peer = crate::http1::visit(lp, server);
    peer.ask(lp, [post("/"), frame(0, 1, 1, b"")].concat());
    peer.stream.shutdown(lp);
    lp.run_for(secs(5)).unwrap();
    requests.take().1.text(lp, StatusCode::OK, "worth the wait");
    settle(lp);
    assert!(peer.take().contains("worth the wait") && peer.ending() == Ending::Closed);
}

#[test]
fn a_client_that_begins_during_a_drain_is_served_and_told_to_go() {
    let lp = &mut virtual_loop();
    let scope = Scope::new(lp);
    let address = scope.enter(lp, |lp| listen(lp, mirror())).unwrap();
    let mut client = H2::connect(lp, address);
    settle(lp);
    scope.drain(lp, secs(10));
    settle(lp);
    let lane = client.get(lp, "/");
    assert_eq!(client.finish(lp, lane).unwrap().status(), 200);
    client.settle(lp);
    assert!(matches!(client.end, Some(Ok(()))), "{:?}", client.end);
}

#[test]
fn small_writes_share_their_frames() {
    let (lp, (server, requests)) = (&mut virtual_loop(), by_hand());
    let mut client = visit(lp, server);
    let mut lane = client.get(lp, "/");
    client.settle(lp);
    let writer = requests.take().1.start(lp, Response::new(()));
    (0..300_000).for_each(|_| writer.write(lp, "ten bytes\n"));
    writer.finish(lp);
    let mut response = client.head_of(lp, &mut lane).unwrap();
    let first = client.wait(lp, |it| response.body_mut().poll_data(it)).unwrap().unwrap().len();
    response.body_mut().flow_control().release_capacity(first).unwrap();
    assert_eq!(
        (first, first + client.collect(lp, response).unwrap().body().len()),
        (16_384, 3_000_000)
    );
}

#[test]
fn a_stream_that_waits_its_turn_has_not_stalled() {
    let lp = &mut virtual_loop();
    let mut client = visit(lp, Server::new(|lp, _, it| it.send(lp, Response::new(prose(100_000)))));
    let mut uploads = [(); 3].map(|()| client.open(lp, request("PUT /", &[], ""), false));
    for lane in &mut uploads {
        lp.run_for(secs(20)).unwrap();
        lane.upload.send_data("a".into(), true).unwrap();
        client.settle(lp);
    }
    for lane in uploads {
        assert_eq!(client.finish(lp, lane).unwrap().body().len(), 100_000);
        lp.run_for(secs(20)).unwrap();
    }
}

#[test]
fn a_trickle_on_other_streams_does_not_excuse_a_stall() {
    let lp = &mut virtual_loop();
    let server = Server::streaming(|lp, request, responder| match request.uri().path() {
        "/up" => request.body().collect(lp, 100, |_, _| drop(responder)),
        "/down" => responder.send(lp, Response::new(prose(100_000))),
        _ => responder.text(lp, StatusCode::OK, "a little"),
    });
    let mut client = visit(lp, server);
    let (up, down) = (client.open(lp, request("PUT /up", &[], ""), false), client.get(lp, "/down"));
    for _ in 0..4 {
        let poll = client.get(lp, "/");
        client.finish(lp, poll).unwrap();
        lp.run_for(secs(10)).unwrap();
    }
    assert_eq!(client.finish(lp, up).unwrap().status(), 408);
    assert_eq!(reason(client.finish(lp, down)), Some(Reason::CANCEL));
}

#[test]
fn a_client_that_is_still_reading_its_window_has_not_stalled() {
    const WINDOW: usize = 1 << 20;
    for is_reading in [true, false] {
        let lp = &mut virtual_loop();
        let address =
            listen(lp, Server::new(|lp, _, it| it.send(lp, Response::new(vec![0; 2 * WINDOW]))));
        // A buffer that grows would take the whole window, and then nobody can tell.
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(32 * 1024).unwrap();
        socket.connect(&address.into()).unwrap();
        let stream = Stream::from_std(lp, std::net::TcpStream::from(socket)).unwrap();
        let mut client = H2::with_window(lp, stream, WINDOW as u32);
        client.settle(lp);
        stream.pause(lp);
        let lane = client.get(lp, "/");
        for _ in 0..5 {
            lp.run_for(secs(20)).unwrap();
            if is_reading {
                client.sip(lp, 100_000);
            }
        }
        stream.resume(lp);
        assert_eq!(client.finish(lp, lane).is_ok(), is_reading);
    }
}
