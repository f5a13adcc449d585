//! Which connection a request gets, and when that is made afresh.

use std::cell::RefCell;
use std::net::Ipv4Addr;

use phaseloop::http::{Client, Request};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Error, Loop, State};

use crate::kit::*;
use crate::support::{Trace, ms, virtual_loop};

const TIMEOUT_408: &str = "HTTP/1.1 408 Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Each lookup takes as long as the next of `delays` says, in milliseconds.
fn resolve_slowly(lp: &mut Loop, delays: &'static [u64]) {
    let delays = RefCell::new(delays.iter());
    lp.set_resolver(move |lp, _, answer| {
        let found = Ok(vec![Ipv4Addr::LOCALHOST.into()]);
        lp.set_timeout(ms(*delays.borrow_mut().next().unwrap()), |lp| answer.call(lp, found))
    });
}

#[test]
fn a_call_that_is_to_happen_at_most_once_is_not_sent_again() {
    for is_own_attempt in [false, true] {
        let lp = &mut virtual_loop();
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        let (peer, policy) =
            (pool_one(lp, client, &server, OK), Policy::builder("p").build(lp).unwrap());
        let request = Request::delete(&server.url).body(()).unwrap();
        let call = match is_own_attempt {
            false => client.call(policy, request),
            true => policy.attempt(move |lp, done: Done<_, _>| {
                client.send(lp, request.clone(), move |lp, it| {
                    done.finish(lp, it.map_err(Error::into))
                });
            }),
        };
        let trace = start(lp, call.at_most_once());
        assert!(server.peer(lp, 0).take().starts_with("DELETE"));
        peer.stream.close(lp);
        settle(lp);
        assert!(trace.take().concat().contains("the server closed the connection"));
        assert_eq!(server.connections(), 1);
    }
}

#[test]
fn a_408_that_came_while_the_loop_was_busy_is_not_the_next_answer() {
    for method in ["GET", "POST"] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        let (first, note) = (pool_one(lp, client, &server, OK), note(&trace));
        let request = Request::builder().method(method).uri(&server.url).body(()).unwrap();
        let stream = first.stream;
        // No poll comes between the two.
        lp.set_immediate(move |lp| stream.write(lp, TIMEOUT_408));
        lp.set_immediate(move |lp| client.send(lp, request, note));
        server.peer(lp, 1).ask(lp, OK);
        assert_eq!((first.take(), trace.take()), (String::new(), vec!["200 ok".to_owned()]));
    }
}

#[test]
fn a_408_that_crosses_a_request_has_it_sent_once_more() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    pool_one(lp, client, &server, OK);
    client.get(lp, &server.url, note(&trace));
    server.peer(lp, 0).ask(lp, TIMEOUT_408);
    server.peer(lp, 1).ask(lp, TIMEOUT_408);
    assert_eq!((server.connections(), trace.take()), (2, vec!["408 ".to_owned()]));
}

#[test]
fn a_stated_keep_alive_time_is_checked_against_the_clock_as_it_is() {
    for (pause, connections) in [(500, 1), (1050, 2)] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        pool_one(lp, client, &server, &OK.replace("OK", "OK\r\nKeep-Alive: timeout=1"));
        let (request, note) = (Request::post(&server.url).body("data").unwrap(), note(&trace));
        lp.set_immediate(move |lp| {
            client.send(lp, request, note);
            lp.block_for(ms(pause));
        });
        settle(lp);
        assert!(server.peer(lp, connections - 1).ask(lp, OK).ends_with("data"));
        assert_eq!((server.connections(), trace.take()), (connections, vec!["200 ok".to_owned()]));
    }
}

#[test]
fn a_connection_in_steady_use_is_replaced_after_five_minutes() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (url, client) =
        (format!("http://localhost:{}/", listen(lp, mirror()).port()), Client::new(lp));
    let (began, lookups) = (lp.now(), trace.clone());
    lp.set_resolver(move |lp, _, answer| {
        lookups.push((lp.now() - began).as_secs());
        answer.call(lp, Ok(vec![Ipv4Addr::LOCALHOST.into()]));
    });
    lp.set_interval(secs(7), move |lp, _| client.get(lp, &url, |_, it| assert!(it.is_ok())));
    lp.run_for(secs(620)).unwrap();
    assert_eq!(trace.take(), ["7", "308", "609"]);
}

#[test]
fn a_request_takes_a_connection_that_comes_free_before_its_own_is_made() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    let url = server.url.replace("127.0.0.1", "localhost");
    resolve_slowly(lp, &[0, 3000]);
    (0..2).for_each(|_| client.get(lp, &url, note(&trace)));
    lp.run_for(ms(200)).unwrap();
    let peer = server.peer(lp, 0);
    (0..2).for_each(|_| _ = peer.ask(lp, OK));
    assert_eq!(trace.take(), ["200 ok"; 2]);
    assert_eq!(count(lp, "http client connection"), 1, "the dial would keep the loop alive");
}

#[test]
fn a_stall_of_the_loop_does_not_use_up_the_connect_timeout() {
    for (lookup, expected) in [(&[20], "200 GET / "), (&[9000], "TimedOut")] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let url = format!("http://localhost:{}/", listen(lp, mirror()).port());
        resolve_slowly(lp, lookup);
        Client::builder().connect_timeout(ms(300)).build(lp).unwrap().get(lp, url, note(&trace));
        lp.block_for(ms(500));
        lp.run_for(ms(301)).unwrap();
        assert_eq!(trace.take(), [expected]);
    }
}

#[test]
fn closing_the_client_lets_the_requests_finish_that_have_a_connection_coming() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let url = format!("http://{}/", listen(lp, mirror()));
    let client = Client::builder().max_connections(2).build(lp).unwrap();
    (0..3).for_each(|_| client.get(lp, &url, note(&trace)));
    client.close(lp);
    lp.run().unwrap();
    assert_eq!(trace.take(), ["Closed", "200 GET / ", "200 GET / "]);
}

#[test]
fn each_waiting_request_hears_of_a_dial_of_its_own_time() {
    let lp = &mut virtual_loop();
    let answers = State::new(lp, Vec::new());
    resolve_slowly(lp, &[9000; 3]);
    let client = Client::builder().max_connections(1).connect_timeout(secs(1)).build(lp).unwrap();
    let began = lp.now();
    for _ in 0..3 {
        client.get(lp, "http://localhost:1/", move |lp, response| {
            let answer = (response.unwrap_err().operation().to_owned(), lp.now() - began);
            lp[answers].push(answer);
        });
    }
    lp.run().unwrap();
    assert_eq!(lp[answers], [1, 2, 3].map(|second| ("connect".to_owned(), secs(second))));
}
