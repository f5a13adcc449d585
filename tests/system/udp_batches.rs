//! Datagrams that are received together, and the replies that leave together.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use phaseloop::{ErrorKind, Loop, RunMode, Scope, UdpBindOptions, UdpOption, UdpSocket};

use crate::kit::*;
use crate::udp::{bound, errors_of, plain, receive};

/// Stands in for libc's functions in this test program, to note calls and to run out of room.
#[allow(unsafe_code, reason = "it defines C symbols and makes system calls")]
mod system {
    use std::cell::{Cell, RefCell};

    use libc::{c_int, c_long, c_uint, c_void, syscall};

    thread_local! {
        pub(super) static CALLS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
        /// How many more datagrams it takes.
        pub(super) static ROOM: Cell<c_uint> = const { Cell::new(c_uint::MAX) };
    }

    fn note(name: &'static str) {
        let _ = CALLS.try_with(|calls| calls.borrow_mut().push(name));
    }

    fn with_room(wanted: c_uint, real: impl FnOnce(c_uint) -> c_long) -> c_long {
        let taken = wanted.min(ROOM.get());
        if taken > 0 {
            ROOM.set(ROOM.get() - taken);
            return real(taken);
        }
        // SAFETY: the call has no conditions.
        let errno = unsafe { libc::__errno_location() };
        // SAFETY: it points to this thread's `errno`.
        unsafe { *errno = libc::EAGAIN };
        -1
    }

    type Pointer = *mut c_void;

