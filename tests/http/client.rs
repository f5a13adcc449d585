//! The client, against a server that the test plays.

use std::net::Ipv4Addr;

use phaseloop::http::{Client, Request};
use phaseloop::{Scope, State};

use crate::kit::*;
use crate::support::{Trace, assert_nothing_left, virtual_loop};

#[test]
fn every_framing_is_read_and_a_bad_or_cut_one_is_an_error() {
    for (response, expected) in [
        ("HTTP/1.0 200 OK\r\n\r\nto the end", "200 to the end"),
        ("HTTP/1.1 404\r\nA: folded\r\n line\r\nContent-Length: 2\r\n\r\nno", "404 no"),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", "204 "),
        ("HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", "304 "),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "UnexpectedEof"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "UnexpectedEof"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1, 2\r\n\r\nab", "InvalidData"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 21\r\n\r\n", "TooLarge"),
        ("HTTP/1.1 200 OK\r\nX-Served-By : shop\r\nContent-Length: 2\r\n\r\nok", "200 ok"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nto the end", "200 to the end"),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: Identity\r\nContent-Length: 1\r\n\r\nall",
            "200 all",
        ),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
            "InvalidData",
        ),
        ("HTTP/1.2 200 OK\r\nContent-Length: 2\r\n\r\nok", "200 ok"),
        ("SSH-2.0\r\n", "InvalidData"),
        ("", "UnexpectedEof"),
    ] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let server = Puppet::start(lp);
        Client::builder().max_body(20).build(lp).unwrap().get(lp, &server.url, note(&trace));
        let peer = server.peer(lp, 0);
        peer.stream.write(lp, response);
        peer.stream.close(lp);
        settle(lp);
        assert_eq!(trace.take(), [expected], "{response:?}");
    }
}

#[test]
fn requests_are_framed_by_the_client() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let settings = Client::builder();
    #[cfg(feature = "gzip")]
    let settings = settings.gzip(false);
    let (server, client) = (Puppet::start(lp), settings.build(lp).unwrap());
    let base = server.url.trim_end_matches('/');
    let host = &base["http://".len()..];
    let post = Request::post(format!("{base}?q#part")).header("content-length", 7);
    client.send(lp, post.body("hi").unwrap(), note(&trace));
    let peer = server.peer(lp, 0);
    let expected = format!("POST /?q HTTP/1.1\r\nhost: {host}\r\ncontent-length: 2\r\n\r\nhi");
    assert_eq!(peer.ask(lp, OK), expected);
    client.send(lp, Request::head(base).header("host", "h").body(()).unwrap(), note(&trace));
    settle(lp);
    assert_eq!(peer.ask(lp, &OK[..OK.len() - 2]), "HEAD / HTTP/1.1\r\nhost: h\r\n\r\n");
    assert_eq!(trace.take(), ["200 ok", "200 "]);
}

#[test]
fn bad_urls_are_refused() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let urls = [
        "/path",
        "ftp://localhost/",
        "http://a b/",
        "http://u:p@localhost/",
        "http://localhost:99999/",
    ];
    let client = Client::new(lp);
    urls.iter().for_each(|url| client.get(lp, url, note(&trace)));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["InvalidInput"; 5]);
}

#[test]
fn requests_wait_in_turn_for_a_connection_up_to_a_limit() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let address = listen(lp, mirror());
    let client = Client::builder().max_connections(1).max_waiting(2).build(lp).unwrap();
    (0..4).for_each(|number| client.get(lp, format!("http://{address}/{number}"), note(&trace)));
    settle(lp);
    assert_eq!(trace.take(), ["QueueFull", "200 GET /0 ", "200 GET /1 ", "200 GET /2 "]);
}

#[test]
fn a_connection_that_is_closed_expired_or_chatty_is_not_used_again() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    for number in 0..5 {
        client.send(lp, Request::post(&server.url).body(()).unwrap(), note(&trace));
        let peer = server.peer(lp, number);
        peer.ask(lp, if number == 0 { OK.repeat(2) } else { OK.to_owned() });
        match number {
            1 => peer.stream.shutdown(lp),
            2 => peer.stream.write(lp, "HTTP/1.1 408 Request Timeout\r\n\r\n"),
            3 => lp.run_for(secs(30)).unwrap(),
            4 => client.close(lp),
            _ => {}
        }
        settle(lp);
        assert_ne!(peer.ending(), Ending::Open, "{number}");
    }
    assert_eq!(trace.take(), ["200 ok"; 5]);
}

