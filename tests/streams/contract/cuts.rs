//! A cut comes after the bytes before it, and never looks like an end.

use phaseloop::{ErrorKind, Failure, Loop, Stream, StreamTimeout, TcpListener};

use crate::kit::*;
use crate::support::{ms, real_loop, record_reports};

/// More than a slow reader's system takes at once, so the rest waits on our side.
const LOTS: usize = 1 << 20;

/// A client that reads slowly, and what it has received and is told in the end.
fn slow_client(lp: &mut Loop, client: Stream) -> (Received, Verdict) {
    (reading_slowly(lp, client, ms(10), |_| {}), closing(lp, client))
}

/// Listens until the first client has come.
fn serve_one(lp: &mut Loop, mut serve: impl FnMut(&mut Loop, Stream) + 'static) -> Stream {
    let accepted = Slot::new();
    let note = accepted.callback();
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        serve(lp, conn);
        note(lp, ());
    });
    let listener = listener.unwrap();
    let client = Stream::connect(lp, listener.local_addr(lp).unwrap(), connected);
    accepted.wait(lp);
    listener.close(lp);
    client
}

/// Writes `bytes`, and then breaks its own framing, which resets it once they have been taken.
fn send_and_reset(lp: &mut Loop, stream: Stream, peer: Stream, bytes: &[u8]) {
    closing(lp, stream);
    stream.write(lp, bytes);
    stream.set_auto_pause(lp, false);
    stream.on_line(lp, 1, |_, _| {});
    peer.write(lp, "too long");
}

#[test]
fn a_slow_peer_that_talks_gets_all_that_was_written_before_a_close() {
    on_each_transport(|lp, ends| {
        let (client, server) = ends(lp);
        server.set_timeout(lp, StreamTimeout::Linger, ms(100));
        server.write(lp, pattern(2 * LOTS));
        server.close(lp);
        let received = reading_slowly(lp, client, ms(10), move |lp| client.write(lp, "."));
        let (_, verdict) = (closing(lp, client), closing(lp, server));
        finish(lp);
        received.assert_is(&pattern(2 * LOTS));
        verdict.take().unwrap();
    });
}

#[test]
fn a_proxy_delivers_what_came_before_a_reset_even_if_its_pipes_fail_its_scope() {
    for (is_uploading, upstream_is_accepted) in [(false, false), (true, false), (false, true)] {
        let lp = &mut real_loop();
        record_reports(lp);
        let (back, behind) = tcp_ends(lp);
        let ours = Slot::new();
        let note = ours.callback();
        let before = serve_one(lp, move |lp, front| {
            back.move_to(lp, lp.scope());
            front.pipe_to(lp, back, |_, piped| Ok(piped?));
            back.pipe_to(lp, front, |_, piped| Ok(piped?));
            note(lp, front);
        });
        let (upstream, near, client) = if upstream_is_accepted {
            (before, ours.take(), behind)
        } else {
            (behind, back, before)
        };
        send_and_reset(lp, upstream, near, &pattern(LOTS));
        let (received, verdict) = slow_client(lp, client);
        if is_uploading {
            lp.set_interval(ms(1), move |lp, upload| match client.is_closed(lp) {
                false => client.write(lp, "more"),
                true => upload.close(lp),
            });
        }
        finish(lp);
        received.assert_is(&pattern(LOTS));
        assert_eq!(verdict.kind(), ErrorKind::ConnectionReset);
    }
}

#[test]
fn a_failed_pipe_calls_back_only_when_the_other_direction_has_been_delivered() {
    let lp = &mut real_loop();
    let ((client, front), (back, upstream)) = (tcp_ends(lp), tcp_ends(lp));
    for (source, sink) in [(front, back), (back, front)] {
        source.pipe_to(lp, sink, move |lp, _| [front, back].iter().for_each(|it| it.abort(lp)));
    }
    send_and_reset(lp, upstream, back, &pattern(LOTS));
    let (received, verdict) = slow_client(lp, client);
    finish(lp);
    received.assert_is(&pattern(LOTS));
    assert_eq!(verdict.kind(), ErrorKind::ConnectionReset);
}

