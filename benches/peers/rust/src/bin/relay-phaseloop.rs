//! A TCP relay on phaseloop.

use peers::echo::{announce, listen_address};
use peers::relay::upstream_address;
use phaseloop::{Failure, Loop, Stream, TcpListener};

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let upstream = upstream_address();
    let listener = TcpListener::bind(lp, listen_address(), move |lp, client| {
        client.set_nodelay(lp, true)?;
        Stream::connect(lp, upstream, move |lp, server| {
            let server = server?;
            server.set_nodelay(lp, true)?;
            client.pipe_to(lp, server, |_, sent| Ok(sent?));
            server.pipe_to(lp, client, |_, sent| Ok(sent?));
            Ok(())
        });
        Ok(())
    })?;
    announce(listener.local_addr(lp).expect("the listener is open"));
    Ok(lp.run()?)
}
