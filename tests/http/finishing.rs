//! Work that a handler leaves behind, and what handlers share.

use std::cell::Cell;

use phaseloop::http::{Client, Request, Responder, Server, StatusCode};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Callback, Error, Loop, State, fs};

use crate::kit::*;
use crate::support::{Trace, ms, record_reports, virtual_loop};

#[test]
fn a_timeout_and_a_future_run_after_a_202() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let notes = trace.clone();
    let server = Server::new(move |lp, _, responder| {
        let notes = notes.clone();
        lp.set_timeout(ms(5), notes.note("timeout"));
        lp.spawn(async move |task| {
            task.sleep(ms(5)).await;
            notes.push("future");
        });
        responder.text(lp, StatusCode::ACCEPTED, "");
    });
    assert_status(&visit(lp, server).ask(lp, GET), 202);
    lp.run_for(ms(5)).unwrap();
    assert_eq!(trace.take(), ["timeout", "future"]);
}

#[test]
fn a_handler_may_reply_from_a_tick_a_microtask_or_a_future() {
    fn reply(lp: &mut Loop, responder: Responder) {
        responder.send(lp, phaseloop::http::Response::new("ok"));
    }
    let ways: [fn(&mut Loop, Responder); 3] = [
        |lp, responder| lp.next_tick(|lp| reply(lp, responder)),
        |lp, responder| lp.queue_microtask(|lp| reply(lp, responder)),
        |lp, responder| _ = lp.spawn(async |task| task.with(|lp| reply(lp, responder)).await),
    ];
    for way in ways {
        let lp = &mut virtual_loop();
        let peer = visit(lp, Server::new(move |lp, _, responder| way(lp, responder)));
        assert_eq!(peer.ask(lp, GET.repeat(3)), OK.repeat(3));
    }
}

#[test]
fn a_join_of_two_calls_writes_its_file_after_the_client_has_reset() {
    let (lp, folder) = (&mut virtual_loop(), tempfile::tempdir().unwrap());
    let (upstream, client) = (Puppet::start(lp), Client::new(lp));
    let (url, path) = (upstream.url.clone(), folder.path().join("audit"));
    let written = State::new(lp, false);
    let server = Server::new(move |lp, _, responder| {
        let path = path.clone();
        let parts = Callback::join(lp, 2, move |lp, bodies: Vec<Vec<u8>>| {
            fs::write(lp, path, bodies.concat(), move |lp, result| {
                lp[written] = result.is_ok();
                responder.text(lp, StatusCode::OK, "");
            });
        });
        for part in parts {
            client.get(lp, &url, |lp, response| part.call(lp, response.unwrap().into_body()));
        }
    });
    let peer = visit(lp, server);
    peer.ask(lp, GET);
    peer.stream.abort(lp);
    for number in 0..2 {
        upstream.peer(lp, number).ask(lp, OK);
    }
    spin_until(lp, |lp| lp[written]);
    assert_eq!(std::fs::read(folder.path().join("audit")).unwrap(), b"okok");
}

#[test]
fn streams_after_a_202_fail_with_advice_that_works() {
    fn read_both(lp: &mut Loop, client: Client, url: &str, trace: Trace) {
        let note = move |outcome: Result<(), Error>| match outcome {
            Ok(()) => trace.push("read"),
            Err(error) if error.to_string().contains("`lp.detached`") => trace.push("advice"),
            Err(error) => trace.push(error),
        };
        let (request, also) = (Request::get(url).body(()).unwrap(), note.clone());
        client.send_streaming(lp, request, move |lp, response| {
            response.unwrap().into_body().collect(lp, 64, move |_, body| also(body.map(drop)));
        });
        fs::File::open(lp, file!(), move |lp, file| note(file.unwrap().into_stream(lp).map(drop)));
    }
    for (is_detached, expected) in [(false, "advice"), (true, "read")] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (client, notes) = (Client::new(lp), trace.clone());
        let url = format!("http://{}/", listen(lp, mirror()));
        let server = Server::new(move |lp, _, responder| {
            responder.text(lp, StatusCode::ACCEPTED, "");
            let read = |lp: &mut Loop| read_both(lp, client, &url, notes.clone());
            if is_detached { lp.detached(read) } else { read(lp) }
        });
        visit(lp, server).ask(lp, GET);
        let mut seen = Vec::new();
        spin_until(lp, |_| (seen.extend(trace.take()), seen.len() == 2).1);
        assert_eq!(seen, [expected; 2]);
    }
}

/// Makes something that it then uses to answer each request.
type Service<T> = (fn(&mut Loop) -> T, fn(&mut Loop, T, &str, Responder));

/// Makes the service on first use, and gives the reply to the second client and all reports.
fn second_visit<T: Copy + 'static>((make, answer): Service<T>, is_shared: bool) -> String {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let (reports, made) = (record_reports(lp), Cell::new(None));
    let upstream = format!("http://{}/", listen(lp, mirror()));
    let server = Server::new(move |lp, _, responder| {
        let first_use = || if is_shared { lp.shared(make) } else { make(lp) };
        let service = made.get().unwrap_or_else(first_use);
        made.set(Some(service));
        answer(lp, service, &upstream, responder);
    });
    let address = listen(lp, server);
    assert_status(&Peer::connect(lp, address).ask(lp, GET), 200);
    Peer::connect(lp, address).ask(lp, GET) + &reports.take().concat()
}

fn check_made_on_first_use<T: Copy + 'static>(service: Service<T>, line: u32) {
    assert_status(&second_visit(service, true), 200);
    let outcome = second_visit(service, false);
    assert_status(&outcome, 500);
    for part in [&format!("made at {}:{line}:", file!()), "`lp.shared`"] {
        assert!(outcome.contains(part), "{outcome}");
    }
}

#[test]
fn a_client_made_on_first_use_needs_the_shared_scope_and_says_so() {
    let answer = |lp: &mut Loop, client: Client, url: &str, responder: Responder| {
        client.get(lp, url, |lp, response| {
            responder.text(lp, response?.status(), "");
            Ok(())
        });
    };
    check_made_on_first_use((|lp| Client::new(lp), answer), line!());
}

#[test]
fn a_policy_made_on_first_use_needs_the_shared_scope_and_says_so() {
    let answer = |lp: &mut Loop, policy: Policy, _: &str, responder: Responder| {
        let call = policy.attempt(|lp, done: Done<_, std::fmt::Error>| done.finish(lp, Ok("")));
        call.start(lp, |lp, text| {
            responder.text(lp, StatusCode::OK, text?);
            Ok(())
        });
    };
    check_made_on_first_use((|lp| Policy::builder("p").build(lp).unwrap(), answer), line!());
}

#[test]
fn a_state_made_on_first_use_needs_the_shared_scope_and_says_so() {
    let answer = |lp: &mut Loop, hits: State<u8>, _: &str, responder: Responder| {
        lp[hits] += 1;
        responder.text(lp, StatusCode::OK, "");
    };
    check_made_on_first_use((|lp| State::new(lp, 0), answer), line!());
}
