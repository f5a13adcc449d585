//! Bodies in pieces, and back-pressure.

use phaseloop::http::{Body, BodyWriter, Client, Request, Response, Server};
use phaseloop::{Loop, State};

use crate::kit::*;
use crate::support::{Trace, record_reports, virtual_loop};

/// More than the kernel's buffers hold.
const LARGE: usize = 48 << 20;

fn echo() -> Server {
    Server::streaming(|lp, request, it| it.send(lp, Response::new(request.into_body())))
}

/// Writes `LARGE` bytes as fast as they are taken, and counts them.
fn pump(lp: &mut Loop, writer: &BodyWriter, written: State<usize>) {
    let fill = move |lp: &mut Loop, writer: &BodyWriter| {
        while !writer.is_full(lp) {
            writer.write(lp, [(lp[written] >> 14) as u8; 1 << 14]);
            lp[written] += 1 << 14;
            if lp[written] == LARGE {
                writer.finish(lp);
            }
        }
    };
    fill(lp, writer);
    writer.on_drain(lp, fill);
}

#[test]
fn a_streamed_reply_is_chunked_or_ends_at_the_close_for_http_10() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, _, responder| {
        let writer = responder.start(lp, Response::new(()));
        ["one", "", "sixteen bytes..."].iter().for_each(|piece| writer.write(lp, piece));
        writer.finish(lp);
    });
    let peer = visit(lp, server);
    let chunks = "3\r\none\r\n10\r\nsixteen bytes...\r\n0\r\n\r\n";
    assert_eq!(
        peer.ask(lp, GET),
        format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{chunks}")
    );
    assert_eq!(peer.ask(lp, GET.replace("GET", "HEAD")), "HTTP/1.1 200 OK\r\n\r\n");
    let reply = peer.ask(lp, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert_eq!(reply, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nonesixteen bytes...");
    assert_eq!(peer.ending(), Ending::Closed);
}

#[test]
fn a_reply_that_misses_its_stated_length_is_reset_and_reported() {
    for (text, ending) in [("a", Ending::Reset), ("ab", Ending::Open), ("abc", Ending::Reset)] {
        let lp = &mut virtual_loop();
        let reports = record_reports(lp);
        let server = Server::new(move |lp, _, responder| {
            let head = Response::builder().header("content-length", 2).body(()).unwrap();
            let writer = responder.start(lp, head);
            writer.write(lp, text);
            writer.finish(lp);
        });
        let peer = visit(lp, server);
        peer.ask(lp, GET);
        assert_eq!((peer.ending(), reports.take().is_empty()), (ending, text == "ab"));
    }
}

#[test]
fn back_pressure_reaches_from_the_clients_reader_round_to_its_writer() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let url = format!("http://{}/", listen(lp, echo()));
    let [written, read] = [0, 0].map(|count| State::new(lp, count));
    let (reply, (writer, upload)) = (State::new(lp, None), Body::channel(lp));
    pump(lp, &writer, written);
    Client::new(lp).send_streaming(lp, Request::put(url).body(upload).unwrap(), move |lp, it| {
        lp[reply] = Some(it.unwrap().into_body());
    });
    lp.run_for(secs(1)).unwrap();
    assert!(lp[written] < LARGE, "nothing held the writer back");
    let (body, ends) = (lp[reply].unwrap(), trace.clone());
    body.on_data(lp, move |lp, bytes| {
        let [first, last] = [0, bytes.len() - 1].map(|at| ((lp[read] + at) >> 14) as u8);
        assert_eq!([bytes[0], bytes[bytes.len() - 1]], [first, last]);
        lp[read] += bytes.len();
    });
    body.on_end(lp, move |_, end| ends.push(end.is_ok()));
    spin_until(lp, |lp| body.is_closed(lp));
    assert_eq!((lp[read], trace.take()), (LARGE, vec!["true".to_owned()]));
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let lp = &mut virtual_loop();
    let written = State::new(lp, 0);
    let server = Server::new(move |lp, _, responder| {
        let writer = responder.start(lp, Response::new(()));
        pump(lp, &writer, written);
    });
    let peer = visit(lp, server);
    peer.stream.pause(lp);
    peer.ask(lp, GET);
    assert_eq!(lp.scope_count(), 2);
    lp.run_for(secs(300)).unwrap();
    assert_eq!(lp.scope_count(), 0);
    assert!(lp[written] < LARGE);
}

