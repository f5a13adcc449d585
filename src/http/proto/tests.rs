//! The protocol alone: no socket, and a loop only to have a time to count from.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use http::{HeaderMap, Method, Request, Response, StatusCode};

use super::client::{self, ClientSide};
use super::pool::{Answer, Place, Pool};
use super::reply::{Head, Size};
use super::server::{self, Intake, Limits, Next, Rest, ServerSide, TOO_SLOW};
use super::wire::{Framing, Output};
use crate::{Instant, Loop};

const SEEDS: u64 = 300;
const DATE: &[u8; 29] = b"Sat, 01 Jan 2000 00:00:00 GMT";
const LIMITS: Limits = Limits {
    max_streams: 0,
    max_head: 400,
    max_body: 6000,
    head_timeout: Duration::from_secs(10),
    stall_timeout: Duration::from_secs(30),
    idle_timeout: Duration::from_secs(75),
};

fn start() -> Instant {
    Loop::builder().virtual_clock(true).build().unwrap().now()
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn written<'a>(write: impl FnOnce(&mut Output<'a>)) -> Vec<u8> {
    let (mut output, mut bytes) = (Output::reusing(Vec::new()), Vec::new());
    write(&mut output);
    output.send(|piece| bytes.extend_from_slice(piece));
    bytes
}

/// Offers `input` in random pieces, as a stream does. `read` gives the bytes that it used.
fn offer(input: &[u8], rng: &mut Rng, mut read: impl FnMut(&[u8]) -> Option<usize>) {
    let (mut from, mut to, most) = (0, 0, [1, 7, 300, usize::MAX / 2][rng.usize(..4)]);
    while to < input.len() {
        to = (to + rng.usize(1..=most)).min(input.len());
        while let Some(used) = (from < to).then(|| read(&input[from..to])).flatten() {
            from += used;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Message {
    /// The target, or the status.
    label: String,
    body: Vec<u8>,
    trailers: Option<HeaderMap>,
}

impl Message {
    fn random(rng: &mut Rng, label: String) -> (Self, Framing) {
        let length = [0, 1, 50, 5000][rng.usize(..4)];
        let body: Vec<_> = (0..length).map(|_| b"0a\r\n"[rng.usize(..4)]).collect();
        let sum = HeaderMap::from_iter([("sum".parse().unwrap(), rng.u16(..).into())]);
        let trailers = Some(sum).filter(|_| rng.u8(..4) == 0);
        let is_chunked = trailers.is_some() || rng.bool();
        let framing = if is_chunked { Framing::Chunked } else { Framing::Length(length as u64) };
        (Self { label, body, trailers }, framing)
    }
}

/// Answers each request with nothing once it is whole. Gives them, and the status of any flaw.
fn serve(input: &[u8], rng: &mut Rng) -> (Vec<Message>, Option<StatusCode>) {
    let (mut side, mut seen, mut flaw) = (ServerSide::new(), Vec::<Message>::new(), None);
    offer(input, rng, |input| {
        let (event, used) = side.read(input, &LIMITS).filter(|_| !side.holds_input())?;
        match event {
            server::Event::Head(request, ..) => {
                seen.push(Message { label: request.uri().to_string(), ..Message::default() });
            }
            server::Event::Data(data) => seen.last_mut()?.body.extend(data),
            server::Event::End(data, trailers) => {
                seen.last_mut()?.body.extend(data);
                seen.last_mut()?.trailers = trailers.map(|it| *it);
            }
            server::Event::Flaw(found) => flaw = Some(found.status),
            server::Event::Preface => panic!("HTTP/2 is off"),
            server::Event::Early(_) | server::Event::Pending => {}
        }
        if side.owes_reply() && !side.is_reading_body() && flaw.is_none() {
            let head = Head::of_text(StatusCode::NO_CONTENT);
            written(|out| side.write_reply(head, Size::Whole(0), Rest::Unwanted, DATE, out));
        }
        Some(used)
    });
    // How much of a body came before its flaw depends on the cuts.
    seen.last_mut().filter(|_| flaw.is_some()).into_iter().for_each(|it| it.body.clear());
    (seen, flaw)
}

fn random_requests(rng: &mut Rng) -> (Vec<Message>, Vec<u8>) {
    let (mut side, mut input) = (ClientSide::new(start()), Vec::new());
    let mut request = |number| {
        let (message, framing) = Message::random(rng, format!("/{number}?q"));
        let head =
            Request::put(format!("http://h{}", message.label)).body(()).unwrap().into_parts().0;
        input.extend(written(|out| side.write_request(&head, framing, Default::default(), out)));
        for piece in message.body.chunks(rng.usize(1..4000)) {
            input.extend(written(|out| side.write_data(piece, out).unwrap()));
        }
        input.extend(written(|out| side.write_end(message.trailers.as_ref(), out).unwrap()));
        message
    };
    ((0..4).map(&mut request).collect(), input)
}

#[test]
fn the_server_reads_what_the_client_writes_however_it_is_cut() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (requests, input) = random_requests(rng);
        assert!(serve(&input, rng) == (requests, None), "seed {seed}");
    }
}

#[test]
fn damaged_requests_have_the_same_outcome_however_they_are_cut() {
    let mut flaws = BTreeSet::new();
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (_, mut input) = random_requests(rng);
        input[rng.usize(..70)] = b"\r\n :;9\0"[rng.usize(..7)];
        // A flaw in an unfinished line may be found only when that line ends.
        input.push(b'\n');
        let [first, second] = [(); 2].map(|()| serve(&input, rng));
        assert!(first == second, "seed {seed}");
        flaws.insert(first.1);
    }
    assert!(flaws.is_superset(&[None, Some(StatusCode::BAD_REQUEST)].into()));
}

