//! The accept loop of every server on tokio.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Builder;

use crate::echo::{BACKLOG, announce, listen_address};

/// Binds the address in the arguments, and announces it. It must be called in a runtime.
pub fn listen() -> io::Result<TcpListener> {
    let address = listen_address();
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG.into())?;
    announce(listener.local_addr()?);
    Ok(listener)
}

/// Gives each connection a task, all on this thread.
pub fn serve<F>(connection: impl Fn(TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = listen()?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            tokio::spawn(connection(stream));
        }
    })
}

/// Echoes through a buffer that the connection keeps. A short read spares tokio a second one.
pub async fn echo<const BUFFER_BYTES: usize>(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; BUFFER_BYTES];
    loop {
        match stream.read(&mut buffer).await? {
            0 => return Ok(()),
            length => stream.write_all(&buffer[..length]).await?,
        }
    }
}
