//! A TCP relay on tokio, with its default buffers.

use peers::relay::{tokio_connect, upstream_address};
use peers::tokio_server::serve;
use tokio::io::copy_bidirectional;

fn main() -> std::io::Result<()> {
    let upstream = upstream_address();
    serve(|mut client| async move {
        copy_bidirectional(&mut client, &mut tokio_connect(upstream).await?).await
    })
}
