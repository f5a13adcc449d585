//! The settings for a client.

use std::time::Duration;

use crate::http::DEFAULT_MAX_HEAD;

/// The settings for a [`Client`](crate::http::Client). A timeout of [`Duration::MAX`] is none.
///
/// ```
/// use phaseloop::http::{Client, Server, StatusCode};
/// use phaseloop::{ErrorKind, Loop};
///
/// let lp = &mut Loop::new()?;
/// let wordy = Server::new(|lp, _, reply| reply.text(lp, StatusCode::OK, "x".repeat(2000)));
/// let address = wordy.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
///
/// let client = Client::builder().max_connections(8).max_body(1024).build(lp)?;
/// client.get(lp, format!("http://{address}/"), |lp, response| {
///     assert_eq!(response.unwrap_err().kind(), ErrorKind::TooLarge);
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    pub(super) connect_timeout: Duration,
    pub(super) read_timeout: Duration,
    pub(super) timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) head_timeout: Duration,
    pub(super) max_age: Duration,
    pub(super) max_connections: usize,
    pub(super) max_waiting: usize,
    pub(super) max_head: usize,
    pub(super) max_body: u64,
    pub(super) sends_deadline: bool,
    #[cfg(feature = "redirects")]
    pub(super) max_redirects: u32,
    #[cfg(feature = "gzip")]
    pub(super) asks_for_gzip: bool,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<crate::tls::Connector>,
}

impl ClientBuilder {
    pub(super) fn new() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            read_timeout: Duration::from_secs(30),
            timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(30),
            head_timeout: Duration::MAX,
            max_age: Duration::from_secs(300),
            max_connections: 256,
            max_waiting: 10_000,
            max_head: DEFAULT_MAX_HEAD,
            max_body: 64 * 1024 * 1024,
            sends_deadline: false,
            #[cfg(feature = "redirects")]
            max_redirects: 0,
            #[cfg(feature = "gzip")]
            asks_for_gzip: true,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Limits the lookup, the connection and a TLS handshake together; 10 s by default.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.connect_timeout = limit;
        self
    }

    /// Limits how long a request may go without sending or receiving any bytes; 30 s by default.
    pub fn read_timeout(mut self, limit: Duration) -> Self {
        self.read_timeout = limit;
        self
    }

    /// Like [`read_timeout`](Self::read_timeout), but applies only until the response begins. Time
    /// spent waiting for the source of an upload does not count. By default there is no separate
    /// limit.
    pub fn head_timeout(mut self, limit: Duration) -> Self {
        self.head_timeout = limit;
        self
    }

    /// Limits the time from a request to its callback, waiting included; 60 s by default.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Closes a connection that has been unused for this long; 30 s by default. If a server states
    /// a shorter time in `Keep-Alive`, the connection closes a little before that.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.idle_timeout = limit;
        self
    }

    /// Stops reusing a connection at this age, so that DNS changes take effect; 5 minutes by
    /// default.
    pub fn max_age(mut self, limit: Duration) -> Self {
        self.max_age = limit;
        self
    }

    /// How many connections each host may have; 256 by default. Further requests wait in turn.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.max_connections = connections;
        self
    }

    /// How many requests may wait for each host; 10,000 by default. One more fails with
    /// [`QueueFull`](crate::ErrorKind::QueueFull).
    pub fn max_waiting(mut self, requests: usize) -> Self {
        self.max_waiting = requests;
        self
    }

    /// Fails a response whose head is longer with [`TooLarge`](crate::ErrorKind::TooLarge); 64 KiB by default.
    pub fn max_head(mut self, bytes: usize) -> Self {
        self.max_head = bytes;
        self
    }

    /// Fails a whole response whose body is longer with [`TooLarge`](crate::ErrorKind::TooLarge); 64 MiB by default.
    pub fn max_body(mut self, bytes: u64) -> Self {
        self.max_body = bytes;
        self
    }

    /// Tells the server, in [`DEADLINE_HEADER`](crate::http::DEADLINE_HEADER), how long is left of the
    /// scope's deadline or the [timeout](Self::timeout), whichever is sooner. Off by default.
    pub fn send_deadline(mut self, on: bool) -> Self {
        self.sends_deadline = on;
        self
    }

    /// Follows up to this many redirects for each request, all within the request's
    /// [timeout](Self::timeout). One more redirect fails the request with
    /// [`TooLarge`](crate::ErrorKind::TooLarge). By default no redirects are followed. It needs the
    /// `redirects` feature.
    ///
    /// A 303, or a 301 or 302 in response to a POST, is followed with a GET. A redirect is returned
    /// as the response if it has no `Location`, or if following it would mean resending a streamed
    /// body. After a redirect, the response's extensions hold the final [`Uri`](http::Uri).
    ///
    /// Any header could hold a credential, so another origin gets only `Accept`, `Accept-*`,
    /// `Cache-Control`, `Content-*`, `If-*`, `Range`, `User-Agent` and the headers that ask for an
    /// upgrade. A body that is resent goes wherever the redirect points, even to another origin.
    #[cfg(feature = "redirects")]
    pub fn follow_redirects(mut self, most: u32) -> Self {
        self.max_redirects = most;
        self
    }

    /// Sets whether the client asks for gzip and decompresses responses.
    /// [`max_body`](Self::max_body) limits the decompressed size. It needs the `gzip` feature, and
    /// is on by default.
    ///
    /// This does not apply to a streamed response, to `HEAD`, or to a request that has a `Range` or
    /// its own `Accept-Encoding`.
    #[cfg(feature = "gzip")]
    pub fn gzip(mut self, on: bool) -> Self {
        self.asks_for_gzip = on;
        self
    }

    /// Makes `https` connections with `connector`. By default the platform's roots are trusted.
    /// It needs the `tls` feature.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, connector: crate::tls::Connector) -> Self {
        self.tls = Some(connector);
        self
    }
}
