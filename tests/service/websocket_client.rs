//! The WebSocket client.

use phaseloop::http::websocket::{Close, Options};
use phaseloop::http::{Client, Message, Request, Response, Router, Server, StatusCode, WebSocket};
use phaseloop::{ErrorKind, Loop, Scope};
use tungstenite::handshake::derive_accept_key;

use crate::identity::Identity;
use crate::kit::*;
use crate::support::{complete, real_loop};

/// Switches with these fields, sends `frames` with the 101, and then reads nothing.
fn scripted(lp: &mut Loop, fields: &'static [(&str, &str)], frames: &'static [u8]) -> String {
    let server = Server::new(move |lp, request, responder| {
        let accept = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
        let head = Response::builder().status(101).header("upgrade", "websocket");
        let mut head = head.header("sec-websocket-accept", accept).body(()).unwrap();
        fields
            .iter()
            .for_each(|&(name, it)| _ = head.headers_mut().insert(name, it.parse().unwrap()));
        responder.switch_protocols(lp, head, move |lp, stream| {
            stream.write(lp, frames);
            stream.on_data(lp, |_, _| {});
        });
    });
    format!("WS://{}", listen(lp, server))
}

#[test]
fn it_talks_over_tls_with_its_own_headers_and_a_subprotocol() {
    let (lp, identity, options) =
        (&mut real_loop(), Identity::of("127.0.0.1"), Options::new().protocols(["v1"]));
    let accepting = options.clone();
    let router = Router::new().get("/talk", move |lp, request, responder| {
        let token = request.headers()["authorization"].to_str().unwrap().to_owned();
        accepting.accept(lp, &request, responder, move |lp, socket| {
            socket.write(lp, token);
            socket.on_message(lp, move |lp, message| {
                socket.write(lp, message);
                socket.close_with(lp, 4000, "enough");
            });
        });
    });
    let address = listen(lp, router.into_server().unwrap().tls(identity.acceptor()));
    let client = Client::builder().tls(identity.connector()).build(lp).unwrap();
    let closed = Slot::new();
    let on_close = closed.callback();
    complete(lp, async move |task| {
        let request =
            Request::get(format!("wss://{address}/talk")).header("authorization", "me").body(())?;
        let socket = task.wait(|lp, resume| options.connect(lp, client, request, resume)).await?;
        task.with(|lp| {
            assert_eq!((socket.protocol(lp), socket.peer_addr(lp)), (Some("v1"), Some(address)));
            socket.on_close(lp, on_close);
        })
        .await;
        assert_eq!(task.read_websocket(socket).await?, Some("me".into()));
        task.write_websocket(socket, prose(300_000)).await?;
        assert!(task.read_websocket(socket).await? == Some(Message::from(prose(300_000))));
        assert_eq!(task.read_websocket(socket).await?, None);
        Ok(())
    });
    assert_eq!(closed.take().unwrap(), Close { code: 4000, reason: "enough".into() });
}

#[test]
fn a_refusal_or_a_wrong_handshake_is_an_error_that_names_the_cause() {
    let lp = &mut virtual_loop();
    let mut answering = |status| {
        format!(
            "ws://{}/?secret",
            listen(lp, Server::new(move |lp, _, it| it.text(lp, status, "no")))
        )
    };
    for (url, kind, cause) in [
        (answering(StatusCode::FORBIDDEN), ErrorKind::PermissionDenied, "403 Forbidden"),
        (answering(StatusCode::OK), ErrorKind::ConnectionRefused, "200 OK"),
        (
            scripted(lp, &[("sec-websocket-accept", "x")], b""),
            ErrorKind::InvalidData,
            "Accept is wrong",
        ),
        (scripted(lp, &[("upgrade", "other")], b""), ErrorKind::InvalidData, "another protocol"),
        (
            scripted(lp, &[("sec-websocket-protocol", "v1")], b""),
            ErrorKind::InvalidData,
            "not offered",
        ),
        ("localhost:1".into(), ErrorKind::InvalidInput, "expected ws://HOST"),
        ("ws://a b".into(), ErrorKind::InvalidInput, "URL"),
    ] {
        let result = Slot::new();
        WebSocket::connect(lp, url, result.callback());
        settle(lp);
        let error = result.error();
        assert!(
            error.kind() == kind
                && error.to_string().contains(cause)
                && !error.to_string().contains("secret"),
            "{error}"
        );
    }
    assert!(!lp.is_alive() || count(lp, "websocket") == 0);
}

#[test]
fn it_gets_the_frames_that_came_with_the_101_and_reports_a_bad_or_dead_server() {
    for (frames, report) in
        [(&b"\x81\x01a\x81\x81\0\0\0\0b"[..], "masked frame"), (b"\x81\x01a", "timed out")]
    {
        let (lp, trace) = (&mut virtual_loop(), Trace::default());
        let (url, reports, seen) = (scripted(lp, &[], frames), record_reports(lp), trace.clone());
        WebSocket::connect(lp, url, move |lp, socket| {
            socket.unwrap().on_message(lp, move |_, message| seen.push(message.as_text().unwrap()));
        });
        lp.run_for(secs(61)).unwrap();
        assert_eq!(trace.take(), ["a"]);
        let reports = reports.take();
        assert!(
            matches!(&reports[..], [it] if it.contains(report) && it.contains(file!())),
            "{reports:?}"
        );
    }
}

#[test]
fn a_socket_that_is_moved_outlives_the_scope_that_connected_it() {
    let (lp, opened, trace) = (&mut virtual_loop(), Slot::new(), Trace::default());
    let (url, scope, seen) = (scripted(lp, &[], b"\x81\x01a"), Scope::new(lp), trace.clone());
    scope.enter(lp, |lp| WebSocket::connect(lp, url, opened.callback()));
    settle(lp);
    let socket = opened.take().unwrap();
    socket.move_to(lp, lp.root_scope());
    scope.cancel(lp);
    socket.on_message(lp, move |lp, _| seen.push(lp.scope() == lp.root_scope()));
    settle(lp);
    assert_eq!(trace.take(), ["true"]);
}

#[test]
fn a_handshake_follows_a_redirect_to_another_origin() {
    let lp = &mut virtual_loop();
    let away =
        listen(lp, Server::new(|lp, request, it| WebSocket::accept(lp, &request, it, |_, _| {})));
    let client = Client::builder().follow_redirects(1).build(lp).unwrap();
    for scheme in ["http", "WS"] {
        let moved =
            Response::builder().status(307).header("location", format!("{scheme}://{away}/"));
        let moved = moved.body(()).unwrap();
        let home = listen(lp, Server::new(move |lp, _, it| it.send(lp, moved.clone())));
        let (request, socket) =
            (Request::get(format!("ws://{home}/")).body(()).unwrap(), Slot::new());
        Options::new().connect(lp, client, request, socket.callback());
        spin_until(lp, |_| socket.is_set());
        assert_eq!(socket.take().unwrap().peer_addr(lp), Some(away));
    }
}
