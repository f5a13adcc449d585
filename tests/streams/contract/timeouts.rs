use std::time::Duration;

use phaseloop::StreamTimeout::{Connect, Flush, Idle, Linger, Read, Reply, Write};
use phaseloop::{Callback, Error, ErrorKind, Loop, Stream};

use crate::kit::*;
use crate::support::{ms, virtual_loop};

/// Runs until the stream has closed, and tells how long that took.
fn time_to_close(lp: &mut Loop, stream: Stream) -> (Duration, Result<(), Error>) {
    let (began, seen) = (lp.now(), Slot::new());
    let note = seen.callback();
    stream.on_close(lp, move |lp, result| note(lp, (lp.now() - began, result)));
    // Some take longer than a test that waits is given.
    let watchdog = lp.set_timeout(secs(3600), |_| panic!("it never closed"));
    while !seen.is_set() {
        lp.run_with(phaseloop::RunMode::Once).unwrap();
    }
    watchdog.close(lp);
    seen.take()
}

#[track_caller]
fn assert_times_out(lp: &mut Loop, stream: Stream, operation: &str, after: Duration) -> Error {
    let (elapsed, result) = time_to_close(lp, stream);
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.operation(), elapsed), (ErrorKind::TimedOut, operation, after));
    error
}

#[test]
fn the_read_timeout_starts_afresh_with_input_and_not_with_output() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    reading(lp, near);
    near.set_timeout(lp, Read, secs(3));
    lp.set_timeout(secs(2), move |lp| far.write(lp, "in"));
    lp.set_timeout(secs(4), move |lp| near.write(lp, "out"));
    assert_times_out(lp, near, "read", secs(5));
}

#[test]
fn the_read_timeout_does_not_run_while_paused() {
    let lp = &mut virtual_loop();
    let (near, _) = pair(lp);
    reading(lp, near);
    near.set_timeout(lp, Read, secs(3));
    near.pause(lp);
    lp.set_timeout(secs(10), move |lp| near.resume(lp));
    assert_times_out(lp, near, "read", secs(13));
}

#[test]
fn working_through_input_that_has_arrived_is_not_silence() {
    for timeout in [Read, Idle] {
        let lp = &mut virtual_loop();
        let (near, far) = pair(lp);
        near.on_line(lp, 10, |lp, _| lp.block_for(ms(1)));
        near.set_timeout(lp, timeout, secs(1));
        far.write(lp, "\n".repeat(5000));
        let (elapsed, result) = time_to_close(lp, near);
        assert_eq!((elapsed, result.unwrap_err().kind()), (secs(6), ErrorKind::TimedOut));
    }
}

#[test]
fn the_write_timeout_runs_only_while_bytes_wait() {
    let lp = &mut virtual_loop();
    let (near, _) = pair(lp);
    near.set_timeout(lp, Write, secs(3));
    lp.set_timeout(secs(10), move |lp| near.write(lp, pattern(PLENTY)));
    assert!(unsent(assert_times_out(lp, near, "write", secs(13))) > 0);
}

#[test]
fn the_idle_timeout_starts_afresh_with_bytes_in_either_direction() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    reading(lp, near);
    near.set_timeout(lp, Idle, secs(3));
    lp.set_timeout(secs(2), move |lp| far.write(lp, "in"));
    lp.set_timeout(secs(4), move |lp| near.write(lp, "out"));
    assert_times_out(lp, near, "idle", secs(7));
}

#[test]
fn a_timeout_that_is_off_endless_or_met_never_fires() {
    let lp = &mut virtual_loop();
    let (near, _) = unix_ends(lp);
    reading(lp, near);
    near.set_timeout(lp, Read, secs(1));
    near.set_timeout(lp, Read, None);
    near.set_timeout(lp, Idle, Duration::MAX);
    near.set_timeout(lp, Connect, secs(1));
    lp.run_for(secs(1_000_000)).unwrap();
    assert!(!near.is_closed(lp));
}

#[test]
fn a_close_gives_up_on_a_peer_that_takes_nothing() {
    let lp = &mut virtual_loop();
    let (near, _) = pair(lp);
    near.write(lp, pattern(PLENTY));
    near.close(lp);
    assert!(unsent(assert_times_out(lp, near, "close", secs(30))) > 0);
}

#[test]
fn a_slow_peer_that_makes_progress_outlasts_the_write_and_flush_limits() {
    let lp = &mut virtual_loop();
    let ((near, far), received) = (pair(lp), Received::default());
    let sink = received.clone();
    far.on_data(lp, move |lp, bytes| {
        sink.push(bytes);
        far.pause(lp);
        lp.set_timeout(ms(100), move |lp| far.resume(lp));
    });
    near.set_timeout(lp, Write, ms(500));
    near.set_timeout(lp, Flush, ms(500));
    near.write(lp, pattern(PLENTY));
    near.close(lp);
    let (elapsed, result) = time_to_close(lp, near);
    result.unwrap();
    assert!(elapsed > secs(2));
    finish(lp);
    received.assert_is(&pattern(PLENTY));
}

#[test]
fn a_close_discards_input_until_the_peer_is_silent_for_the_linger_limit() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    near.on_data(lp, |_, _| panic!("input after a close"));
    near.close(lp);
    lp.set_timeout(secs(4), move |lp| far.write(lp, "chatter"));
    let (elapsed, result) = time_to_close(lp, near);
    assert_eq!((elapsed, result.is_ok()), (secs(9), true));

    let (near, _) = pair(lp);
    near.set_timeout(lp, Linger, ms(7));
    near.close(lp);
    assert_eq!(time_to_close(lp, near).0, ms(7));
}

