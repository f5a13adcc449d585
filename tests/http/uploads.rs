//! Requests whose bodies take a while.

use phaseloop::http::{Body, Client, Request, Server, StatusCode};
use phaseloop::resilience::{BreakerConfig, BreakerState, Policy};
use phaseloop::{Loop, State, TcpListener};

use crate::kit::*;
use crate::support::{Trace, ms, virtual_loop};

/// More than the kernel's buffers hold.
const LARGE: usize = 16 << 20;

fn upload(lp: &mut Loop, client: Client, url: &str, is_streamed: bool, trace: &Trace) {
    let request = Request::post(url).header("content-length", LARGE);
    if is_streamed {
        let (writer, body) = Body::channel(lp);
        client.send(lp, request.body(body).unwrap(), note(trace));
        lp.spawn(async move |task| {
            for _ in 0..LARGE >> 16 {
                let Ok(()) = task.write_body(&writer, vec![7; 1 << 16]).await else { return };
            }
            task.with(|lp| writer.finish(lp)).await;
        });
    } else {
        client.send(lp, request.body(vec![7; LARGE]).unwrap(), note(trace));
    }
}

fn answer_early(lp: &mut Loop, is_streamed: bool, head: &str) -> (Peer, Trace) {
    let (server, client, trace) = (Puppet::start(lp), Client::new(lp), Trace::default());
    server.pause_new_peers();
    upload(lp, client, &server.url, is_streamed, &trace);
    let peer = server.peer(lp, 0);
    peer.ask(lp, format!("HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n"));
    (peer, trace)
}

#[test]
fn an_upload_that_is_accepted_early_all_arrives_before_its_success() {
    for is_streamed in [false, true] {
        let lp = &mut virtual_loop();
        let (peer, trace) = answer_early(lp, is_streamed, "202 Accepted");
        assert_eq!(trace.take(), NOTHING);
        peer.stream.resume(lp);
        spin_until(lp, |_| peer.received() > LARGE);
        settle(lp);
        assert_eq!((trace.take(), peer.ending()), (vec!["202 ".to_owned()], Ending::Open));
    }
}

#[test]
fn an_upload_that_is_cut_after_a_success_is_an_error_unless_the_server_said_it_would_close() {
    for (head, expected) in [("202 OK", "ConnectionReset"), ("200 OK\r\nconnection: close", "200 ")]
    {
        let lp = &mut virtual_loop();
        let (peer, trace) = answer_early(lp, false, head);
        peer.stream.abort(lp);
        settle(lp);
        assert_eq!(trace.take(), [expected]);
    }
}

#[test]
fn an_upload_that_is_refused_early_stops() {
    for is_streamed in [false, true] {
        let lp = &mut virtual_loop();
        let (peer, trace) = answer_early(lp, is_streamed, "413 Too Large");
        assert_eq!(trace.take(), ["413 "]);
        peer.stream.resume(lp);
        spin_until(lp, |_| peer.ending() == Ending::Reset);
        assert!(peer.received() < LARGE);
    }
}

#[test]
fn a_handler_may_accept_an_upload_and_go_on_reading_it() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let lengths = trace.clone();
    let server = Server::streaming(move |lp, request, responder| {
        let lengths = lengths.clone();
        request.body().collect(lp, LARGE, move |_, bytes| lengths.push(bytes.unwrap().len()));
        responder.text(lp, StatusCode::ACCEPTED, "");
    });
    let (url, client) = (format!("http://{}/", listen(lp, server)), Client::new(lp));
    for _ in 0..2 {
        upload(lp, client, &url, false, &trace);
        let mut seen = Vec::new();
        spin_until(lp, |_| (seen.extend(trace.take()), seen.len() == 2).1);
        seen.sort();
        assert_eq!(
            (seen, count(lp, "http connection")),
            (vec![LARGE.to_string(), "202 ".into()], 1)
        );
    }
}

#[test]
fn a_body_whose_reader_stops_after_the_reply_does_not_stay_for_ever() {
    for (length, fields) in [(2, ""), (2, "Connection: close\r\n"), (LARGE, "")] {
        let lp = &mut virtual_loop();
        let server = Server::streaming(|lp, request, responder| {
            request.body().on_data(lp, |_, _| {});
            request.body().pause(lp);
            responder.text(lp, StatusCode::OK, "");
        });
        let peer = visit(lp, server);
        peer.ask(
            lp,
            format!(
                "{POST}{fields}Content-Length: {length}\r\n\r\n{}",
                "x".repeat(length.min(1 << 18))
            ),
        );
        crate::support::record_reports(lp);
        lp.run_for(secs(80)).unwrap();
        assert_eq!(
            (count(lp, "http body"), count(lp, "http connection")),
            (0, 0),
            "{length} {fields}"
        );
    }
}

