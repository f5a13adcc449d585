//! `proxy [ADDRESS] [UPSTREAM]`: joins each client to a new connection to the upstream server.
//!
//! Back-pressure, half-closes and resets all pass through, in both directions.

use std::time::Duration;

use bpaf::{Parser, construct, positional};
use phaseloop::{Failure, Loop, Stream, StreamTimeout, TcpListener};

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7002".to_owned());
    let upstream = positional("UPSTREAM").fallback("127.0.0.1:7000".to_owned());
    let (address, upstream) = construct!(address, upstream).run();
    let lp = &mut Loop::new()?;
    let listener =
        TcpListener::bind(lp, address, move |lp, client| forward(lp, client, &upstream))?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

/// An `Err` fails this client's scope: both connections are reset, and the error is printed.
pub(crate) fn forward(lp: &mut Loop, client: Stream, upstream: &str) {
    let server = Stream::connect(lp, upstream, move |lp, server| {
        let server = server?;
        client.pipe_to(lp, server, |_, sent| Ok(sent?));
        server.pipe_to(lp, client, |_, sent| Ok(sent?));
        Ok(())
    });
    // Either peer may vanish without a word.
    client.set_timeout(lp, StreamTimeout::Idle, Duration::from_secs(3600));
    server.set_timeout(lp, StreamTimeout::Connect, Duration::from_secs(5));
}
