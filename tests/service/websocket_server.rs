//! A WebSocket server, against a client that speaks raw frames.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use phaseloop::http::websocket::Options;
use phaseloop::http::{Server, WebSocket};
use phaseloop::{Failure, Loop, Scope, Stream, inspect};

use crate::http1::{GET, assert_status};
use crate::kit::*;
use crate::support::assert_nothing_left;

const HELLO: &str = "GET / HTTP/1.1\r\nHost: site.test\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
const TEXT: u8 = 0x81;
const BINARY: u8 = 0x82;
const CLOSE: u8 = 0x88;
const PING: u8 = 0x89;
const PONG: u8 = 0x8a;

/// As a server sends it.
fn plain(first: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let length = match content.len() {
        length @ ..126 => vec![length as u8],
        length @ ..65536 => [&[126], &(length as u16).to_be_bytes()[..]].concat(),
        length => [&[127], &(length as u64).to_be_bytes()[..]].concat(),
    };
    [&[first], &length[..], content].concat()
}

fn masked(first: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut frame, mask, content) = (plain(first, &content), [1, 2, 3, 4], content.as_ref());
    frame.truncate(frame.len() - content.len());
    frame[1] |= 0x80;
    frame.extend(
        mask.into_iter().chain(content.iter().zip(mask.iter().cycle()).map(|(it, by)| it ^ by)),
    );
    frame
}

fn closing(code: u16) -> Vec<u8> {
    plain(CLOSE, code.to_be_bytes())
}

struct Raw {
    stream: Stream,
    seen: Rc<RefCell<Vec<u8>>>,
}

impl Raw {
    fn connect(lp: &mut Loop, address: SocketAddr) -> Self {
        let (stream, seen) =
            (Stream::connect(lp, address, |_, it| it.unwrap()), Rc::<RefCell<Vec<u8>>>::default());
        let sink = Rc::clone(&seen);
        stream.on_data(lp, move |_, bytes| sink.borrow_mut().extend_from_slice(bytes));
        stream.on_close(lp, |_, _| {});
        Self { stream, seen }
    }

    fn ask(&self, lp: &mut Loop, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        if !self.stream.is_closed(lp) {
            self.stream.write(lp, bytes);
        }
        settle(lp);
        self.seen.take()
    }
}

struct Pair {
    client: Raw,
    socket: WebSocket,
    /// How the server's side ended.
    endings: Trace,
}

fn open(lp: &mut Loop, options: Options) -> Pair {
    let (opened, endings) = (Slot::new(), Trace::default());
    let (found, seen) = (Rc::new(opened.callback()), endings.clone());
    let address = listen(
        lp,
        Server::new(move |lp, request, responder| {
            let (found, seen) = (Rc::clone(&found), seen.clone());
            options.accept(lp, &request, responder, move |lp, socket| {
                socket.on_close(lp, move |_, ending| match ending {
                    Ok(close) => seen.push(format!("{} {}", close.code, close.reason).trim_end()),
                    Err(error) => seen.push(format!("{:?}", error.kind())),
                });
                found(lp, socket);
            });
        }),
    );
    let client = Raw::connect(lp, address);
    assert!(client.ask(lp, format!("{HELLO}\r\n")).starts_with(b"HTTP/1.1 101 "));
    Pair { client, socket: opened.take(), endings }
}

fn echoing(lp: &mut Loop, options: Options) -> Pair {
    let pair @ Pair { socket, .. } = open(lp, options);
    socket.on_message(lp, move |lp, message| socket.write(lp, message));
    pair
}

fn echo_server(options: Options) -> Server {
    Server::new(move |lp, request, responder| {
        options.accept(lp, &request, responder, |lp, socket| {
            socket.on_message(lp, move |lp, message| socket.write(lp, message));
        });
    })
}

