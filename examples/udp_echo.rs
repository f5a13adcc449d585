//! `udp_echo [ADDRESS]`: sends each datagram back to its sender.

use bpaf::{Parser, positional};
use phaseloop::{Failure, Loop, UdpSocket};

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7004".to_owned()).run();
    let lp = &mut Loop::new()?;
    let socket = UdpSocket::bind(lp, address)?;
    socket.on_datagram(lp, move |lp, datagram| socket.send_to(lp, datagram.bytes, datagram.from));
    println!("listening on {}", socket.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}
