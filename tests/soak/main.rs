//! An echo server holds 10,000 connections through cycles of trouble, and must come out unchanged.
//!
//! `SOAK_SECONDS` makes it go on for that long, and `SOAK_SEED` changes what the clients send:
//!
//! ```sh
//! SOAK_SECONDS=600 cargo test --release --test soak -- --nocapture
//! ```

// It reads the server's descriptors and memory from /proc, and sets its limit from outside.
#![cfg(target_os = "linux")]

mod client;
mod control;
mod cycle;
mod descriptors;
#[expect(dead_code, reason = "peaks are not measured here")]
#[path = "../support/heap.rs"]
mod heap;
mod held;
mod hoarders;
mod memory;
mod protocol;
mod server;
mod service;
mod signals;
#[path = "../support/mod.rs"]
mod support;
mod visitors;

use std::time::{Duration, Instant};
use std::{env, thread};

use control::Server;
use fastrand::Rng;
use held::{CONNECTIONS, Held};
use memory::Memory;

const LEAST_CYCLES: u32 = 3;
/// Bounds the rate of connections, so that the ports in TIME_WAIT stay at a few thousand.
const SHORTEST_CYCLE: Duration = Duration::from_secs(1);

#[test]
fn ten_thousand_connections_are_held_through_trouble() {
    if control::is_server_process() {
        return server::run();
    }
    let duration = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(0));
    let seed = setting("SOAK_SEED").unwrap_or(1);
    println!("seed {seed}");
    let rng = &mut Rng::with_seed(seed);
    descriptors::raise_limit();
    let server = Server::start();
    let idle = server.holdings();
    let cold = Memory::measure(&server);

    // Tables of this size keep their room, so a first load sets the baseline for memory.
    let mut held = Held::open(&server, rng);
    cycle::run(&server, &mut held, rng);
    held.release(&server);
    server.assert_returns_to(idle);
    let warm = Memory::measure(&server);
    warm.assert_keeps_only_tables(cold);

    let mut held = Held::open(&server, rng);
    let loaded = Memory::measure(&server);
    let (start, mut cycles, mut highest) = (Instant::now(), 0, loaded);
    while cycles < LEAST_CYCLES || start.elapsed() < duration {
        let next = Instant::now() + SHORTEST_CYCLE;
        cycle::run(&server, &mut held, rng);
        cycles += 1;
        let now = Memory::measure(&server);
        now.assert_no_growth(loaded, format_args!("after cycle {cycles}"));
        highest = highest.max_of_each(now);
        if cycles >= LEAST_CYCLES && start.elapsed() < duration {
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }
    let held_for = start.elapsed();
    held.release(&server);
    server.assert_returns_to(idle);
    let last = Memory::measure(&server);
    last.assert_no_growth(warm, format_args!("at the end"));
    let events = server.events();
    server.terminate();

    println!("{CONNECTIONS} connections held for {held_for:.0?}, through {cycles} cycles");
    println!("{}\n{events}", client::totals());
    println!("before and after: {idle:?}");
    memory::print_table(&[
        ("before any load", cold),
        ("idle after a first load", warm),
        ("connections held", loaded),
        ("highest after a cycle", highest),
        ("idle at the end", last),
    ]);
}

fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}