#[test]
fn the_client_reads_what_the_server_writes_even_to_one_that_has_hung_up() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (mut server, mut client) = (ServerSide::new(), ClientSide::new(start() + secs(9)));
        let head = Request::get("http://h/").body(()).unwrap().into_parts().0;
        let request = written(|out| {
            client.write_request(&head, Framing::Length(0), Default::default(), out);
            client.write_end(None, out).unwrap();
        });
        server.read(&request, &LIMITS).unwrap();
        let ((reply, framing), hints) = (Message::random(rng, "200".into()), rng.usize(..3));
        let (hint, mut output) = (Response::builder().status(103).body(()).unwrap(), Vec::new());
        let mut step = |server: &mut ServerSide, write: &dyn Fn(&mut ServerSide) -> Vec<u8>| {
            if rng.u8(..3) == 0 {
                server.on_hang_up();
            }
            output.extend(server.probe().unwrap_or_default());
            output.extend(write(server));
        };
        for _ in 0..hints {
            step(&mut server, &|it| written(|out| it.write_interim(Head::of(&hint), out)));
        }
        let (head, size) = (Head::of_text(StatusCode::OK), Size::Streamed(framing.length()));
        step(&mut server, &|it| {
            written(|out| it.write_reply(head, size, Rest::Unwanted, DATE, out))
        });
        for piece in reply.body.chunks(2500) {
            step(&mut server, &|it| written(|out| it.write_data(piece, out).unwrap()));
        }
        step(&mut server, &|it| written(|out| it.write_end(reply.trailers.as_ref(), out).unwrap()));

        let (mut seen, mut interim) = (Message::default(), 0);
        offer(&output, rng, |input| {
            let (event, used) = client.read(input, 400)?;
            match event {
                client::Event::Interim(_) => interim += 1,
                client::Event::Head(it, _) => seen.label = it.status().as_str().into(),
                client::Event::Data(data) => seen.body.extend(data),
                client::Event::End(data, trailers) => {
                    seen.body.extend(data);
                    seen.trailers = trailers.map(|it| *it);
                }
                client::Event::Flaw(flaw) => panic!("seed {seed}: {flaw:?}"),
                client::Event::Switched(_) => panic!("no upgrade was asked for"),
                client::Event::Pending => {}
            }
            Some(used)
        });
        assert!((seen, interim) == (reply, hints), "seed {seed}");
        assert!(server.has_replied() && client.rest(start(), secs(1)).is_some(), "seed {seed}");
    }
}

