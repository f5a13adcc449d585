//! HTTPS.

use std::net::Ipv4Addr;

use phaseloop::Scope;
use phaseloop::http::{Client, Request};
use phaseloop::resilience::{Policy, RetryConfig};

use crate::identity::Identity;
use crate::kit::*;
use crate::support::{Trace, ms, real_loop, virtual_loop};

#[test]
fn https_works_for_the_certified_name_only() {
    let (lp, trace) = (&mut real_loop(), Trace::default());
    lp.set_resolver(|lp, _, answer| answer.call(lp, Ok(vec![Ipv4Addr::LOCALHOST.into()])));
    let identity = Identity::of("localhost");
    let port = listen(lp, mirror().tls(identity.acceptor())).port();
    let client = Client::builder().tls(identity.connector()).build(lp).unwrap();
    let body = "x".repeat(300_000);
    let echoed = format!("200 POST / {body}");
    for (host, expected) in
        [("localhost", &*echoed), ("LocalHost", &echoed), ("127.0.0.1", "InvalidData")]
    {
        let request = Request::post(format!("https://{host}:{port}/")).body(&body).unwrap();
        let note = note(&trace);
        client.send(lp, request, move |lp, response| {
            note(lp, response);
            lp.stop();
        });
        lp.run().unwrap();
        assert!(trace.take() == [expected], "{host}");
    }
}

#[test]
fn a_drain_does_not_wait_for_a_client_that_never_says_hello() {
    let lp = &mut virtual_loop();
    let identity = Identity::of("localhost");
    let scope = Scope::new(lp);
    let address = scope.enter(lp, |lp| listen(lp, mirror().tls(identity.acceptor()))).unwrap();
    let peer = Peer::connect(lp, address);
    settle(lp);
    scope.drain(lp, secs(60));
    lp.run_for(ms(490)).unwrap();
    assert_eq!(peer.ending(), Ending::Open);
    lp.run_for(ms(20)).unwrap();
    assert_ne!(peer.ending(), Ending::Open);
}

#[test]
fn the_connect_timeout_covers_the_handshake() {
    let identity = Identity::of("localhost");
    for limit in [2, 20] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let client = Client::builder().tls(identity.connector()).connect_timeout(secs(limit));
        let url = Puppet::start(lp).url.replace("http:", "https:");
        client.build(lp).unwrap().get(lp, url, note(&trace));
        lp.run_for(secs(limit - 1)).unwrap();
        assert!(trace.take().is_empty(), "{limit}");
        lp.run_for(secs(2)).unwrap();
        assert_eq!(trace.take(), ["TimedOut"], "{limit}");
    }
}

#[test]
fn a_certificate_that_is_not_trusted_costs_one_handshake() {
    let lp = &mut virtual_loop();
    let address = listen(lp, mirror().tls(Identity::of("127.0.0.1").acceptor()));
    let client = Client::builder().tls(Identity::of("127.0.0.1").connector()).build(lp).unwrap();
    let policy = Policy::builder("p").retry(RetryConfig::new(5)).build(lp).unwrap();
    let request = Request::get(format!("https://{address}/")).body(()).unwrap();
    let trace = start(lp, client.call(policy, request));
    lp.run().unwrap();
    assert!(trace.take().concat().contains("certificate"));
    assert_eq!(policy.snapshot(lp).unwrap().total.retries, 0);
}

#[test]
fn a_stall_before_the_handshake_does_not_use_up_the_connect_timeout() {
    let (lp, trace, identity) = (&mut virtual_loop(), Trace::default(), Identity::of("127.0.0.1"));
    let url = format!("https://{}/", listen(lp, mirror().tls(identity.acceptor())));
    let client = Client::builder().tls(identity.connector()).connect_timeout(ms(300));
    let client = client.build(lp).unwrap();
    client.get(lp, &url, note(&trace));
    lp.block_for(ms(500));
    lp.run().unwrap();
    // The session tickets that may be waiting do not spoil the pooled connection.
    client.get(lp, &url, note(&trace));
    let connections = count(lp, "http client connection");
    lp.run().unwrap();
    assert_eq!((trace.take(), connections), (vec!["200 GET / ".to_owned(); 2], 1));
}
