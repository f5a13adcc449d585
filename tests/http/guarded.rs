//! The client under a policy.

use std::cell::Cell;
use std::net::Ipv4Addr;

use phaseloop::http::{AttemptError, Body, Client, Request, Response, Server};
use phaseloop::resilience::{BreakerConfig, CallError, Jitter, Policy, RetryConfig};
use phaseloop::{Loop, Scope, State};

use crate::kit::*;
use crate::support::{Trace, ms, record_reports, virtual_loop};

fn empty(status_and_fields: &str) -> String {
    format!("HTTP/1.1 {status_and_fields}\r\ncontent-length: 0\r\n\r\n")
}

fn call(lp: &mut Loop, client: Client, policy: Policy, method: &str, url: &str) -> Trace {
    let request = Request::builder().method(method).uri(url);
    start(lp, client.call(policy, request.body(()).unwrap()))
}

#[test]
fn retry_after_is_honoured_and_only_idempotent_requests_are_retried() {
    let lp = &mut virtual_loop();
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    let policy = Policy::builder("p").retry(RetryConfig::new(3)).build(lp).unwrap();
    let trace = call(lp, client, policy, "GET", &server.url);
    let peer = server.peer(lp, 0);
    let dated = "Date: Sun, 06 Nov 1994 08:49:37 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:49:42 GMT";
    for refusal in ["429 Slow\r\nRetry-After: 5".to_owned(), format!("503 Busy\r\n{dated}")] {
        assert!(peer.ask(lp, empty(&refusal)).starts_with("GET"));
        lp.run_for(ms(4900)).unwrap();
        assert_eq!(peer.take(), "");
        lp.run_for(ms(200)).unwrap();
    }
    peer.ask(lp, OK);
    assert_eq!(trace.take(), ["200"]);

    let trace = call(lp, client, policy, "POST", &server.url);
    server.peer(lp, 0).ask(lp, empty("503 Busy"));
    let error = format!("request {} under \"p\": the server answered 503", server.url);
    assert_eq!(trace.take(), [format!("{error} Service Unavailable")]);
}

#[test]
fn server_errors_open_the_breaker_and_client_errors_do_not() {
    let lp = &mut virtual_loop();
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    let breaker = BreakerConfig::new().consecutive_failures(2);
    let policy = Policy::builder("p").breaker(breaker).build(lp).unwrap();
    for status in ["404 No", "500 Oops", "429 Slow", "429 Slow", "501 What", "505 Old", "503 Busy"]
    {
        let trace = call(lp, client, policy, "GET", &server.url);
        server.peer(lp, 0).ask(lp, empty(status));
        assert!(trace.take()[0].split(' ').any(|word| word == &status[..3]));
    }
    let trace = call(lp, client, policy, "GET", &server.url);
    settle(lp);
    assert_eq!(trace.take(), ["circuit open"]);
}

#[test]
fn a_timeout_is_sent_on_and_closes_the_connection() {
    let lp = &mut virtual_loop();
    let server = Puppet::start(lp);
    let client = Client::builder().send_deadline(true).build(lp).unwrap();
    let policy = Policy::builder("p").timeout(ms(750)).build(lp).unwrap();
    let trace = call(lp, client, policy, "GET", &server.url);
    let peer = server.peer(lp, 0);
    assert!(peer.take().contains("\r\nx-timeout-ms: 750\r\n"));
    lp.run_for(secs(1)).unwrap();
    assert_eq!((trace.take(), peer.ending()), (vec!["timed out".to_owned()], Ending::Reset));
}

#[test]
fn a_streamed_body_passes_to_the_caller_with_its_connection() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, client, caller) = (Puppet::start(lp), Client::new(lp), Scope::new(lp));
    let policy =
        Policy::builder("p").timeout(secs(1)).retry(RetryConfig::new(2)).build(lp).unwrap();
    let (request, body) = (Request::get(&server.url).body(()).unwrap(), State::new(lp, None));
    caller.enter(lp, |lp| {
        let call = client.call_streaming(policy, request);
        call.start(lp, move |lp, response| lp[body] = response.ok().map(Response::into_body));
    });
    let peer = server.peer(lp, 0);
    peer.ask(lp, "HTTP/1.1 502 Bad\r\nretry-after: 0\r\ncontent-length: 3\r\n\r\nbad");
    lp.run_for(ms(100)).unwrap();
    assert!(peer.ask(lp, "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n").starts_with("GET"));
    let pieces = trace.clone();
    lp[body].unwrap().on_data(lp, move |_, bytes| pieces.push(bytes.escape_ascii()));
    lp.run_for(secs(5)).unwrap();
    peer.ask(lp, "late");
    assert_eq!(trace.take(), ["late"]);
    caller.end(lp);
    settle(lp);
    assert_eq!(peer.ending(), Ending::Reset);
}

