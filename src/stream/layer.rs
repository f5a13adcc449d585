//! A layer over a stream's bytes, such as TLS, and the transport that it makes of a socket.

use std::any::Any;
use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, io, mem};

use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site, panic_message};
use crate::report::{self, Severity};
use crate::sys::{AnyTransport, Endpoint, Shape, SocketOption, Token, Transport, Untaken};

/// Transforms the bytes of a socket's stream, as TLS or compression does. Everything else about
/// the stream stays as it is. [`Stream::add_layer`](crate::Stream::add_layer) puts one on.
///
/// No method may block. When the [`Wire`] answers [`WouldBlock`](io::ErrorKind::WouldBlock), pass
/// that on, and the method is called again later. Any other error, or a panic, fails the stream.
///
/// ```
/// use phaseloop::extend::{Layer, Wire};
/// use phaseloop::{Loop, Stream};
/// use std::io::{self, Read, Write};
///
/// struct Shouting;
///
/// impl Layer for Shouting {
///     fn read(&mut self, wire: &mut Wire, buffer: &mut [u8]) -> io::Result<usize> {
///         wire.read(buffer)
///     }
///
///     fn write(&mut self, wire: &mut Wire, bytes: &[u8]) -> io::Result<usize> {
///         wire.write(&bytes[..bytes.len().min(1 << 16)].to_ascii_uppercase())
///     }
/// }
///
/// let lp = &mut Loop::new()?;
/// let (near, far) = Stream::pair(lp)?;
/// near.add_layer(lp, Shouting, |lp, near| Ok(near?.write(lp, "hello\n")));
/// far.on_line(lp, 80, move |lp, line| {
///     assert_eq!(line, "HELLO");
///     far.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[expect(unused_variables, reason = "the names are documentation")]
pub trait Layer: Any {
    /// Is called until it returns `Ok`. The stream's own reads and writes wait for that, for as
    /// long as the [handshake timeout](crate::StreamTimeout::Handshake) allows.
    fn handshake(&mut self, wire: &mut Wire) -> io::Result<()> {
        Ok(())
    }

    /// Gives input, or 0 at its end. Return `WouldBlock` only when the wire has, and you hold no
    /// more. For input that is bad or cut short, return `InvalidData` or `UnexpectedEof`, and the
    /// stream still delivers its output.
    fn read(&mut self, wire: &mut Wire, buffer: &mut [u8]) -> io::Result<usize>;

    /// Takes some of `bytes`, and tells how many. It may write to the wire, or keep its output for
    /// [`flush`](Self::flush). The bytes count as sent once that has succeeded.
    fn write(&mut self, wire: &mut Wire, bytes: &[u8]) -> io::Result<usize>;

    /// Writes all the output that it holds. It is also called after reading, for replies of the
    /// layer's own.
    fn flush(&mut self, wire: &mut Wire) -> io::Result<()> {
        Ok(())
    }

    /// Adds its last output, once. A flush follows, and then the end of the socket's output.
    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// May find the cause of an error that sending has met, such as an alert from the peer.
    fn explain(&mut self, wire: &mut Wire, error: io::Error) -> io::Error {
        error
    }
}

/// What lies under a [`Layer`]: the socket, or an earlier layer. It never blocks. Reading starts
/// with any input that the stream had not delivered when the layer was added.
///
/// ```
/// use phaseloop::extend::Wire;
/// use std::io::{self, Read};
///
/// fn read_inverted(wire: &mut Wire, buffer: &mut [u8]) -> io::Result<usize> {
///     let count = wire.read(buffer)?;
///     buffer[..count].iter_mut().for_each(|byte| *byte = !*byte);
///     Ok(count)
/// }
/// ```
pub struct Wire {
    below: AnyTransport,
    early: VecDeque<u8>,
    written: usize,
}

impl io::Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.early.is_empty() { self.below.read(buffer) } else { self.early.read(buffer) }
    }
}

impl io::Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.below.write(bytes).inspect(|&count| self.written = self.written.wrapping_add(count))
    }

    /// One system call, and one packet, for all the parts.
    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        match parts {
            [only] => self.write(only),
            _ => self.write(&parts.iter().map(|part| &**part).collect::<Vec<_>>().concat()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wire").finish_non_exhaustive()
    }
}

