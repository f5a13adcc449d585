//! Buffers that a socket sends without even the kernel's copy.

use bytes::Bytes;

use crate::sys;

/// Copies `bytes` into memory that is never written again, for a large buffer that is sent many times.
///
/// [`write_shared`](crate::Stream::write_shared) spares your process a copy, but the kernel still makes
/// one. On Linux, a TCP stream without a layer lets the kernel send these bytes, or any slice of 32 KiB
/// or more, from where they lie. So does an HTTP/1.1 response on such a stream. Everywhere else they are
/// ordinary [`Bytes`]. Freezing costs about as much as sending the bytes twice.
///
/// The bytes pass through a pipe, which is two descriptors. A process has at most 16 such pipes, and
/// keeps up to 8 empty ones while any stream that has used one is open. When none is free, or
/// descriptors are scarce, the kernel copies.
///
/// ```
/// use phaseloop::{Loop, Stream, TcpListener, extend};
///
/// let lp = &mut Loop::new()?;
/// let picture = extend::freeze(&vec![7; 1 << 20]);
/// let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
///     conn.write_shared(lp, picture.clone());
///     conn.close(lp);
/// })?;
/// listener.unref(lp);
///
/// let address = listener.local_addr(lp).unwrap();
/// let viewer = Stream::connect(lp, address, |_, connected| Ok(_ = connected?));
/// viewer.on_data(lp, |_, bytes| assert!(bytes.iter().all(|&byte| byte == 7)));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub fn freeze(bytes: &[u8]) -> Bytes {
    sys::freeze(bytes)
}
