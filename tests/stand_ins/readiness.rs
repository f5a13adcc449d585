//! How macOS and FreeBSD say that a socket or a device is ready, or that its peer has gone.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{ptr, slice};

use libc::{c_int, c_long};
use phaseloop::{ErrorKind, Loop, State, Stream, UdpSocket};

use crate::support::*;

fn events_of(fd: c_int) -> libc::c_short {
    let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    // SAFETY: `entry` is one valid `pollfd`.
    unsafe { libc::ppoll(&raw mut entry, 1, &libc::timespec::default(), ptr::null()) };
    entry.revents
}

/// An error without a hang-up is only a read event.
#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_wait(
    fd: c_int,
    to: *mut libc::epoll_event,
    most: c_int,
    millis: c_int,
) -> c_int {
    // SAFETY: the caller meets the conditions of `epoll_wait`.
    let count = unsafe { libc::epoll_pwait(fd, to, most, millis, ptr::null()) };
    // SAFETY: the call has filled in that many.
    for event in unsafe { slice::from_raw_parts_mut(to, count.max(0) as usize) } {
        if event.events as c_int & (libc::EPOLLERR | libc::EPOLLHUP) == libc::EPOLLERR {
            event.events = event.events & !libc::EPOLLERR as u32 | libc::EPOLLIN as u32;
        }
    }
    count
}

/// The descriptor that `poll` takes for a device, and how often it has refused it.
static DEVICE: AtomicI32 = AtomicI32::new(-1);
static REFUSALS: AtomicI32 = AtomicI32::new(0);

#[unsafe(no_mangle)]
unsafe extern "C" fn poll(entries: *mut libc::pollfd, count: libc::nfds_t, millis: c_int) -> c_int {
    // SAFETY: the caller passes that many.
    let watched = unsafe { slice::from_raw_parts_mut(entries, count as usize) };
    if let Some(device) =
        watched.iter_mut().find(|it| it.fd >= 0 && it.fd == DEVICE.load(Ordering::Relaxed))
    {
        device.revents = libc::POLLNVAL;
        REFUSALS.fetch_add(1, Ordering::Relaxed);
        return 1;
    }
    let time = libc::timespec {
        tv_sec: (millis / 1000).into(),
        tv_nsec: c_long::from(millis % 1000) * 1_000_000,
    };
    let limit = if millis < 0 { ptr::null() } else { &raw const time };
    // SAFETY: the caller meets the conditions of `poll`.
    unsafe { libc::ppoll(entries, count, limit, ptr::null()) }
}

fn read_all(lp: &mut Loop, stream: Stream) -> String {
    let (text, closed) = (State::new(lp, String::new()), Slot::new());
    stream.on_line(lp, 80, move |lp, line| lp[text] += line);
    stream.on_close(lp, closed.callback());
    spin_until(lp, |_| closed.is_set());
    closed.take().unwrap();
    lp[text].clone()
}

#[test]
fn the_reply_of_a_server_that_closes_at_once_arrives() {
    let (lp, folder) = (&mut virtual_loop(), tempfile::tempdir().unwrap());
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let dialled = Stream::connect_unix(lp, &path, |_, conn| Ok(conn.map(drop)?));
    listener.accept().unwrap().0.write_all(b"hello").unwrap();
    assert_eq!(read_all(lp, dialled), "hello");

    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(b"bye").map(|()| drop(theirs)).unwrap();
    assert!(ours.peer_addr().is_err(), "the stand-in is not in use");
    let adopted = Stream::from_std(lp, ours).unwrap();
    assert_eq!(read_all(lp, adopted), "bye");
}

#[test]
fn a_udp_socket_that_is_not_receiving_hears_of_a_refusal_and_keeps_its_input() {
    let (lp, errors, received) = (&mut virtual_loop(), Slot::new(), Slot::new());
    let (socket, peer) = (
        UdpSocket::bind(lp, "127.0.0.1:0").unwrap(),
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = peer.local_addr().unwrap();
    socket.connect(lp, address).unwrap();
    peer.send_to(b"kept", socket.local_addr(lp).unwrap()).unwrap();
    // Connected to itself, it holds its port and refuses everyone else.
    peer.connect(address).unwrap();
    socket.on_error(lp, errors.callback());
    lp.set_timeout(PATIENCE, |_| {});
    settle(lp);
    socket.send(lp, "anyone?");
    spin_until(lp, |_| errors.is_set());
    assert_eq!(errors.take().kind(), ErrorKind::ConnectionRefused);
    let note = received.callback();
    socket.on_datagram(lp, move |lp, datagram| note(lp, datagram.bytes.to_vec()));
    spin_until(lp, |_| received.is_set());
    assert_eq!(received.take(), b"kept");
}

#[test]
fn closing_interrupts_the_read_of_a_device_that_poll_refuses() {
    in_own_process(|| {
        let (lp, (reader, mut writer), heard) =
            (&mut virtual_loop(), io::pipe().unwrap(), Slot::new());
        DEVICE.store(reader.as_raw_fd(), Ordering::Relaxed);
        let (stream, note) = (Stream::from_fd(lp, reader).unwrap(), heard.callback());
        stream.on_data(lp, move |lp, bytes| note(lp, bytes.to_vec()));
        writer.write_all(b"key").unwrap();
        spin_until(lp, |_| heard.is_set() && REFUSALS.load(Ordering::Relaxed) == 2);
        stream.close(lp);
        spin_until(lp, |_| events_of(writer.as_raw_fd()) & libc::POLLERR != 0);
        assert_eq!(heard.take(), b"key");
    });
}
