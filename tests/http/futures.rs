//! Async handlers, and requests that are awaited.

use std::net::SocketAddr;

use phaseloop::http::{Body, Client, HeaderMap, Request, Response, Server, Trailers};
use phaseloop::resilience::Policy;
use phaseloop::{ErrorKind, Loop};

use crate::kit::*;
use crate::support::{Trace, complete, ms, record_reports, virtual_loop};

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

#[test]
fn an_async_handlers_event_stream_lasts_as_long_as_its_client() {
    for uses_interval in [false, true] {
        let (lp, stops) = (&mut virtual_loop(), Trace::default());
        let (reports, seen) = (record_reports(lp), stops.clone());
        let server = Server::new_async(async move |task, _| {
            let ((writer, body), seen) = (task.with(Body::channel).await, seen.clone());
            task.with(|lp| lp.scope().on_stop(lp, move |_, _| seen.push("left"))).await;
            if uses_interval {
                task.with(|lp| lp.set_interval(secs(1), move |lp, _| writer.write(lp, "tick")))
                    .await;
            } else {
                task.spawn::<()>(async move |task| {
                    loop {
                        task.sleep(secs(1)).await;
                        task.write_body(&writer, "tick").await?;
                    }
                });
            }
            Ok(Response::new(body))
        });
        let peer = visit(lp, server);
        peer.ask(lp, GET);
        lp.run_for(ms(300_500)).unwrap();
        assert_eq!((peer.take().matches("tick").count(), stops.take().len()), (300, 0));
        peer.stream.abort(lp);
        lp.run_for(secs(2)).unwrap();
        assert_eq!((stops.take().len(), reports.take(), lp.scope_count()), (1, vec![], 0));
    }
}

#[test]
fn an_unreferenced_handler_is_dropped_when_its_client_leaves() {
    let lp = &mut virtual_loop();
    let server = Server::new_async(async |task, _| {
        task.with(|lp| lp.scope().unref(lp)).await;
        std::future::pending::<Result<Response<()>, _>>().await
    });
    let (reports, peer) = (record_reports(lp), visit(lp, server));
    assert_eq!((peer.ask(lp, GET), count(lp, "future")), (String::new(), 1));
    peer.stream.abort(lp);
    settle(lp);
    assert_eq!((reports.take(), lp.scope_count()), (vec![], 0));
}

#[test]
fn a_handler_relays_a_response_that_it_has_fetched_through_a_second_future() {
    let lp = &mut virtual_loop();
    let origin = Server::new(|lp, _, it| {
        let body = Body::from_bytes(lp, vec![b'a'; 1 << 20]);
        it.send(lp, Response::new(body));
    });
    let (origin, client) = (url_of(lp, origin), Client::new(lp));
    let relay = Server::new_async(async move |task, _| {
        let source =
            task.send_streaming(client, Request::get(&origin).body(())?).await?.into_body();
        let (writer, body) = task.with(Body::channel).await;
        task.spawn(async move |task| {
            while let Some(piece) = task.read_body(source).await? {
                task.write_body(&writer, piece.to_ascii_uppercase()).await?;
            }
            task.with(|lp| writer.finish(lp)).await;
            Ok(())
        });
        Ok(Response::new(body))
    });
    let url = url_of(lp, relay);
    complete(lp, async move |task| {
        assert!(task.get(client, url).await?.into_body() == vec![b'A'; 1 << 20]);
        Ok(())
    });
}

#[test]
fn a_body_of_known_length_is_sent_in_chunks_if_the_response_has_trailers() {
    let lp = &mut virtual_loop();
    let server = Server::new_async(async |task, _| {
        let fields = HeaderMap::from_iter([("x-sum".parse()?, 7.into())]);
        let body = task.with(|lp| Body::from_bytes(lp, "ok")).await;
        Ok(Response::builder().extension(Trailers(fields)).body(body)?)
    });
    assert!(visit(lp, server).ask(lp, GET).ends_with("2\r\nok\r\n0\r\nx-sum: 7\r\n\r\n"));
}
