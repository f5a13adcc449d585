use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::body::Body;
use axum::error_handling::HandleErrorLayer;
use axum::http::{Request, StatusCode};
use axum::routing::get;
use hyper::rt::Timer;
use phaseloop::Loop;
use phaseloop::compat::{AtMostOnce, GuardError, HyperTimer};
use phaseloop::resilience::{BreakerConfig, Policy, RetryConfig};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::support::{complete, refusing_reports, secs, virtual_loop};

#[test]
fn a_policy_times_out_retries_and_opens_its_breaker_and_at_most_once_does_not_retry() {
    let lp = &mut virtual_loop();
    let policy = Policy::builder("flaky").timeout(secs(1)).retry(RetryConfig::new(3));
    let policy = policy.breaker(BreakerConfig::new().last_calls(4)).build(lp).unwrap();
    let calls = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&calls);
    let flaky = service_fn(move |_: ()| {
        let number = counted.fetch_add(1, Ordering::Relaxed);
        async move {
            match number {
                0 => std::future::pending().await,
                2 => Ok(number),
                _ => Err(BoxError::from("its own error")),
            }
        }
    });
    complete(lp, async move |_| {
        assert_eq!(policy.layer(flaky.clone()).oneshot(()).await.unwrap(), 2);
        let once = AtMostOnce(policy).layer(flaky);
        assert_eq!(once.clone().oneshot(()).await.unwrap_err().to_string(), "its own error");
        let refused = once.oneshot(()).await.unwrap_err();
        assert_eq!(refused.downcast_ref(), Some(&GuardError::Rejected("circuit open".into())));
        Ok(())
    });
    assert_eq!((calls.load(Ordering::Relaxed), lp.scope_count()), (4, 0));
}

#[test]
fn it_guards_an_axum_router_and_a_dropped_request_frees_its_slot() {
    let lp = &mut refusing_reports(Loop::builder().virtual_clock(true).build().unwrap());
    let policy = Policy::builder("app").timeout(secs(9)).bulkhead(1).build(lp).unwrap();
    let status = async |error: BoxError| match error.downcast_ref() {
        Some(GuardError::TimedOut) => StatusCode::GATEWAY_TIMEOUT,
        Some(GuardError::Rejected(_)) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let timer = HyperTimer::new(lp);
    let app = Router::new()
        .route("/hang", get(async move || timer.sleep(secs(3600)).await))
        .route("/bug", get(async || -> () { panic!("a bug") }))
        .layer(
            ServiceBuilder::new().layer(HandleErrorLayer::new(status)).layer(AtMostOnce(policy)),
        );
    complete(lp, async move |task| {
        let ask = async |path| {
            let request = Request::get(path).body(Body::empty()).unwrap();
            app.clone().oneshot(request).await.unwrap().status().as_u16()
        };
        let (dropped, refused) = task.join(task.timeout(secs(1), ask("/hang")), ask("/hang")).await;
        task.sleep(secs(1)).await;
        let seen = (dropped.ok(), refused, ask("/hang").await, ask("/bug").await);
        (seen == (None, 503, 504, 500)).then_some(()).ok_or(format!("{seen:?}").into())
    });
    assert_eq!(lp.scope_count(), 0);
}
