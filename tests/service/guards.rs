//! A deadline or a policy for a route.

use phaseloop::http::middleware::{deadline, policy};
use phaseloop::http::{RequestExt, Responder, Response, Router, StatusCode};
use phaseloop::resilience::{BreakerConfig, BreakerState, Policy, PolicyBuilder, RetryConfig};
use phaseloop::{Failure, Loop};

use crate::kit::*;

/// Begins its reply after `{ms}`, and ends it five seconds later.
fn slow(lp: &mut Loop, request: Whole, responder: Responder) -> Result<(), Failure> {
    lp.set_timeout(ms(request.param("ms")?), move |lp| {
        let writer = responder.start(lp, Response::new(()));
        lp.set_interval(secs(5), move |lp, _| {
            writer.write(lp, "done");
            writer.finish(lp);
        });
    });
    Ok(())
}

fn after_ten_seconds(lp: &mut Loop, visitor: &mut Visitor, paths: &[&str]) -> Vec<String> {
    let mut pending = Vec::new();
    for path in paths {
        pending.push(visitor.begin(lp, request(&format!("GET {path}"), &[], "")));
        settle(lp);
    }
    lp.run_for(secs(10)).unwrap();
    pending.into_iter().map(|it| brief(&it(lp, visitor).unwrap())).collect()
}

fn guarded(lp: &mut Loop, builder: PolicyBuilder) -> Router {
    let guard = builder.build(lp).unwrap();
    lp.local(|_| guard);
    (Router::new().get("/{ms}", slow))
        .get("/fail", |_, _, _| Err::<(), Failure>("broken".into()))
        .get("/missing", |lp, _, it| it.text(lp, StatusCode::NOT_FOUND, ""))
        .wrap(policy(guard))
}

fn state(lp: &mut Loop) -> BreakerState {
    settle(lp);
    let guard = *lp.local::<Policy>(|_| unreachable!());
    guard.breaker(lp).unwrap().state(lp).unwrap()
}

fn touchy() -> PolicyBuilder {
    let breaker = BreakerConfig::new().consecutive_failures(2).open_for(secs(600));
    Policy::builder("route").breaker(breaker).timeout(secs(1))
}

#[test]
fn a_deadline_limits_the_wait_for_the_head_and_not_the_body() {
    let routes = |_: &mut _| {
        Router::new().get("/{ms}", slow).with(deadline(secs(1))).get("/free/{ms}", slow)
    };
    with_routes(routes, |lp, visitor| {
        let reports = record_reports(lp);
        let replies = after_ten_seconds(lp, visitor, &["/900", "/1100", "/free/1100"]);
        assert_eq!(replies, ["200 done", "504 Gateway Timeout", "200 done"]);
        assert!(
            matches!(&reports.take()[..], [it] if it.contains(&format!("timed out, at {}", file!())))
        );
    });
}

#[test]
fn a_bulkhead_turns_requests_away_until_a_reply_begins() {
    with_routes(
        |lp| guarded(lp, Policy::builder("route").bulkhead(1)),
        |lp, visitor| {
            assert_eq!(
                after_ten_seconds(lp, visitor, &["/100", "/0"]),
                ["200 done", "503 Service Unavailable"]
            );
            assert_eq!(after_ten_seconds(lp, visitor, &["/0", "/0"]), ["200 done", "200 done"]);
        },
    );
}

#[test]
fn failures_open_the_breaker_without_retries_and_a_404_does_not() {
    with_routes(
        |lp| guarded(lp, touchy().retry(RetryConfig::new(3))),
        |lp, visitor| {
            let reports = record_reports(lp);
            assert_eq!([(); 3].map(|()| visitor.ask(lp, "GET /missing")), ["404 "; 3]);
            assert_eq!(
                [(); 2].map(|()| visitor.ask(lp, "GET /fail")),
                ["500 Internal Server Error"; 2]
            );
            assert_eq!((state(lp), reports.take().len()), (BreakerState::Open, 2));
            assert_eq!(visitor.ask(lp, "GET /missing"), "503 Service Unavailable");
        },
    );
}

