//! The load for every WebSocket server. It checks each byte, and reads the server's CPU clock.
//!
//! The sizes are messages on each connection.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;

use mio::net::TcpStream;
use mio::{Events, Poll};
use peers::arguments::argument;
use peers::client::{Load, connect, message, register, wait};
use peers::cost::report;

const MESSAGE_BYTES: usize = 64;
const REPLY_BYTES: usize = 2 + MESSAGE_BYTES;
const FINAL_TEXT: u8 = 0x81;
const MASKED: u8 = 0x80;
/// The example in RFC 6455, and its answer.
const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
const ACCEPT: &str = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";

#[derive(Default)]
struct Tally {
    replies: u64,
    checksum: u64,
}

struct Connection {
    stream: TcpStream,
    number: u64,
    sent: u64,
    /// The frames of the echoes that have not yet come in full.
    expected: Vec<u8>,
    /// How much of the first has come.
    echoed_bytes: usize,
}

fn shake_hands(mut stream: &std::net::TcpStream) -> io::Result<()> {
    let request = format!(
        "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {KEY}\r\n\r\n"
    );
    stream.write_all(request.as_bytes())?;
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let is_accepted = head.starts_with("HTTP/1.1 101 ") && head.contains(ACCEPT);
    assert!(is_accepted && reader.buffer().is_empty(), "the handshake is wrong: {head:?}");
    Ok(())
}

impl Connection {
    fn open(address: SocketAddr, number: usize, poll: &Poll) -> io::Result<Self> {
        let stream = connect(address)?;
        shake_hands(&stream)?;
        let stream = register(stream, number, poll)?;
        Ok(Self { stream, number: number as u64, sent: 0, expected: Vec::new(), echoed_bytes: 0 })
    }

    /// In one write, sends until `depth` messages are in flight or number `last` has gone.
    fn top_up(&mut self, depth: usize, last: u64) -> io::Result<()> {
        let mut frames = Vec::with_capacity(depth * (REPLY_BYTES + 4));
        while self.expected.len() < depth * REPLY_BYTES && self.sent < last {
            self.sent += 1;
            let random = message::<MESSAGE_BYTES>(self.number, self.sent);
            let (text, mask) = (random.map(|byte| b'0' + byte % 64), &random[..4]);
            frames.extend([FINAL_TEXT, MASKED | MESSAGE_BYTES as u8]);
            frames.extend(mask);
            frames.extend((0..MESSAGE_BYTES).map(|index| text[index] ^ mask[index % 4]));
            self.expected.extend([FINAL_TEXT, MESSAGE_BYTES as u8]);
            self.expected.extend(text);
        }
        self.stream.write_all(&frames)
    }

    /// `buffer` is longer than all that is in flight, so one read is enough.
    fn receive(&mut self, buffer: &mut [u8], tally: &mut Tally) -> io::Result<()> {
        let length = match self.stream.read(buffer) {
            Err(error) if error.kind() == WouldBlock => return Ok(()),
            read => read?,
        };
        assert!(length > 0, "the server closed connection {}", self.number);
        let is_echo = self.expected[self.echoed_bytes..].starts_with(&buffer[..length]);
        assert!(is_echo, "connection {} got a frame that is not its echo", self.number);
        let received = self.echoed_bytes + length;
        let (replies, rest) = self.expected[..received].as_chunks::<REPLY_BYTES>();
        for reply in replies {
            let last_word = reply.last_chunk().copied().map_or(0, u64::from_le_bytes);
            tally.replies += 1;
            tally.checksum = tally.checksum.wrapping_add(last_word);
        }
        self.echoed_bytes = rest.len();
        self.expected.drain(..received - self.echoed_bytes);
        Ok(())
    }
}

/// Sends `each` messages on every connection, `depth` at a time.
fn exchange(
    poll: &mut Poll,
    connections: &mut [Connection],
    each: u64,
    depth: usize,
) -> io::Result<Tally> {
    let last = connections[0].sent + each;
    let mut tally = Tally::default();
    let mut events = Events::with_capacity(1024);
    let mut buffer = vec![0; (depth + 1) * REPLY_BYTES];
    connections.iter_mut().try_for_each(|connection| connection.top_up(depth, last))?;
    while tally.replies < each * connections.len() as u64 {
        wait(poll, &mut events)?;
        for event in &events {
            let connection = &mut connections[event.token().0];
            connection.receive(&mut buffer, &mut tally)?;
            connection.top_up(depth, last)?;
        }
    }
    Ok(tally)
}

fn main() -> io::Result<()> {
    let Load { address, server_clock, warm_up, size: each } = Load::from_arguments();
    let count: usize = argument(5, "the number of connections");
    let depth: usize = argument(6, "the number of messages in flight on each connection");

    let mut poll = Poll::new()?;
    let open = |number| Connection::open(address, number, &poll);
    let mut connections = (0..count).map(open).collect::<io::Result<Vec<_>>>()?;
    exchange(&mut poll, &mut connections, warm_up, depth)?;
    // Servers warm up for different lengths, and must get the same messages afterwards.
    connections.iter_mut().for_each(|connection| connection.sent = 1 << 31);
    let (cpu, tally) = server_clock.measure(|| exchange(&mut poll, &mut connections, each, depth));
    let Tally { replies, checksum } = tally?;
    report(cpu, replies, checksum);
    Ok(())
}
