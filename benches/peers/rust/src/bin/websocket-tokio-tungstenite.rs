//! A WebSocket echo server on tokio-tungstenite, on one thread.

use std::future::poll_fn;
use std::task::{Poll, ready};

use futures_util::{SinkExt, StreamExt};
use peers::tokio_server::serve;
use tokio::net::TcpStream;
use tokio_tungstenite::accept_async_with_config;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Result};

/// tungstenite clears its buffer before each read, and the default is 128 KiB. This holds the
/// deepest batch. With more, glibc clears by `rep stosb`, and callgrind counts every byte.
const READ_BUFFER_BYTES: usize = 2048;

async fn echo(stream: TcpStream) -> Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
    let mut socket = accept_async_with_config(stream, Some(config)).await?;
    let mut is_flushed = true;
    // This is `forward` without the lock that `split` needs: it flushes when no message is ready.
    poll_fn(|context| {
        loop {
            ready!(socket.poll_ready_unpin(context))?;
            match socket.poll_next_unpin(context)? {
                Poll::Ready(Some(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    socket.start_send_unpin(message)?;
                    is_flushed = false;
                }
                Poll::Ready(Some(_)) => {}
                Poll::Ready(None) => return Poll::Ready(Ok(())),
                Poll::Pending if is_flushed => return Poll::Pending,
                Poll::Pending => {
                    ready!(socket.poll_flush_unpin(context))?;
                    is_flushed = true;
                    return Poll::Pending;
                }
            }
        }
    })
    .await
}

fn main() -> std::io::Result<()> {
    serve(echo)
}
