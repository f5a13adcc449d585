//! The traits for reading and writing, as tokio, futures-io and hyper define them.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Io;

macro_rules! write_trait {
    ($trait:path, $end:ident $(, $is_vectored:ident)?) => {
        impl $trait for Io {
            fn poll_write(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<Result<usize>> {
                self.poll_output(context, &[bytes])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                context: &mut Context<'_>,
                parts: &[IoSlice<'_>],
            ) -> Poll<Result<usize>> {
                self.poll_output(context, parts)
            }

            $(fn $is_vectored(&self) -> bool {
                true
            })?

            fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
                self.poll_sent(context)
            }

            fn $end(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
                self.poll_end(context)
            }
        }
    };
}

#[cfg(feature = "tokio-io")]
impl tokio::io::AsyncRead for Io {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        self.poll_input(context, buffer.remaining(), |bytes| buffer.put_slice(bytes)).map_ok(drop)
    }
}

#[cfg(feature = "tokio-io")]
write_trait!(tokio::io::AsyncWrite, poll_shutdown, is_write_vectored);

#[cfg(feature = "futures-io")]
impl futures_io::AsyncRead for Io {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        self.poll_input(context, buffer.len(), |bytes| buffer[..bytes.len()].copy_from_slice(bytes))
    }
}

#[cfg(feature = "futures-io")]
write_trait!(futures_io::AsyncWrite, poll_close);

#[cfg(feature = "hyper")]
impl hyper::rt::Read for Io {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        self.poll_input(context, buffer.remaining(), |bytes| buffer.put_slice(bytes)).map_ok(drop)
    }
}

#[cfg(feature = "hyper")]
write_trait!(hyper::rt::Write, poll_shutdown, is_write_vectored);
