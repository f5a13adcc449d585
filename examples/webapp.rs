//! `webapp [ADDRESS] --static DIR [--cert FILE --key FILE]`: a small web service to copy.
//!
//! It has a JSON route, static files, server-sent events, a WebSocket echo, and a page that uses the
//! last two. It speaks HTTP/1.1 and HTTP/2, and finishes its requests on Ctrl-C.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use bpaf::{Parser, construct, long, positional};
use phaseloop::http::middleware::{deadline, gzip};
use phaseloop::http::{
    Event, EventStream, Files, Next, RequestExt, Responder, Response, Router, StatusCode, WebSocket,
};
use phaseloop::tls::Acceptor;
use phaseloop::{Failure, Loop};
use serde_json::json;

type Request = phaseloop::http::Request<Vec<u8>>;

const PAGE: &str = r##"<!doctype html>
<meta name="viewport" content="width=device-width">
<title>phaseloop</title>
<p>Latest event: <output id="tick">none yet</output>
<form><input id="text" value="hello" aria-label="Message"> <button>Echo</button></form>
<ul id="echoes"></ul>
<script>
  const $ = (selector) => document.querySelector(selector);
  new EventSource("/events").onmessage = (event) => ($("#tick").textContent = event.data);
  const socket = new WebSocket(location.origin.replace("http", "ws") + "/ws");
  const send = () => socket.send($("#text").value);
  socket.onopen = send;
  socket.onmessage = (event) => $("#echoes").appendChild(document.createElement("li")).append(event.data);
  $("form").onsubmit = (event) => (event.preventDefault(), send());
</script>
"##;

fn main() -> Result<(), Failure> {
    let folder = long("static").help("the files to serve").argument::<PathBuf>("DIR");
    let folder = folder.guard(|folder| folder.is_dir(), "no such folder");
    let (cert, key) =
        (long("cert").argument::<PathBuf>("FILE"), long("key").argument::<PathBuf>("FILE"));
    let tls = construct!(cert, key).optional();
    let address = positional::<String>("ADDRESS").fallback("127.0.0.1:8080".into());
    let (folder, tls, address) = construct!(folder, tls, address).run();

    let mut server = Router::new()
        .wrap(log_failures)
        .wrap(gzip)
        .get("/", page)
        .get("/users/{id}", user)
        .with(deadline(Duration::from_secs(2)))
        .files("/static", Files::new(folder))
        .get("/events", ticks)
        .get("/ws", echo)
        .into_server()?;
    if let Some((cert, key)) = tls {
        server = server.tls(Acceptor::from_pem(fs::read(cert)?, fs::read(key)?)?);
    }

    let lp = &mut Loop::new()?;
    lp.drain_on_signal(Duration::from_secs(10))?;
    let listener = server.bind(lp, address)?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

fn log_failures(lp: &mut Loop, request: Request, mut responder: Responder, next: Next) {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    responder.on_response(lp, move |_, response| {
        if response.status().is_server_error() {
            eprintln!("{method} {}: {}", uri.path(), response.status());
        }
    });
    next.run(lp, request, responder);
}

fn page(lp: &mut Loop, _: Request, responder: Responder) -> Result<(), Failure> {
    let head = Response::builder().header("content-type", "text/html; charset=utf-8");
    responder.send(lp, head.body(PAGE)?);
    Ok(())
}

fn user(lp: &mut Loop, request: Request, responder: Responder) -> Result<(), Failure> {
    let id: String = request.param("id")?;
    responder.json(lp, StatusCode::OK, json!({ "id": id }));
    Ok(())
}

/// The interval belongs to the request, so it stops when the client leaves.
fn ticks(lp: &mut Loop, request: Request, responder: Responder) {
    let events = EventStream::start(lp, &request, responder);
    let mut count: u64 = events.last_event_id(lp).and_then(|id| id.parse().ok()).unwrap_or(0);
    lp.set_interval(Duration::from_millis(250), move |lp, _| {
        count = count.wrapping_add(1);
        events.send(lp, Event::new(format!("tick {count}")).id(count));
    });
}

fn echo(lp: &mut Loop, request: Request, responder: Responder) {
    WebSocket::accept(lp, &request, responder, |lp, socket| {
        socket.on_message(lp, move |lp, message| socket.write(lp, message));
    });
}
