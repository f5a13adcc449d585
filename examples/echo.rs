//! `echo [ADDRESS]`: sends back whatever it receives.
//!
//! A client that never reads is safe: its connection stops reading when its write queue is full.

use bpaf::{Parser, positional};
use phaseloop::{Failure, Loop, TcpListener};

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7000".to_owned()).run();
    let lp = &mut Loop::new()?;
    let listener = TcpListener::bind(lp, address, |lp, conn| {
        conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
    })?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}
