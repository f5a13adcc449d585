//! `netcat HOST:PORT`: copies standard input to a connection, and the connection to standard output.
//!
//! The end of input half-closes the connection. The program ends when both directions have, except
//! that at a terminal the server's end is enough.

use std::time::Duration;

use bpaf::{Parser, positional};
use phaseloop::{Failure, Loop, Stream, StreamTimeout};

fn main() -> Result<(), Failure> {
    let address = positional::<String>("HOST:PORT").run();
    let lp = &mut Loop::new()?;
    let socket = Stream::connect(lp, address, |lp, socket| {
        let (socket, stdin, stdout) = (socket?, Stream::stdin(lp)?, Stream::stdout(lp)?);
        // If nobody reads the output, the rest of the input is not worth waiting for.
        stdout.on_close(lp, |_, closed| Ok(closed?));
        stdin.pipe_to(lp, socket, |_, sent| Ok(sent?));
        socket.pipe_to(lp, stdout, move |lp, received| {
            if stdin.is_terminal(lp) {
                stdin.unref(lp);
            }
            Ok(received?)
        });
        Ok(())
    });
    socket.set_timeout(lp, StreamTimeout::Connect, Duration::from_secs(10));
    Ok(lp.run()?)
}
