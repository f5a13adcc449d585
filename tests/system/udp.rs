use std::net::{Ipv4Addr, SocketAddr};

use phaseloop::{ErrorKind, Loop, Membership, Scope, UdpBindOptions, UdpOption, UdpSocket};

use crate::kit::*;
use crate::os;

pub(crate) fn bound(lp: &mut Loop, options: UdpBindOptions) -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind_with(lp, "127.0.0.1:0", options).unwrap();
    (socket, socket.local_addr(lp).unwrap())
}

pub(crate) fn plain(lp: &mut Loop) -> (UdpSocket, SocketAddr) {
    bound(lp, UdpBindOptions::new())
}

/// Receives `count` datagrams as text, marking those that were cut.
pub(crate) fn receive(lp: &mut Loop, socket: UdpSocket, count: usize) -> Vec<String> {
    let (trace, mut all) = (Trace::default(), Vec::new());
    let sink = trace.clone();
    socket.on_datagram(lp, move |_, datagram| {
        let mark = if datagram.truncated { "..." } else { "" };
        sink.push(format!("{}{mark}", String::from_utf8_lossy(datagram.bytes)));
    });
    run_until(lp, |_| {
        all.extend(trace.take());
        all.len() >= count
    });
    all
}

pub(crate) fn errors_of(lp: &mut Loop, socket: UdpSocket) -> Slot<phaseloop::Error> {
    let errors = Slot::new();
    socket.on_error(lp, errors.callback());
    errors
}

/// A socket that is connected to itself holds its port, and refuses everyone else.
fn refusing() -> (std::net::UdpSocket, SocketAddr) {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    socket.connect(address).unwrap();
    (socket, address)
}

#[test]
fn a_connected_socket_talks_to_a_bound_one_and_hears_nobody_else() {
    let lp = &mut real_loop();
    let [(server, at), (client, client_at), (stranger, _)] = [(); 3].map(|()| plain(lp));
    client.connect(lp, at).unwrap();
    assert_eq!((client.peer_addr(lp), server.peer_addr(lp)), (Some(at), None));
    assert!(!lp.is_alive());
    server.on_datagram(lp, move |lp, datagram| server.send_to(lp, datagram.bytes, datagram.from));
    stranger.send_to(lp, "noise", client_at);
    ask(lp, |lp, reply| client.send_then(lp, "ping", reply)).unwrap();
    assert_eq!(receive(lp, client, 1), ["ping"]);
}

#[test]
fn a_burst_is_spread_over_turns_and_empty_datagrams_are_messages() {
    let (lp, trace) = (&mut real_loop(), Trace::default());
    let ((socket, at), sink) = (plain(lp), trace.clone());
    for length in (0..100).map(|number| number % 2) {
        socket.send_to(lp, &"x"[..length], at);
    }
    assert!(os::is_readable(socket.raw_fd(lp).unwrap(), PATIENCE));
    socket.on_datagram(lp, move |_, datagram| sink.push(datagram.bytes.len()));
    turns(lp, 1);
    let first = trace.take().len();
    assert!((1..=64).contains(&first), "{first} in one turn");
    assert_eq!(receive(lp, socket, 100 - first), ["", "x"].repeat(50)[first..]);
}

#[test]
fn a_paused_socket_is_quiet_and_loses_nothing() {
    let lp = &mut real_loop();
    let (socket, at) = plain(lp);
    socket.on_datagram(lp, |_, _| panic!("it is paused"));
    socket.pause(lp);
    socket.send_to(lp, "kept", at);
    turns(lp, 3);
    assert_eq!((lp.is_alive(), socket.is_active(lp)), (false, false));
    socket.resume(lp);
    assert_eq!(receive(lp, socket, 1), ["kept"]);
}

#[test]
fn truncation_is_reported() {
    let lp = &mut real_loop();
    let (socket, at) = bound(lp, UdpBindOptions::new().max_datagram(4));
    for text in ["four", "longer", "ok"] {
        socket.send_to(lp, text, at);
    }
    assert_eq!(receive(lp, socket, 3), ["four", "long...", "ok"]);
}

