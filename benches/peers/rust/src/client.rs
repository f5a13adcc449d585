//! What the load clients have in common.

use std::io::{self, ErrorKind::Interrupted};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;

use crate::arguments::argument;
use crate::cost::CpuClock;

pub const PATIENCE: Duration = Duration::from_secs(10);

/// The first four arguments of every client. The client says what the sizes count.
pub struct Load {
    pub address: SocketAddr,
    pub server_clock: CpuClock,
    pub warm_up: u64,
    pub size: u64,
}

impl Load {
    pub fn from_arguments() -> Self {
        let address: SocketAddr = argument(1, "the server's address");
        assert!(address.ip().is_loopback(), "{address} is not on loopback");
        Self {
            address,
            server_clock: CpuClock::of_process(argument(2, "the server's process id")),
            warm_up: argument(3, "the size of the warm-up"),
            size: argument(4, "the size of the measured load"),
        }
    }
}

/// The stream blocks until it is registered.
pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    // Closing with a reset leaves no port in TIME_WAIT to burden the next server.
    SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    Ok(stream)
}

pub fn register(stream: TcpStream, number: usize, poll: &Poll) -> io::Result<mio::net::TcpStream> {
    stream.set_nonblocking(true)?;
    let mut stream = mio::net::TcpStream::from_std(stream);
    poll.registry().register(&mut stream, Token(number), Interest::READABLE)?;
    Ok(stream)
}

/// Waits until some connection has input.
pub fn wait(poll: &mut Poll, events: &mut Events) -> io::Result<()> {
    loop {
        match poll.poll(events, Some(PATIENCE)) {
            Err(error) if error.kind() == Interrupted => continue,
            polled => polled?,
        }
        assert!(!events.is_empty(), "the server was silent for {PATIENCE:?}");
        return Ok(());
    }
}

/// No two messages are alike, so a stale or misdirected reply is caught.
pub fn message<const BYTES: usize>(connection: u64, sequence: u64) -> [u8; BYTES] {
    let mut message = [0; BYTES];
    let mut word = connection << 32 | sequence;
    for chunk in message.chunks_exact_mut(8) {
        word = word.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        chunk.copy_from_slice(&word.to_le_bytes());
    }
    message
}
