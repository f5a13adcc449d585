//! The whole service on a simulated network.

use phaseloop::http::middleware::gzip;
use phaseloop::http::{
    Client, EventStream, Files, RequestExt, Response, Router, StatusCode, WebSocket,
};
use phaseloop::sim::{self, Link, Sim};
use phaseloop::task::Task;
use phaseloop::{Failure, Loop};

use crate::kit::{Trace, ms, prose, secs};

fn serve(lp: &mut Loop, files: Files) -> Result<(), Failure> {
    let router = (Router::new().wrap(gzip).files("/static", files))
        .get("/users/{id}", |lp, request, responder| {
            responder.json(lp, StatusCode::OK, request.param::<u8>("id")?);
            Ok(())
        })
        .get_async("/old", async |_, _| {
            Ok(Response::builder().status(302).header("location", "static/a.txt").body(())?)
        })
        .get("/events", |lp, request, responder| {
            EventStream::start(lp, &request, responder).send(lp, "tick")
        })
        .get("/ws", |lp, request, responder| {
            WebSocket::accept(lp, &request, responder, |lp, socket| {
                socket.on_message(lp, move |lp, message| socket.write(lp, message));
            });
        });
    router.into_server()?.bind(lp, "0.0.0.0:80")?;
    lp.set_timeout(secs(100), |lp| lp.root_scope().drain(lp, secs(10)));
    Ok(())
}

#[cfg(feature = "tokio-io")]
async fn ask_in_http2(task: &Task) -> Result<(), Failure> {
    let (sender, connection) =
        h2::client::handshake(task.io(task.connect("server:80").await?)).await?;
    let connection = task.spawn(async |_| Ok(connection.await?));
    let mut sender = sender.ready().await?;
    let request = phaseloop::http::Request::get("http://server/users/2").body(())?;
    assert_eq!(
        sender.send_request(request, true)?.0.await?.into_body().data().await.unwrap()?,
        "2"
    );
    // It ends when the server has been idle for long enough.
    connection.await
}

async fn visit(task: &Task) -> Result<(), Failure> {
    let client =
        task.with(|lp| Client::builder().follow_redirects(1).timeout(secs(200)).build(lp)).await?;
    assert_eq!(task.get(client, "http://server/users/1").await?.body(), b"1");
    assert!(*task.get(client, "http://server/old").await?.body() == prose(200_000));
    let events = task.spawn(async move |task| Ok(task.get(client, "http://server/events").await?));
    let socket = task.connect_websocket("ws://server/ws").await?;
    task.write_websocket(socket, prose(100_000)).await?;
    assert!(task.read_websocket(socket).await? == Some(prose(100_000).into()));
    #[cfg(feature = "tokio-io")]
    let http2 = task.spawn(ask_in_http2);
    // Pings and comments keep these two open until the drain.
    assert_eq!(task.read_websocket(socket).await?, None);
    assert!(events.await?.body().starts_with(b":\n\ndata: tick\n\n:\n\n"));
    #[cfg(feature = "tokio-io")]
    http2.await?;
    Ok(())
}

fn scenario(sim: &Sim) -> Result<(), Failure> {
    let (folder, trace) = (tempfile::tempdir()?, Trace::default());
    std::fs::write(folder.path().join("a.txt"), prose(200_000))?;
    std::fs::File::open(folder.path().join("a.txt"))?.set_modified(std::time::UNIX_EPOCH)?;
    let (files, done) = (Files::new(folder.path()), trace.clone());
    sim.set_default_link(Link::new().latency(ms(10)).jitter(ms(10)));
    sim.host("server", move |lp| serve(lp, files.clone()))?;
    sim.client("client", move |lp| {
        let done = done.clone();
        lp.spawn_then(visit, move |_, result| result.map(|()| done.push("done")));
        Ok(())
    })?;
    sim.run()?;
    assert_eq!(trace.take(), ["done"]);
    Ok(sim.check_leaks(secs(120))?)
}

#[test]
fn every_part_works_and_drains() {
    sim::check(0..10, scenario);
}

#[test]
fn a_seed_replays_exactly() {
    let [first, second] = [(); 2].map(|()| {
        let sim = Sim::new(7);
        scenario(&sim).unwrap();
        sim.trace()
    });
    assert!(first == second);
}
