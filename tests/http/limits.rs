//! What all of a server's clients together may take.

use phaseloop::http::{Responder, Response, Server};
use phaseloop::{ListenOptions, Loop, State};

use crate::kit::*;
use crate::support::{ms, virtual_loop};

const MIB: usize = 1 << 20;

fn status_for_newcomer(lp: &mut Loop, address: std::net::SocketAddr) -> String {
    Peer::connect(lp, address).ask(lp, GET)[9..12].to_owned()
}

#[test]
fn by_default_no_more_than_256_mib_of_bodies_are_held() {
    let lp = &mut virtual_loop();
    let address = listen(lp, mirror());
    let request = format!("{POST}Content-Length: {}\r\n\r\n{}", 16 * MIB, "x".repeat(15 * MIB));
    let mut send = || {
        let peer = Peer::connect(lp, address);
        peer.stream.write(lp, &request);
        spin_until(lp, |lp| peer.stream.queued_bytes(lp).is_none_or(|queued| queued == 0));
        settle(lp);
        peer.take().starts_with("HTTP/1.1 503 ")
    };
    let held = (0..20).filter(|_| !send()).count();
    assert!((15..=17).contains(&held), "{held} were held");
}

#[test]
fn whatever_a_client_makes_the_server_hold_counts_until_it_is_let_go() {
    let long = "x".repeat(60_000);
    let chunked = format!("{POST}Transfer-Encoding: chunked\r\n\r\n");
    for (what, is_streaming, input) in [
        ("a part of a head", false, format!("GET /{long}")),
        ("a head that is being handled", false, format!("GET /wait HTTP/1.0\r\nA: {long}\r\n\r\n")),
        (
            "a body that is being handled",
            false,
            format!("POST /wait HTTP/1.0\r\nContent-Length: 60000\r\n\r\n{long}"),
        ),
        ("pipelined requests", false, GET.replace(" / ", " /wait ") + &GET.repeat(2200)),
        ("trailers", false, format!("{chunked}0\r\nA: {long}")),
        ("a streamed body", true, format!("{}ea60\r\n{long}", chunked.replace(" / ", " /wait "))),
        ("a reply", false, GET.replace(" / ", " /large ")),
    ] {
        let lp = &mut virtual_loop();
        let waiting = State::new(lp, Vec::new());
        let answer = move |lp: &mut Loop, path: &str, responder: Responder| match path {
            "/wait" => lp[waiting].push(responder),
            "/large" => responder.send(lp, Response::new(vec![0; 16 * MIB])),
            _ => responder.send(lp, Response::new("ok")),
        };
        let server = match is_streaming {
            true => Server::streaming(move |lp, request, it| answer(lp, request.uri().path(), it)),
            false => Server::new(move |lp, request, it| answer(lp, request.uri().path(), it)),
        };
        let address = listen(lp, server.max_buffered(100_000));
        let peers = [(); 3].map(|()| Peer::connect(lp, address));
        let mut was_refused = false;
        for peer in &peers {
            peer.stream.pause(lp);
            peer.ask(lp, &input);
        }
        for peer in peers.iter().skip(1) {
            peer.stream.resume(lp);
            settle(lp);
            was_refused |= peer.take().starts_with("HTTP/1.1 503 ");
        }
        assert!(was_refused, "{what}");
        peers.iter().for_each(|peer| peer.stream.abort(lp));
        settle(lp);
        lp[waiting].clear();
        assert_eq!(status_for_newcomer(lp, address), "200", "{what}");
    }
}

#[test]
fn a_reply_stops_counting_when_it_has_been_taken() {
    let lp = &mut virtual_loop();
    let server = Server::new(|lp, _, it| it.send(lp, Response::new(vec![0; 50_000])));
    let address = listen(lp, server.max_buffered(60_000));
    (0..20).for_each(|_| assert_eq!(status_for_newcomer(lp, address), "200"));
}

