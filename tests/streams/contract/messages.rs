//! Users' own framing, and hearing of a hang-up.

use phaseloop::{
    Decoded, Decoder, Error, ErrorKind, ListenOptions, Loop, State, Stream, TcpListener,
};

use crate::kit::*;
use crate::support::{Trace, assert_nothing_left, ms, real_loop, record_reports, virtual_loop};

/// Text up to a full stop, of at most this many bytes with it.
struct Sentences(usize);

impl Decoder for Sentences {
    type Message<'a> = &'a str;

    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a str> {
        let Some(end) = input.iter().position(|&byte| byte == b'.') else { return Ok(None) };
        match str::from_utf8(&input[..end])? {
            "bad" => Err("that is malformed".into()),
            "busy" => Err(Error::new(ErrorKind::Busy, "parse", "").into()),
            "panic" => panic!("a bug in the decoder"),
            "greedy" => Ok(Some(("", input.len() + 1))),
            text => Ok(Some((text, end + 1))),
        }
    }

    fn limit(&self) -> usize {
        self.0
    }
}

#[test]
fn messages_and_errors_are_the_same_however_the_input_is_cut() {
    for (input, messages, end) in [
        ("one..seven77.", &["one", "", "seven77"][..], Ok(())),
        ("one.eight888.", &["one"], Err(ErrorKind::FrameTooLong)),
        ("one.never ending", &["one"], Err(ErrorKind::FrameTooLong)),
        ("one.tw", &["one"], Err(ErrorKind::UnexpectedEof)),
        ("one.bad.two.", &["one"], Err(ErrorKind::InvalidData)),
        ("busy.", &[], Err(ErrorKind::Busy)),
    ] {
        for size in 1..=input.len().min(15) {
            let lp = &mut virtual_loop();
            let ((near, far), trace) = (pair(lp), Trace::default());
            let heard = trace.clone();
            near.on_message(lp, Sentences(8), move |_, text| heard.push(text));
            let verdict = closing(lp, near);
            closing(lp, far);
            for chunk in input.as_bytes().chunks(size) {
                far.write(lp, chunk);
                settle(lp);
            }
            far.close(lp);
            finish(lp);
            assert_eq!(trace.take(), messages, "{input} in reads of {size}");
            assert_eq!(verdict.take().map_err(|it| it.kind()), end, "{input} in reads of {size}");
        }
    }
}

#[test]
fn a_message_that_comes_whole_is_not_copied() {
    let lp = &mut virtual_loop();
    let ((near, far), places) = (pair(lp), State::new(lp, Vec::new()));
    near.on_data(lp, move |lp, bytes| lp[places].push(bytes.as_ptr().addr()));
    far.write(lp, "where is the read buffer?");
    settle(lp);
    near.on_message(lp, Sentences(80), move |lp, text| lp[places].push(text.as_ptr().addr()));
    far.write(lp, "one.two.");
    settle(lp);
    let buffer = lp[places][0];
    assert_eq!(lp[places], [buffer, buffer, buffer + 4]);
}

#[test]
fn a_pause_and_a_switch_take_effect_between_the_messages_of_one_read() {
    let lp = &mut virtual_loop();
    let ((near, far), trace) = (pair(lp), Trace::default());
    let heard = trace.clone();
    near.on_message(lp, Sentences(80), move |lp, text| {
        heard.push(text);
        near.pause(lp);
    });
    far.write(lp, "one.two.three. and four\n");
    settle(lp);
    assert_eq!(trace.take(), ["one"]);
    near.resume(lp);
    settle(lp);
    assert_eq!(trace.take(), ["two"]);
    let heard = trace.clone();
    near.on_line(lp, 80, move |_, line| heard.push(line));
    near.resume(lp);
    settle(lp);
    assert_eq!(trace.take(), ["three. and four"]);
}

#[test]
fn a_thousand_pipelined_requests_for_100_kb_are_answered_in_bounded_memory() {
    let lp = &mut real_loop();
    let (client, conn) = tcp_ends(lp);
    let (most_queued, received) = (State::new(lp, 0), State::new(lp, 0));
    let value = pattern(100_000);
    conn.on_message(lp, Sentences(80), move |lp, _| {
        conn.write(lp, &value);
        lp[most_queued] = lp[most_queued].max(conn.queued_bytes(lp).unwrap());
    });
    client.write(lp, "get.".repeat(1000));
    client.shutdown(lp);
    client.on_data(lp, move |lp, bytes| lp[received] += bytes.len());
    finish(lp);
    assert_eq!(lp[received], 100_000_000);
    assert!(lp[most_queued] < 200_000, "{} bytes were queued", lp[most_queued]);
}