/// A layer, whose `Drop` is a stranger's code as well, and the line that added it.
pub(super) struct Foreign(Option<Box<dyn Layer>>, Site);

impl Foreign {
    pub(super) fn new(layer: impl Layer, site: Site) -> Self {
        Self(Some(Box::new(layer)), site)
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| self.0 = None)) {
            report::emit(Severity::Error, Failure::from_panic(self.1, &*payload));
        }
    }
}

pub(super) struct Layered {
    layer: Foreign,
    wire: Wire,
    /// How many bytes at the front of the stream's queue the layer has taken and not yet sent.
    in_flight: usize,
    /// The wire's count when the layer was told to finish.
    finished_at: Option<usize>,
}

impl Layered {
    pub(super) fn new(layer: Foreign, below: AnyTransport, early: Vec<u8>) -> Self {
        let wire = Wire { below, early: early.into(), written: 0 };
        Self { layer, wire, in_flight: 0, finished_at: None }
    }

    /// The topmost layer of this type.
    pub(super) fn find<L: Layer>(transport: &dyn Transport) -> Option<&L> {
        let Self { layer, wire, .. } = (transport as &dyn Any).downcast_ref()?;
        (layer.0.as_deref()? as &dyn Any).downcast_ref().or_else(|| Self::find(&*wire.below))
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Layer, &mut Wire) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(layer) = &mut self.layer.0 else { return Err(io::ErrorKind::NotConnected.into()) };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(&mut **layer, &mut self.wire)));
        outcome.unwrap_or_else(|payload| {
            let error = Error::new(ErrorKind::Panicked, "call", "a layer");
            Err(io::Error::other(error.detail(panic_message(&*payload))))
        })
    }

    fn explain(&mut self, error: io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::WouldBlock {
            return error;
        }
        self.call(|layer, wire| Ok(layer.explain(wire, error))).unwrap_or_else(|panic| panic)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_own().map_err(|error| self.explain(error))
    }
}

impl Transport for Layered {
    fn finish_connect(&mut self) -> io::Result<()> {
        self.call(|layer, wire| layer.handshake(wire))
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.call(|layer, wire| layer.read(wire, buffer).map(|count| buffer[..count].len()))
    }

    /// Until the layer's output has been sent this would block, and the stream offers the same
    /// bytes again.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.in_flight == 0 {
            self.flush()?;
            let write = |layer: &mut dyn Layer, wire: &mut _| match layer.write(wire, bytes)? {
                0 if !bytes.is_empty() => Err(io::ErrorKind::WriteZero.into()),
                count => Ok(bytes[..count].len()),
            };
            self.in_flight = self.call(write).map_err(|error| self.explain(error))?;
        }
        self.flush()?;
        Ok(mem::take(&mut self.in_flight))
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.flush()?;
        if self.finished_at.is_none() {
            self.finished_at = Some(self.wire.written);
            self.call(|layer, _| layer.finish())?;
            self.flush()?;
        }
        self.wire.below.shutdown().map_err(|error| self.explain(error))
    }

    fn send_own(&mut self) -> io::Result<()> {
        self.call(|layer, wire| layer.flush(wire))?;
        self.wire.below.send_own()
    }

    fn take_leave(&mut self) {
        // If there is no room for the layer's last output, the peer sees a cut.
        let _ = self.shutdown();
    }

    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.wire.below.watch(token)
    }

    fn shape(&self) -> Shape {
        Shape::Socket
    }

    /// It is no loss if the layer's last output alone does not arrive: the peer then sees an error.
    fn untaken(&self) -> Untaken {
        let Untaken { bytes, is_at_risk } = self.wire.below.untaken();
        let farewell = self.finished_at.map_or(0, |at| self.wire.written.wrapping_sub(at));
        Untaken::new(bytes.saturating_sub(farewell), is_at_risk)
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.wire.below.take_error().map(|error| self.explain(error))
    }

    fn reset_on_drop(&mut self) {
        self.wire.below.reset_on_drop();
    }

    fn set_option(&mut self, option: SocketOption) -> io::Result<()> {
        self.wire.below.set_option(option)
    }

    fn local(&self) -> Endpoint {
        self.wire.below.local()
    }

    fn raw_fd(&self) -> Option<RawFd> {
        self.wire.below.raw_fd()
    }
}
