//! The server's settings, and how it takes connections.

mod connection;
mod exchange;
mod reply;
mod responder;

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

pub use responder::Responder;

use super::{Body, DEFAULT_MAX_HEAD, Request};
use crate::error::Error;
use crate::failure::Site;
use crate::net::{ListenOptions, TcpListener, ToAddress};
use crate::runtime::{CallResult, Loop, Outcome, Scope};
use crate::stream::Stream;
use connection::Connection;

type Shared<B> = Rc<RefCell<dyn FnMut(&mut Loop, Request<B>, Responder) -> CallResult>>;

#[derive(Clone)]
enum Handler {
    Whole(Shared<Vec<u8>>),
    Streaming(Shared<Body>),
}

/// A handler and its limits, ready to [`bind`](Self::bind).
///
/// Each request runs in a [`Scope`] of its own, which finishes when its reply is fully queued. If the
/// scope fails or the [`Responder`] is dropped, the client gets a 500, or a reset if the reply has
/// begun. On a [drain](Scope::drain), idle connections close and busy ones finish.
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
#[derive(Clone)]
#[must_use = "a server does nothing until `bind` or `serve`"]
pub struct Server {
    handler: Handler,
    site: Site,
    max_head: usize,
    max_body: u64,
    head_timeout: Duration,
    stall_timeout: Duration,
    idle_timeout: Duration,
    adopts_deadline: bool,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Acceptor>,
}

fn share<B, R: Outcome>(
    mut handler: impl FnMut(&mut Loop, Request<B>, Responder) -> R + 'static,
) -> Shared<B> {
    Rc::new(RefCell::new(move |lp: &mut Loop, request, responder| {
        handler(lp, request, responder).into_result()
    }))
}

impl Server {
    /// A server that calls `handler` when a request has arrived with its whole body.
    #[track_caller]
    pub fn new<R: Outcome>(
        handler: impl FnMut(&mut Loop, Request<Vec<u8>>, Responder) -> R + 'static,
    ) -> Self {
        Self::with_defaults(Handler::Whole(share(handler)), 16 * 1024 * 1024)
    }

    /// A server that calls `handler` as soon as a request's head has arrived. A client that asked
    /// for `100 Continue` gets it when reading the body starts.
    #[track_caller]
    pub fn streaming<R: Outcome>(
        handler: impl FnMut(&mut Loop, Request<Body>, Responder) -> R + 'static,
    ) -> Self {
        Self::with_defaults(Handler::Streaming(share(handler)), u64::MAX)
    }

    #[track_caller]
    fn with_defaults(handler: Handler, max_body: u64) -> Self {
        Self {
            handler,
            site: Location::caller(),
            max_head: DEFAULT_MAX_HEAD,
            max_body,
            head_timeout: Duration::from_secs(10),
            stall_timeout: Duration::from_secs(30),
            // Longer than the 60 s of common proxies, so that they are the ones to close.
            idle_timeout: Duration::from_secs(75),
            adopts_deadline: false,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Answers 413 to a longer body. The default is 16 MiB, and none for a streaming server.
    pub fn max_body(mut self, bytes: u64) -> Self {
        self.max_body = bytes;
        self
    }

    /// Answers 431 if the request line and headers are longer; 64 KiB by default.
    pub fn max_head(mut self, bytes: usize) -> Self {
        self.max_head = bytes;
        self
    }

    /// Answers 408 if a head is not complete this long after its first byte; 10 s by default.
    pub fn head_timeout(mut self, limit: Duration) -> Self {
        self.head_timeout = limit;
        self
    }

    /// Gives up on a client that for this long sends no more of its body (408), takes no more of
    /// its reply, or gets nothing after it has half-closed; 30 s by default.
    pub fn stall_timeout(mut self, limit: Duration) -> Self {
        self.stall_timeout = limit;
        self
    }

    /// Closes a connection that has had no request for this long; 75 s by default.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.idle_timeout = limit;
        self
    }

    /// Makes the time in a request's [`DEADLINE_HEADER`](super::DEADLINE_HEADER) the deadline of
    /// its scope, and answers 504 when it passes. Off by default.
    pub fn adopt_deadline(mut self, on: bool) -> Self {
        self.adopts_deadline = on;
        self
    }

    /// Speaks HTTPS. It needs the `tls` feature.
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
        let server = Rc::new(self);
        TcpListener::bind_with(lp, address, options, move |lp, conn| {
            Rc::clone(&server).welcome(lp, conn);
        })
    }

    /// Serves one connection from elsewhere, such as a Unix or an inherited listener. The stream
    /// moves to a new child of the current scope.
    #[track_caller]
    pub fn serve(&self, lp: &mut Loop, conn: Stream) {
        let scope = Scope::new(lp);
        conn.move_to(lp, scope);
        scope.enter(lp, |lp| Rc::new(self.clone()).welcome(lp, conn));
    }

    /// The current scope is the connection's own.
    fn welcome(self: Rc<Self>, lp: &mut Loop, conn: Stream) {
        #[cfg(feature = "tls")]
        if let Some(acceptor) = self.tls.clone() {
            lp.scope().on_shutdown(lp, move |lp| {
                let grace = connection::FIRST_REQUEST_GRACE;
                conn.set_timeout(lp, crate::stream::StreamTimeout::Handshake, grace);
            });
            acceptor.accept(lp, conn, move |lp, secured| match secured {
                Ok(conn) => Connection::start(lp, self, conn),
                // Like a malformed request, a failed handshake is the client's affair.
                Err(_) => lp.scope().finish(lp),
            });
            return;
        }
        Connection::start(lp, self, conn);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("handler", &self.site).finish_non_exhaustive()
    }
}