#[test]
fn a_conversation_is_the_same_wherever_it_is_split() {
    let [hello, long] = [format!("{HELLO}\r\n").into_bytes(), prose(200)];
    let input = [
        hello,
        masked(TEXT, "hi"),
        masked(0x01, b"caf\xc3"),
        masked(PING, "p"),
        masked(0x00, ""),
        masked(0x80, b"\xa9"),
        masked(PONG, ""),
        masked(BINARY, &long),
        masked(TEXT, ""),
        masked(CLOSE, b"\x0f\xa0bye"),
    ]
    .concat();
    let output = [
        plain(TEXT, "hi"),
        plain(PONG, "p"),
        plain(TEXT, "café"),
        plain(BINARY, &long),
        plain(TEXT, ""),
        closing(4000),
    ]
    .concat();
    let lp = &mut virtual_loop();
    let address = listen(lp, echo_server(Options::new()));
    let in_two = (0..input.len()).map(|at| vec![&input[..at], &input[at..]]);
    for pieces in in_two.chain([input.chunks(1).collect()]) {
        let client = Raw::connect(lp, address);
        let seen: Vec<u8> = pieces.iter().flat_map(|piece| client.ask(lp, piece)).collect();
        let (head, frames) =
            seen.split_at(seen.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        assert!(
            str::from_utf8(head)
                .unwrap()
                .contains("sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n")
        );
        assert!(frames == output && client.stream.is_closed(lp), "{}", pieces[0].len());
    }
    assert_eq!(count(lp, "websocket"), 0);
}

#[test]
fn bad_input_gets_its_close_code_after_the_replies_to_what_came_before() {
    for (input, code, kind) in [
        (plain(TEXT, "no mask"), 1002, "InvalidData"),
        (masked(TEXT | 0x40, "reserved bit"), 1002, "InvalidData"),
        (masked(0x83, "reserved opcode"), 1002, "InvalidData"),
        (masked(0x80, "continues nothing"), 1002, "InvalidData"),
        ([masked(0x01, "a"), masked(TEXT, "b")].concat(), 1002, "InvalidData"),
        (masked(0x09, "a ping in parts"), 1002, "InvalidData"),
        (masked(PING, [0; 126])[..8].to_vec(), 1002, "InvalidData"),
        (masked(CLOSE, [3]), 1002, "InvalidData"),
        (masked(CLOSE, 1005u16.to_be_bytes()), 1002, "1002 Protocol violation"),
        (masked(TEXT, b"\xff"), 1007, "InvalidData"),
        ([masked(0x01, b"\xc3"), masked(0x80, "")].concat(), 1007, "InvalidData"),
        (masked(CLOSE, b"\x03\xe8\xff"), 1007, "InvalidData"),
        (masked(BINARY, [0; 1001])[..8].to_vec(), 1009, "TooLarge"),
        ([masked(0x02, [0; 1000]), masked(0x80, [0])].concat(), 1009, "TooLarge"),
        ([&[BINARY, 0xff][..], &[0xff; 12]].concat(), 1009, "TooLarge"),
    ] {
        let lp = &mut virtual_loop();
        let Pair { client, endings, .. } = echoing(lp, Options::new().max_message(1000));
        let seen = client.ask(lp, [masked(BINARY, [7; 1000]), input.clone()].concat());
        assert_eq!(
            seen.strip_prefix(&plain(BINARY, [7; 1000])[..]),
            Some(&closing(code)[..]),
            "{input:x?}"
        );
        assert_eq!(endings.take(), [kind], "{input:x?}");
    }
}

#[test]
fn the_default_limit_is_16_mib() {
    let lp = &mut virtual_loop();
    let (Pair { client, .. }, most) = (echoing(lp, Options::new()), vec![0; 1 << 24]);
    client
        .stream
        .write(lp, [&[BINARY, 0xff][..], &(1u64 << 24).to_be_bytes(), &[0; 4], &most].concat());
    spin_until(lp, |_| client.seen.borrow().len() == most.len() + 10);
    client.seen.take();
    assert_eq!(
        client.ask(lp, [&[BINARY, 0xff][..], &((1u64 << 24) + 1).to_be_bytes(), &[0; 4]].concat()),
        closing(1009)
    );
}

#[test]
fn a_bad_handshake_or_a_foreign_origin_is_told_why() {
    let lp = &mut virtual_loop();
    let options = Options::new().allow_origin("https://App.test/").protocols(["v2", "v1"]);
    let (address, open) = (
        listen(lp, echo_server(options)),
        listen(lp, echo_server(Options::new().allow_any_origin())),
    );
    let mut ask = |address, text: &str| Peer::connect(lp, address).ask(lp, text);
    for (fields, status) in [
        ("Origin: http://Site.Test", 101),
        ("Origin: https://app.test", 101),
        ("Origin: https://front.test\r\nX-Forwarded-Host: front.test:443", 101),
        ("Origin: http://app.test", 403),
        ("Origin: http://site.test:81", 403),
        ("Origin: http://site.test.evil.test", 403),
        ("Origin: null", 403),
    ] {
        assert_status(&ask(address, &format!("{HELLO}{fields}\r\n\r\n")), status);
        assert_status(&ask(open, &format!("{HELLO}{fields}\r\n\r\n")), 101);
    }
    assert_status(
        &ask(address, &format!("{}\r\n", HELLO.replace(", Up", "\r\nConnection: Up"))),
        101,
    );
    assert_status(&ask(address, GET), 426);
    assert!(
        ask(address, &format!("{}\r\n", HELLO.replace(": 13", ": 8")))
            .contains("sec-websocket-version: 13")
    );
    assert_status(&ask(address, &format!("{}\r\n", HELLO.replace("dGhl", ""))), 400);
    assert!(
        ask(address, &format!("{HELLO}Sec-WebSocket-Protocol: v1, v2\r\n\r\n"))
            .contains("sec-websocket-protocol: v2\r\n")
    );
    assert!(
        !ask(address, &format!("{HELLO}Sec-WebSocket-Protocol: v3\r\n\r\n"))
            .contains("sec-websocket-protocol")
    );
}

#[test]
fn messages_wait_for_a_reader_and_during_a_pause_and_pings_do_not() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let (Pair { client, socket, endings }, seen) = (open(lp, Options::new()), trace.clone());
    socket.scope(lp).unwrap().enter(lp, |lp| lp.set_timeout(secs(1), |_| {}));
    let input =
        [masked(TEXT, "a"), masked(PING, ""), masked(TEXT, "b"), masked(CLOSE, "")].concat();
    assert_eq!(client.ask(lp, input), plain(PONG, ""));
    socket.on_message(lp, move |lp, message| {
        seen.push(message.as_text().unwrap());
        socket.pause(lp);
    });
    settle(lp);
    assert_eq!((trace.take(), endings.take().len()), (vec!["a".into()], 0));
    socket.resume(lp);
    assert_eq!(client.ask(lp, ""), plain(CLOSE, ""));
    assert_eq!((trace.take(), endings.take()), (vec!["b".into()], vec!["1005".into()]));
}

