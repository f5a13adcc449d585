use std::convert::Infallible;

use axum::routing::{get, post};
use axum::{Router, body};
use futures_util::StreamExt;
use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper::rt::Timer;
use hyper::{Request, Response};
use phaseloop::compat::HyperTimer;
use phaseloop::sim::{Link, Sim};
use phaseloop::task::Task;
use phaseloop::{Failure, Loop, State, Stream, TcpListener};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::service_fn;

use crate::axum_app::serve;
use crate::support::{
    assert_nothing_left, complete, ms, real_loop, record_reports, secs, virtual_loop,
};

fn app(lp: &mut Loop) -> Router {
    let timer = HyperTimer::new(lp);
    let slow = async move || {
        timer.sleep(secs(5)).await;
        "slow"
    };
    Router::new()
        .route("/slow", get(slow))
        .route("/echo", post(async |body: body::Body| body))
        .route("/bug", get(async || -> () { panic!("a bug in a handler") }))
}

fn request(method: &str, path: &str, text: impl Into<body::Body>) -> Request<body::Body> {
    Request::builder().method(method).uri(format!("http://server{path}")).body(text.into()).unwrap()
}

async fn text(response: hyper::Result<Response<hyper::body::Incoming>>) -> Result<String, Failure> {
    Ok(String::from_utf8(response?.collect().await?.to_bytes().into())?)
}

async fn http2<B>(task: &Task, conn: Stream) -> Result<http2::SendRequest<B>, Failure>
where
    B: hyper::body::Body<Data: Send, Error: Into<tower::BoxError>> + Unpin + 'static,
{
    let (sender, driver) = http2::handshake(task.spawner(), task.io(conn)).await?;
    task.spawn(async |_| Ok(driver.await?));
    Ok(sender)
}

#[test]
fn both_versions_stream_a_large_body_there_and_back() {
    let lp = &mut real_loop();
    let app = app(lp);
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, it| serve(lp, it, app.clone()));
    let listener = listener.unwrap();
    let address = listener.local_addr(lp).unwrap();
    complete(lp, async move |task| {
        let large = "0123456".repeat(1 << 20);
        let (mut old, driver) = http1::handshake(task.io(task.connect(address).await?)).await?;
        task.spawn(async |_| Ok(driver.await?));
        assert!(
            text(old.send_request(request("POST", "/echo", large.clone())).await).await? == large
        );
        let mut new = http2(task, task.connect(address).await?).await?;
        assert!(
            text(new.send_request(request("POST", "/echo", large.clone())).await).await? == large
        );
        task.with(|lp| listener.close(lp)).await;
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn a_panic_in_an_http2_handler_costs_one_request() {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let (reports, app, (near, far)) = (record_reports(lp), app(lp), Stream::pair(lp).unwrap());
    serve(lp, far, app);
    complete(lp, async move |task| {
        let mut sender = http2(task, near).await?;
        let slow = sender.send_request(request("GET", "/slow", ()));
        assert!(sender.send_request(request("GET", "/bug", ())).await.is_err());
        (text(slow.await).await? == "slow").then_some(()).ok_or("the other request was lost".into())
    });
    assert!(matches!(&reports.take()[..], [report] if report.contains("a bug in a handler")));
}

#[test]
fn hypers_header_timeout_runs_on_the_virtual_clock() {
    let lp = &mut virtual_loop();
    let (app, (near, far), began) = (app(lp), Stream::pair(lp).unwrap(), lp.now());
    serve(lp, far, app);
    near.write(lp, "GET /slow HTTP/1.1\r\nHost:");
    near.on_data(lp, |_, _| {});
    lp.run().unwrap();
    assert_eq!(lp.now() - began, secs(30));
    assert_nothing_left(lp);
}

#[test]
fn a_simulated_server_drains_after_its_requests_and_replays_from_its_seed() {
    let trace = |seed| {
        let sim = Sim::new(seed);
        sim.set_default_link(Link::new().latency(ms(10)).jitter(ms(10)));
        sim.host("server", |lp| {
            let app = app(lp);
            TcpListener::bind(lp, "0.0.0.0:80", move |lp, conn| serve(lp, conn, app.clone()))?;
            lp.set_timeout(secs(1), |lp| lp.root_scope().drain(lp, secs(60)));
            Ok(())
        })?;
        sim.client("client", |lp| {
            let answers = State::new(lp, Vec::new());
            let ask = async |task: &Task| {
                let mut sender = http2(task, task.connect("server:80").await?).await?;
                let asked = (0..10).map(|_| sender.send_request(request("GET", "/slow", ())));
                let answers = join_all(asked.map(async |it| text(it.await).await)).await;
                answers.into_iter().collect::<Result<Vec<_>, _>>()
            };
            lp.spawn_then(ask, move |lp, all| {
                lp[answers] = all?;
                assert_eq!(lp[answers], ["slow"; 10]);
                Ok(())
            })
        })?;
        let now = || sim.with("client", |lp| lp.now()).unwrap();
        let began = now();
        sim.run()?;
        let took = now() - began;
        assert!((secs(5)..secs(6)).contains(&took));
        sim.check_leaks(secs(1))?;
        Ok::<_, Failure>(took)
    };
    assert_eq!(trace(1).unwrap(), trace(1).unwrap());
    assert_ne!(trace(1).unwrap(), trace(2).unwrap());
}

#[test]
fn tonic_makes_a_call_and_a_streaming_call() {
    let lp = &mut virtual_loop();
    let ((near, far), (reporter, health)) =
        (Stream::pair(lp).unwrap(), tonic_health::server::health_reporter());
    serve(lp, far, Router::new().fallback_service(health));
    complete(lp, async move |task| {
        let sender = http2(task, near).await?;
        let channel = service_fn(move |request| sender.clone().send_request(request));
        let mut client = HealthClient::with_origin(channel, "http://server".parse()?);
        let ask = || HealthCheckRequest { service: String::new() };
        assert_eq!(client.check(ask()).await?.get_ref().status().as_str_name(), "SERVING");
        let mut changes = client.watch(ask()).await?.into_inner();
        assert_eq!(changes.next().await.unwrap()?.status().as_str_name(), "SERVING");
        reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
        assert_eq!(changes.next().await.unwrap()?.status().as_str_name(), "NOT_SERVING");
        Ok(())
    });
    assert_nothing_left(lp);
}

#[test]
fn h2_runs_on_tokios_io_traits() {
    let lp = &mut virtual_loop();
    let (near, far) = Stream::pair(lp).unwrap();
    serve(lp, far, Router::new().fallback_service(service_fn(async |_| Ok::<_, Infallible>("hi"))));
    complete(lp, async move |task| {
        let (mut sender, driver) = h2::client::handshake(task.io(near)).await?;
        task.spawn(async |_| Ok(driver.await?));
        let (response, _) = sender.send_request(Request::get("http://server/").body(())?, true)?;
        assert_eq!(response.await?.into_body().data().await.unwrap()?, "hi");
        Ok(())
    });
    assert_nothing_left(lp);
}