#[test]
fn a_refusal_is_reported_once_whether_or_not_anyone_reads_and_the_socket_goes_on() {
    for is_reading in [false, true] {
        let (lp, (peer, peer_at)) = (&mut real_loop(), refusing());
        let (socket, at) = plain(lp);
        let errors = errors_of(lp, socket);
        socket.connect(lp, peer_at).unwrap();
        if is_reading {
            socket.on_datagram(lp, |_, _| {});
        }
        socket.send(lp, "anyone?");
        assert_eq!(errors.wait(lp).kind(), ErrorKind::ConnectionRefused);
        turns(lp, 3);
        assert_eq!((errors.is_set(), lp.next_timeout()), (false, None));
        peer.connect(at).unwrap();
        peer.send(b"here").unwrap();
        assert_eq!(receive(lp, socket, 1), ["here"]);
    }
}

#[test]
fn an_earlier_refusal_does_not_cost_the_next_datagram() {
    let (lp, (peer, peer_at)) = (&mut real_loop(), refusing());
    let (socket, at) = plain(lp);
    let errors = errors_of(lp, socket);
    socket.connect(lp, peer_at).unwrap();
    socket.send(lp, "first");
    assert!(os::is_readable(socket.raw_fd(lp).unwrap(), PATIENCE));
    peer.connect(at).unwrap();
    ask(lp, |lp, reply| socket.send_then(lp, "second", reply)).unwrap();
    assert_eq!(errors.wait(lp).kind(), ErrorKind::ConnectionRefused);
    let peer = UdpSocket::from_std(lp, peer).unwrap();
    assert_eq!(peer.peer_addr(lp), Some(at));
    assert_eq!(receive(lp, peer, 1), ["second"]);
}

#[test]
fn an_unconnected_socket_ignores_unreachable_peers() {
    let (lp, (_peer, peer_at)) = (&mut real_loop(), refusing());
    let (socket, at) = plain(lp);
    let errors = errors_of(lp, socket);
    socket.send_to(lp, "anyone?", peer_at);
    socket.send_to(lp, "me", at);
    assert_eq!(receive(lp, socket, 1), ["me"]);
    assert!(!errors.is_set());
}

#[test]
fn an_oversized_datagram_fails_alone() {
    let lp = &mut real_loop();
    let ((socket, at), reports) = (plain(lp), record_reports(lp));
    let error = ask(lp, |lp, reply| socket.send_to_then(lp, noise(70_000), at, reply)).unwrap_err();
    assert_eq!((error.kind(), error.subject()), (ErrorKind::TooLarge, &*at.to_string()));
    for bytes in [noise(70_000), noise(70_000), "small".into()] {
        socket.send_to(lp, bytes, at);
    }
    assert_eq!(receive(lp, socket, 1), ["small"]);
    let reports = reports.take();
    assert!(reports.len() == 1 && reports[0].contains("too large (2 times)"), "{reports:?}");
}

#[test]
fn an_error_just_before_a_close_still_goes_to_on_error() {
    let lp = &mut real_loop();
    let (socket, at) = plain(lp);
    let errors = errors_of(lp, socket);
    socket.send_to(lp, noise(70_000), at);
    socket.close(lp);
    assert_eq!((socket.queued_datagrams(lp), socket.local_addr(lp)), (None, None));
    finish(lp);
    assert_eq!(errors.take().kind(), ErrorKind::TooLarge);
    assert_nothing_left(lp);
}

#[test]
fn a_destination_is_needed_exactly_when_the_socket_is_not_connected() {
    let lp = &mut real_loop();
    let (socket, at) = plain(lp);
    let without = ask(lp, |lp, reply| socket.send_then(lp, "x", reply));
    let malformed = ask(lp, |lp, reply| socket.send_to_then(lp, "x", "no port", reply));
    socket.connect(lp, at).unwrap();
    let with = ask(lp, |lp, reply| socket.send_to_then(lp, "x", at, reply));
    let kinds = [without, malformed, with].map(|sent| sent.unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::InvalidInput; 3]);
}

