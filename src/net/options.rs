//! The settings for binding a socket.

use crate::sys::{BindOptions, DatagramOptions};

/// The settings for [`TcpListener::bind_with`](crate::TcpListener::bind_with) and
/// [`UnixListener::bind_with`](crate::UnixListener::bind_with).
///
/// ```
/// use phaseloop::{ListenOptions, Loop, RunMode, TcpListener};
/// use std::net::TcpStream;
///
/// let lp = &mut Loop::new()?;
/// let options = ListenOptions::new().backlog(512).max_connections(1);
/// let listener = TcpListener::bind_with(lp, "127.0.0.1:0", options, |_, _| {})?;
/// let address = listener.local_addr(lp).unwrap();
/// let _clients = [TcpStream::connect(address)?, TcpStream::connect(address)?];
/// lp.run_with(RunMode::Once)?;
/// assert_eq!(listener.connections(lp), Some(1));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ListenOptions {
    pub(super) bind: BindOptions,
    pub(super) max_connections: usize,
    pub(super) half_close: bool,
}

impl Default for ListenOptions {
    fn default() -> Self {
        let bind = BindOptions { backlog: 4096, reuse_port: false, ipv6_only: false };
        Self { bind, max_connections: usize::MAX, half_close: true }
    }
}

impl ListenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many clients the system lets wait to be accepted; 4,096 by default. It may allow fewer.
    pub fn backlog(mut self, clients: u32) -> Self {
        self.bind.backlog = clients;
        self
    }

    /// Shares the TCP port with other listeners that ask for this, and spreads clients over them.
    /// macOS does not spread them, so there the bind is refused.
    pub fn reuse_port(mut self, on: bool) -> Self {
        self.bind.reuse_port = on;
        self
    }

    /// Keeps a listener on `[::]` from taking IPv4 clients too, as it does by default.
    pub fn ipv6_only(mut self, on: bool) -> Self {
        self.bind.ipv6_only = on;
        self
    }

    /// Leaves clients in the backlog while this many accepted connections are open. By default
    /// there is no limit. Idle HTTP connections [make way](crate::Stream::offer_place) for them.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.max_connections = connections;
        self
    }

    /// Sets whether a client that has finished sending may still be waiting for replies, as it may
    /// by default. Switch it off if, in your protocol, a FIN means that the client has gone.
    ///
    /// A connection then closes at its client's [hang-up](crate::Stream::on_hang_up), with what
    /// has been written so far. If it is paused or has no reader, its waiting input is dropped.
    /// That includes input that arrives between two reads of a future. The connection closes even if
    /// a reply is still pending.
    pub fn half_close(mut self, on: bool) -> Self {
        self.half_close = on;
        self
    }
}

/// The settings for [`UdpSocket::bind_with`](crate::UdpSocket::bind_with).
///
/// ```
/// use phaseloop::{Loop, UdpBindOptions, UdpSocket};
///
/// let lp = &mut Loop::new()?;
/// let socket = UdpSocket::bind_with(lp, "127.0.0.1:0", UdpBindOptions::new().max_datagram(4))?;
/// socket.on_datagram(lp, move |lp, datagram| {
///     assert!(datagram.truncated && datagram.bytes == b"long");
///     socket.close(lp);
/// });
/// socket.send_to(lp, "longer", socket.local_addr(lp).unwrap());
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct UdpBindOptions {
    pub(super) bind: DatagramOptions,
    pub(super) max_datagram: usize,
    pub(super) send_queue: usize,
}

impl Default for UdpBindOptions {
    fn default() -> Self {
        Self {
            bind: DatagramOptions::default(),
            max_datagram: 64 * 1024,
            send_queue: 4 * 1024 * 1024,
        }
    }
}

impl UdpBindOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets several sockets bind the address and all hear its multicast.
    pub fn reuse_address(mut self, on: bool) -> Self {
        self.bind.reuse_address = on;
        self
    }

    /// Spreads senders over the sockets that share the port; see [`ListenOptions::reuse_port`].
    pub fn reuse_port(mut self, on: bool) -> Self {
        self.bind.reuse_port = on;
        self
    }

    /// Keeps a socket on `[::]` from serving IPv4 too, as it does by default.
    pub fn ipv6_only(mut self, on: bool) -> Self {
        self.bind.ipv6_only = on;
        self
    }

    /// Cuts longer datagrams to this many bytes, and [says so](crate::Datagram::truncated). The
    /// default, 64 KiB, holds any.
    pub fn max_datagram(mut self, bytes: usize) -> Self {
        self.max_datagram = bytes;
        self
    }

    /// How many bytes may wait for room in the system, with each datagram counting 64 more; 4 MiB
    /// by default. A datagram past that fails with
    /// [`WriteQueueFull`](crate::ErrorKind::WriteQueueFull).
    pub fn send_queue(mut self, bytes: usize) -> Self {
        self.send_queue = bytes;
        self
    }
}