#[test]
fn an_attempt_of_ones_own_can_keep_a_body() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, client, pieces) = (Puppet::start(lp), Client::new(lp), trace.clone());
    let (url, policy) = (server.url.clone(), Policy::builder("p").build(lp).unwrap());
    let call = policy.attempt(move |lp, done| {
        client.send_streaming(lp, Request::get(&url).body(()).unwrap(), move |lp, response| {
            let body = response.map(Response::into_body);
            body.iter().for_each(|&body| done.keep(lp, body));
            done.finish(lp, body);
        });
    });
    call.start(lp, move |lp, body| {
        body.unwrap().on_data(lp, move |_, bytes| pieces.push(bytes.escape_ascii()));
    });
    let peer = server.peer(lp, 0);
    peer.ask(lp, "HTTP/1.1 200 OK\r\n\r\n");
    peer.ask(lp, "late");
    assert_eq!(trace.take(), ["late"]);
}

#[test]
fn of_two_hedges_that_answer_together_one_keeps_its_connection() {
    let lp = &mut virtual_loop();
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    let policy = Policy::builder("p").hedge(ms(10), 1).build(lp).unwrap();
    let request = Request::get(&server.url).body(()).unwrap();
    client.call_streaming(policy, request).start(lp, |_, response| assert!(response.is_ok()));
    lp.run_for(ms(20)).unwrap();
    let peers = [0, 1].map(|number| server.peer(lp, number));
    peers.iter().for_each(|peer| peer.stream.write(lp, "HTTP/1.1 200 OK\r\n\r\n"));
    settle(lp);
    assert_eq!(peers.iter().filter(|peer| peer.ending() == Ending::Open).count(), 1);
}

#[test]
fn a_fault_in_the_source_of_an_upload_does_not_open_the_breaker() {
    let lp = &mut virtual_loop();
    let (upstream, client) = (Puppet::start(lp), Client::new(lp));
    let breaker = BreakerConfig::new().consecutive_failures(1);
    let policy = Policy::builder("p").breaker(breaker).build(lp).unwrap();
    let url = upstream.url.clone();
    let proxy = Server::streaming(move |lp, request, responder| {
        let request = Request::post(&url).body(request.into_body()).unwrap();
        client.call(policy, request).start(lp, |_, _| drop(responder));
    });
    let peer = visit(lp, proxy);
    peer.ask(lp, format!("{POST}Transfer-Encoding: chunked\r\n\r\n"));
    assert_status(&peer.ask(lp, "nonsense\r\n"), 400);
    let trace = call(lp, client, policy, "GET", &upstream.url);
    settle(lp);
    assert_eq!(trace.take(), Vec::<String>::new());
    upstream.peer(lp, 1).ask(lp, OK);
    assert_eq!(trace.take(), ["200"]);
}

#[test]
fn a_retry_waits_for_its_back_off_even_if_the_server_asks_for_less() {
    for asked in ["0", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let lp = &mut virtual_loop();
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        let retry = RetryConfig::new(5).backoff(ms(200), ms(200)).jitter(Jitter::None);
        let policy = Policy::builder("p").retry(retry).build(lp).unwrap();
        call(lp, client, policy, "GET", &server.url);
        let peer = server.peer(lp, 0);
        peer.ask(lp, empty(&format!("503 Busy\r\nRetry-After: {asked}")));
        lp.run_for(ms(198)).unwrap();
        assert_eq!(peer.take(), "");
        lp.run_for(ms(2)).unwrap();
        assert!(peer.take().starts_with("GET"));
    }
}

#[test]
fn a_post_whose_connect_is_refused_is_retried() {
    let lp = &mut virtual_loop();
    let listener = mirror().bind(lp, "127.0.0.1:0").unwrap();
    let (address, client) = (listener.local_addr(lp).unwrap(), Client::new(lp));
    listener.close(lp);
    let policy = Policy::builder("p").retry(RetryConfig::new(2).jitter(Jitter::None)).build(lp);
    let trace = call(lp, client, policy.unwrap(), "POST", &format!("http://{address}/"));
    lp.run_for(ms(50)).unwrap();
    mirror().bind(lp, address).unwrap();
    lp.run_for(ms(60)).unwrap();
    assert_eq!(trace.take(), ["200"]);
}

#[test]
fn a_post_is_retried_until_something_of_it_has_been_sent_and_is_never_hedged() {
    for is_streamed in [false, true] {
        let lp = &mut virtual_loop();
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        let failure = Cell::new(Some(std::io::ErrorKind::WouldBlock.into()));
        lp.set_resolver(move |lp, _, answer| {
            answer.call(lp, failure.take().map_or(Ok(vec![Ipv4Addr::LOCALHOST.into()]), Err));
        });
        let policy =
            Policy::builder("p").retry(RetryConfig::new(5)).hedge(ms(200), 1).timeout(secs(1));
        let policy = policy.build(lp).unwrap();
        let request = Request::post(server.url.replace("127.0.0.1", "localhost"));
        let (writer, body) = Body::channel(lp);
        writer.write(lp, "order");
        writer.finish(lp);
        let trace = match is_streamed {
            true => start(lp, client.call(policy, request.body(body).unwrap())),
            false => start(lp, client.call(policy, request.body("order").unwrap())),
        };
        lp.run_for(secs(9)).unwrap();
        assert!(server.peer(lp, 0).take().contains("order"));
        assert_eq!((server.connections(), trace.take()), (1, vec!["timed out".to_owned()]));
        assert_eq!(policy.snapshot(lp).unwrap().total.retries, 1);
    }
}

