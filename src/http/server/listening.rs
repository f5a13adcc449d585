//! The server's settings, and how it takes connections.

use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use http::Request;

use super::budget::Total;
use super::handler::{Handler, Shared};
use super::receiving::serve;
use super::responder::Responder;
use super::service::Service;
use crate::http::body::Body;
use crate::http::proto::date::DateCache;
use crate::http::proto::server::Limits;
use crate::http::{DEFAULT_MAX_HEAD, Site};
use crate::{Error, ListenOptions, Loop, Outcome, Scope, Stream, TcpListener, ToAddress};

const DEFAULT_MAX_BUFFERED: usize = 256 * 1024 * 1024;

/// An HTTP server: a handler and its limits, ready to [`bind`](Self::bind).
///
/// Each request runs in its own [`Scope`], which finishes when the whole response is queued or the
/// client disconnects.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Request, Response, Server};
///
/// let lp = &mut Loop::new()?;
/// let listener = Server::new(|lp, request, responder| {
///     let number: i32 = str::from_utf8(request.body())?.parse()?;
///     responder.send(lp, Response::new(format!("{}", i64::from(number) * 2)));
///     Ok(())
/// })
/// .max_body(1024)
/// .bind(lp, "127.0.0.1:0")?;
///
/// let url = format!("http://{}/", listener.local_addr(lp).unwrap());
/// Client::new(lp).send(lp, Request::post(url).body("21")?, |lp, response| {
///     assert_eq!(response.unwrap().body(), b"42");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
///
/// # Failures
///
/// If the request's scope fails or the [`Responder`] is dropped, the client gets 500, or a reset if
/// the response has begun. Some errors get a more specific status:
///
/// - A timeout gets 504.
/// - A guard's rejection or a full queue gets 503.
/// - A request body that was too large to [collect](Body::collect) gets 413.
/// - A [`StatusError`](crate::http::StatusError) gets its own status and text.
///
/// # Bad input
///
/// The server rejects bad input as RFC 9112 specifies, and then closes the connection. A malformed
/// line, a missing or repeated `Host`, or an ambiguous body length gets 400. An unknown expectation
/// gets 417, an unknown transfer coding 501, and an unsupported version 505.
///
/// A raw `"`, `<`, `>` or backtick in a path or query reaches the handler percent-encoded. Where
/// HTTP/2 forbids the character, the request is reset instead.
///
/// # Graceful shutdown
///
/// On a [drain](Scope::drain), the server closes idle connections at once, and the others after
/// their responses. A new connection gets 500 ms to complete its TLS handshake, and 500 ms to begin
/// a request.
///
/// # HTTP/2
///
/// With the `http2` feature, the server accepts any client that starts with HTTP/2. Handlers see a
/// request as they would in HTTP/1.1: `:authority` is in `Host`, the URI is a path and query, and
/// all cookies are in one header. The server's limits apply to each request.
///
/// If the client resets a request before the whole response is queued, the request's scope is
/// cancelled. A connection that resets 1,000 requests in 10 s is closed. An
/// [upgrade](Responder::upgrade) tells the client to use HTTP/1.1.
///
/// # Detecting a disconnect
///
/// A client that has only finished sending (a half-close) still gets its response. TCP does not
/// distinguish that from a full close, so the server sends the first few bytes of its next output
/// early. If the client replies with a reset, the request's scope finishes. A long poll or a
/// chunked event stream therefore detects a disconnect at once.
///
/// In three cases, only the next write or [`stall_timeout`](Self::stall_timeout) detects it:
///
/// - The server is in the middle of a response that is not chunked, so it has no bytes to send
///   early.
/// - A streamed request body is unread, and the handler has no pending [work](Scope::has_work).
/// - The client half-closed first, and disconnected later.
#[derive(Clone)]
#[must_use = "a server does nothing until `bind` or `serve`"]
pub struct Server {
    handler: Handler,
    site: Site,
    limits: Limits,
    max_buffered: Option<usize>,
    total: Total,
    adopts_deadline: bool,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Acceptor>,
}

