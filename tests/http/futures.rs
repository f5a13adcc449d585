//! Async handlers, and requests that are awaited.

use std::net::SocketAddr;

use phaseloop::http::{Body, Client, Request, Response, Server};
use phaseloop::resilience::Policy;
use phaseloop::{ErrorKind, Loop};

use crate::kit::*;
use crate::support::{Trace, complete, ms, virtual_loop};

#[test]
fn an_auth_call_two_guarded_calls_a_file_write_and_a_reply_fit_in_twelve_lines() {
    let (lp, folder) = (&mut virtual_loop(), tempfile::tempdir().unwrap());
    let (base, log) = (format!("http://{}", listen(lp, mirror())), folder.path().join("log"));
    let (client, policy) =
        (Client::new(lp), Policy::builder("shop").bulkhead(8).build(lp).unwrap());
    let server = Server::new_async(async move |task, request| {
        task.get(client, format!("{base}/auth{}", request.uri())).await?;
        let get = |path| Request::get(format!("{base}/{path}")).body(());
        let stock = task.start(client.call(policy, get("stock")?));
        let price = task.start(client.call(policy, get("price")?));
        let (stock, price) = task.try_join(stock, price).await?;
        task.write_file(&log, stock.body()).await?;
        Ok(Response::new([stock.into_body(), price.into_body()].concat()))
    });
    let peer = visit(lp, server);
    peer.stream.write(lp, GET);
    spin_until(lp, |_| peer.received() > 0);
    assert_eq!(peer.take(), reply_of("GET /stock GET /price "));
    assert_eq!(std::fs::read(folder.path().join("log")).unwrap(), b"GET /stock ");
}

fn url_of(lp: &mut Loop, server: Server) -> String {
    format!("http://{}/", listen(lp, server))
}

#[test]
fn bodies_are_read_and_written_piece_by_piece_on_both_sides() {
    let lp = &mut virtual_loop();
    let shout = Server::streaming_async(async |task, request| {
        assert!(request.extensions().get::<SocketAddr>().unwrap().ip().is_loopback());
        let (writer, reply) = task.with(Body::channel).await;
        task.spawn(async move |task| {
            while let Some(piece) = task.read_body(*request.body()).await? {
                task.write_body(&writer, piece.to_ascii_uppercase()).await?;
            }
            task.with(|lp| writer.finish(lp)).await;
            Ok(())
        });
        Ok(Response::new(reply))
    });
    let (url, client) = (url_of(lp, shout), Client::new(lp));
    complete(lp, async move |task| {
        let (writer, upload) = task.with(Body::channel).await;
        let reply = task.send_streaming(client, Request::put(url).body(upload)?).await?.into_body();
        // A read that is given up loses nothing.
        assert!(task.timeout(ms(5), task.read_body(reply)).await.is_err());
        task.write_body(&writer, "one").await?;
        task.sleep(ms(5)).await;
        assert_eq!(task.read_body(reply).await?.unwrap(), b"ONE");
        task.write_body(&writer, "two").await?;
        task.with(|lp| writer.finish(lp)).await;
        assert_eq!(task.collect(reply, 9).await?, b"TWO");
        Ok(())
    });
}

#[test]
fn an_event_stream_in_a_future_stops_when_its_client_leaves() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let ends = trace.clone();
    let server = Server::new(move |lp, _, responder| {
        let (writer, ends) = (responder.start(lp, Response::new(())), ends.clone());
        lp.spawn(async move |task| {
            while task.write_body(&writer, "data: tick\n\n").await.is_ok() {
                task.sleep(secs(1)).await;
            }
            ends.push("ended");
        })
    });
    let peer = visit(lp, server);
    assert!(peer.ask(lp, GET).contains("tick"));
    peer.stream.abort(lp);
    lp.run_for(secs(2)).unwrap();
    assert_eq!((trace.take(), lp.scope_count()), (vec!["ended".to_owned()], 0));
}

#[test]
fn a_request_that_is_dropped_unfinished_gives_up_its_connection() {
    let lp = &mut virtual_loop();
    let (server, client) = (Puppet::start(lp), Client::new(lp));
    let url = server.url.clone();
    lp.spawn(async move |task| {
        let late = task.timeout(secs(1), task.get(client, url)).await;
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        task.sleep(secs(99)).await;
    });
    lp.run_for(secs(2)).unwrap();
    assert_eq!((server.peer(lp, 0).ending(), count(lp, "http fetch")), (Ending::Reset, 0));
}
