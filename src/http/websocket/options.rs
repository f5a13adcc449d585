//! The settings of a WebSocket.

use std::time::Duration;

/// The limits of a [`WebSocket`](super::WebSocket), and the rules of its handshake.
///
/// ```
/// use phaseloop::http::Server;
/// use phaseloop::http::websocket::Options;
///
/// let options = Options::new().max_message(4096).allow_origin("https://app.example.com");
/// let server = Server::new(move |lp, request, responder| {
///     options.accept(lp, &request, responder, |lp, socket| socket.write(lp, "welcome"));
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) max_message: usize,
    pub(super) ping_interval: Duration,
    /// Besides the server's own. `None` allows all.
    pub(super) origins: Option<Vec<String>>,
    pub(super) protocols: Vec<String>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            max_message: 16 * 1024 * 1024,
            ping_interval: Duration::from_secs(30),
            origins: Some(Vec::new()),
            protocols: Vec::new(),
        }
    }

    /// Closes with 1009 if the peer sends a longer message; 16 MiB by default.
    pub fn max_message(mut self, bytes: usize) -> Self {
        self.max_message = bytes;
        self
    }

    /// Sets the time between pings; 30 s by default, and `None` disables them. The connection is
    /// reset if the peer sends nothing, or reads none of the queued output, for twice this time.
    pub fn ping_interval(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.ping_interval = interval.into().unwrap_or(Duration::MAX).max(Duration::from_millis(1));
        self
    }

    /// Lets the pages of `origin`, such as `https://app.example.com`, connect to a server.
    ///
    /// A browser sends its cookies with a WebSocket whichever site opens it. So by default a request whose
    /// `Origin` does not name its `Host` or `X-Forwarded-Host` gets 403. One with no `Origin` is not from a
    /// page, and is let in.
    pub fn allow_origin(mut self, origin: impl AsRef<str>) -> Self {
        let origin = origin.as_ref().trim().trim_end_matches('/');
        self.origins.iter_mut().for_each(|origins| origins.push(origin.to_owned()));
        self
    }

    /// Lets the pages of any site connect. That is safe only if cookies grant nothing here.
    pub fn allow_any_origin(mut self) -> Self {
        self.origins = None;
        self
    }

    /// Sets the subprotocols, best first. A client offers them, and a server picks the first that was
    /// offered, or none. [`protocol`](super::WebSocket::protocol) tells which.
    pub fn protocols(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.protocols = names.into_iter().map(Into::into).collect();
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
