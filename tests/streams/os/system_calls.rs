//! How many system calls are made, and what follows their rare errors.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use phaseloop::{ErrorKind, Loop, Stream, UnixListener};

use super::intercept::{ACCEPT, Call, RECV, SEND};
use super::std_ends;
use crate::kit::*;
use crate::support::{real_loop, record_reports, virtual_loop};

#[test]
fn a_small_request_costs_one_read_and_its_reply_one_write() {
    let lp = &mut real_loop();
    let (mut client, server) = std_ends(lp);
    let written = Slot::new();
    let note = written.callback();
    server.on_data(lp, move |lp, bytes| {
        bytes.chunks(1).for_each(|byte| server.write(lp, byte));
        note(lp, ());
    });
    client.write_all(b"12345678").unwrap();
    SEND.with(Call::take_count);
    written.wait(lp);
    assert_eq!([&RECV, &SEND].map(|call| call.with(Call::take_count)), [1, 1]);
}

/// Sends `input` in one piece, and gives the number of sends that the server then makes.
fn sends_for(lp: &mut Loop, client: &mut impl Write, input: &str) -> usize {
    client.write_all(input.as_bytes()).unwrap();
    SEND.with(Call::take_count);
    settle(lp);
    SEND.with(Call::take_count)
}

#[test]
fn the_replies_to_sixteen_lines_in_one_read_leave_in_one_send() {
    let lp = &mut virtual_loop();
    let (ours, mut client) = UnixStream::pair().unwrap();
    let server = Stream::from_std(lp, ours).unwrap();
    server.on_line(lp, 8, move |lp, line| {
        server.write(lp, line);
        lp.queue_microtask(move |lp| server.write(lp, ";"));
    });
    assert_eq!(sends_for(lp, &mut client, &"ab\n".repeat(16)), 1);
    let mut replies = [0; 48];
    client.read_exact(&mut replies).unwrap();
    assert_eq!(replies, "ab;".repeat(16).as_bytes());
    assert_eq!(sends_for(lp, &mut client, "ab\nunfini"), 1, "half a line holds nothing back");
}

#[cfg(feature = "http")]
#[test]
fn the_replies_to_sixteen_requests_in_one_read_leave_in_one_send() {
    use phaseloop::http::{Response, Server};

    let lp = &mut virtual_loop();
    let (ours, mut client) = UnixStream::pair().unwrap();
    let stream = Stream::from_std(lp, ours).unwrap();
    Server::new(|lp, _, responder| responder.send(lp, Response::new("ok"))).serve(lp, stream);
    let requests = "GET / HTTP/1.1\r\nhost: h\r\n\r\n".repeat(16);
    assert_eq!(sends_for(lp, &mut client, &requests), 1);
    let mut replies = [0; 4096];
    let length = client.read(&mut replies).unwrap();
    assert_eq!(String::from_utf8_lossy(&replies[..length]).matches("200 OK").count(), 16);
}

#[test]
fn a_callback_that_fails_loses_its_own_bytes_and_not_those_gathered_before() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    let (ours, mut client) = UnixStream::pair().unwrap();
    let server = lp.detached(|lp| Stream::from_std(lp, ours)).unwrap();
    server.on_line(lp, 8, move |lp, line| {
        server.write(lp, line);
        Ok(_ = line.parse::<u8>()?)
    });
    assert_eq!(sends_for(lp, &mut client, "1\n2\nx\n3\n"), 1);
    let mut replies = String::new();
    client.read_to_string(&mut replies).unwrap();
    assert_eq!((replies.as_str(), reports.take().len()), ("12", 1));
}

#[test]
fn a_shortage_of_buffers_is_retried_from_a_timer() {
    let lp = &mut virtual_loop();
    let (near, far) = pair(lp);
    let received = reading(lp, far);
    settle(lp);
    SEND.with(|call| call.fail_with(&[libc::ENOBUFS; 3]));
    near.write(lp, "patient");
    settle(lp);
    assert_eq!((SEND.with(Call::take_count), received.len()), (1, 0));
    near.close(lp);
    finish(lp);
    assert_eq!(received.text(), "patient");
}

#[test]
fn eprototype_from_a_write_is_a_reset() {
    let lp = &mut virtual_loop();
    let (near, _) = pair(lp);
    SEND.with(|call| call.fail_with(&[libc::EPROTOTYPE]));
    assert_eq!(writing(lp, near, "x").wait(lp).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn interrupted_calls_are_made_again() {
    for call in [&SEND, &RECV, &ACCEPT] {
        call.with(|call| call.fail_with(&[libc::EINTR; 2]));
    }
    let lp = &mut virtual_loop();
    let (client, server) = unix_ends(lp);
    let received = reading(lp, server);
    client.write(lp, "whole");
    client.close(lp);
    finish(lp);
    assert_eq!(received.text(), "whole");
}

#[test]
fn a_client_that_died_in_the_backlog_is_skipped_without_a_report_or_a_delay() {
    let (lp, path) = (&mut virtual_loop(), socket_path());
    let listener = UnixListener::bind(lp, &path, echo).unwrap();
    let _client = UnixStream::connect(&path).unwrap();
    use libc::{ECONNABORTED, EHOSTUNREACH, ENONET, EOPNOTSUPP, EPROTO};
    ACCEPT.with(|call| call.fail_with(&[ECONNABORTED, EPROTO, EHOSTUNREACH, ENONET, EOPNOTSUPP]));
    settle(lp);
    assert_eq!((listener.connections(lp), ACCEPT.with(Call::take_count)), (Some(1), 7));
}

#[test]
fn any_other_accept_error_is_reported_once_and_retried() {
    let (lp, path) = (&mut virtual_loop(), socket_path());
    let reports = record_reports(lp);
    let listener = UnixListener::bind(lp, &path, echo).unwrap();
    let _client = UnixStream::connect(&path).unwrap();
    ACCEPT.with(|call| call.fail_with(&[libc::ENOMEM; 3]));
    settle(lp);
    assert_eq!(ACCEPT.with(Call::take_count), 1);
    lp.run_for(secs(1)).unwrap();
    assert!(only(reports.take()).starts_with("accept on"));
    assert_eq!(listener.connections(lp), Some(1));
}
