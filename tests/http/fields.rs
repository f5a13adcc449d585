//! Trailers and interim responses.

use phaseloop::http::{self, Body, Client, HeaderMap, Request, Response, Server, Trailers};

use crate::kit::*;
use crate::support::{Trace, record_reports, virtual_loop};

const CHUNKS: &str = "2\r\nhi\r\n0\r\nsum: 7\r\n\r\n";

fn sum() -> HeaderMap {
    HeaderMap::from_iter([("sum".parse().unwrap(), 7.into()), (http::header::HOST, 1.into())])
}

#[test]
fn a_server_reads_and_writes_trailers_whole_or_streamed() {
    let whole = Server::new(|lp, mut request, responder| {
        let trailers = request.extensions_mut().remove::<Trailers>().unwrap();
        responder
            .send(lp, Response::builder().extension(trailers).body(request.into_body()).unwrap());
    });
    let passed_on =
        Server::streaming(|lp, request, it| it.send(lp, Response::new(request.into_body())));
    let by_hand = Server::streaming(|lp, request, responder| {
        let writer = responder.start(lp, Response::new(()));
        let last = writer.clone();
        request.body().on_data(lp, move |lp, bytes| writer.write(lp, bytes));
        request.body().on_trailers(lp, move |lp, trailers| last.finish_with(lp, trailers));
    });
    for server in [whole, passed_on, by_hand] {
        let lp = &mut virtual_loop();
        let input = CHUNKS.replace("sum: 7", "Sum:\t7 \r\nContent-Length: 9");
        let reply =
            visit(lp, server).ask(lp, format!("{POST}Transfer-Encoding: chunked\r\n\r\n{input}"));
        assert_eq!(reply, format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{CHUNKS}"));
    }
}

#[test]
fn a_client_writes_and_reads_trailers_whole_or_streamed() {
    for is_streamed in [false, true] {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (server, client, seen) = (Puppet::start(lp), Client::new(lp), trace.clone());
        let request = Request::post(&server.url);
        if is_streamed {
            let (writer, body) = Body::channel(lp);
            writer.write(lp, "hi");
            writer.finish_with(lp, sum());
            client.send_streaming(lp, request.body(body).unwrap(), |lp, response| {
                let body = response.unwrap().into_body();
                body.on_trailers(lp, move |_, fields| seen.push(format!("{fields:?}")));
                body.collect(lp, 9, |_, bytes| assert_eq!(bytes.unwrap(), b"hi"));
            });
        } else {
            client.send(
                lp,
                request.extension(Trailers(sum())).body("hi").unwrap(),
                move |_, it| {
                    seen.push(format!(
                        "{:?}",
                        it.unwrap().extensions().get::<Trailers>().unwrap().0
                    ));
                },
            );
        }
        let sent = server
            .peer(lp, 0)
            .ask(lp, format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{CHUNKS}"));
        assert!(sent.ends_with(&format!("transfer-encoding: chunked\r\n\r\n{CHUNKS}")), "{sent}");
        assert_eq!(trace.take(), [r#"{"sum": "7"}"#]);
    }
}

#[test]
fn trailers_that_cannot_be_sent_are_reported_unless_the_client_is_too_old_for_them() {
    let server = Server::new(|lp, request, responder| {
        let mut head = Response::new(());
        head.headers_mut()
            .extend(request.uri().query().map(|_| (http::header::CONTENT_LENGTH, 0.into())));
        responder.start(lp, head).finish_with(lp, sum());
    });
    for (request, ending, count) in
        [("GET /?length HTTP/1.0", Ending::Reset, 1), ("GET / HTTP/1.0", Ending::Closed, 0)]
    {
        let lp = &mut virtual_loop();
        let (reports, peer) = (record_reports(lp), visit(lp, server.clone()));
        assert!(!peer.ask(lp, format!("{request}\r\n\r\n")).contains("sum"));
        assert_eq!((peer.ending(), reports.take().len()), (ending, count));
    }
}

#[test]
fn early_hints_pass_through_a_proxy_as_they_come_but_not_to_an_old_client() {
    const HINTS: &str = "HTTP/1.1 103 Early Hints\r\nlink: </a.css>\r\n\r\n";
    let lp = &mut virtual_loop();
    let (upstream, client) = (Puppet::start(lp), Client::new(lp));
    let url = upstream.url.clone();
    let proxy = Server::new(move |lp, _, responder| {
        let (mut request, interim) = (Request::get(&url).body(()).unwrap(), responder.interim());
        http::on_interim(lp, &mut request, move |lp, response| interim.send(lp, &response));
        client.send(lp, request, |lp, response| responder.send(lp, response.unwrap()));
    });
    let address = listen(lp, proxy);
    for (request, expected) in [(GET, HINTS), ("GET / HTTP/1.0\r\n\r\n", "")] {
        let peer = Peer::connect(lp, address);
        peer.ask(lp, request);
        upstream.peer(lp, 0).ask(lp, format!("HTTP/1.1 100 Continue\r\n\r\n{HINTS}"));
        assert_eq!(peer.take(), expected);
        upstream.peer(lp, 0).ask(lp, OK);
        assert_status(&peer.take(), 200);
    }
    assert_eq!(count(lp, "http interim hook"), 0);
}