#[test]
fn timers_run_while_sends_keep_coming() {
    fn flood(lp: &mut Loop, socket: UdpSocket, left: usize) {
        assert!(left > 0, "the timer was starved");
        socket.send_then(lp, "x", move |lp, sent| {
            if sent.is_ok() {
                flood(lp, socket, left - 1);
            }
        });
    }
    let lp = &mut virtual_loop();
    let (socket, at) = plain(lp);
    socket.connect(lp, at).unwrap();
    flood(lp, socket, 1000);
    lp.set_immediate(move |lp| lp.set_timeout(ms(0), move |lp| socket.close(lp)));
    lp.run().unwrap();
    assert_nothing_left(lp);
}

#[test]
fn a_socket_closes_with_its_scope_even_in_the_middle_of_a_burst() {
    let (lp, heard) = (&mut real_loop(), Slot::new());
    let (scope, note) = (Scope::new(lp), heard.callback());
    let (socket, at) = scope.enter(lp, plain).unwrap();
    socket.on_datagram(lp, move |lp, _| {
        note(lp, lp.scope());
        scope.end(lp);
    });
    socket.send_to(lp, "one", at);
    socket.send_to(lp, "two", at);
    finish(lp);
    assert_eq!(heard.take(), scope);
    let late = ask(lp, |lp, reply| socket.send_to_then(lp, "x", at, reply));
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
#[cfg(target_os = "linux")]
fn broadcast_needs_its_option() {
    let lp = &mut real_loop();
    let receiver = UdpSocket::bind(lp, "127.255.255.255:0").unwrap();
    let ((sender, _), everyone) = (plain(lp), receiver.local_addr(lp).unwrap());
    let refused = ask(lp, |lp, reply| sender.send_to_then(lp, "no", everyone, reply));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::PermissionDenied);
    sender.set_option(lp, UdpOption::Broadcast(true)).unwrap();
    sender.send_to(lp, "yes", everyone);
    assert_eq!(receive(lp, receiver, 1), ["yes"]);
}

#[test]
fn sockets_that_reuse_an_address_all_hear_its_multicast() {
    let (lp, group) = (&mut real_loop(), Ipv4Addr::new(239, 255, 77, 1));
    let (shared, membership) =
        (UdpBindOptions::new().reuse_address(true), Membership::V4(group, Ipv4Addr::LOCALHOST));
    let first = UdpSocket::bind_with(lp, (group, 0), shared.clone()).unwrap();
    let at = first.local_addr(lp).unwrap();
    assert_eq!(UdpSocket::bind(lp, at).unwrap_err().kind(), ErrorKind::AddrInUse);
    let (second, (sender, _)) = (UdpSocket::bind_with(lp, at, shared).unwrap(), plain(lp));
    for (socket, option) in [
        (first, UdpOption::Join(membership)),
        (second, UdpOption::Join(membership)),
        (sender, UdpOption::MulticastInterfaceV4(Ipv4Addr::LOCALHOST)),
        (sender, UdpOption::MulticastTtl(0)),
        (sender, UdpOption::MulticastLoop(true)),
    ] {
        socket.set_option(lp, option).unwrap();
    }
    sender.send_to(lp, "all", at);
    assert_eq!([first, second].map(|socket| receive(lp, socket, 1)), [["all"], ["all"]]);
    first.set_option(lp, UdpOption::Leave(membership)).unwrap();
    assert!(first.set_option(lp, UdpOption::Leave(membership)).is_err());
}