#[test]
fn an_unread_body_is_skipped_unless_it_is_large() {
    let lp = &mut virtual_loop();
    let peer = visit(lp, Server::streaming(|lp, _, it| it.send(lp, Response::new("ok"))));
    assert_eq!(peer.ask(lp, format!("{POST}Content-Length: {}\r\n\r\n", GET.len())), OK);
    assert_eq!(peer.ask(lp, GET.repeat(2)), OK);
    assert_status(&peer.ask(lp, format!("{POST}Content-Length: 2000000\r\n\r\n")), 200);
    assert_eq!(peer.ending(), Ending::Closed);
}

#[test]
fn a_broken_request_body_tells_its_reader_and_the_client() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let ends = trace.clone();
    let server = Server::streaming(move |lp, request, responder| {
        let ends = ends.clone();
        request.body().collect(lp, 100, move |lp, body| {
            ends.push(format!("{:?} {}", body.unwrap_err().kind(), responder.is_waiting(lp)));
        });
    });
    let start = format!("{POST}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n");
    assert_status(&visit(lp, server).ask(lp, format!("{start}x")), 400);
    assert_eq!(trace.take(), ["InvalidData false"]);

    let peer = visit(lp, echo());
    assert_status(&peer.ask(lp, start), 200);
    assert_eq!((peer.ask(lp, "x").as_str(), peer.ending()), ("", Ending::Reset));
}

#[test]
fn collect_has_a_limit_and_pause_holds_data_back() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let [(long, collected), (slow, paused)] = [(); 2].map(|()| Body::channel(lp));
    let [ends, pieces] = [trace.clone(), trace.clone()];
    collected.collect(lp, 3, move |_, bytes| ends.push(bytes.unwrap_err().kind()));
    paused.on_data(lp, move |_, bytes| pieces.push(bytes.escape_ascii()));
    paused.pause(lp);
    [&long, &slow].iter().for_each(|writer| writer.write(lp, "four"));
    settle(lp);
    assert_eq!(trace.take(), ["too large"]);
    paused.resume(lp);
    settle(lp);
    assert_eq!(trace.take(), ["four"]);
}

#[test]
fn a_writer_is_told_of_room_when_it_was_the_head_that_filled_the_queue() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let url = format!("http://{}/", listen(lp, mirror()));
    let (writer, body) = Body::channel(lp);
    writer.write(lp, [b'x'; 65_535]);
    assert!(!writer.is_full(lp));
    Client::new(lp).send(lp, Request::post(url).body(body).unwrap(), note(&trace));
    writer.on_drain(lp, |lp, writer| writer.finish(lp));
    lp.run().unwrap();
    assert!(trace.take() == [format!("200 POST / {}", "x".repeat(65_535))]);
}

#[test]
fn a_body_that_is_known_to_be_too_large_is_not_asked_for() {
    let lp = &mut virtual_loop();
    let server = Server::streaming(|lp, request, responder| {
        request.body().collect(lp, 10, |lp, _| responder.send(lp, with_status(413)));
    });
    let request = format!("{POST}Expect: 100-continue\r\nContent-Length: 11\r\n\r\n");
    assert_status(&visit(lp, server).ask(lp, request), 413);
}

#[test]
fn a_refused_request_closes_its_upload() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (writer, body) = Body::channel(lp);
    Client::new(lp).send(lp, Request::post("/no-host").body(body).unwrap(), note(&trace));
    settle(lp);
    assert_eq!(trace.take(), ["InvalidInput"]);
    assert!(writer.is_closed(lp));
}

#[test]
fn a_body_goes_to_only_one_of_two_waiting_requests() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let url = format!("http://{}/", listen(lp, mirror()));
    let client = Client::builder().max_connections(2).build(lp).unwrap();
    (0..2).for_each(|_| client.get(lp, &url, |_, _| {}));
    let (writer, body) = Body::channel(lp);
    writer.write(lp, "one, ");
    (0..2).for_each(|_| client.send(lp, Request::post(&url).body(body).unwrap(), note(&trace)));
    settle(lp);
    writer.write(lp, "two");
    writer.finish(lp);
    settle(lp);
    assert_eq!(trace.take(), ["InvalidInput", "200 POST / one, two"]);
}
