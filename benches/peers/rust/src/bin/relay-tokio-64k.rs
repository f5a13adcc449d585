//! A TCP relay on tokio, with large buffers.

use peers::relay::{tokio_connect, upstream_address};
use peers::tokio_server::serve;
use tokio::io::copy_bidirectional_with_sizes;

const BUFFER_BYTES: usize = 64 * 1024;

fn main() -> std::io::Result<()> {
    let upstream = upstream_address();
    serve(|mut client| async move {
        let mut server = tokio_connect(upstream).await?;
        copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES).await
    })
}