#[test]
fn a_reply_is_awaited_only_up_to_its_limit() {
    for limit in [None, Some(secs(2))] {
        let lp = &mut virtual_loop();
        let (client, server) = unix_ends(lp);
        if limit.is_some() {
            server.set_timeout(lp, Reply, limit);
        }
        let mut unanswered = Vec::new();
        server.on_data(lp, move |lp, _| unanswered.push(Callback::new(lp, |_, ()| {})));
        client.write(lp, "ask");
        client.shutdown(lp);
        reading(lp, client);
        let (elapsed, result) = time_to_close(lp, server);
        assert_eq!(elapsed, limit.unwrap_or(secs(30)));
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
        finish(lp);
    }
}

#[test]
fn a_late_or_unreferenced_timeout_is_not_awaited_as_a_reply() {
    for (delay, is_referenced) in [(secs(31), true), (secs(1), false)] {
        let lp = &mut virtual_loop();
        let (client, server) = unix_ends(lp);
        server.on_data(lp, move |lp, _| {
            let limit = lp.set_timeout(delay, move |lp| {
                assert!(is_referenced && server.is_closed(lp), "the client has left");
            });
            if !is_referenced {
                limit.unref(lp);
            }
        });
        client.write(lp, "hello");
        client.close(lp);
        let (elapsed, result) = time_to_close(lp, server);
        assert_eq!((elapsed, result.is_ok()), (Duration::ZERO, true));
        finish(lp);
    }
}

#[test]
fn a_failed_stream_does_not_wait_for_ever_for_its_paused_reader() {
    for failing in ["read", "write"] {
        let lp = &mut virtual_loop();
        let (near, far) = pair(lp);
        // Closing with input unread is a reset, even on a Unix socket.
        near.write(lp, "unread");
        writing(lp, far, "one\ntwo\n").wait(lp).unwrap();
        far.abort(lp);
        near.on_line(lp, 10, move |lp, _| near.pause(lp));
        if failing == "write" {
            near.write(lp, "refused");
        }
        let (elapsed, result) = time_to_close(lp, near);
        assert_eq!((elapsed, result.unwrap_err().operation()), (secs(30), failing));
    }
}

#[test]
fn a_reply_that_the_client_stops_taking_fails_and_does_not_look_complete() {
    let lp = &mut virtual_loop();
    let (client, server) = unix_ends(lp);
    server.set_auto_pause(lp, false);
    server.on_data(lp, move |lp, _| server.write(lp, pattern(PLENTY)));
    server.on_drain(lp, move |lp| server.write(lp, "the rest"));
    server.set_timeout(lp, Reply, secs(1));
    server.set_timeout(lp, Flush, secs(3));
    client.write(lp, "ask");
    client.shutdown(lp);
    lp.set_timeout(secs(2), move |lp| assert!(!server.is_closed(lp)));
    assert!(unsent(assert_times_out(lp, server, "close", secs(3))) > 0);
}

#[test]
fn a_peer_that_only_talks_cannot_hold_a_close_past_its_cap() {
    for reply in [0, PLENTY] {
        let lp = &mut virtual_loop();
        let (near, far) = pair(lp);
        closing(lp, far);
        lp.set_interval(secs(1), move |lp, _| far.write(lp, "chatter"));
        near.write(lp, pattern(reply));
        near.close(lp);
        let (elapsed, result) = time_to_close(lp, near);
        assert_eq!((elapsed, result.is_ok()), (secs(60), reply == 0));
    }
}

#[test]
fn a_peer_that_finishes_its_upload_before_it_reads_gets_the_whole_reply() {
    let lp = &mut virtual_loop();
    let ((near, far), received) = (pair(lp), Slot::new());
    let upload = lp.set_interval(secs(10), move |lp, _| far.write(lp, "more"));
    let note = received.callback();
    lp.set_timeout(secs(55), move |lp| {
        upload.close(lp);
        let bytes = reading(lp, far);
        note(lp, bytes);
    });
    near.write(lp, pattern(PLENTY));
    near.close(lp);
    finish(lp);
    received.take().assert_is(&pattern(PLENTY));
}

#[test]
fn a_close_outlasts_its_cap_for_as_long_as_the_peer_keeps_taking() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    let received = reading_slowly(lp, far, secs(10), |_| {});
    near.write(lp, pattern(PLENTY));
    near.close(lp);
    let (elapsed, result) = time_to_close(lp, near);
    assert!(elapsed > secs(200) && result.is_ok(), "{elapsed:?}, {result:?}");
    finish(lp);
    received.assert_is(&pattern(PLENTY));
}

#[test]
fn taking_what_the_system_holds_is_progress() {
    for timeout in [Read, Idle] {
        let lp = &mut virtual_loop();
        let (near, far) = pair(lp);
        // It all fits in the system, and is taken in three reads.
        writing(lp, near, pattern(140_000)).wait(lp).unwrap();
        reading(lp, near);
        near.set_timeout(lp, timeout, secs(8));
        far.pause(lp);
        lp.set_timeout(ms(5500), move |lp| far.resume(lp));
        reading_slowly(lp, far, secs(6), |_| {});
        let (elapsed, result) = time_to_close(lp, near);
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!((secs(19)..=secs(27)).contains(&elapsed), "{timeout:?} after {elapsed:?}");
    }
}
