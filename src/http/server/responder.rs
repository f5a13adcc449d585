//! How a handler answers.

use std::net::SocketAddr;
use std::panic::Location;
use std::rc::Rc;
use std::{fmt, mem};

use http::{HeaderMap, Response, StatusCode};

use super::budget::Charges;
use super::connection::{self, Connection};
use super::exchange::{Carrier, Hook, OnUpgrade, Upgrade};
use crate::extend::DropToken;
use crate::http::Site;
use crate::http::body::{Body, BodyWriter};
use crate::http::payload::{AnyBody, Content, Payload, Trailers};
use crate::http::proto::reply::Head;
use crate::http::proto::server::Leftover;
use crate::{Failure, Loop, Outcome, Scope, Stream};

type Interceptor = Box<dyn FnOnce(&mut Loop, Response<AnyBody>, Responder) -> Result<(), Failure>>;

/// What a response passes on its way out.
enum Stop {
    Hook(Hook),
    Interceptor(Site, Interceptor),
}

/// A stack that takes one word, since most responders have none and all are moved often.
#[derive(Default)]
struct Stops(Option<Box<(Stop, Stops)>>);

impl Stops {
    fn push(&mut self, stop: Stop) {
        self.0 = Some(Box::new((stop, mem::take(self))));
    }

