//! Streams bytes through an echo server, checks each, and reads the server's CPU clock.
//!
//! The sizes are in KiB.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::thread;

use peers::client::{Load, PATIENCE, connect};
use peers::cost::report;
use peers::random::Random;

/// A prime, so that a buffer which is lost or repeated cannot line up with the pattern.
const PATTERN_BYTES: usize = 262_139;

fn send(mut stream: &TcpStream, pattern: &[u8], total: usize) -> io::Result<()> {
    let mut starts = (0..total).step_by(pattern.len());
    starts.try_for_each(|start| stream.write_all(&pattern[..pattern.len().min(total - start)]))
}

/// Returns how many bytes came back.
fn receive(mut stream: &TcpStream, pattern: &[u8], total: usize) -> io::Result<usize> {
    let mut buffer = vec![0; pattern.len()];
    let mut received = 0;
    while received < total {
        let expected = &pattern[received % pattern.len()..];
        let length = stream.read(&mut buffer[..expected.len()])?;
        if length == 0 {
            break;
        }
        assert!(expected.starts_with(&buffer[..length]), "wrong bytes after {received}");
        received += length;
    }
    Ok(received)
}

fn exchange(stream: &TcpStream, pattern: &[u8], total: usize) -> io::Result<usize> {
    thread::scope(|threads| {
        threads.spawn(|| send(stream, pattern, total).expect("the server takes every byte"));
        receive(stream, pattern, total)
    })
}

fn main() -> io::Result<()> {
    let Load { address, server_clock, warm_up, size } = Load::from_arguments();
    let total = size as usize * 1024;

    let mut random = Random::default();
    let pattern: Vec<u8> = (0..PATTERN_BYTES).map(|_| random.below(256) as u8).collect();
    let stream = connect(address)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    // The warm-up lets the kernel's buffers grow.
    exchange(&stream, &pattern, warm_up as usize * 1024)?;
    let (cpu, received) = server_clock.measure(|| exchange(&stream, &pattern, total));
    let received = received? as u64;
    report(cpu, received / 1024, received);
    Ok(())
}
