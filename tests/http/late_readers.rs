//! A request's body that is read after its reply.

use phaseloop::http::{Body, Responder, Response, Server};
use phaseloop::task::Task;
use phaseloop::{Failure, Loop, State};

use crate::kit::*;
use crate::support::{Trace, ms, record_reports, virtual_loop};

async fn measure(task: &Task, body: Body, delay: u64, lengths: Trace) -> Result<(), Failure> {
    let mut length = 0;
    if delay > 0 {
        task.sleep(ms(delay)).await;
    }
    while let Some(piece) = task.read_body(body).await? {
        length += piece.len();
    }
    lengths.push(length);
    Ok(())
}

fn pull(lp: &mut Loop, body: Body, length: usize, lengths: Trace) {
    body.read(lp, move |lp, piece| match piece.unwrap() {
        Some(piece) => pull(lp, body, length + piece.len(), lengths),
        None => lengths.push(length),
    });
}

fn accepting(lengths: &Trace, start: fn(&mut Loop, Body, Trace)) -> Server {
    let lengths = lengths.clone();
    Server::streaming(move |lp, request, responder| {
        start(lp, request.into_body(), lengths.clone());
        responder.send(lp, with_status(202));
    })
}

fn accepting_async(lengths: &Trace, start: fn(&mut Loop, Body, Trace)) -> Server {
    let lengths = lengths.clone();
    Server::streaming_async(async move |task, request| {
        task.with(|lp| start(lp, request.into_body(), lengths.clone())).await;
        Ok(with_status(202))
    })
}

fn upload(length: usize) -> String {
    format!("{POST}Content-Length: {length}\r\n\r\n{}", "x".repeat(length))
}

#[test]
fn work_that_a_handler_has_started_reads_the_body_after_a_202() {
    let ways: [fn(&mut Loop, Body, Trace); 9] = [
        |lp, body, out| _ = lp.set_timeout(ms(50), move |lp| pull(lp, body, 0, out)),
        |lp, body, out| {
            lp.set_immediate(move |lp| {
                body.collect(lp, 9 << 20, move |_, all| out.push(all.unwrap().len()))
            });
        },
        |lp, body, out| {
            lp.spawn(async move |task| {
                task.sleep(ms(50)).await;
                let first = task.spawn(async move |task| Ok(task.read_body(body).await?)).await?;
                let rest =
                    if first.is_some() { task.collect(body, 9 << 20).await? } else { vec![] };
                out.push(first.unwrap_or_default().len() + rest.len());
                Ok(())
            });
        },
        |lp, body, out| _ = lp.spawn(async move |task| measure(task, body, 0, out).await),
        |lp, body, out| _ = lp.spawn(async move |task| measure(task, body, 50, out).await),
        |lp, body, out| {
            let reader =
                lp.detached(|lp| lp.spawn(async move |it| measure(it, body, 50, out).await));
            body.move_to(lp, reader);
        },
        |lp, body, out| body.collect(lp, 9 << 20, move |_, all| out.push(all.unwrap().len())),
        |lp, body, out| {
            lp.set_timeout(ms(50), move |lp| {
                body.collect(lp, 9 << 20, move |_, all| out.push(all.unwrap().len()));
            });
        },
        |lp, body, out| {
            let length = State::new(lp, 0);
            body.on_data(lp, move |lp, piece| lp[length] += piece.len());
            body.on_end(lp, move |lp, end| out.push(end.map(|()| lp[length]).unwrap()));
        },
    ];
    for (number, start) in ways.into_iter().enumerate() {
        for (serve, length) in [accepting, accepting_async]
            .into_iter()
            .flat_map(|serve| [0, 500, 200_000, 3 << 20].map(|length| (serve, length)))
        {
            let (lp, lengths) = (&mut virtual_loop(), Trace::default());
            let (reports, peer) = (record_reports(lp), visit(lp, serve(&lengths, start)));
            peer.stream.write(lp, upload(length).repeat(2));
            lp.run_for(secs(1)).unwrap();
            let case = format!("way {number}, {length} bytes");
            assert_eq!(lengths.take(), [length.to_string(), length.to_string()], "{case}");
            assert_eq!(peer.take().matches(" 202 ").count(), 2, "{case}");
            assert_eq!((reports.take(), lp.scope_count()), (vec![], 1), "{case}");
        }
    }
}

