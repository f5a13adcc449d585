//! `multicore [ADDRESS] [LOOPS]`: an echo server with one loop for each core, all on one port.
//!
//! The system spreads the clients, and each accepted one is printed beside its loop's number.

use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use bpaf::{Parser, construct, positional};
use phaseloop::{Failure, ListenOptions, Loop, TcpListener};

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7005".to_owned());
    let loops = positional("LOOPS").fallback(thread::available_parallelism()?.get());
    let (address, loops) = construct!(address, loops).run();
    // With port 0, the first loop's port is the one that the others share.
    let bound = OnceLock::<String>::new();
    Loop::builder().run_on_threads(loops, |lp, number| {
        lp.drain_on_signal(Duration::from_secs(5))?;
        let shared = ListenOptions::new().reuse_port(true);
        let listener = TcpListener::bind_with(
            lp,
            bound.get().unwrap_or(&address),
            shared,
            move |lp, conn| {
                eprintln!("loop {number} has a client");
                conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
            },
        )?;
        let address = listener.local_addr(lp).ok_or("no address")?;
        bound.get_or_init(|| address.to_string());
        if number == loops - 1 {
            println!("listening on {address}");
        }
        Ok(())
    })?;
    Ok(())
}