#[test]
fn errors_name_the_policy_and_the_url_without_its_secrets() {
    let lp = &mut virtual_loop();
    let (server, client, reports) = (Puppet::start(lp), Client::new(lp), record_reports(lp));
    let policy = Policy::builder("stock").timeout(secs(1)).build(lp).unwrap();
    let (shown, url) = (format!("{}items", server.url), format!("{}items?key=secret", server.url));
    let refused = call(lp, client, policy, "GET", &url.replace("//", "//me:secret@"));
    let cut = call(lp, client, policy, "GET", &url);
    server.peer(lp, 0).stream.abort(lp);
    let call = client.call(policy, Request::get(&url).body(()).unwrap());
    lp.detached(|lp| call.start(lp, |_, result| Ok(result.map(drop)?)));
    lp.run_for(secs(2)).unwrap();
    let from_callback = reports.take();
    let call = client.call(policy, Request::get(&url).body(()).unwrap());
    lp.spawn(async |task| Ok(task.start(call).await.map(drop)?));
    lp.run_for(secs(2)).unwrap();
    for said in [refused.take(), cut.take(), from_callback, reports.take()].map(|it| it.concat()) {
        assert!(
            said.contains(&format!("{shown} under \"stock\": ")) && !said.contains("secret"),
            "{said}"
        );
    }
}

#[test]
fn a_large_failure_is_streamed_and_stays_readable_if_its_retry_is_rejected() {
    for failures_to_open in [1, 9] {
        let (lp, lengths) = (&mut virtual_loop(), Trace::default());
        let large =
            Server::new(|lp, _, it| it.send(lp, with_status(500).map(|()| vec![0; 1 << 20])));
        let (url, client) = (format!("http://{}/", listen(lp, large)), Client::new(lp));
        let breaker = BreakerConfig::new().consecutive_failures(failures_to_open);
        let policy =
            Policy::builder("p").retry(RetryConfig::new(3)).breaker(breaker).build(lp).unwrap();
        let seen = lengths.clone();
        client.call_streaming(policy, Request::get(url).body(()).unwrap()).start(
            lp,
            |lp, result| {
                let Err(CallError::Operation(AttemptError::StreamedStatus { response, .. })) =
                    result
                else {
                    panic!("{result:?}");
                };
                response
                    .body()
                    .collect(lp, 1 << 20, move |_, bytes| seen.push(bytes.unwrap().len()));
            },
        );
        lp.run_for(secs(1)).unwrap();
        assert_eq!(lengths.take(), [(1 << 20).to_string()]);
        let retries = policy.snapshot(lp).unwrap().total.retries;
        assert_eq!(
            (retries, count(lp, "http body")),
            (if failures_to_open == 1 { 0 } else { 2 }, 0)
        );
    }
}

#[test]
fn a_wait_for_our_own_connections_does_not_count_against_the_breaker() {
    let lp = &mut virtual_loop();
    let (server, client) = (Puppet::start(lp), Client::builder().max_connections(1));
    let client = client.build(lp).unwrap();
    let policy = Policy::builder("p").timeout(secs(1)).breaker(BreakerConfig::new());
    let policy = policy.build(lp).unwrap();
    client.send_streaming(lp, Request::get(&server.url).body(()).unwrap(), |_, _| {});
    server.peer(lp, 0).ask(lp, &OK[..OK.len() - 1]);
    let results = [(); 20].map(|()| call(lp, client, policy, "GET", &server.url));
    lp.run_for(secs(2)).unwrap();
    assert!(results.iter().all(|it| it.take() == ["timed out"]));
    assert_eq!(policy.snapshot(lp).unwrap().window.unwrap().failed, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_hang_opens_the_breaker_though_most_requests_wait_for_a_connection() {
    for accepts in [true, false] {
        let lp = &mut virtual_loop();
        let server = Puppet::start(lp);
        let stuck =
            mirror().bind_with(lp, "127.0.0.1:0", phaseloop::ListenOptions::new().backlog(0));
        let (stuck, full) = stuck.map(|it| (it, it.local_addr(lp).unwrap())).unwrap();
        stuck.pause(lp);
        let _waiting = std::net::TcpStream::connect(full).unwrap();
        let url = if accepts { server.url.clone() } else { format!("http://{full}/") };
        let client = Client::builder().max_connections(2).build(lp).unwrap();
        let policy = Policy::builder("p").timeout(ms(200)).breaker(BreakerConfig::new());
        let policy = policy.build(lp).unwrap();
        if accepts {
            pool_one(lp, client, &server, OK);
        }
        for _ in 0..100 {
            call(lp, client, policy, "GET", &url);
            lp.run_for(ms(10)).unwrap();
        }
        assert_eq!(
            policy.snapshot(lp).unwrap().state,
            Some(phaseloop::resilience::BreakerState::Open),
            "{accepts}"
        );
    }
}