#[test]
fn each_wait_has_its_own_limit_and_only_a_body_is_given_more_time_for_progress() {
    let (mut side, start) = (ServerSide::new(), start());
    let mut after = |input: &[u8], second| {
        side.read(input, &LIMITS);
        let Next::Wait(until) = side.next(start + secs(second), Intake::Open, &LIMITS) else {
            panic!()
        };
        until.map(|at| ((at - start).as_secs(), side.on_timeout(at, &LIMITS).unwrap()))
    };
    let slow = || Next::Refuse(TOO_SLOW);
    assert_eq!(after(b"\r\n", 0), Some((75, Next::Close)));
    assert_eq!(after(b"\r", 1), Some((75, Next::Close)));
    assert_eq!(after(b"\r\nPUT", 2), Some((12, slow())));
    assert_eq!(after(b"PUT / HT", 3), Some((12, slow())));
    assert_eq!(after(b"PUT / HTTP/1.0\r\ncontent-length: 2\r\n\r\n", 4), Some((34, slow())));
    assert_eq!(after(b"a", 5), Some((35, slow())));
    assert_eq!(after(b"b", 6), None);
}

#[test]
fn a_connection_rests_for_the_least_of_three_times() {
    for (fields, age, expected) in [
        ("", 300, Some(30_000)),
        ("", 12, Some(12_000)),
        ("", 0, None),
        ("Keep-Alive: max=9, Timeout = 5\r\n", 300, Some(4000)),
        ("keep-alive: timeout=1\r\n", 300, Some(750)),
        ("keep-alive: timeout=0\r\n", 300, None),
        ("keep-alive: timeout=soon\r\n", 300, Some(30_000)),
        ("connection: close\r\n", 300, None),
    ] {
        let (start, mut head) = (start(), Request::new(()).into_parts().0);
        let mut side = ClientSide::new(start + secs(age));
        head.method = Method::HEAD;
        written(|out| {
            side.write_request(&head, Framing::Length(0), Default::default(), out);
            side.write_end(None, out).unwrap();
        });
        side.read(format!("HTTP/1.1 200 OK\r\n{fields}\r\n").as_bytes(), 400).unwrap();
        let rest = side.rest(start, secs(30)).map(|until| (until - start).as_millis());
        assert_eq!(rest, expected, "{fields}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Dialing,
    Idle,
    Busy,
}

#[test]
fn the_pool_serves_in_turn_within_its_limits_and_strands_nobody() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (most, line) = (rng.usize(1..4), rng.usize(..4));
        let mut pool = Pool::<(), usize, usize>::new(most, line);
        let (mut links, mut waiting) = (Vec::<(usize, Place, Use)>::new(), Vec::new());
        for number in 0..200 {
            let busy = links.iter().filter(|it| it.2 == Use::Busy).count();
            let chosen = (!links.is_empty()).then(|| rng.usize(..links.len()));
            match (rng.u8(..6), chosen) {
                (0 | 1, _) => match pool.submit(&(), number) {
                    Some(place) => waiting.push((number, place)),
                    None => assert_eq!(busy + waiting.len(), most + line, "seed {seed}"),
                },
                (2, _) if !waiting.is_empty() => {
                    let (_, place) = waiting.remove(rng.usize(..waiting.len()));
                    if let Some(dial) = pool.withdraw(&(), place) {
                        let (_, place, state) =
                            links.remove(links.iter().position(|it| it.0 == dial).unwrap());
                        assert!(state == Use::Dialing && pool.remove(&(), place, false).is_none());
                    }
                }
                (3, Some(at)) => {
                    let (_, place, state) = links.remove(at);
                    if let Some(failed) = pool.remove(&(), place, state == Use::Dialing) {
                        assert_eq!(failed, waiting.remove(0).0, "seed {seed}");
                    }
                }
                (_, Some(at)) if links[at].2 != Use::Idle => {
                    assert!(pool.check_in(&(), links[at].1, links[at].0, true));
                    links[at].2 = Use::Idle;
                }
                _ => {}
            }
            for extra in 0.. {
                match pool.next(&()) {
                    Answer::Use(link, request) => {
                        let link = links.iter_mut().find(|it| it.0 == link).unwrap();
                        assert!(
                            link.2 == Use::Idle && request == waiting.remove(0).0,
                            "seed {seed}"
                        );
                        link.2 = Use::Busy;
                    }
                    Answer::Dial => {
                        let link = number * 10 + extra;
                        links.push((link, pool.add_dial(&(), link), Use::Dialing));
                    }
                    Answer::Wait => break,
                }
            }
            let count = |state| links.iter().filter(|it| it.2 == state).count();
            let is_provided_for = count(Use::Dialing) >= waiting.len() || links.len() == most;
            assert!(links.len() <= most && is_provided_for, "seed {seed}");
            assert!(waiting.is_empty() || count(Use::Idle) == 0, "seed {seed}");
        }
    }
}