#[test]
fn bad_input_or_a_failed_callback_spares_the_earlier_replies() {
    for bad in [&b"far too long\n"[..], b"\xff\n", b"fail\n"] {
        let lp = &mut real_loop();
        let reports = record_reports(lp);
        let client = serve_one(lp, |lp, conn| {
            conn.set_auto_pause(lp, false);
            conn.on_line(lp, 8, move |lp, line| -> Result<(), Failure> {
                conn.write(lp, pattern(8 * LOTS));
                if line == "fail" { Err("planted".into()) } else { Ok(()) }
            });
        });
        client.write(lp, [b"ask\n", bad].concat());
        let (received, verdict) = (reading(lp, client), closing(lp, client));
        finish(lp);
        received.assert_is(&pattern(8 * LOTS));
        assert_eq!((verdict.kind(), reports.take().len()), (ErrorKind::ConnectionReset, 1));
    }
}

#[test]
fn a_relay_passes_on_whether_its_client_was_cut_or_ended() {
    type Relay = fn(&mut Loop, Stream, Stream);
    let by_callback: Relay = |lp, conn, back| {
        back.move_to(lp, lp.scope());
        conn.on_data(lp, move |lp, bytes| back.write(lp, bytes));
    };
    let by_future: Relay = |lp, conn, back| {
        let scope = lp.spawn(async move |task| -> Result<(), Failure> {
            while let Some(bytes) = task.read(conn).await? {
                task.write(back, bytes).await?;
            }
            Ok(())
        });
        back.move_to(lp, scope);
    };
    for (relay, is_cut) in
        [by_callback, by_future].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let lp = &mut real_loop();
        let (back, upstream) = tcp_ends(lp);
        let (received, verdict) = slow_client(lp, upstream);
        let front = Slot::new();
        let note = front.callback();
        let client = serve_one(lp, move |lp, conn| {
            relay(lp, conn, back);
            note(lp, conn);
        });
        if is_cut {
            send_and_reset(lp, client, front.take(), &pattern(LOTS));
        } else {
            client.write(lp, pattern(LOTS));
            client.close(lp);
        }
        finish(lp);
        received.assert_is(&pattern(LOTS));
        let expected = if is_cut { Err(ErrorKind::ConnectionReset) } else { Ok(()) };
        assert_eq!(verdict.take().map_err(|error| error.kind()), expected);
    }
}

#[test]
fn a_cut_gives_up_on_a_peer_that_takes_nothing() {
    let lp = &mut real_loop();
    let (client, server) = tcp_ends(lp);
    server.set_timeout(lp, StreamTimeout::Flush, ms(20));
    send_and_reset(lp, server, client, &pattern(16 * LOTS));
    let error = closing(lp, server).wait(lp).unwrap_err();
    assert!(error.kind() == ErrorKind::LineTooLong && unsent(&error) > 0, "{error}");
}

#[test]
fn a_future_whose_write_fails_does_not_destroy_what_another_has_yet_to_pass_on() {
    let lp = &mut crate::support::virtual_loop();
    record_reports(lp);
    let ((client, front), (back, upstream)) = (unix_ends(lp), pair(lp));
    back.move_to(lp, front.scope(lp).unwrap());
    for (source, sink) in [(front, back), (back, front)] {
        let relay = async move |task: &phaseloop::task::Task| -> Result<(), Failure> {
            while let Some(bytes) = task.read(source).await? {
                task.write(sink, bytes).await?;
            }
            Ok(())
        };
        front.scope(lp).unwrap().enter(lp, |lp| lp.spawn(relay));
    }
    // As much as the systems on the way will hold.
    upstream.write(lp, pattern(LOTS));
    settle(lp);
    let sent = LOTS - upstream.queued_bytes(lp).unwrap();
    closing(lp, upstream);
    upstream.abort(lp);
    client.write(lp, "one more thing");
    settle(lp);
    let (received, _) = slow_client(lp, client);
    finish(lp);
    received.assert_is(&pattern(sent));
}
