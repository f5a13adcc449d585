//! Server-sent events.

use phaseloop::http::middleware::gzip;
use phaseloop::http::{Event, EventStream, Router};
use phaseloop::{Loop, inspect};

use crate::kit::*;

fn feed(lp: &mut Loop, fields: &str) -> (Peer, EventStream, String) {
    let opened = Slot::new();
    let found = opened.callback();
    let router = Router::new().wrap(gzip).get("/", move |lp, request, responder| {
        let events = EventStream::start(lp, &request, responder);
        lp.set_interval(secs(1000), |_, _| {});
        found(lp, events);
    });
    let address = listen(lp, router.into_server().unwrap());
    let peer = Peer::connect(lp, address);
    let head =
        peer.ask(lp, format!("GET / HTTP/1.1\r\nhost: h\r\naccept-encoding: gzip\r\n{fields}\r\n"));
    (peer, opened.take(), head)
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

#[test]
fn no_text_can_end_an_event_or_add_a_field() {
    let lp = &mut virtual_loop();
    let (peer, events, head) = feed(lp, "Last-Event-ID: 41\r\n");
    assert!(
        head.contains("content-type: text/event-stream\r\n") && !head.contains("gzip"),
        "{head}"
    );
    assert_eq!(events.last_event_id(lp), Some("41"));
    for (event, expected) in [
        (Event::from(""), "data: \n\n"),
        (
            " a\n\nid: 1\r\nb\rc\n".into(),
            "data:  a\ndata: \ndata: id: 1\ndata: b\ndata: c\ndata: \n\n",
        ),
        (
            Event::new("x").name("a\ndata: b").id("1\r\n\0").retry(secs(2)),
            "event: a data: b\nid: 1   \nretry: 2000\ndata: x\n\n",
        ),
    ] {
        events.send(lp, event);
        assert_eq!(peer.ask(lp, ""), chunk(expected));
    }
}

#[test]
fn a_silent_stream_sends_comments() {
    let lp = &mut virtual_loop();
    let (peer, events, _) = feed(lp, "");
    lp.run_for(secs(10)).unwrap();
    events.send(lp, "a");
    lp.run_for(secs(14)).unwrap();
    assert_eq!(peer.take(), chunk("data: a\n\n"));
    lp.run_for(secs(92)).unwrap();
    assert_eq!(peer.take(), chunk(":\n\n").repeat(7));
    events.set_keep_alive(lp, None);
    lp.run_for(secs(100)).unwrap();
    assert_eq!((peer.take(), peer.ending()), (String::new(), Ending::Open));
}

#[test]
fn it_closes_with_its_client_and_on_a_drain() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let [(leaver, first, _), (stayer, second, _)] = [(); 2].map(|()| feed(lp, ""));
    assert!(inspect::why_running(lp).to_string().contains(&format!("event stream at {}", file!())));
    first.on_close(lp, trace.note("first"));
    second.on_close(lp, trace.note("second"));
    leaver.stream.abort(lp);
    settle(lp);
    assert_eq!((trace.take(), count(lp, "event stream")), (vec!["first".into()], 1));
    second.scope(lp).and_then(|it| it.parent(lp)).unwrap().drain(lp, secs(10));
    settle(lp);
    assert_eq!(
        (trace.take(), &*stayer.take(), stayer.ending()),
        (vec!["second".into()], "0\r\n\r\n", Ending::Closed)
    );
}

#[test]
fn an_async_handler_sends_at_its_clients_pace() {
    let routes = |_: &mut _| {
        Router::new().get_async("/", async |task, request| {
            let (events, response) = task.with(|lp| EventStream::channel(lp, &request)).await;
            task.spawn(async move |task| {
                for _ in 0..100 {
                    task.send_event(events, "x".repeat(9992)).await?;
                    assert!(!task.with(|lp| events.is_full(lp)).await);
                }
                task.with(|lp| events.close(lp)).await;
                Ok(())
            });
            Ok(response)
        })
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(visitor.ask(lp, "HEAD /"), "200 ");
        assert_eq!(visitor.with(lp, "GET /", &[]).body().len(), 1_000_003)
    });
}

#[test]
fn a_head_request_leaves_nothing_running() {
    let routes = |_: &mut _| {
        Router::new().get("/", |lp, it, responder| _ = EventStream::start(lp, &it, responder))
    };
    with_routes(routes, |lp, visitor| {
        assert_eq!(visitor.ask(lp, "HEAD /"), "200 ");
        settle(lp);
        assert_eq!(count(lp, "event stream"), 0);
    });
}
