//! A UDP echo server on tokio.

use std::io;

use peers::echo::{announce, listen_address};
use tokio::net::UdpSocket;
use tokio::runtime::Builder;

fn main() -> io::Result<()> {
    Builder::new_current_thread().enable_io().build()?.block_on(async {
        let socket = UdpSocket::bind(listen_address()).await?;
        announce(socket.local_addr()?);
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let (length, sender) = socket.recv_from(&mut buffer).await?;
            socket.send_to(&buffer[..length], sender).await?;
        }
    })
}