impl Server {
    /// A server that calls `handler` when a request has arrived with its whole body.
    #[track_caller]
    pub fn new<R: Outcome>(
        handler: impl FnMut(&mut Loop, Request<Vec<u8>>, Responder) -> R + 'static,
    ) -> Self {
        Self::with_defaults(Handler::Whole(Shared::new(handler)), 16 * 1024 * 1024)
    }

    /// A server that calls `handler` as soon as a request's head has arrived, with the body still
    /// to be read. If the client asked for `100 Continue`, the server sends that when the handler
    /// starts to read the body.
    ///
    /// If the body is cut off or stalls before the handler has responded, the server itself
    /// responds with 400 or 408.
    ///
    /// A handler may respond with a 2xx first, and read the body afterwards in work that it has
    /// started. If that work runs in [`Loop::detached`], pass the body to the new scope with
    /// [`Body::move_to`].
    #[track_caller]
    pub fn streaming<R: Outcome>(
        handler: impl FnMut(&mut Loop, Request<Body>, Responder) -> R + 'static,
    ) -> Self {
        Self::with_defaults(Handler::Streaming(Shared::new(handler)), u64::MAX)
    }

    #[track_caller]
    fn with_defaults(handler: Handler, max_body: u64) -> Self {
        Self {
            handler,
            site: Location::caller(),
            limits: Limits {
                max_head: DEFAULT_MAX_HEAD,
                max_body,
                head_timeout: Duration::from_secs(10),
                stall_timeout: Duration::from_secs(30),
                // Longer than the 60 s of common proxies, so that they are the ones to close.
                idle_timeout: Duration::from_secs(75),
                max_streams: if cfg!(feature = "http2") { 128 } else { 0 },
            },
            max_buffered: None,
            total: Total::default(),
            adopts_deadline: false,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Answers 413 to a longer body. The default is 16 MiB, and none for a streaming server.
    pub fn max_body(mut self, bytes: u64) -> Self {
        self.limits.max_body = bytes;
        self
    }

    /// Limits the bytes that the server and its clones buffer for all clients together. The total
    /// counts request heads, request bodies until they are answered and closed, and responses until
    /// the client has read them. It does not count upgraded connections, such as WebSockets.
    ///
    /// Over the limit, a new request gets 503. So does a request whose body needs more buffer
    /// space, and a `GET` whose response has a whole body of 64 KiB or more. A request that may
    /// already have had an effect, such as a `POST`, always gets its handler's response.
    ///
    /// The default is 256 MiB, or twice [`max_body`](Self::max_body) if that is set and is more.
    pub fn max_buffered(mut self, bytes: usize) -> Self {
        self.max_buffered = Some(bytes);
        self
    }

    /// Limits the request line and headers together; 64 KiB by default. A longer head gets 431, or
    /// 414 if the request line alone is too long.
    pub fn max_head(mut self, bytes: usize) -> Self {
        self.limits.max_head = bytes;
        self
    }

    /// Answers 408 if a head is not complete this long after its first byte; 10 s by default.
    pub fn head_timeout(mut self, limit: Duration) -> Self {
        self.limits.head_timeout = limit;
        self
    }

    /// Limits how long a request may make no progress; 30 s by default.
    ///
    /// - A client that stops sending its body gets 408.
    /// - A client that stops reading its response is reset.
    /// - A client that has half-closed its connection is reset if the server has nothing to send to
    ///   it for this long.
    pub fn stall_timeout(mut self, limit: Duration) -> Self {
        self.limits.stall_timeout = limit;
        self
    }

    /// Closes a connection that has had no request for this long; 75 s by default.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.limits.idle_timeout = limit;
        self
    }

    /// Reads the time in a request's [`DEADLINE_HEADER`](crate::http::DEADLINE_HEADER), and sets it
    /// as the deadline of the request's scope. Every call that the handler makes inherits that
    /// deadline, and the client gets 504 when it passes. Off by default.
    pub fn adopt_deadline(mut self, on: bool) -> Self {
        self.adopts_deadline = on;
        self
    }

    /// Limits the concurrent requests on one HTTP/2 connection; 128 by default. Zero disables
    /// HTTP/2. It needs the `http2` feature.
    #[cfg(feature = "http2")]
    pub fn max_streams(mut self, streams: u32) -> Self {
        self.limits.max_streams = streams;
        self
    }

    /// Speaks HTTPS. It needs the `tls` feature. With `http2`, it offers HTTP/2 to clients, unless
    /// `acceptor` has [protocols](crate::tls::Acceptor::with_alpn) of its own.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, acceptor: crate::tls::Acceptor) -> Self {
        self.tls = Some(acceptor);
        self
    }

