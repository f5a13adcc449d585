//! Streams that this side opens.

use std::os::fd::OwnedFd;
use std::panic::Location;
use std::path::Path;

use super::address::{Target, ToAddress, malformed};
use crate::dial::interleave;
use crate::error::Error;
use crate::runtime::{Loop, Outcome};
use crate::stream::Stream;
use crate::sys::Endpoint;

/// A connected socket from the standard library: a `TcpStream` or a `UnixStream`. It is sealed.
///
/// ```
/// use phaseloop::{Loop, Stream};
/// use std::io::Read;
/// use std::os::unix::net::UnixStream;
///
/// let lp = &mut Loop::new()?;
/// let (ours, mut theirs) = UnixStream::pair()?;
/// Stream::from_std(lp, ours)?.write(lp, "ping");
/// lp.run()?;
/// let mut heard = [0; 4];
/// theirs.read_exact(&mut heard)?;
/// assert_eq!(&heard, b"ping");
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait StdStream: Into<OwnedFd> + Sealed {}

trait Sealed {}

impl StdStream for std::net::TcpStream {}
impl Sealed for std::net::TcpStream {}
impl StdStream for std::os::unix::net::UnixStream {}
impl Sealed for std::os::unix::net::UnixStream {}

impl Stream {
    /// Connects over TCP, and calls `callback` with this same stream or with the error.
    ///
    /// A host name is [looked up](Loop::lookup) once, for both IPv6 and IPv4. Its addresses are
    /// tried in turn, alternating between the two families. If an attempt has not connected after
    /// 250 ms, the next starts in parallel, and the first to connect wins. The
    /// [connect timeout](crate::StreamTimeout::Connect) covers all of that.
    ///
    /// The stream can be used at once: writes wait for the connection. Closing it while it
    /// connects cancels the attempt, unless there are writes to deliver.
    #[track_caller]
    pub fn connect<R: Outcome>(
        lp: &mut Loop,
        address: impl ToAddress,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) -> Self {
        let target = Target::of(&address);
        let peer = match &target {
            Some(Target::Address(address)) => Endpoint::Tcp(*address),
            Some(Target::Host(host, port)) => Endpoint::Named(format!("{host}:{port}").into()),
            None => Endpoint::Unnamed,
        };
        let stream = Self::connecting(lp, peer.clone(), callback);
        match target {
            Some(Target::Address(_)) => stream.dial(lp, Ok([peer].into())),
            Some(Target::Host(host, port)) => stream.look_up(lp, &host, port),
            None => {
                stream.dial(lp, Err(malformed("connect", &address, "an IP address or a host name")))
            }
        }
        stream
    }

    /// The lookup is detached, so that it follows the stream and not the scope that made it.
    #[track_caller]
    fn look_up(self, lp: &mut Loop, host: &str, port: u16) {
        if self.is_closed(lp) {
            return;
        }
        let scope = lp.detached(|lp| lp.scope());
        if let Some(lp) = &mut lp.enter_scope(scope) {
            self.await_lookup(lp, scope);
            lp.lookup(host, move |lp, found| {
                self.dial(lp, found.map(|found| interleave(found, port)))
            });
        }
    }

    /// Like [`connect`](Self::connect), to a Unix socket. On Linux, a leading NUL makes `path` an
    /// abstract name.
    ///
    /// While the listener's backlog is full it keeps trying, for two minutes or until its connect
    /// timeout. macOS and FreeBSD do not tell that from a listener that has gone, and refuse.
    #[track_caller]
    pub fn connect_unix<R: Outcome>(
        lp: &mut Loop,
        path: impl AsRef<Path>,
        callback: impl FnOnce(&mut Loop, Result<Stream, Error>) -> R + 'static,
    ) -> Self {
        let peer = Endpoint::Unix(path.as_ref().into());
        let stream = Self::connecting(lp, peer.clone(), callback);
        stream.dial(lp, Ok([peer].into()));
        stream
    }

    /// Makes two Unix streams that are connected to each other.
    ///
    /// # Errors
    /// If the system has no descriptors left.
    #[track_caller]
    pub fn pair(lp: &mut Loop) -> Result<(Self, Self), Error> {
        let site = Location::caller();
        let [first, second] =
            lp.reactor.driver.pair().map_err(|e| Error::io("open", "socket pair", e))?;
        let first = Self::open(lp, site, first, Endpoint::Unnamed, None)?;
        let second = Self::open(lp, site, second, Endpoint::Unnamed, None);
        Ok((first, second.inspect_err(|_| first.abort(lp))?))
    }

    /// Takes over a connected socket, and makes it non-blocking.
    ///
    /// # Errors
    /// If the socket is not connected, or the loop watches its descriptor already.
    #[track_caller]
    pub fn from_std(lp: &mut Loop, socket: impl StdStream) -> Result<Self, Error> {
        let adopted = lp.reactor.driver.adopt_stream(socket.into());
        let (transport, peer) = adopted.map_err(|error| Error::io("adopt", "stream", error))?;
        Self::open(lp, Location::caller(), transport, peer, None)
    }
}
