//! An echo server on phaseloop, with an idle timeout on each connection.

use std::time::Duration;

use peers::echo::{announce, listen_address};
use phaseloop::{Failure, Loop, StreamTimeout, TcpListener};

const LONGER_THAN_THE_RUN: Duration = Duration::from_secs(600);

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let listener = TcpListener::bind(lp, listen_address(), |lp, conn| {
        conn.set_nodelay(lp, true)?;
        conn.set_timeout(lp, StreamTimeout::Idle, LONGER_THAN_THE_RUN);
        conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
        Ok(())
    })?;
    announce(listener.local_addr(lp).expect("the listener is open"));
    Ok(lp.run()?)
}