    #[unsafe(no_mangle)]
    unsafe extern "C" fn sendto(
        fd: c_int,
        bytes: Pointer,
        length: usize,
        flags: c_int,
        to: Pointer,
        size: c_uint,
    ) -> c_long {
        note("sendto");
        // SAFETY: the caller meets the conditions of `sendto`.
        with_room(1, |_| unsafe { syscall(libc::SYS_sendto, fd, bytes, length, flags, to, size) })
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn sendmmsg(fd: c_int, all: Pointer, count: c_uint, flags: c_int) -> c_int {
        note("sendmmsg");
        // SAFETY: the caller meets the conditions of `sendmmsg`, and the count is no greater.
        let real = |count: c_uint| unsafe { syscall(libc::SYS_sendmmsg, fd, all, count, flags) };
        with_room(count, real) as c_int
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn recvmmsg(
        fd: c_int,
        all: Pointer,
        count: c_uint,
        flags: c_int,
        limit: Pointer,
    ) -> c_int {
        note("recvmmsg");
        // SAFETY: the caller meets the conditions of `recvmmsg`.
        unsafe { syscall(libc::SYS_recvmmsg, fd, all, count, flags, limit) as c_int }
    }
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// A server with `count` numbers waiting for it, and the client that sent them. Loopback delivers
/// within the sender's call.
fn loaded(lp: &mut Loop, options: UdpBindOptions, count: usize) -> (UdpSocket, UdpSocket) {
    let ((server, at), (client, _)) = (bound(lp, options), plain(lp));
    numbers(count).iter().for_each(|number| client.send_to(lp, number, at));
    system::CALLS.take();
    (server, client)
}

fn on_text(lp: &mut Loop, socket: UdpSocket, call: impl Fn(&mut Loop, &str, SocketAddr) + 'static) {
    socket.on_datagram(lp, move |lp, it| call(lp, str::from_utf8(it.bytes).unwrap(), it.from));
}

#[test]
fn a_batch_costs_one_call_each_way_and_so_does_a_lone_datagram() {
    for (count, calls) in [
        (1, &["recvmmsg", "sendto"][..]),
        (15, &["recvmmsg", "sendmmsg"]),
        (16, &["recvmmsg", "sendmmsg", "recvmmsg"]),
        (20, &["recvmmsg", "sendmmsg", "recvmmsg", "sendmmsg"]),
    ] {
        let lp = &mut virtual_loop();
        let (server, client) = loaded(lp, UdpBindOptions::new(), count);
        on_text(lp, server, move |lp, text, from| server.send_to(lp, text, from));
        turns(lp, 3);
        assert_eq!(system::CALLS.take(), calls);
        assert_eq!(receive(lp, client, count), numbers(count));
    }
}

#[test]
fn a_batch_finds_its_way_back_in_either_family() {
    for (server, client) in [("[::1]:0", "[::1]:0"), ("[::ffff:127.0.0.1]:0", "127.0.0.1:0")] {
        let lp = &mut virtual_loop();
        // This host may have no IPv6.
        let Ok(server) = UdpSocket::bind(lp, server) else { continue };
        let (client, at) = (UdpSocket::bind(lp, client).unwrap(), server.local_addr(lp).unwrap());
        let at = SocketAddr::new(at.ip().to_canonical(), at.port());
        numbers(3).iter().for_each(|number| client.send_to(lp, number, at));
        on_text(lp, server, move |lp, text, from| {
            assert!(from.is_ipv6());
            server.send_to(lp, text, (from.ip().to_canonical(), from.port()));
        });
        system::CALLS.take();
        turns(lp, 1);
        assert_eq!(system::CALLS.take(), ["recvmmsg", "sendmmsg"]);
        assert_eq!(receive(lp, client, 3), numbers(3));
    }
}

#[test]
fn a_datagram_that_leaves_is_no_event() {
    let (lp, peer) = (&mut virtual_loop(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let (socket, _) = plain(lp);
    for room in [u32::MAX, 0] {
        system::ROOM.set(room);
        socket.send_to(lp, "first", peer.local_addr().unwrap());
        system::ROOM.set(u32::MAX);
        run_until(lp, |lp| socket.queued_datagrams(lp) == Some(0));
        socket.send_to(lp, "second", peer.local_addr().unwrap());
        assert!(!crate::os::is_readable(lp.backend_fd().unwrap(), ms(0)));
    }
}

#[test]
fn a_pause_anywhere_in_a_batch_keeps_the_rest_in_order() {
    for (last, count) in [(0, 5), (3, 5), (4, 5), (15, 20), (2, 100)] {
        for is_connected in [false, true] {
            let (lp, heard) = (&mut virtual_loop(), Trace::default());
            let ((server, client), sink) =
                (loaded(lp, UdpBindOptions::new(), count), heard.clone());
            if is_connected {
                server.connect(lp, client.local_addr(lp).unwrap()).unwrap();
            }
            on_text(lp, server, move |lp, text, _| {
                sink.push(text);
                if text == last.to_string() {
                    server.pause(lp);
                }
            });
            turns(lp, 3);
            assert_eq!((heard.take(), lp.is_alive()), (numbers(last + 1), false));
            // Another socket uses the loop's buffer meanwhile.
            let (other, at) = plain(lp);
            ["a", "b", "c"].iter().for_each(|text| other.send_to(lp, text, at));
            assert_eq!(receive(lp, other, 3), ["a", "b", "c"]);
            server.resume(lp);
            turns(lp, 1);
            let mut rest = heard.take();
            assert_eq!(rest.len(), (count - last - 1).min(64));
            turns(lp, 1);
            rest.extend(heard.take());
            assert_eq!(rest, numbers(count)[last + 1..]);
        }
    }
}

#[test]
fn a_new_reader_gets_the_rest_of_the_batch() {
    let (lp, heard) = (&mut virtual_loop(), Trace::default());
    let ((server, _), sink) = (loaded(lp, UdpBindOptions::new(), 5), heard.clone());
    on_text(lp, server, move |lp, _, _| {
        let sink = sink.clone();
        on_text(lp, server, move |_, text, _| sink.push(text));
    });
    turns(lp, 1);
    assert_eq!(heard.take(), numbers(5)[1..]);
}

#[test]
fn a_run_that_fails_in_a_batch_has_sent_its_replies_and_the_next_run_goes_on() {
    let lp = &mut virtual_loop();
    let (server, client) = loaded(lp, UdpBindOptions::new(), 5);
    on_text(lp, server, move |lp, text, from| {
        server.send_to(lp, text, from);
        if text == "1" {
            lp.next_tick(|_| Ok("x".parse::<u8>().map(drop)?));
        }
    });
    lp.run_with(RunMode::NoWait).unwrap_err();
    assert_eq!(system::CALLS.take(), ["recvmmsg", "sendmmsg"]);
    assert_eq!(receive(lp, client, 5), numbers(5));
}

#[test]
fn replies_outlive_a_panic_a_close_and_a_cancellation() {
    for ending in ["panic", "close", "cancel"] {
        let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
        let ((server, client), scope) = (loaded(lp, UdpBindOptions::new(), 5), Scope::new(lp));
        let _reports = record_reports(lp);
        server.move_to(lp, scope);
        on_text(lp, server, move |lp, text, from| {
            server.send_to(lp, text, from);
            match (text, ending) {
                ("2", "panic") => panic!("after the reply"),
                ("2", "close") => server.close(lp),
                ("2", _) => scope.cancel(lp),
                _ => {}
            }
        });
        let count = if ending == "panic" { 5 } else { 3 };
        turns(lp, 3);
        assert_eq!(receive(lp, client, count), numbers(count));
    }
}

#[test]
fn an_adopted_socket_leaves_to_its_other_readers_what_it_has_not_delivered() {
    let (lp, shared) = (&mut virtual_loop(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let (client, at) = (plain(lp).0, shared.local_addr().unwrap());
    numbers(5).iter().for_each(|number| client.send_to(lp, number, at));
    let first = UdpSocket::from_std(lp, shared.try_clone().unwrap()).unwrap();
    on_text(lp, first, move |lp, _, _| first.close(lp));
    finish(lp);
    let second = UdpSocket::from_std(lp, shared).unwrap();
    assert_eq!(receive(lp, second, 4), numbers(5)[1..]);
}

#[test]
fn each_datagram_of_a_batch_has_its_own_sender_length_and_truncation() {
    for limit in [0, 3, 65_536, usize::MAX] {
        let (lp, heard) = (&mut virtual_loop(), Trace::default());
        let ((server, at), sink) =
            (bound(lp, UdpBindOptions::new().max_datagram(limit)), heard.clone());
        let sent = [3, 60_000, 0, 4].map(|length| {
            let ((client, from), bytes) = (plain(lp), noise(length));
            client.send_to(lp, &bytes, at);
            format!("{from} {} {:?}", length > limit, &bytes[..length.min(limit)])
        });
        server.on_datagram(lp, move |lp, it| {
            sink.push(format!("{} {} {:?}", it.from, it.truncated, it.bytes));
            server.pause(lp);
        });
        for _ in &sent {
            turns(lp, 1);
            server.resume(lp);
        }
        assert!(heard.take() == sent, "with a limit of {limit}");
    }
}

#[test]
fn replies_of_every_kind_keep_their_order_and_a_bad_one_fails_alone() {
    let (lp, sent) = (&mut virtual_loop(), Rc::new(Cell::new(0)));
    let (server, client) = loaded(lp, UdpBindOptions::new(), 6);
    let (errors, long, count) = (errors_of(lp, server), "x".repeat(3000), Rc::clone(&sent));
    let expected = [&numbers(3)[..], &[long.clone(), "4".into()], &numbers(40)].concat();
    on_text(lp, server, move |lp, text, from| match text {
        "1" => {
            server.send_to(lp, "nowhere", "127.0.0.1:0");
            server.send_to(lp, text, from);
        }
        "3" => server.send_to(lp, &long, from),
        "4" => {
            let count = Rc::clone(&count);
            server.send_to_then(lp, text, from, move |_, sent| Ok(sent.map(|()| count.set(1))?));
        }
        "5" => numbers(40).iter().for_each(|number| server.send_to(lp, number, from)),
        _ => server.send_to(lp, text, from),
    });
    assert_eq!(receive(lp, client, expected.len()), expected);
    assert_eq!((errors.wait(lp).subject(), sent.get()), ("127.0.0.1:0", 1));
}

#[test]
fn replies_without_room_are_queued_up_to_the_limit() {
    let lp = &mut virtual_loop();
    let (server, client) = loaded(lp, UdpBindOptions::new().send_queue(4 * 65), 10);
    let errors = errors_of(lp, server);
    on_text(lp, server, move |lp, text, from| server.send_to(lp, text, from));
    system::ROOM.set(3);
    turns(lp, 1);
    assert_eq!(server.queued_datagrams(lp), Some(4));
    system::ROOM.set(u32::MAX);
    assert_eq!(receive(lp, client, 7), numbers(7));
    let error = errors.wait(lp);
    assert!(error.kind() == ErrorKind::WriteQueueFull && error.to_string().contains("3 times"));
}

#[test]
fn an_option_or_a_connect_does_not_reach_back_to_earlier_replies() {
    let lp = &mut virtual_loop();
    let (server, client) = loaded(lp, UdpBindOptions::new(), 3);
    on_text(lp, server, move |lp, text, from| {
        server.send_to(lp, text, from);
        match text {
            "0" => server.set_option(lp, UdpOption::Ttl(7)).unwrap(),
            "1" => server.connect(lp, from).map(|()| server.pause(lp)).unwrap(),
            _ => {}
        }
        assert_eq!(system::CALLS.take().last(), Some(&"sendto"));
    });
    assert_eq!(receive(lp, client, 2), numbers(2));
}

#[test]
fn a_connected_socket_hears_of_each_refusal_of_its_replies() {
    let lp = &mut virtual_loop();
    let (server, client) = loaded(lp, UdpBindOptions::new(), 5);
    let (errors, peer) = (errors_of(lp, server), client.local_addr(lp).unwrap());
    server.connect(lp, peer).unwrap();
    // Connected to itself, it holds its port and refuses everyone else.
    client.connect(lp, peer).unwrap();
    on_text(lp, server, move |lp, text, _| server.send(lp, text));
    let error = errors.wait(lp);
    assert!(error.kind() == ErrorKind::ConnectionRefused && error.to_string().contains("4 times"));
}
