//! Compiles `http`, `tls` and `web` here, outside the crate, where only its public API can be reached.

// Their public items have no users here.
#![allow(dead_code, unreachable_pub, unused_imports)]

// The modules import from `crate`.
use phaseloop::*;

#[path = "../src/http/mod.rs"]
mod http;
#[path = "../src/tls/mod.rs"]
mod tls;
#[path = "../src/web/mod.rs"]
mod web;

#[test]
fn an_outside_tls_layer_talks_to_the_built_in_one() -> Result<(), Failure> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let lp = &mut Loop::builder().propagate_panics(true).build()?;
    let ((client, server), heard) = (Stream::pair(lp)?, State::new(lp, String::new()));
    phaseloop::tls::Acceptor::from_pem(&certificate, key)?.accept(lp, server, |_, _| {});
    tls::Connector::from_roots_pem(certificate)?.upgrade(lp, client, "localhost", |_, _| {});
    client.write(lp, "hello\n");
    server.on_line(lp, 80, move |lp, line| {
        lp[heard] = line.to_owned();
        assert!(tls::Session::of(lp, client).is_some() && client.tls_session(lp).is_none());
        server.close(lp);
        client.close(lp);
    });
    lp.run()?;
    assert_eq!(lp[heard], "hello");
    Ok(())
}

#[test]
fn an_outside_window_runs_its_tasks_and_frames() -> Result<(), Failure> {
    let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    let (window, order) = (web::Window::new(lp), State::new(lp, Vec::new()));
    window.request_frame(lp, move |lp, _| lp[order].push("frame"));
    window.post_task(lp, web::Priority::Background, move |lp| lp[order].push("task"));
    assert!(inspect::why_running(lp).to_string().contains("window at tests/outside.rs"));
    lp.run()?;
    assert_eq!(lp[order], ["task", "frame"]);
    Ok(())
}

#[test]
fn an_outside_client_and_server_talk_to_the_built_in_ones() -> Result<(), Failure> {
    let lp = &mut Loop::builder().propagate_panics(true).build()?;
    let (ok, heard) = (http::StatusCode::OK, State::new(lp, Vec::new()));
    let inside = phaseloop::http::Server::new(move |lp, _, it| it.text(lp, ok, "from inside"));
    let inside = format!("http://{}/", inside.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap());
    let client = http::Client::new(lp);
    let proxy = http::Server::new(move |lp, _, responder| {
        let request = http::Request::get(&inside).body(()).unwrap();
        client.send_streaming(lp, request, |lp, response| responder.send(lp, response.unwrap()));
    });
    let outside = format!("http://{}/", proxy.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap());
    phaseloop::http::Client::new(lp).get(lp, outside, move |lp, response| {
        lp[heard] = response.unwrap().into_body();
        lp.stop();
    });
    lp.run()?;
    assert_eq!(lp[heard], b"from inside");
    Ok(())
}
