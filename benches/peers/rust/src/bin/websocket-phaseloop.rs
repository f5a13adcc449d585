//! A WebSocket echo server on phaseloop.

use peers::echo::{announce, listen_address};
use phaseloop::http::{Server, WebSocket};
use phaseloop::{Failure, Loop};

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let server = Server::new(|lp, request, responder| {
        WebSocket::accept(lp, &request, responder, |lp, socket| {
            socket.on_message(lp, move |lp, message| socket.write(lp, message));
        });
    });
    let listener = server.bind(lp, listen_address())?;
    announce(listener.local_addr(lp).expect("the listener is open"));
    Ok(lp.run()?)
}
