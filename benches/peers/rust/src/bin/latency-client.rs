//! Sends HTTP requests at a fixed rate beside one greedy connection, and reports the 99th
//! percentile of their latency. It checks each response.
//!
//! The sizes are paced requests. The client never sleeps, and between two looks at the clock it gives
//! the greedy connection one small write and one small read.

use std::collections::VecDeque;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use mio::{Events, Poll};
use peers::arguments::argument;
use peers::client::{Load, PATIENCE, connect, register};
use peers::cost::report;
use peers::responses::{Exchange, Responses};

const GREEDY_REQUESTS_IN_A_WRITE: usize = 32;
const BUFFER_BYTES: usize = 8 * 1024;

/// It pipelines requests for as long as the socket takes them.
struct Greedy {
    stream: std::net::TcpStream,
    requests: Vec<u8>,
    written: usize,
    responses: Responses,
}

impl Greedy {
    fn open(address: SocketAddr, exchange: &Exchange) -> io::Result<Self> {
        let stream = connect(address)?;
        stream.set_nonblocking(true)?;
        let requests = exchange.request.repeat(GREEDY_REQUESTS_IN_A_WRITE);
        Ok(Self { stream, requests, written: 0, responses: Responses::default() })
    }

    /// Returns how many responses came.
    fn step(&mut self, buffer: &mut [u8], exchange: &Exchange) -> io::Result<u64> {
        match self.stream.write(&self.requests[self.written..]) {
            Err(error) if error.kind() == WouldBlock => {}
            written => self.written = (self.written + written?) % self.requests.len(),
        }
        let received = self.responses.read(&self.stream, buffer, exchange)?;
        assert!(!received.is_end, "the server closed the greedy connection");
        Ok(received.responses)
    }
}

struct Paced {
    stream: mio::net::TcpStream,
    responses: Responses,
    /// When each unanswered request was due.
    due: VecDeque<Instant>,
}

impl Paced {
    fn open(address: SocketAddr, number: usize, poll: &Poll) -> io::Result<Self> {
        let stream = register(connect(address)?, number, poll)?;
        Ok(Self { stream, responses: Responses::default(), due: VecDeque::new() })
    }

    fn receive(
        &mut self,
        buffer: &mut [u8],
        exchange: &Exchange,
        latencies: &mut Vec<Duration>,
    ) -> io::Result<()> {
        loop {
            let received = self.responses.read(&self.stream, buffer, exchange)?;
            assert!(!received.is_end, "the server closed a connection");
            for _ in 0..received.responses {
                latencies
                    .push(self.due.pop_front().expect("each response was asked for").elapsed());
            }
            if !received.filled_buffer {
                return Ok(());
            }
        }
    }
}

struct Client {
    exchange: Exchange,
    interval: Duration,
    poll: Poll,
    paced: Vec<Paced>,
    greedy: Greedy,
}

impl Client {
    /// Sends `total` requests, on each connection in turn. Returns their latencies, and the number
    /// of responses that the greedy connection got meanwhile.
    fn run(&mut self, total: u32) -> io::Result<(Vec<Duration>, u64)> {
        let mut latencies = Vec::with_capacity(total as usize);
        let (mut events, mut buffer) = (Events::with_capacity(1024), [0; BUFFER_BYTES]);
        let (start, mut sent, mut greedy_responses) = (Instant::now(), 0, 0);
        let due = |request| start + self.interval * request;
        while latencies.len() < total as usize {
            let now = Instant::now();
            assert!(now < due(total) + PATIENCE, "a response is {PATIENCE:?} late");
            while sent < total && due(sent) <= now {
                let number = sent as usize % self.paced.len();
                self.paced[number].due.push_back(due(sent));
                self.paced[number].stream.write_all(&self.exchange.request)?;
                sent += 1;
            }
            match self.poll.poll(&mut events, Some(Duration::ZERO)) {
                Err(error) if error.kind() == Interrupted => continue,
                polled => polled?,
            }
            for event in &events {
                self.paced[event.token().0].receive(&mut buffer, &self.exchange, &mut latencies)?;
            }
            greedy_responses += self.greedy.step(&mut buffer, &self.exchange)?;
        }
        Ok((latencies, greedy_responses))
    }
}

fn main() -> io::Result<()> {
    let Load { address, warm_up, size, .. } = Load::from_arguments();
    let count: usize = argument(5, "the number of paced connections");
    let interval = Duration::from_secs(1) / argument(6, "the number of requests in a second");
    let exchange = Exchange::from_arguments(7)?;

    let poll = Poll::new()?;
    let paced =
        (0..count).map(|number| Paced::open(address, number, &poll)).collect::<io::Result<_>>()?;
    let greedy = Greedy::open(address, &exchange)?;
    let mut client = Client { exchange, interval, poll, paced, greedy };
    client.run(warm_up as u32)?;
    let (mut latencies, greedy_responses) = client.run(size as u32)?;
    // Starving it would be a cheap way to win.
    assert!(
        greedy_responses >= size / 10,
        "the greedy connection got only {greedy_responses} responses"
    );
    latencies.sort_unstable();
    let answered = latencies.len();
    report(latencies[(answered * 99).div_ceil(100) - 1], answered as u64, answered as u64);
    Ok(())
}