#[test]
fn the_reply_before_a_malformed_message_arrives_before_the_reset() {
    let lp = &mut real_loop();
    let (client, conn) = tcp_ends(lp);
    conn.on_message(lp, Sentences(80), move |lp, _| conn.write(lp, ":1\r\n"));
    let (served, seen, received) = (closing(lp, conn), closing(lp, client), reading(lp, client));
    client.write(lp, "incr.bad.incr.");
    finish(lp);
    assert_eq!((received.text(), seen.kind()), (":1\r\n".into(), ErrorKind::ConnectionReset));
    assert!(served.error().to_string().ends_with("invalid data (that is malformed)"));
}

#[test]
fn a_decoders_bug_costs_its_connection_and_is_reported_once() {
    for (input, report) in [("panic.", "a bug in the decoder"), ("greedy.", "took 8 of 7 bytes")] {
        let lp = &mut crate::network::build(Loop::builder());
        let reports = record_reports(lp);
        let (client, conn) = tcp_ends(lp);
        conn.on_message(lp, Sentences(80), move |lp, text| conn.write(lp, text));
        let (seen, received) = (closing(lp, client), reading(lp, client));
        client.write(lp, format!("fine.{input}"));
        finish(lp);
        assert_eq!((received.text(), seen.kind()), ("fine".into(), ErrorKind::ConnectionReset));
        assert!(only(reports.take()).contains(report));
    }
}

#[test]
fn a_paused_stream_hears_of_a_hang_up_once_and_keeps_its_input() {
    on_each_transport(|lp, ends| {
        for leave in [Stream::close, Stream::abort] {
            let ((client, conn), heard) = (ends(lp), Slot::new());
            let received = reading(lp, conn);
            conn.pause(lp);
            let callback = heard.callback();
            conn.on_hang_up(lp, move |lp| callback(lp, ()));
            closing(lp, client);
            closing(lp, conn);
            writing(lp, client, "last words").wait(lp).unwrap();
            assert!(!heard.is_set());
            leave(client, lp);
            heard.wait(lp);
            assert_eq!(received.len(), 0);
            conn.resume(lp);
            finish(lp);
            assert_eq!((received.text(), heard.is_set()), ("last words".into(), false));
        }
    });
}

#[test]
fn a_stream_that_is_reading_hears_of_a_hang_up_after_its_input() {
    let lp = &mut virtual_loop();
    let ((near, far), trace) = (pair(lp), Trace::default());
    let heard = trace.clone();
    near.on_line(lp, 80, move |_, line| heard.push(line));
    near.on_hang_up(lp, trace.note("hang-up"));
    far.write(lp, "line\n".repeat(3000));
    far.close(lp);
    finish(lp);
    let trace = trace.take();
    assert_eq!((trace.len(), trace[3000].as_str()), (3001, "hang-up"));
}

/// A server that echoes lines, pauses at `block`, and answers `later` late.
fn without_half_close(lp: &mut Loop, trace: &Trace) -> (TcpListener, Stream) {
    let (trace, options) = (trace.clone(), ListenOptions::new().half_close(false));
    let listener = TcpListener::bind_with(lp, "127.0.0.1:0", options, move |lp, conn| {
        let stopped = trace.note("gone");
        lp.scope().on_stop(lp, move |lp, _| stopped(lp));
        conn.on_line(lp, 80, move |lp, line| match line {
            "block" => conn.pause(lp),
            "later" => {
                let late = lp.set_timeout(secs(20), move |lp| conn.write(lp, "too late\n"));
                lp.scope().on_stop(lp, move |lp, _| late.close(lp));
            }
            "much" => conn.write(lp, pattern(PLENTY)),
            _ => conn.write(lp, line),
        });
    });
    let listener = listener.unwrap();
    (listener, Stream::connect(lp, listener.local_addr(lp).unwrap(), connected))
}

#[test]
fn without_half_close_a_fin_ends_a_connection_that_is_blocked_or_owes_a_reply() {
    for (input, output) in [("a\nblock\nb\n", "a"), ("a\nlater\nb\n", "ab")] {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        let (listener, client) = without_half_close(lp, &trace);
        let (received, verdict) = (reading(lp, client), closing(lp, client));
        client.write(lp, input);
        lp.run_for(ms(20)).unwrap();
        assert!(trace.take().is_empty());
        client.shutdown(lp);
        verdict.wait(lp).unwrap();
        listener.close(lp);
        finish(lp);
        assert_eq!((received.text(), trace.take()), (output.into(), vec!["gone".into()]));
        assert_nothing_left(lp);
    }
}

#[test]
fn without_half_close_back_pressure_still_loses_no_request() {
    let (lp, trace) = (&mut real_loop(), Trace::default());
    let (listener, client) = without_half_close(lp, &trace);
    let (received, verdict) = (reading(lp, client), closing(lp, client));
    client.write(lp, "much\n".repeat(10));
    client.shutdown(lp);
    verdict.wait(lp).unwrap();
    listener.close(lp);
    finish(lp);
    received.assert_is(&pattern(PLENTY).repeat(10));
}