#[test]
fn a_client_that_does_not_read_is_held_back_and_in_time_dropped() {
    let (lp, trace) = (&mut virtual_loop(), Trace::default());
    let Pair { client, socket, endings } = echoing(lp, Options::new());
    socket.on_drain(lp, trace.note("drain"));
    let flood = |lp: &mut Loop| {
        client.stream.pause(lp);
        client.stream.write(lp, masked(BINARY, [0; 10_000]).repeat(4000));
        spin_until(lp, |lp| socket.is_full(lp));
        lp.run_for(secs(1)).unwrap();
        assert!(socket.queued_bytes(lp) < Some(80_000) && client.stream.queued_bytes(lp) > Some(0));
    };
    flood(lp);
    client.stream.resume(lp);
    spin_until(lp, |_| client.seen.borrow().len() == 4000 * 10_004);
    assert!(!trace.take().is_empty());
    flood(lp);
    lp.run_for(secs(200)).unwrap();
    assert_eq!(endings.take(), ["TimedOut"]);
}

#[test]
fn pings_keep_a_live_peer_and_find_a_dead_one() {
    let lp = &mut virtual_loop();
    let Pair { client, endings, .. } = open(lp, Options::new());
    for _ in 0..10 {
        lp.run_for(secs(30)).unwrap();
        assert_eq!(client.ask(lp, masked(PONG, "")), plain(PING, ""));
    }
    lp.run_for(secs(59)).unwrap();
    assert!(endings.take().is_empty());
    lp.run_for(secs(2)).unwrap();
    assert_eq!((endings.take(), client.stream.is_closed(lp)), (vec!["TimedOut".into()], true));
}

