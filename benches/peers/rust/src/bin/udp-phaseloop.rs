//! A UDP echo server on phaseloop.

use peers::echo::{announce, listen_address};
use phaseloop::{Failure, Loop, UdpSocket};

fn main() -> Result<(), Failure> {
    let lp = &mut Loop::new()?;
    let socket = UdpSocket::bind(lp, listen_address())?;
    socket.on_datagram(lp, move |lp, datagram| socket.send_to(lp, datagram.bytes, datagram.from));
    announce(socket.local_addr(lp).expect("the socket is open"));
    Ok(lp.run()?)
}
