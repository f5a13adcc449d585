//! What the TCP relays have in common.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpStream;

use crate::arguments::argument;

pub fn upstream_address() -> SocketAddr {
    argument(2, "the upstream's address")
}

pub async fn tokio_connect(upstream: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(upstream).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