#[test]
fn every_way_of_ending_tells_the_peer_and_calls_on_close_once() {
    type End = fn(&mut Loop, &Pair);
    let long = [&4001u16.to_be_bytes()[..], "é".repeat(61).as_bytes()].concat();
    let cases: [(End, Vec<u8>, &str); 8] = [
        (|lp, it| it.socket.close(lp), closing(1000), "1000"),
        (|lp, it| it.socket.close_with(lp, 4001, "é".repeat(62)), plain(CLOSE, long), "4001"),
        (|lp, it| it.socket.scope(lp).unwrap().end(lp), closing(1001), "1001"),
        (
            |lp, it| {
                it.socket.scope(lp).unwrap().drain(lp, secs(10));
                settle(lp);
            },
            closing(1001),
            "1001",
        ),
        (|lp, it| it.socket.scope(lp).unwrap().cancel(lp), vec![], "Aborted"),
        (|lp, it| it.socket.abort(lp), vec![], "Aborted"),
        (|lp, it| it.client.stream.shutdown(lp), vec![], "UnexpectedEof"),
        (|lp, it| it.client.stream.abort(lp), vec![], "ConnectionReset"),
    ];
    for (end, frame, ending) in cases {
        let lp = &mut virtual_loop();
        let pair = echoing(lp, Options::new());
        assert!(
            inspect::why_running(lp).to_string().contains(&format!("websocket at {}", file!()))
        );
        end(lp, &pair);
        pair.socket.write(lp, if frame.is_empty() { &[][..] } else { b"too late" });
        settle(lp);
        assert!(frame.is_empty() || pair.client.seen.take() == frame, "{ending}");
        assert!(matches!(&pair.endings.take()[..], [it] if it.starts_with(ending)), "{ending}");
        assert!(
            pair.client.stream.is_closed(lp) && lp.handles().count() == 1 && lp.scope_count() == 0,
            "{ending}"
        );
    }
}

#[test]
fn a_failing_callback_costs_its_connection_and_still_calls_on_close() {
    let lp = &mut virtual_loop();
    let (Pair { client, socket, endings }, reports) =
        (open(lp, Options::new()), record_reports(lp));
    socket.on_message(lp, move |lp, message| {
        socket.write(lp, message.as_text().ok_or("not text")?);
        Ok(())
    });
    let input = [masked(TEXT, "a"), masked(BINARY, "b"), masked(TEXT, "c")].concat();
    assert_eq!(client.ask(lp, input), plain(TEXT, "a"));
    assert!(client.stream.is_closed(lp) && endings.take().len() == 1 && reports.take().len() == 1);
}

