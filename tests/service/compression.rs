//! gzip, in the server and in the client.

use std::io::{Read, Write};

use flate2::read::GzDecoder;
use phaseloop::http::middleware::gzip;
use phaseloop::http::{
    Client, Files, HeaderMap, RequestExt, Responder, Response, Router, Trailers,
};
use phaseloop::work::Pool;
use phaseloop::{ErrorKind, Failure, Loop};

use crate::kit::*;

const WANTS: (&str, &str) = ("accept-encoding", "gzip");

/// Answers with `{length}` bytes, and with the request's `x-` fields under their plain names.
fn routes(_: &mut Loop) -> Router {
    let text = |lp: &mut Loop, request: Whole, responder: Responder| -> Result<(), Failure> {
        let mut response = Response::builder()
            .header("content-type", "text/plain")
            .body(prose(request.param("length")?))?;
        for (name, value) in request.headers() {
            match name.as_str().strip_prefix("x-") {
                Some("status") => *response.status_mut() = value.to_str()?.parse()?,
                Some(name) => {
                    _ = response
                        .headers_mut()
                        .insert(name.parse::<phaseloop::http::HeaderName>()?, value.clone())
                }
                None => {}
            }
        }
        responder.send(lp, response);
        Ok(())
    };
    Router::new().wrap(gzip).get("/{length}", text)
}