    fn pop(&mut self) -> Option<Stop> {
        let (stop, rest) = *self.0.take()?;
        *self = rest;
        Some(stop)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

/// Where a request's carrier is found.
#[derive(Clone, Copy, Debug)]
pub(super) enum Via {
    Http1(connection::Handle),
    #[cfg(feature = "http2")]
    Http2(super::http2::Place),
}

/// Answers one request, at once or later. Dropping it answers 500.
///
/// The server writes `Content-Length`, `Transfer-Encoding`, `Connection` and `Date`, and leaves
/// the body out for `HEAD`, 204, 205, 304 and a 2xx to `CONNECT`. If the client has gone,
/// answering does nothing.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Response, Server, StatusCode};
/// use std::time::Duration;
///
/// let lp = &mut Loop::new()?;
/// let listener = Server::new(|lp, _request, responder| {
///     let response = Response::builder().status(StatusCode::CREATED).body("later")?;
///     lp.set_timeout(Duration::from_millis(10), move |lp| responder.send(lp, response));
///     Ok(())
/// })
/// .bind(lp, "127.0.0.1:0")?;
///
/// let url = format!("http://{}/", listener.local_addr(lp).unwrap());
/// Client::new(lp).get(lp, url, |lp, response| {
///     assert_eq!(response.unwrap().status(), StatusCode::CREATED);
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[must_use = "a responder that is dropped answers 500"]
pub struct Responder {
    to: Interim,
    token: DropToken,
    stops: Stops,
    /// The handler may hold the request for as long as it holds this.
    _request_bytes: Charges,
}

impl Responder {
    #[inline]
    pub(super) fn new(via: Via, request: Scope, token: DropToken, charge: Charges) -> Self {
        Self {
            to: Interim { via, request },
            token,
            stops: Stops::default(),
            _request_bytes: charge,
        }
    }

    /// Answers with `response`. A streamed [`Body`] moves to the request's scope and is sent at
    /// the client's pace; if it fails, the client sees a reset.
    pub fn send(self, lp: &mut Loop, mut response: Response<impl Payload>) {
        let large = response.body_mut().take_large();
        let shared = large.as_ref().map(Content::Shared);
        if self.stops.is_empty() {
            let content = shared.unwrap_or_else(|| response.body().content());
            return self.reply(
                lp,
                Head::of(&response),
                content,
                Trailers::of(response.extensions()),
            );
        }
        let (head, payload) = response.into_parts();
        self.pass_stops(lp, Response::from_parts(head, ()), shared.unwrap_or(payload.content()));
    }

    /// Answers with plain text.
    pub fn text(self, lp: &mut Loop, status: StatusCode, text: impl AsRef<str>) {
        let (head, content) = (Head::of_text(status), Content::Whole(text.as_ref().as_bytes()));
        match self.stops.is_empty() {
            true => self.reply(lp, head, content, None),
            false => self.pass_stops(lp, head.to_response(), content),
        }
    }

    /// Sends the head now, and returns a writer for the body. The body is chunked, unless
    /// `response` has a `Content-Length`. In that case the body fails if its length turns out to be
    /// different.
    #[track_caller]
    pub fn start(self, lp: &mut Loop, response: Response<()>) -> BodyWriter {
        let (writer, body) = Body::channel(lp);
        self.send(lp, response.map(|()| body));
        writer
    }

    /// Switches the connection to another protocol, by sending a 101 or a 2xx to `CONNECT`.
    /// `callback` gets the connection, and any bytes of the new protocol that have already arrived.
    /// The callback must start reading or pause the stream.
    ///
    /// The stream belongs to the request's scope, which now stays open until the stream closes.
    /// Close the stream from that scope's [`on_shutdown`](Scope::on_shutdown) hook. Otherwise a
    /// graceful shutdown waits for the stream until the grace period is over.
    #[track_caller]
    pub fn upgrade<R: Outcome>(
        self,
        lp: &mut Loop,
        response: Response<()>,
        callback: impl FnOnce(&mut Loop, Stream, Vec<u8>) -> R + 'static,
    ) {
        let call = |lp: &mut Loop, stream, early| callback(lp, stream, early).into_result();
        self.leave_http(lp, response, Leftover::Taken, Box::new(call));
    }

    /// Like [`upgrade`](Self::upgrade), but the bytes that came early stay in the stream, for the
    /// decoder or the pipe that `callback` sets.
    #[track_caller]
    pub fn switch_protocols<R: Outcome>(
        self,
        lp: &mut Loop,
        response: Response<()>,
        callback: impl FnOnce(&mut Loop, Stream) -> R + 'static,
    ) {
        let call = |lp: &mut Loop, stream, _| callback(lp, stream).into_result();
        self.leave_http(lp, response, Leftover::Unread, Box::new(call));
    }

    /// Calls `hook` with the response's head just before it is sent. The hook may change the head.
    /// The hook that was added last runs first.
    ///
    /// Hooks also run for an upgrade, and for the response that the server sends when a handler
    /// fails or times out. They do not run for a request that the server rejects before it calls
    /// the handler, such as a whole body over [`max_body`](crate::http::Server::max_body). If the
    /// client has disconnected, hooks run only if the handler still responds.
    #[track_caller]
    pub fn on_response<R: Outcome>(
        &mut self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, &mut Response<()>) -> R + 'static,
    ) {
        let hook = Hook::new(Location::caller(), Box::new(|lp, it| hook(lp, it).into_result()));
        self.to.carrier(lp).into_iter().for_each(|carrier| carrier.add_hook(hook.clone()));
        self.stops.push(Stop::Hook(hook));
    }

    /// Passes the response, with its body, to `callback` instead of sending it. The callback also
    /// gets this responder back, and uses it to send a response, at once or later.
    ///
    /// The callback runs in the request's scope, in order with the [hooks](Self::on_response). It
    /// is not called for an upgrade, for a response that the server generates itself, or after the
    /// client has disconnected.
    #[track_caller]
    pub fn intercept<R: Outcome>(
        &mut self,
        callback: impl FnOnce(&mut Loop, Response<AnyBody>, Responder) -> R + 'static,
    ) {
        let call = |lp: &mut Loop, response, this| callback(lp, response, this).into_result();
        self.stops.push(Stop::Interceptor(Location::caller(), Box::new(call)));
    }

    /// The request's scope.
    pub fn scope(&self) -> Scope {
        self.to.request
    }

    /// Returns a sender for interim (1xx) responses, such as 103 Early Hints, which precede the
    /// final response.
    pub fn interim(&self) -> Interim {
        self.to
    }

    /// Whether an answer would still be sent.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        self.to.carrier(lp).is_some()
    }

    /// The client's address, if it is still there and came over TCP.
    pub fn peer_addr(&self, lp: &Loop) -> Option<SocketAddr> {
        self.to.carrier(lp)?.stream().peer_addr(lp)
    }