#[test]
fn a_drain_sends_what_is_queued_then_1001_and_does_not_wait_for_a_silent_peer() {
    let (lp, exit) = (&mut virtual_loop(), Slot::new());
    let scope = Scope::new(lp);
    scope.on_exit(lp, exit.callback());
    let address = scope.enter(lp, |lp| listen(lp, echo_server(Options::new()))).unwrap();
    let client = Raw::connect(lp, address);
    client.stream.on_end(lp, |_| {});
    client.ask(lp, format!("{HELLO}\r\n"));
    let late = Raw::connect(lp, address);
    settle(lp);
    scope.drain(lp, secs(3));
    assert!(late.ask(lp, format!("{HELLO}\r\n")).ends_with(&closing(1001)));
    assert_eq!(client.ask(lp, ""), closing(1001));
    lp.run_for(secs(2)).unwrap();
    assert_eq!(exit.take(), phaseloop::Exit::Ended);
    client.stream.close(lp);
    settle(lp);
    assert_nothing_left(lp);
}

#[test]
fn a_future_answers_the_last_message_before_the_close() {
    let lp = &mut virtual_loop();
    let Pair { client, socket, endings } = open(lp, Options::new());
    let seen = endings.clone();
    socket.scope(lp).unwrap().enter(lp, |lp| {
        lp.spawn(async move |task| {
            assert!(task.timeout(ms(5), task.read_websocket(socket)).await.is_err());
            while let Some(message) = task.read_websocket(socket).await? {
                task.sleep(ms(10)).await;
                task.write_websocket(socket, message).await?;
            }
            seen.push("done");
            Ok(())
        })
    });
    lp.run_for(ms(10)).unwrap();
    client.ask(lp, [masked(TEXT, "a"), masked(TEXT, "b"), masked(CLOSE, [3, 232])].concat());
    lp.run_for(ms(50)).unwrap();
    assert_eq!(client.seen.take(), [plain(TEXT, "a"), plain(TEXT, "b"), closing(1000)].concat());
    assert_eq!(endings.take(), ["1000", "done"]);
}

#[test]
fn the_end_or_a_drain_of_the_root_says_1001_too() {
    let stops: [fn(&mut Loop); 2] =
        [|lp| lp.root_scope().drain(lp, secs(10)), |lp| lp.root_scope().end(lp)];
    for (stop, is_moved) in stops.into_iter().flat_map(|stop| [(stop, false), (stop, true)]) {
        let (lp, far) = (&mut virtual_loop(), &mut virtual_loop());
        let address = listen(
            lp,
            Server::new(move |lp, request, responder| {
                WebSocket::accept(lp, &request, responder, move |lp, socket| {
                    if is_moved {
                        socket.move_to(lp, lp.root_scope());
                    }
                });
            }),
        );
        let client = Raw::connect(far, address);
        client.ask(far, format!("{HELLO}\r\n"));
        settle(lp);
        assert!(client.ask(far, "").starts_with(b"HTTP/1.1 101 "));
        stop(lp);
        settle(lp);
        assert_eq!(client.ask(far, ""), closing(1001));
    }
}

#[test]
fn a_socket_with_no_reader_says_so_and_goes_on_hearing_its_peer() {
    let lp = &mut virtual_loop();
    let (Pair { client, endings, .. }, reports) = (open(lp, Options::new()), record_reports(lp));
    client.ask(lp, masked(TEXT, "anyone?").repeat(2000));
    lp.run_for(secs(100)).unwrap();
    assert!(matches!(&reports.take()[..], [it] if it.contains("no reader")));
    assert_eq!(endings.take(), ["TimedOut"]);
}

#[test]
fn a_close_does_not_wait_for_ever_for_a_second_read() {
    let (lp, first) = (&mut virtual_loop(), Slot::new());
    let Pair { client, socket, endings } = open(lp, Options::new());
    socket.read(lp, first.callback());
    client.ask(lp, [masked(TEXT, "token"), masked(CLOSE, "")].concat());
    lp.run_for(secs(11)).unwrap();
    assert_eq!(
        (first.take().unwrap(), endings.take()),
        (Some("token".into()), vec!["1005".into()])
    );
}

