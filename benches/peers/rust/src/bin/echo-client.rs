//! The load for every echo server. It checks each byte, and reads the server's CPU clock.
//!
//! The sizes are requests on each connection. Over UDP, a connection is a connected socket.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use peers::arguments::argument;
use peers::client::{Load, connect, message, wait};
use peers::cost::report;
use socket2::Socket;

const MESSAGE_BYTES: usize = 64;

struct Connection {
    socket: Socket,
    number: u64,
    sent: u64,
    message: [u8; MESSAGE_BYTES],
    echoed_bytes: usize,
}

fn connect_udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((address.ip(), 0))?;
    socket.connect(address)?;
    Ok(socket)
}

impl Connection {
    fn open(address: SocketAddr, is_udp: bool, number: usize, poll: &Poll) -> io::Result<Self> {
        let socket: Socket =
            if is_udp { connect_udp(address)?.into() } else { connect(address)?.into() };
        socket.set_nonblocking(true)?;
        poll.registry().register(
            &mut SourceFd(&socket.as_raw_fd()),
            Token(number),
            Interest::READABLE,
        )?;
        let (number, message) = (number as u64, [0; MESSAGE_BYTES]);
        Ok(Self { socket, number, sent: 0, message, echoed_bytes: MESSAGE_BYTES })
    }

    fn send(&mut self) -> io::Result<()> {
        self.sent += 1;
        self.message = message(self.number, self.sent);
        self.echoed_bytes = 0;
        self.socket.write_all(&self.message)
    }

    /// Returns the reply's first word, once all of it has come.
    fn receive(&mut self) -> io::Result<Option<u64>> {
        let mut buffer = [0; 2 * MESSAGE_BYTES];
        let length = match self.socket.read(&mut buffer) {
            Err(error) if error.kind() == WouldBlock => return Ok(None),
            read => read?,
        };
        assert!(length > 0, "the server closed connection {}", self.number);
        let is_echo = self.message[self.echoed_bytes..].starts_with(&buffer[..length]);
        assert!(is_echo, "connection {} got bytes that it did not send", self.number);
        self.echoed_bytes += length;
        let first_word = self.message.first_chunk().copied().map(u64::from_le_bytes);
        Ok(first_word.filter(|_| self.echoed_bytes == MESSAGE_BYTES))
    }
}

/// Makes `each` requests on every connection, one at a time. Returns the replies' count and sum.
fn exchange(poll: &mut Poll, connections: &mut [Connection], each: u64) -> io::Result<(u64, u64)> {
    let last = connections[0].sent + each;
    let (mut replies, mut checksum) = (0, 0u64);
    let mut events = Events::with_capacity(1024);
    connections.iter_mut().try_for_each(Connection::send)?;
    while replies < each * connections.len() as u64 {
        wait(poll, &mut events)?;
        for event in &events {
            let connection = &mut connections[event.token().0];
            let Some(first_word) = connection.receive()? else { continue };
            replies += 1;
            checksum = checksum.wrapping_add(first_word);
            if connection.sent < last {
                connection.send()?;
            }
        }
    }
    Ok((replies, checksum))
}

fn main() -> io::Result<()> {
    let Load { address, server_clock, warm_up, size: each } = Load::from_arguments();
    let count: usize = argument(5, "the number of connections");
    let is_udp: bool = argument(6, "whether to use UDP");

    let mut poll = Poll::new()?;
    let open = |number| Connection::open(address, is_udp, number, &poll);
    let mut connections = (0..count).map(open).collect::<io::Result<Vec<_>>>()?;
    // The warm-up also proves that the server has accepted every connection.
    exchange(&mut poll, &mut connections, warm_up)?;
    let (cpu, exchanged) = server_clock.measure(|| exchange(&mut poll, &mut connections, each));
    let (replies, checksum) = exchanged?;
    report(cpu, replies, checksum);
    Ok(())
}