fn unpacked(reply: &Reply) -> Vec<u8> {
    assert_eq!(reply.headers()["content-encoding"], "gzip");
    let mut bytes = Vec::new();
    GzDecoder::new(&reply.body()[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn accept_encoding_decides_and_vary_says_so() {
    with_routes(routes, |lp, visitor| {
        for (accepted, is_packed) in [
            ("gzip", true),
            ("br, GZIP ; Q=0.5", true),
            ("*", true),
            ("deflate, gzip;q=1.0, *;q=0", true),
            ("", false),
            ("br", false),
            ("gzip;q=0", false),
            ("*, gzip;q=0.000", false),
            ("gzip;q=0.1, identity", false),
        ] {
            let reply = visitor.with(
                lp,
                "GET /2000",
                &[("accept-encoding", accepted), ("x-vary", "origin")],
            );
            assert!(
                prose(2000) == if is_packed { unpacked(&reply) } else { reply.body().clone() },
                "{accepted}"
            );
            assert!(reply.headers().get_all("vary").iter().eq(["origin", "accept-encoding"]));
        }
    });
}

#[test]
fn only_a_whole_wordy_body_of_some_size_is_compressed() {
    with_routes(routes, |lp, visitor| {
        for (field, is_packed) in [
            (("x-content-type", "Application/JSON; charset=utf-8"), true),
            (("x-content-type", "image/svg+xml"), true),
            (("x-status", "404"), true),
            (("x-content-type", "image/png"), false),
            (("x-content-type", "Text/Event-Stream"), false),
            (("x-status", "206"), false),
            (("x-content-encoding", "br"), false),
            (("x-cache-control", "public, No-Transform"), false),
        ] {
            let reply = visitor.with(lp, "GET /2000", &[WANTS, field]);
            assert!(
                prose(2000) == if is_packed { unpacked(&reply) } else { reply.body().clone() },
                "{field:?}"
            );
        }
        assert!(*visitor.with(lp, "GET /1000", &[WANTS]).body() == prose(1000));
    });
}

#[test]
fn only_a_large_body_is_compressed_on_a_thread() {
    with_routes(routes, |lp, visitor| {
        for (length, threads) in [(16_000, 0), (1_000_000, 1)] {
            assert!(
                unpacked(&visitor.with(lp, &format!("GET /{length}"), &[WANTS])) == prose(length)
            );
            assert_eq!(Pool::general(lp).threads(lp), Some(threads));
        }
    });
}

#[test]
fn a_file_is_compressed_with_a_weak_tag_and_its_ranges_are_not() {
    let (folder, text) = (tempfile::tempdir().unwrap(), prose(700_000));
    std::fs::write(folder.path().join("a.css"), &text).unwrap();
    with_routes(
        |_| Router::new().wrap(gzip).files("/", Files::new(folder.path())),
        |lp, visitor| {
            let reply = visitor.with(lp, "GET /a.css", &[WANTS]);
            let tag = reply.headers()["etag"].to_str().unwrap();
            assert!(
                unpacked(&reply) == text
                    && tag.starts_with("W/")
                    && !reply.headers().contains_key("accept-ranges")
            );
            let head = visitor.with(lp, "HEAD /a.css", &[WANTS]);
            assert!(
                head.headers()["content-encoding"] == "gzip"
                    && !head.headers().contains_key("content-length")
            );
            let again = visitor.with(lp, "GET /a.css", &[WANTS, ("if-none-match", tag)]);
            assert!(
                again.status() == 304
                    && again.headers()["etag"] == tag
                    && again.headers()["vary"] == "accept-encoding"
            );
            assert!(
                visitor.with(lp, "GET /a.css", &[WANTS, ("range", "bytes=5-")]).body()[..]
                    == text[5..]
            );
        },
    );
}

#[test]
fn a_streamed_body_is_not_held_back_keeps_its_trailers_and_can_be_cut() {
    let lp = &mut virtual_loop();
    let writers = Slot::new();
    let found = writers.callback();
    let router = Router::new().wrap(gzip).get("/", move |lp, _, responder| {
        let writer = responder
            .start(lp, Response::builder().header("content-type", "text/plain").body(()).unwrap());
        writer.write(lp, "first");
        found(lp, writer);
    });
    let address = listen(lp, router.into_server().unwrap());
    let mut client = H2::connect(lp, address);
    let begin = |lp: &mut Loop, client: &mut H2| {
        let mut lane = client.send(lp, request("GET /", &[WANTS], ""));
        let mut response = client.head_of(lp, &mut lane).unwrap();
        let piece =
            client.wait(lp, |context| response.body_mut().poll_data(context)).unwrap().unwrap();
        let mut first = [0; 5];
        GzDecoder::new(&piece[..]).read_exact(&mut first).unwrap();
        assert_eq!(&first, b"first");
        (writers.take(), response)
    };
    let fields = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
    let (writer, response) = begin(lp, &mut client);
    writer.finish_with(lp, fields.clone());
    assert_eq!(client.collect(lp, response).unwrap().extensions().get(), Some(&Trailers(fields)));
    let (writer, response) = begin(lp, &mut client);
    writer.abort(lp);
    assert!(client.collect(lp, response).is_err());
    let (writer, response) = begin(lp, &mut client);
    drop(response);
    client.settle(lp);
    assert!(writer.is_closed(lp) && count(lp, "http body") == 0);
}

#[test]
fn the_client_asks_for_gzip_and_decodes_it_within_its_limit() {
    let lp = &mut virtual_loop();
    let mirror = Router::new().post("/", |lp, request, responder| {
        let asked = request.headers().get("accept-encoding").cloned().unwrap_or(0.into());
        let head = Response::builder().header("content-encoding", "GZIP").header("x-asked", asked);
        responder.send(lp, head.body(request.into_body()).unwrap());
    });
    let address = listen(lp, mirror.into_server().unwrap());
    let client = Client::builder().max_body(200_000).build(lp).unwrap();
    let mut post = |fields: &[(&str, &str)], body: &[u8]| {
        let reply = Slot::new();
        client.send(
            lp,
            request(&format!("POST http://{address}/"), fields, body),
            reply.callback(),
        );
        spin_until(lp, |_| reply.is_set());
        reply.take().map_err(|error| error.kind())
    };
    for length in [0, 10, 100_000, 200_000] {
        let reply = post(&[], &packed(&prose(length))).unwrap();
        assert!(*reply.body() == prose(length) && reply.headers()["x-asked"] == "gzip");
        assert!(
            !reply.headers().contains_key("content-encoding")
                && !reply.headers().contains_key("content-length")
        );
    }
    let hello = packed(b"hello");
    assert_eq!(post(&[], &hello.repeat(2)).unwrap().body(), b"hellohello");
    assert_eq!(post(&[], &packed(&[0; 200_001])).unwrap_err(), ErrorKind::TooLarge);
    assert_eq!(post(&[], &hello[..hello.len() - 1]).unwrap_err(), ErrorKind::InvalidData);
    assert_eq!(*post(&[WANTS], &hello).unwrap().body(), hello);
    assert_eq!(post(&[("range", "bytes=1-")], &hello).unwrap().headers()["x-asked"], "0");
}

#[test]
fn a_large_body_is_sent_as_it_is_while_the_pool_has_a_queue() {
    with_routes(routes, |lp, visitor| {
        let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
        let _shut = gate.write();
        Pool::general(lp).configure(lp, phaseloop::work::PoolConfig::new().threads(1)).unwrap();
        for gate in vec![gate.clone(); 20] {
            lp.offload(move |_| drop(gate.read()), |_, _| {});
        }
        assert!(*visitor.with(lp, "GET /100000", &[WANTS]).body() == prose(100_000));
    });
}