#[test]
fn timeouts_get_504_and_open_the_breaker() {
    with_routes(
        |lp| guarded(lp, touchy()),
        |lp, visitor| {
            record_reports(lp);
            assert_eq!(after_ten_seconds(lp, visitor, &["/900"]), ["200 done"]);
            assert_eq!(
                after_ten_seconds(lp, visitor, &["/1100", "/1100"]),
                ["504 Gateway Timeout"; 2]
            );
            assert_eq!(state(lp), BreakerState::Open);
        },
    );
}

#[test]
fn a_slot_is_held_while_its_handler_works_and_impatient_clients_do_not_open_the_breaker() {
    let lp = &mut virtual_loop();
    let server = guarded(lp, touchy().bulkhead(1)).into_server().unwrap().adopt_deadline(true);
    let address = listen(lp, server);
    record_reports(lp);
    let mut client = H2::connect(lp, address);
    for _ in 0..3 {
        let peer = Peer::connect(lp, address);
        assert_eq!(peer.ask(lp, "GET /500 HTTP/1.1\r\nhost: h\r\n\r\n"), "");
        peer.stream.abort(lp);
        settle(lp);
        let crowded = client.get(lp, "/0");
        assert_eq!(client.finish(lp, crowded).unwrap().status(), 503);
        lp.run_for(ms(500)).unwrap();
        let lane = client.get(lp, "/500");
        client.settle(lp);
        drop(lane);
        client.settle(lp);
        let hurried = client.send(lp, request("GET /500", &[("x-timeout-ms", "5")], ""));
        lp.run_for(ms(10)).unwrap();
        assert_eq!(client.finish(lp, hurried).unwrap().status(), 504);
    }
    assert_eq!(state(lp), BreakerState::Closed);
}

#[test]
fn the_services_own_deadline_counts_against_the_breaker() {
    let routes =
        |lp: &mut _| Router::new().wrap(deadline(ms(500))).nest("/", guarded(lp, touchy()));
    with_routes(routes, |lp, visitor| {
        record_reports(lp);
        assert_eq!(after_ten_seconds(lp, visitor, &["/900", "/900"]), ["504 Gateway Timeout"; 2]);
        assert_eq!(state(lp), BreakerState::Open);
    });
}

#[test]
fn work_after_the_reply_has_no_limit_even_if_the_client_has_left() {
    for is_policy in [false, true] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (guard, seen) = (touchy().build(lp).unwrap(), trace.clone());
        let router = Router::new().post("/", move |lp, _, responder| {
            let seen = seen.clone();
            lp.set_timeout(ms(100), move |lp| {
                responder.text(lp, StatusCode::ACCEPTED, "");
                lp.set_timeout(secs(3), move |_| seen.push("done"));
            });
        });
        let router =
            if is_policy { router.wrap(policy(guard)) } else { router.wrap(deadline(secs(1))) };
        let address = listen(lp, router.into_server().unwrap());
        for _ in 0..3 {
            let peer = Peer::connect(lp, address);
            assert_eq!(peer.ask(lp, "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 0\r\n\r\n"), "");
            peer.stream.abort(lp);
            lp.run_for(secs(5)).unwrap();
        }
        assert_eq!(trace.take(), ["done"; 3]);
    }
}

#[test]
fn a_deadline_that_the_handler_sets_outlasts_the_routes() {
    let routes = |_: &mut _| {
        let limited = |lp: &mut Loop, request, responder| {
            lp.scope().set_deadline(lp, lp.now() + ms(500));
            slow(lp, request, responder)
        };
        Router::new().get("/{ms}", limited).with(deadline(secs(2)))
    };
    with_routes(routes, |lp, visitor| {
        record_reports(lp);
        let pending = visitor.begin(lp, request("GET /0", &[], ""));
        lp.run_for(secs(10)).unwrap();
        assert!(pending(lp, visitor).is_none());
    });
}