    /// Takes a response past the hooks, and on to the next interceptor or to the client.
    fn pass_stops(mut self, lp: &mut Loop, mut head: Response<()>, content: Content) {
        let request = self.scope();
        while let Some(stop) = self.stops.pop() {
            let (site, call) = match stop {
                Stop::Hook(hook) if hook.run(lp, request, &mut head) => continue,
                // The request has failed, and the server answers for it.
                Stop::Hook(_) => return discard(lp, content),
                Stop::Interceptor(..) if !self.is_waiting(lp) => continue,
                Stop::Interceptor(site, call) => (site, call),
            };
            let body = match content {
                Content::Whole(bytes) => AnyBody::Whole(bytes.to_vec()),
                Content::Shared(bytes) => AnyBody::Whole(bytes.to_vec()),
                Content::Streamed(body) if !body.is_available(lp) => break,
                Content::Streamed(body) => {
                    body.move_to(lp, request);
                    AnyBody::Streamed(body)
                }
            };
            request.run_at(lp, site, |lp| call(lp, head.map(|()| body), self));
            return;
        }
        self.reply(lp, Head::of(&head), content, Trailers::of(head.extensions()));
    }

    #[inline]
    fn reply(self, lp: &mut Loop, head: Head, content: Content, trailers: Option<&HeaderMap>) {
        let Self { to, mut token, _request_bytes: charges, .. } = self;
        token.disarm();
        drop(charges);
        to.reply(lp, head, content, trailers);
    }

    #[track_caller]
    fn leave_http(
        mut self,
        lp: &mut Loop,
        mut head: Response<()>,
        leftover: Leftover,
        callback: OnUpgrade,
    ) {
        let request = self.scope();
        while let Some(stop) = self.stops.pop() {
            if matches!(stop, Stop::Hook(hook) if !hook.run(lp, request, &mut head)) {
                return;
            }
        }
        self.token.disarm();
        if let Some(carrier) = self.to.carrier(lp) {
            let upgrade = Upgrade { site: Location::caller(), leftover, callback };
            carrier.upgrade(lp, Head::of(&head), upgrade);
        }
    }
}

fn discard(lp: &mut Loop, content: Content) {
    if let Content::Streamed(body) = content
        && body.is_available(lp)
    {
        body.close(lp);
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}

/// Sends 1xx responses to one request, until that is answered. It comes from
/// [`Responder::interim`], and can be kept while the responder is elsewhere.
///
/// ```
/// use phaseloop::http::{Response, Server, StatusCode};
///
/// let server = Server::new(|lp, _, responder| {
///     let hints = Response::builder().status(103).header("link", "</site.css>; rel=preload");
///     responder.interim().send(lp, &hints.body(())?);
///     responder.text(lp, StatusCode::OK, "the page");
///     Ok(())
/// });
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Interim {
    via: Via,
    request: Scope,
}

impl Interim {
    /// Sends `response`, unless the client uses HTTP/1.0 or 64 KiB of earlier output is still
    /// queued for it. A 100 is sent only to a client that is waiting for one. A 101, or a status
    /// that is not 1xx, is reported as an error and is not sent.
    pub fn send(self, lp: &mut Loop, response: &Response<()>) {
        let (Some(carrier), status) = (self.carrier(lp), response.status()) else { return };
        if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
            carrier.report(lp, "an interim response is a 1xx other than 101");
        } else {
            carrier.write_interim(lp, Head::of(response));
        }
    }

    fn reply(self, lp: &mut Loop, head: Head, content: Content, trailers: Option<&HeaderMap>) {
        // The commonest case is worth its static calls.
        if let Some(connection) = self.connection(lp) {
            Rc::clone(connection).reply(lp, head, content, trailers);
        } else if let Some(carrier) = self.carrier(lp) {
            carrier.reply(lp, head, content, trailers);
        } else {
            discard(lp, content);
        }
    }

    #[inline]
    fn connection(self, lp: &Loop) -> Option<&Rc<Connection>> {
        match self.via {
            Via::Http1(it) => it.get(lp).filter(|it| it.awaits(self.request)),
            #[cfg(feature = "http2")]
            Via::Http2(_) => None,
        }
    }

    #[inline(never)]
    fn carrier(self, lp: &Loop) -> Option<Rc<dyn Carrier>> {
        match self.via {
            Via::Http1(_) => Some(Rc::clone(self.connection(lp)?) as _),
            #[cfg(feature = "http2")]
            Via::Http2(place) => place.carrier(lp, self.request),
        }
    }
}