#[test]
fn only_an_idempotent_request_is_sent_again_when_a_pooled_connection_dies() {
    for (method, expected, connections) in [("PUT", "200 ok", 2), ("POST", "UnexpectedEof", 1)] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        client.get(lp, &server.url, |_, _| {});
        server.peer(lp, 0).ask(lp, OK);
        let request = Request::builder().method(method).uri(&server.url).body("data").unwrap();
        client.send(lp, request, note(&trace));
        server.peer(lp, 0).stream.close(lp);
        assert!(server.peer(lp, connections - 1).ask(lp, OK).ends_with("data"));
        assert_eq!((trace.take(), server.connections()), (vec![expected.to_owned()], connections));
    }
}

#[test]
fn connect_read_and_overall_timeouts_are_on_by_default() {
    for (stage, limit) in [("connect", 10), ("read", 30), ("overall", 60)] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, unanswered) = (Puppet::start(lp), State::new(lp, Vec::new()));
        lp.set_resolver(move |lp, _, answer| match stage {
            "connect" => lp[unanswered].push(answer),
            _ => answer.call(lp, Ok(vec![Ipv4Addr::LOCALHOST.into()])),
        });
        Client::new(lp).get(lp, server.url.replace("127.0.0.1", "localhost"), note(&trace));
        if stage == "overall" {
            let stream = server.peer(lp, 0).stream;
            stream.write(lp, "HTTP/1.1 200 OK\r\n\r\n");
            lp.set_interval(secs(7), move |lp, _| stream.write(lp, "."));
        }
        lp.run_for(secs(limit - 1)).unwrap();
        assert!(trace.take().is_empty(), "{stage}");
        lp.run_for(secs(2)).unwrap();
        assert_eq!(trace.take(), ["TimedOut"], "{stage}");
    }
}

#[test]
fn cancelling_the_caller_closes_its_connection_and_frees_the_place() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, caller) = (Puppet::start(lp), Scope::new(lp));
    let client = Client::builder().max_connections(1).build(lp).unwrap();
    caller.enter(lp, |lp| (0..2).for_each(|_| client.get(lp, &server.url, note(&trace))));
    client.get(lp, &server.url, note(&trace));
    let first = server.peer(lp, 0);
    caller.cancel(lp);
    server.peer(lp, 1).ask(lp, OK);
    assert_eq!((first.ending(), trace.take()), (Ending::Reset, vec!["200 ok".to_owned()]));
}

#[test]
fn a_drain_waits_for_requests_and_not_for_pooled_connections() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let url = format!("http://{}/", listen(lp, mirror()));
    let client = Client::new(lp);
    (0..2).for_each(|_| client.get(lp, &url, |_, _| {}));
    settle(lp);
    client.get(lp, &url, note(&trace));
    let began = lp.now();
    lp.root_scope().drain(lp, secs(60));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["200 GET / "]);
    assert!(lp.now() - began < secs(1));
    assert_nothing_left(lp);
}

/// Linux lets one more client wait than the backlog says, and ignores the SYN of the next.
#[cfg(target_os = "linux")]
#[test]
fn a_connect_to_a_full_backlog_times_out_and_frees_its_place() {
    use phaseloop::{ListenOptions, Stream};

    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let listener = mirror().bind_with(lp, "127.0.0.1:0", ListenOptions::new().backlog(0)).unwrap();
    listener.pause(lp);
    let address = listener.local_addr(lp).unwrap();
    Stream::connect(lp, address, |_, connected| connected.unwrap());
    settle(lp);
    let client = Client::builder().connect_timeout(secs(3)).read_timeout(secs(1));
    let client = client.max_connections(1).build(lp).unwrap();
    let (began, errors) = (lp.now(), trace.clone());
    client.get(lp, format!("http://{address}/"), move |lp, response| {
        let error = response.unwrap_err();
        errors.push(format!("{:?} {} {:?}", error.kind(), error.operation(), lp.now() - began));
    });
    lp.run_for(secs(4)).unwrap();
    assert_eq!(trace.take(), ["TimedOut connect 3s"]);
    listener.resume(lp);
    settle(lp);
    client.get(lp, format!("http://{address}/"), note(&trace));
    settle(lp);
    assert_eq!(trace.take(), ["200 GET / "]);
}

#[test]
fn a_post_is_not_lost_to_a_close_that_came_while_the_loop_was_not_running() {
    for last_words in ["", "HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n"] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        client.get(lp, &server.url, |_, _| {});
        let first = server.peer(lp, 0);
        first.ask(lp, OK);
        first.stream.write(lp, last_words);
        first.stream.shutdown(lp);
        client.send(lp, Request::post(&server.url).body("data").unwrap(), note(&trace));
        settle(lp);
        assert_eq!((first.take(), trace.take()), (String::new(), Vec::<String>::new()));
        assert!(server.peer(lp, 1).ask(lp, OK).ends_with("data"));
        assert_eq!(trace.take(), ["200 ok"]);
    }
}