#[test]
fn a_socket_that_only_sends_hears_the_close_or_the_silence_behind_a_message() {
    let lp = &mut virtual_loop();
    let ([closer, silent], reports) =
        ([(); 2].map(|()| open(lp, Options::new())), record_reports(lp));
    assert_eq!(
        closer.client.ask(lp, [masked(TEXT, "subscribe"), masked(CLOSE, [3, 232])].concat()),
        closing(1000)
    );
    silent.client.ask(lp, masked(TEXT, "subscribe"));
    lp.run_for(secs(61)).unwrap();
    assert_eq!([closer.endings.take(), silent.endings.take()], [["1000"], ["TimedOut"]]);
    assert!(matches!(&reports.take()[..], [it] if it.contains("no reader")));
}

#[test]
fn a_future_that_returns_the_error_of_a_client_that_left_is_not_reported() {
    for is_busy in [false, true] {
        let lp = &mut virtual_loop();
        let Pair { client, socket, .. } = open(lp, Options::new());
        let future = lp.spawn(async move |task| -> Result<(), Failure> {
            while let Some(message) = task.read_websocket(socket).await? {
                task.sleep(secs(1)).await;
                task.write_websocket(socket, message).await?;
            }
            panic!("there was no close");
        });
        client.ask(lp, if is_busy { masked(TEXT, "a") } else { vec![] });
        client.stream.abort(lp);
        lp.run_for(secs(2)).unwrap();
        assert!(!future.is_open(lp));
    }
}

#[test]
fn a_late_reader_gets_the_messages_that_came_before_an_abrupt_end() {
    for (junk, ending) in [(None, "UnexpectedEof"), (Some(plain(TEXT, "no mask")), "InvalidData")] {
        let lp = &mut virtual_loop();
        let Pair { client, socket, endings } = open(lp, Options::new());
        let seen = endings.clone();
        socket.scope(lp).unwrap().enter(lp, |lp| {
            lp.spawn(async move |task| -> Result<(), Failure> {
                task.sleep(ms(50)).await;
                loop {
                    seen.push(task.read_websocket(socket).await?.unwrap().as_text().unwrap());
                    task.sleep(secs(15)).await;
                }
            })
        });
        client.ask(lp, ["a", "b", "c"].map(|it| masked(TEXT, it)).concat());
        junk.iter().for_each(|junk| _ = client.ask(lp, junk));
        client.ask(lp, junk.as_ref().map_or(vec![], |_| masked(TEXT, "past the fault")));
        client.stream.shutdown(lp);
        lp.run_for(secs(50)).unwrap();
        assert_eq!(endings.take(), ["a", "b", "c", ending]);
        assert_eq!(client.seen.take(), junk.map_or(vec![], |_| closing(1002)));
    }
}

#[test]
fn a_socket_that_reads_once_still_hears_the_close_or_the_silence() {
    for (last, ending) in [(masked(CLOSE, ""), "1005"), (vec![], "TimedOut")] {
        let lp = &mut virtual_loop();
        let Pair { client, socket, endings } = open(lp, Options::new());
        record_reports(lp);
        socket.scope(lp).unwrap().enter(lp, |lp| socket.read(lp, |_, _| {}));
        client.ask(lp, [masked(TEXT, "subscribe"), masked(TEXT, "heartbeat"), last].concat());
        lp.run_for(secs(100)).unwrap();
        assert_eq!(endings.take(), [ending]);
    }
}

#[test]
fn work_that_never_reads_does_not_hold_a_close_for_long() {
    let lp = &mut virtual_loop();
    let Pair { client, socket, endings } = open(lp, Options::new());
    record_reports(lp);
    socket.scope(lp).unwrap().enter(lp, |lp| lp.set_timeout(secs(600), |_| {}));
    client.ask(lp, [masked(TEXT, "subscribe"), masked(CLOSE, [3, 232])].concat());
    lp.run_for(secs(11)).unwrap();
    assert_eq!((client.seen.take(), endings.take()), (closing(1000), vec!["1000".into()]));
}