#[test]
fn a_server_that_takes_an_upload_slowly_is_making_progress() {
    const PIECE: usize = 32 << 10;
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    // A buffer that grows could take more than a timeout's worth at once, and hide the reading.
    let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&socket).set_recv_buffer_size(4 * PIECE).unwrap();
    let listener = TcpListener::from_std(lp, socket, |lp, conn| {
        let left = State::new(lp, 3 << 20);
        conn.on_message(lp, Pieces(PIECE), move |lp, ()| {
            lp[left] -= PIECE;
            conn.pause(lp);
            if lp[left] == 0 {
                conn.write(lp, OK)
            } else {
                _ = lp.set_timeout(ms(25), move |lp| conn.resume(lp))
            }
        });
    });
    let url = format!("http://{}/", listener.unwrap().local_addr(lp).unwrap());
    let client = Client::builder().read_timeout(ms(800)).build(lp).unwrap();
    client.send(lp, Request::post(url).body(vec![0; 3 << 20]).unwrap(), note(&trace));
    lp.run_for(secs(9)).unwrap();
    assert_eq!(trace.take(), ["200 ok"]);
}

struct Pieces(usize);

impl phaseloop::Decoder for Pieces {
    type Message<'a> = ();

    fn decode(&mut self, input: &[u8]) -> phaseloop::Decoded<()> {
        Ok((input.len() >= self.0).then_some(((), self.0)))
    }
}

#[test]
fn uploads_that_a_policy_rejects_close_unless_the_callback_sends_them_elsewhere() {
    let lp = &mut virtual_loop();
    let (url, client) = (format!("http://{}/", listen(lp, mirror())), Client::new(lp));
    let [open, spare] = ["open", "spare"]
        .map(|it| Policy::builder(it).breaker(BreakerConfig::new()).build(lp).unwrap());
    open.breaker(lp).unwrap().trip(lp);
    let (echoed, mut writers) = (State::new(lp, Vec::new()), Vec::new());
    for number in 0..1000 {
        let (writer, body) = Body::channel(lp);
        writer.write(lp, "data");
        writers.push(writer);
        let request = Request::post(&url).body(body).unwrap();
        client.call(open, request.clone()).start(lp, move |lp, result| {
            assert!(result.unwrap_err().is_rejection());
            if number == 0 {
                client
                    .call(spare, request)
                    .start(lp, move |lp, it| lp[echoed] = it.unwrap().into_body());
            }
        });
    }
    settle(lp);
    assert_eq!(writers.iter().filter(|writer| !writer.is_closed(lp)).count(), 1);
    writers[0].finish(lp);
    settle(lp);
    assert_eq!(lp[echoed], b"POST / data");
}

#[test]
fn a_timeout_counts_against_the_server_only_if_it_was_not_the_source_that_was_slow() {
    for (finished_at, state) in [
        (None, BreakerState::Closed),
        (Some(990), BreakerState::Closed),
        (Some(100), BreakerState::Open),
    ] {
        let lp = &mut virtual_loop();
        let (server, client) = (Puppet::start(lp), Client::new(lp));
        let breaker = BreakerConfig::new().consecutive_failures(1);
        let policy = Policy::builder("p").timeout(secs(1)).breaker(breaker).build(lp).unwrap();
        let (writer, body) = Body::channel(lp);
        let trace = start(lp, client.call(policy, Request::post(&server.url).body(body).unwrap()));
        lp.set_timeout(ms(finished_at.unwrap_or(5000)), move |lp| writer.finish(lp));
        lp.run_for(secs(2)).unwrap();
        assert_eq!(trace.take(), ["timed out"]);
        assert_eq!(policy.breaker(lp).unwrap().state(lp), Some(state), "{finished_at:?}");
    }
}

#[test]
fn the_head_timeout_does_not_run_while_the_source_is_waited_for() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (server, (writer, body)) = (Puppet::start(lp), Body::channel(lp));
    let client = Client::builder().head_timeout(secs(2)).build(lp).unwrap();
    client.send(lp, Request::post(&server.url).body(body).unwrap(), note(&trace));
    lp.set_timeout(secs(10), move |lp| writer.finish(lp));
    lp.run_for(secs(11)).unwrap();
    assert_eq!(trace.take(), NOTHING);
    lp.run_for(secs(2)).unwrap();
    assert_eq!(trace.take(), ["TimedOut"]);
}