    /// Listens on `address`, and serves each connection.
    ///
    /// # Errors
    /// If the address is malformed, taken or not allowed.
    #[track_caller]
    pub fn bind(self, lp: &mut Loop, address: impl ToAddress) -> Result<TcpListener, Error> {
        self.bind_with(lp, address, ListenOptions::new())
    }

    /// Like [`bind`](Self::bind), with options.
    ///
    /// # Errors
    /// Also if an option makes no sense or is not supported.
    #[track_caller]
    pub fn bind_with(
        self,
        lp: &mut Loop,
        address: impl ToAddress,
        options: ListenOptions,
    ) -> Result<TcpListener, Error> {
        let service = self.service(lp);
        TcpListener::bind_with(lp, address, options, move |lp, conn| {
            // How a connection ends is its client's affair.
            conn.on_close(lp, |_, _| {});
            self.welcome(lp, Rc::clone(&service), conn);
        })
    }

    /// Serves one connection from elsewhere, such as a Unix or an inherited listener. The stream
    /// moves to a new child of the current scope.
    #[track_caller]
    pub fn serve(&self, lp: &mut Loop, conn: Stream) {
        let scope = Scope::new(lp);
        conn.move_to(lp, scope);
        scope.enter(lp, |lp| {
            conn.add_close_hook(lp, move |lp, _| scope.finish(lp));
            self.welcome(lp, self.service(lp), conn);
        });
    }

    fn service(&self, lp: &Loop) -> Rc<Service> {
        let largest = Some(self.limits.max_body).filter(|&bytes| bytes != u64::MAX).unwrap_or(0);
        let two_bodies = usize::try_from(largest.saturating_mul(2)).unwrap_or(usize::MAX);
        Rc::new(Service {
            site: self.site,
            limits: self.limits.clone(),
            max_buffered: self.max_buffered.unwrap_or(two_bodies.max(DEFAULT_MAX_BUFFERED)),
            adopts_deadline: self.adopts_deadline,
            total: self.total.clone(),
            scratch: Vec::new().into(),
            date: DateCache::new(lp.now(), lp.system_time()).into(),
            #[cfg(feature = "tls")]
            tls: self.tls.clone().map(|acceptor| {
                if self.limits.max_streams == 0 || !acceptor.alpn().is_empty() {
                    return acceptor;
                }
                acceptor.with_alpn(["h2", "http/1.1", "http/1.0"]).expect("the names are short")
            }),
        })
    }

    /// The current scope is the connection's own.
    fn welcome(&self, lp: &mut Loop, service: Rc<Service>, conn: Stream) {
        let handler = self.handler.clone();
        #[cfg(feature = "tls")]
        if let Some(acceptor) = service.tls.clone() {
            lp.scope().on_shutdown(lp, move |lp| {
                let grace = crate::http::proto::server::FIRST_REQUEST_GRACE;
                conn.set_timeout(lp, crate::StreamTimeout::Handshake, grace);
            });
            return acceptor.accept(lp, conn, move |lp, secured| match secured {
                Ok(conn) => serve(lp, service, handler, conn),
                // Like a malformed request, a failed handshake is the client's affair.
                Err(_) => lp.scope().finish(lp),
            });
        }
        serve(lp, service, handler, conn);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("handler", &self.site).finish_non_exhaustive()
    }
}
