//! The load for every HTTP/1.1 server. It checks each response, and reads the server's CPU clock.
//!
//! The sizes are writes by each caller. A write holds `depth` requests, and the next follows their
//! responses. If the request says `Connection: close`, each write has a connection of its own.

use std::io::{self, Write};
use std::net::SocketAddr;

use mio::net::TcpStream;
use mio::{Events, Poll};
use peers::arguments::argument;
use peers::client::{Load, connect, register, wait};
use peers::cost::report;
use peers::responses::{Exchange, Responses};
use socket2::SockRef;

const BUFFER_BYTES: usize = 256 * 1024;

#[derive(Default)]
struct Caller {
    stream: Option<TcpStream>,
    responses: Responses,
    unanswered: u64,
    writes_left: u64,
}

struct Client {
    address: SocketAddr,
    exchange: Exchange,
    depth: u64,
    /// The bytes of one write.
    requests: Vec<u8>,
    asks_to_close: bool,
    poll: Poll,
    buffer: Vec<u8>,
}

impl Client {
    fn send(&self, caller: &mut Caller, number: usize) -> io::Result<()> {
        caller.writes_left -= 1;
        caller.unanswered = self.depth;
        if let Some(stream) = &mut caller.stream {
            return stream.write_all(&self.requests);
        }
        let mut stream = connect(self.address)?;
        stream.write_all(&self.requests)?;
        caller.stream = Some(register(stream, number, &self.poll)?);
        Ok(())
    }

    /// Returns whether the last write has now been answered, and closed if it asked for that.
    fn receive(&mut self, caller: &mut Caller, has_hung_up: bool) -> io::Result<bool> {
        let was_waiting = caller.unanswered > 0;
        while let Some(stream) = &caller.stream {
            let received = caller.responses.read(stream, &mut self.buffer, &self.exchange)?;
            caller.unanswered = caller
                .unanswered
                .checked_sub(received.responses)
                .expect("each response was asked for");
            if received.is_end {
                assert!(
                    self.asks_to_close && caller.unanswered == 0,
                    "the server closed a connection"
                );
                // A real client answers with its own FIN, and not with a reset.
                SockRef::from(stream).set_linger(None)?;
                caller.stream = None;
                return Ok(true);
            }
            // A short read has emptied the socket, unless the end of input came with the data.
            if !received.filled_buffer && !has_hung_up {
                break;
            }
        }
        Ok(was_waiting && caller.unanswered == 0 && !self.asks_to_close)
    }

    /// Makes `each` writes for every caller. Returns the number of responses.
    fn run(&mut self, callers: &mut [Caller], each: u64) -> io::Result<u64> {
        let mut events = Events::with_capacity(1024);
        for (number, caller) in callers.iter_mut().enumerate() {
            caller.writes_left = each;
            self.send(caller, number)?;
        }
        let mut answered = 0;
        while answered < each * callers.len() as u64 {
            wait(&mut self.poll, &mut events)?;
            for event in &events {
                let caller = &mut callers[event.token().0];
                if self.receive(caller, event.is_read_closed())? {
                    answered += 1;
                    if caller.writes_left > 0 {
                        self.send(caller, event.token().0)?;
                    }
                }
            }
        }
        Ok(answered * self.depth)
    }
}

fn main() -> io::Result<()> {
    let Load { address, server_clock, warm_up, size } = Load::from_arguments();
    let count: usize = argument(5, "the number of callers");
    let depth: u64 = argument(6, "the number of requests in a write");
    let exchange = Exchange::from_arguments(7)?;

    let mut client = Client {
        address,
        depth,
        requests: exchange.request.repeat(depth as usize),
        asks_to_close: String::from_utf8_lossy(&exchange.request).contains("\nConnection: close\r"),
        exchange,
        poll: Poll::new()?,
        buffer: vec![0; BUFFER_BYTES],
    };
    let mut callers: Vec<_> = (0..count).map(|_| Caller::default()).collect();
    client.run(&mut callers, warm_up)?;
    let (cpu, responses) = server_clock.measure(|| client.run(&mut callers, size));
    let responses = responses?;
    report(cpu, responses, responses);
    Ok(())
}
