//! What the server puts on the wire.

use phaseloop::http::{Response, Server, StatusCode};

use crate::kit::*;
use crate::support::{ms, record_reports, virtual_loop};

#[test]
fn pipelined_requests_are_answered_in_order_even_after_a_half_close() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        let delay = request.uri().path()[1..].to_owned();
        lp.set_timeout(ms(delay.parse().unwrap()), |lp| responder.send(lp, Response::new(delay)));
    });
    let (peer, delays) = (visit(lp, server), ["300", "20", "100"]);
    peer.ask(lp, delays.map(|delay| format!("GET /{delay} HTTP/1.1\r\nHost: h\r\n\r\n")).concat());
    peer.stream.shutdown(lp);
    lp.run_for(secs(1)).unwrap();
    assert_eq!(peer.take(), delays.map(reply_of).concat());
    assert_eq!(peer.ending(), Ending::Closed);
}

#[test]
fn http_10_closes_unless_it_asks_to_stay_and_http_11_the_reverse() {
    let lp = &mut virtual_loop();
    for (rest, said, ending) in [
        ("1.0", "close", Ending::Closed),
        ("1.0\r\nConnection: Keep-Alive", "keep-alive", Ending::Open),
        ("1.1\r\nHost: h\r\nConnection: te, CLOSE", "close", Ending::Closed),
    ] {
        let peer = visit(lp, mirror());
        let expected =
            format!("HTTP/1.1 200 OK\r\ncontent-length: 6\r\nconnection: {said}\r\n\r\nGET / ");
        assert_eq!(peer.ask(lp, format!("GET / HTTP/{rest}\r\n\r\n")), expected);
        assert_eq!(peer.ending(), ending);
    }
}

#[test]
fn head_204_205_304_and_a_tunnel_have_no_body() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        let response = with_status(request.uri().path().trim_matches('/').parse().unwrap_or(200));
        responder.send(lp, response.map(|()| if request.uri() == "/" { "" } else { "body" }));
    });
    let peer = visit(lp, server);
    for (line, head) in [
        ("HEAD /200", "200 OK\r\ncontent-length: 4"),
        ("GET /204", "204 No Content"),
        ("HEAD /", "200 OK"),
        ("GET /", "200 OK\r\ncontent-length: 0"),
        ("GET /205", "205 Reset Content\r\ncontent-length: 0"),
        ("GET /304", "304 Not Modified"),
        ("CONNECT h:80", "200 OK\r\nconnection: close"),
    ] {
        let reply = peer.ask(lp, format!("{line} HTTP/1.1\r\nHost: h\r\n\r\n"));
        assert_eq!(reply, format!("HTTP/1.1 {head}\r\n\r\n"));
    }
}

#[test]
fn a_handler_cannot_break_the_framing_or_inject_a_line() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let server = Server::new(|lp, request, responder| {
        let response = Response::builder()
            .header("content-length", 99)
            .header("transfer-encoding", "chunked")
            .header("name", &request.body()[..]);
        responder.send(lp, response.body("ok")?);
        Ok(())
    });
    let peer = visit(lp, server);
    let reply = peer.ask(lp, format!("{POST}Content-Length: 1\r\n\r\na"));
    assert_eq!(reply, "HTTP/1.1 200 OK\r\nname: a\r\ncontent-length: 2\r\n\r\nok");
    let reply = peer.ask(lp, format!("{POST}Content-Length: 10\r\n\r\na\r\nevil: 1"));
    assert_status(&reply, 500);
    assert!(!reply.contains("evil") && reports.take().len() == 1);
}

#[test]
fn an_absolute_target_overrides_host() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, request, responder| {
        assert!(responder.peer_addr(lp).unwrap().ip().is_loopback());
        responder.send(lp, Response::new(request.headers()["host"].as_bytes()));
    });
    let request = "GET http://real:81/ HTTP/1.1\r\nHost: other\r\n\r\n";
    assert_eq!(visit(lp, server).ask(lp, request), reply_of("real:81"));
}

#[test]
fn continue_is_sent_when_the_body_is_wanted() {
    let lp = &mut virtual_loop();
    let head = format!("{POST}Expect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    let late_reader = Server::streaming(|lp, request, responder| {
        lp.set_timeout(secs(1), move |lp| {
            request.body().collect(lp, 9, |lp, it| responder.send(lp, Response::new(it.unwrap())));
        });
    });
    for (server, wait, body) in [(mirror(), 0, "POST / hi"), (late_reader, 1, "hi")] {
        let peer = visit(lp, server);
        assert_eq!(peer.ask(lp, &head).is_empty(), wait > 0);
        lp.run_for(secs(wait)).unwrap();
        assert_eq!(peer.take(), "HTTP/1.1 100 Continue\r\n\r\n".repeat(wait as usize));
        assert_eq!(peer.ask(lp, "hi"), reply_of(body));
    }
    let peer = visit(lp, Server::streaming(|lp, _, it| it.text(lp, StatusCode::FORBIDDEN, "")));
    assert_status(&peer.ask(lp, &head), 403);
    assert_eq!(peer.ending(), Ending::Closed);
}

#[test]
fn an_upgrade_loses_no_input_and_its_scope_lasts_with_the_stream() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, _, responder| {
        responder.upgrade(lp, with_status(101), |lp, stream, early| {
            stream.write(lp, early);
            stream.on_data(lp, move |lp, bytes| stream.write(lp, bytes));
            lp.set_timeout(secs(500), move |lp| stream.write(lp, "still here"));
        });
    });
    let peer = visit(lp, server);
    let reply = peer.ask(lp, format!("{GET}early"));
    assert_eq!(reply, "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\n\r\nearly");
    assert_eq!(peer.ask(lp, "later"), "later");
    lp.run_for(secs(500)).unwrap();
    assert_eq!(peer.take(), "still here");
    peer.stream.close(lp);
    settle(lp);
    assert_eq!(lp.scope_count(), 0);
}

#[test]
fn what_lax_clients_leave_unescaped_in_a_target_is_escaped() {
    let lp = &mut virtual_loop();
    let reply = visit(lp, mirror()).ask(lp, "GET /<`>?q=\"a\"<b HTTP/1.1\r\nHost: h\r\n\r\n");
    assert_eq!(reply, reply_of("GET /%3C%60%3E?q=%22a%22%3Cb "));
}

#[test]
fn a_later_minor_version_is_read_as_1_1() {
    let lp = &mut virtual_loop();
    let peer = visit(lp, mirror());
    assert_eq!(peer.ask(lp, GET.replace("1.1", "1.2").repeat(2)), reply_of("GET / ").repeat(2));
}