#[test]
fn large_replies_that_are_ready_together_do_not_pass_the_limit_together() {
    for (method, refused) in [("GET", 2), ("POST", 0)] {
        let lp = &mut virtual_loop();
        let server = Server::new(|lp, _, it| {
            lp.set_timeout(ms(10), |lp| it.send(lp, Response::new(vec![b'x'; 12 * MIB])))
        });
        let address = listen(lp, server.max_buffered(20 * MIB));
        let peers = [(); 4].map(|()| Peer::connect(lp, address));
        peers.iter().for_each(|peer| peer.stream.write(lp, GET.replace("GET", method)));
        lp.run_for(ms(20)).unwrap();
        assert_eq!(
            peers.iter().filter(|peer| peer.take().starts_with("HTTP/1.1 503")).count(),
            refused
        );
    }
}

#[test]
fn the_connection_that_has_been_idle_longest_makes_way_and_a_busy_one_never_does() {
    let lp = &mut virtual_loop();
    let listener = mirror().bind_with(lp, "127.0.0.1:0", ListenOptions::new().max_connections(2));
    let address = listener.unwrap().local_addr(lp).unwrap();
    let [first, second] = [(); 2].map(|()| Peer::connect(lp, address));
    [&first, &second, &first].iter().for_each(|peer| assert_status(&peer.ask(lp, GET), 200));
    let third = Peer::connect(lp, address);
    assert_status(&third.ask(lp, GET), 200);
    assert_eq!([first.ending(), second.ending()], [Ending::Open, Ending::Closed]);

    [&first, &third].iter().for_each(|peer| _ = peer.ask(lp, &GET[..9]));
    let fourth = Peer::connect(lp, address);
    assert_eq!(fourth.ask(lp, GET), "");
    assert_status(&third.ask(lp, &GET[9..]), 200);
    assert_status(&fourth.take(), 200);
    assert_eq!([first.ending(), third.ending()], [Ending::Open, Ending::Closed]);
}

#[test]
fn a_connection_that_has_sent_nothing_makes_way_after_half_a_second() {
    let lp = &mut virtual_loop();
    let listener = mirror().bind_with(lp, "127.0.0.1:0", ListenOptions::new().max_connections(1));
    let address = listener.unwrap().local_addr(lp).unwrap();
    let [silent, second] = [(); 2].map(|()| Peer::connect(lp, address));
    assert_eq!((second.ask(lp, GET), silent.ending()), (String::new(), Ending::Open));
    lp.run_for(ms(600)).unwrap();
    assert_status(&second.take(), 200);
    assert_eq!(silent.ending(), Ending::Closed);
}

#[test]
fn what_a_handler_holds_counts_after_its_client_has_left() {
    let long = "x".repeat(60_000);
    let chunked = format!("{POST}Transfer-Encoding: chunked\r\n\r\n");
    for (is_streaming, input) in [
        (true, format!("{chunked}ea60\r\n{long}\r\n0\r\n\r\n")),
        (false, format!("{chunked}0\r\nA: {long}\r\n\r\n")),
    ] {
        let lp = &mut virtual_loop();
        let hold = |lp: &mut Loop, it: Responder| _ = lp.set_timeout(secs(1), move |_| drop(it));
        let server = match is_streaming {
            true => Server::streaming(move |lp, request, it| {
                request.body().collect(lp, MIB, move |lp, _| hold(lp, it));
            }),
            false => Server::new(move |lp, _, it| hold(lp, it)),
        };
        let address = listen(lp, server.max_buffered(100_000));
        let replies = [(); 3].map(|()| {
            let peer = Peer::connect(lp, address);
            let reply = peer.ask(lp, &input);
            peer.stream.abort(lp);
            settle(lp);
            reply
        });
        assert_eq!(replies[0], "");
        assert_status(&replies[2], 503);
        lp.run_for(secs(2)).unwrap();
        assert_eq!(Peer::connect(lp, address).ask(lp, GET), "");
    }
}

#[test]
fn a_client_that_pipelines_and_never_reads_is_timed_out() {
    let lp = &mut virtual_loop();
    let server = Server::new_async(async |_, _| Ok(Response::new(vec![0; 10_000])));
    let peer = visit(lp, server.stall_timeout(secs(1)));
    peer.stream.pause(lp);
    peer.ask(lp, GET.repeat(5000));
    assert_eq!(count(lp, "http connection"), 1);
    lp.run_for(secs(9)).unwrap();
    assert_eq!(count(lp, "http connection"), 0);
}