#[test]
fn an_ipv6_socket_serves_ipv4_too_unless_told_not_to() {
    let (lp, mapped) = (&mut real_loop(), "[::ffff:127.0.0.1]:0");
    let ((v4, v4_at), dual) = (plain(lp), UdpSocket::bind(lp, mapped).unwrap());
    dual.send_to(lp, "from six", v4_at);
    v4.send_to(lp, "from four", ("127.0.0.1", dual.local_addr(lp).unwrap().port()));
    assert_eq!([v4, dual].map(|socket| receive(lp, socket, 1)), [["from six"], ["from four"]]);
    assert!(UdpSocket::bind_with(lp, mapped, UdpBindOptions::new().ipv6_only(true)).is_err());
}

#[test]
fn options_reach_the_system() {
    let (lp, ours) = (&mut real_loop(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let probe = socket2::Socket::from(ours.try_clone().unwrap());
    let socket = UdpSocket::from_std(lp, ours).unwrap();
    for option in [UdpOption::Ttl(7), UdpOption::ReceiveBuffer(8000), UdpOption::SendBuffer(9000)] {
        socket.set_option(lp, option).unwrap();
    }
    assert_eq!(probe.ttl_v4().unwrap(), 7);
    // Linux doubles them.
    assert!([8000, 16_000].contains(&probe.recv_buffer_size().unwrap()));
    assert!([9000, 18_000].contains(&probe.send_buffer_size().unwrap()));
}

#[test]
fn a_huge_buffer_size_does_not_wrap_around_to_a_tiny_one() {
    let (lp, ours) = (&mut real_loop(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let probe = socket2::Socket::from(ours.try_clone().unwrap());
    let socket = UdpSocket::from_std(lp, ours).unwrap();
    // Linux lowers it to the system's limit, and others refuse it.
    let _ = socket.set_option(lp, UdpOption::ReceiveBuffer(usize::MAX / 2 + 1));
    let _ = socket.set_option(lp, UdpOption::SendBuffer(usize::MAX / 2 + 1));
    assert!(probe.recv_buffer_size().unwrap() > 8192 && probe.send_buffer_size().unwrap() > 8192);
}

#[test]
#[cfg(target_os = "linux")]
fn options_on_an_ipv6_socket_cover_its_ipv4_traffic() {
    // This host may have no IPv6.
    let Ok(ours) = std::net::UdpSocket::bind("[::ffff:127.0.0.1]:0") else { return };
    let (lp, probe) = (&mut real_loop(), socket2::Socket::from(ours.try_clone().unwrap()));
    let socket = UdpSocket::from_std(lp, ours).unwrap();
    for option in [UdpOption::Ttl(7), UdpOption::MulticastTtl(0), UdpOption::MulticastLoop(false)] {
        socket.set_option(lp, option).unwrap();
    }
    assert_eq!((probe.unicast_hops_v6().unwrap(), probe.ttl_v4().unwrap()), (7, 7));
    assert_eq!((probe.multicast_hops_v6().unwrap(), probe.multicast_ttl_v4().unwrap()), (0, 0));
    assert!(!probe.multicast_loop_v6().unwrap() && !probe.multicast_loop_v4().unwrap());
}

#[test]
fn a_bad_datagram_costs_only_itself() {
    for in_root in [true, false] {
        let lp = &mut Loop::new().unwrap();
        let [(server, at), (client, _)] = [(); 2].map(|()| plain(lp));
        let (reports, sum, scope) =
            (record_reports(lp), phaseloop::State::new(lp, 0), Scope::new(lp));
        if !in_root {
            server.move_to(lp, scope);
        }
        server.on_datagram(lp, move |lp, datagram| {
            lp[sum] += 100 / str::from_utf8(datagram.bytes)?.parse::<u32>()?;
            Ok(())
        });
        ["1", "x", "0", "50"].iter().for_each(|text| client.send_to(lp, text, at));
        run_until(lp, |lp| lp[sum] == 102);
        let reports = reports.take();
        assert!(
            reports[0].contains("invalid digit") && reports[1].contains("panic"),
            "{reports:?}"
        );
        assert!(server.is_active(lp));
    }
}
