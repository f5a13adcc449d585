//! `graceful [ADDRESS]`: an echo server that shuts down well.
//!
//! On SIGTERM or Ctrl-C it stops accepting, gives open connections up to 5 s to finish, and exits
//! with 0. A second signal ends it at once. Under socket activation it serves the socket that it is
//! given.

use std::time::Duration;

use bpaf::{Parser, positional};
use phaseloop::{Failure, Inherited, InheritedSocket, Loop, Stream, TcpListener};

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7003".to_owned()).run();
    let lp = &mut Loop::new()?;
    lp.drain_on_signal(Duration::from_secs(5))?;
    let listener = match Inherited::take_all()?.into_iter().next().map(|first| first.socket) {
        Some(InheritedSocket::Tcp(socket)) => TcpListener::from_std(lp, socket, echo)?,
        Some(other) => {
            return Err(format!("expected a TCP listener, and inherited {other:?}").into());
        }
        None => TcpListener::bind(lp, address, echo)?,
    };
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    lp.root_scope().on_shutdown(lp, |_| eprintln!("shutting down"));
    Ok(lp.run()?)
}

fn echo(lp: &mut Loop, conn: Stream) {
    conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
}
