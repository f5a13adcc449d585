//! No byte that `write` took is lost without an error saying so.

use phaseloop::{ErrorKind, Stream};

use crate::kit::*;
use crate::support::{record_reports, virtual_loop};

#[test]
fn the_bytes_received_and_those_reported_lost_add_up() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    near.write(lp, pattern(PLENTY));
    settle(lp);
    let (verdict, received) = (closing(lp, near), reading(lp, far));
    near.abort(lp);
    near.write(lp, "after");
    finish(lp);
    assert_eq!(received.len() + unsent(verdict.error()), PLENTY + 5);
}

#[test]
fn writes_after_a_close_or_shutdown_are_counted_in_the_close_error() {
    for end in [Stream::shutdown, Stream::close] {
        let lp = &mut virtual_loop();
        let (near, far) = pair(lp);
        let (verdict, received) = (closing(lp, near), reading(lp, far));
        reading(lp, near);
        near.write(lp, "sent");
        end(near, lp);
        near.write(lp, "not sent");
        finish(lp);
        let error = verdict.error();
        assert_eq!((error.kind(), unsent(&error)), (ErrorKind::Closed, 8));
        assert_eq!(received.text(), "sent");
    }
}

#[test]
fn without_on_close_the_error_hook_hears_of_lost_bytes() {
    for end in [Stream::close, Stream::abort] {
        let lp = &mut virtual_loop();
        let reports = record_reports(lp);
        let (near, far) = pair(lp);
        reading(lp, far);
        end(near, lp);
        near.write(lp, "not sent");
        finish(lp);
        assert_eq!(unsent(only(reports.take())), 8);
    }
}

#[test]
fn a_failed_write_callback_is_told_the_count_and_the_hook_is_spared() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    far.abort(lp);
    near.write(lp, "plain");
    let written = writing(lp, near, "told");
    finish(lp);
    assert_eq!(unsent(written.error()), 9);
}

#[test]
fn bytes_lost_after_a_write_callback_was_told_are_reported() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let (near, far) = pair(lp);
    far.abort(lp);
    near.write_then(lp, "told", move |lp, _| near.write(lp, "untold"));
    finish(lp);
    assert_eq!(unsent(only(reports.take())), 10);
}

#[test]
fn bytes_lost_after_a_connect_callback_was_told_are_reported() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let client = phaseloop::State::new(lp, None::<Stream>);
    lp[client] = Some(Stream::connect(lp, "malformed", move |lp, _| {
        lp[client].unwrap().write(lp, "untold");
    }));
    finish(lp);
    assert_eq!(unsent(only(reports.take())), 6);
}

#[test]
fn a_failed_pipe_counts_its_own_loss_and_does_not_hide_that_of_its_source() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let ((source, feeder), (destination, consumer)) = (pair(lp), pair(lp));
    let piped = piping(lp, source, destination);
    destination.write(lp, "head");
    source.write(lp, "backwards");
    destination.abort(lp);
    [feeder, consumer].iter().for_each(|end| end.abort(lp));
    finish(lp);
    assert_eq!(unsent(only(reports.take())), 9);
    assert_eq!(unsent(piped.error()), 4);
}

#[test]
fn a_write_callback_that_was_cancelled_tells_nobody() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let (near, far) = pair(lp);
    far.abort(lp);
    let scope = phaseloop::Scope::new(lp);
    let written = scope.enter(lp, |lp| writing(lp, near, "unheard")).unwrap();
    scope.cancel(lp);
    finish(lp);
    assert!(!written.is_set());
    assert_eq!(unsent(only(reports.take())), 7);
}

#[test]
fn a_failed_scope_stands_for_its_reset_but_not_for_an_earlier_loss() {
    for (limit, expected) in [(100, 1), (3, 2)] {
        let lp = &mut virtual_loop();
        let reports = record_reports(lp);
        let (client, server) = unix_ends(lp);
        server.set_write_limit(lp, limit);
        server.on_data(lp, move |lp, _| -> Result<(), phaseloop::Failure> {
            server.write(lp, "reply");
            Err("gave up".into())
        });
        client.write(lp, "ask");
        reading(lp, client);
        finish(lp);
        let reports = reports.take();
        assert!(reports.len() == expected && reports[0].contains("gave up"), "{reports:?}");
        reports[1..].iter().for_each(|report| assert_eq!(unsent(report), 5));
    }
}

#[test]
fn a_reply_that_comes_after_a_half_close_has_closed_the_stream_is_reported_with_its_line() {
    let lp = &mut virtual_loop();
    let (reports, line) = (record_reports(lp), line!() + 1);
    let late = |lp: &mut phaseloop::Loop, conn: Stream| conn.write(lp, "late");
    let (replies, reply) = phaseloop::Channel::open(lp, 9, late).unwrap();
    for _ in 0..3 {
        let (client, server) = unix_ends(lp);
        reading(lp, server);
        client.shutdown(lp);
        closing(lp, server).wait(lp).unwrap();
        reply.send(server).unwrap();
        client.close(lp);
    }
    settle(lp);
    replies.close(lp);
    let report = only(reports.take());
    assert!(
        report.contains(&format!("{}:{line}:", file!())) && report.contains("on_end"),
        "{report}"
    );
    assert_eq!(unsent(report), 4);
}