#[test]
fn a_late_reader_hears_that_the_upload_broke_off() {
    let (lp, ends) = (&mut virtual_loop(), Trace::default());
    let server = accepting(&ends, |lp, body, out| {
        lp.set_timeout(ms(50), move |lp| {
            body.collect(lp, 999, move |_, all| out.push(all.is_ok()))
        });
    });
    let peer = visit(lp, server);
    assert_status(&peer.ask(lp, &upload(500)[..100]), 202);
    lp.run_for(ms(100)).unwrap();
    peer.stream.abort(lp);
    settle(lp);
    assert_eq!((ends.take(), lp.scope_count()), (vec!["false".to_owned()], 0));
}

#[test]
fn a_body_that_nobody_reads_does_not_hold_up_the_next_request() {
    for serve in [accepting, accepting_async] {
        let lp = &mut virtual_loop();
        let busy = serve(&Trace::default(), |lp, _, _| _ = lp.set_timeout(secs(9), |_| {}));
        let peer = visit(lp, busy);
        assert_eq!(peer.ask(lp, upload(500_000).repeat(2)).matches(" 202 ").count(), 2);
        lp.run_for(secs(10)).unwrap();
        assert_eq!(count(lp, "http body"), 0);

        let peer = visit(lp, serve(&Trace::default(), |_, _, _| {}));
        assert!(peer.ask(lp, &upload(2 << 20)[..100]).contains("connection: close"));
    }
}

#[test]
fn a_long_poll_hears_that_its_client_left_and_can_still_read_the_body() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let seen = trace.clone();
    let server = Server::streaming(move |lp, request, responder: Responder| {
        let (stops, reads) = (seen.clone(), seen.clone());
        lp.scope().on_stop(lp, move |_, _| stops.push("left"));
        lp.set_timeout(secs(9), move |lp| {
            responder.send(lp, Response::new(()));
            request.body().collect(lp, 9, move |_, all| reads.push(all.unwrap().len()));
        });
    });
    let address = listen(lp, server);
    let mut client = std::net::TcpStream::connect(address).unwrap();
    std::io::Write::write_all(&mut client, upload(2).as_bytes()).unwrap();
    drop(client);
    lp.run_for(secs(1)).unwrap();
    assert_eq!(trace.take(), ["left"]);
    lp.run_for(secs(9)).unwrap();
    assert_eq!((trace.take(), lp.scope_count()), (vec!["2".to_owned()], 0));
}

#[test]
fn work_that_starts_just_after_the_202_gets_a_large_body_too() {
    for expect in ["", "Expect: 100-continue\r\n"] {
        let (lp, lengths) = (&mut virtual_loop(), Trace::default());
        let out = lengths.clone();
        let server = Server::streaming(move |lp, request, responder| {
            responder.send(lp, with_status(202));
            let out = out.clone();
            lp.spawn(async move |task| measure(task, request.into_body(), 50, out).await)
        });
        let peer = visit(lp, server);
        let reply = peer.ask(lp, format!("{POST}{expect}Content-Length: {}\r\n\r\n", 3 << 20));
        assert_status(&reply, if expect.is_empty() { 202 } else { 100 });
        peer.stream.write(lp, vec![0; 3 << 20]);
        lp.run_for(secs(1)).unwrap();
        assert_eq!(lengths.take(), [(3 << 20).to_string()]);
    }
}

#[test]
fn a_handler_may_read_only_the_start_of_a_body() {
    for length in [2000, 200_000] {
        let lp = &mut virtual_loop();
        let server = Server::streaming_async(async |task, request| {
            task.read_body(request.into_body()).await?;
            Ok(with_status(202))
        });
        let (peer, request) = (visit(lp, server), upload(length));
        assert_status(&peer.ask(lp, &request[..200]), 202);
        assert_status(&peer.ask(lp, request[200..].to_owned() + GET), 202);
        assert_eq!(lp.scope_count(), 1);
    }
}

#[test]
fn bodies_that_are_kept_after_their_replies_count_towards_the_total() {
    let lp = &mut virtual_loop();
    let server = accepting(&Trace::default(), |lp, _, _| _ = lp.set_timeout(secs(9), |_| {}));
    let address = listen(lp, server.max_buffered(2_000_000));
    let replies = [(); 9].map(|()| Peer::connect(lp, address).ask(lp, upload(500_000)));
    assert_status(&replies[0], 202);
    assert!(count(lp, "http body") <= 4);
    lp.run_for(secs(10)).unwrap();
    assert_status(&Peer::connect(lp, address).ask(lp, GET), 202);
}
