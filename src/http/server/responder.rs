//! How a handler answers.

use std::fmt;
use std::net::SocketAddr;
use std::panic::Location;
use std::rc::Rc;

use http::{HeaderMap, Response, StatusCode};

use super::budget::Charges;
use super::connection::{Connection, Handle};
use crate::extend::DropToken;
use crate::http::body::{Body, BodyWriter};
use crate::http::payload::{Content, Payload, Trailers};
use crate::http::proto::reply::Head;
use crate::{Loop, Outcome, Scope, Stream};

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
    /// The handler may hold the request for as long as it holds this.
    _request_bytes: Charges,
}

impl Responder {
    #[inline]
    pub(super) fn new(
        connection: Handle,
        request: Scope,
        token: DropToken,
        charge: Charges,
    ) -> Self {
        Self { to: Interim { connection, request }, token, _request_bytes: charge }
    }

    /// Answers with `response`. A streamed [`Body`] moves to the request's scope and is sent at
    /// the client's pace; if it fails, the client sees a reset.
    pub fn send(self, lp: &mut Loop, response: Response<impl Payload>) {
        let trailers = Trailers::of(response.extensions());
        self.reply(lp, Head::of(&response), response.body().content(), trailers);
    }

    /// Answers with plain text.
    pub fn text(self, lp: &mut Loop, status: StatusCode, text: impl AsRef<str>) {
        self.reply(lp, Head::of_text(status), Content::Whole(text.as_ref().as_bytes()), None);
    }

    /// Sends the head now, and returns a writer for the body. The body is chunked, unless
    /// `response` has a `Content-Length`, to which it is then held.
    #[track_caller]
    pub fn start(self, lp: &mut Loop, response: Response<()>) -> BodyWriter {
        let (writer, body) = Body::channel(lp);
        self.send(lp, response.map(|()| body));
        writer
    }

    /// Leaves HTTP, with a 101, or a 2xx to `CONNECT`. `callback` gets the connection, and any
    /// bytes of the new protocol that came early. It must start reading, or pause the stream.
    ///
    /// The stream belongs to the request's scope, which now lasts as long as it does.
    #[track_caller]
    pub fn upgrade<R: Outcome>(
        mut self,
        lp: &mut Loop,
        response: Response<()>,
        callback: impl FnOnce(&mut Loop, Stream, Vec<u8>) -> R + 'static,
    ) {
        self.token.disarm();
        if let Some(connection) = self.to.connection(lp).cloned() {
            let call =
                Box::new(|lp: &mut Loop, stream, early| callback(lp, stream, early).into_result());
            connection.upgrade(lp, Head::of(&response), Location::caller(), call);
        }
    }

    /// What sends interim responses, such as 103 Early Hints, ahead of this answer.
    pub fn interim(&self) -> Interim {
        self.to
    }

    /// Whether an answer would still be sent.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        self.to.connection(lp).is_some()
    }

    /// The client's address, if it is still there and came over TCP.
    pub fn peer_addr(&self, lp: &Loop) -> Option<SocketAddr> {
        self.to.connection(lp)?.stream.peer_addr(lp)
    }

    fn reply(mut self, lp: &mut Loop, head: Head, content: Content, trailers: Option<&HeaderMap>) {
        self.token.disarm();
        let connection = self.to.connection(lp).cloned();
        drop(self);
        match (connection, content) {
            (Some(connection), _) => connection.reply(lp, head, content, trailers),
            (None, Content::Streamed(body)) if body.is_available(lp) => body.close(lp),
            (None, _) => {}
        }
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
    connection: Handle,
    request: Scope,
}

impl Interim {
    /// Sends `response`, unless the client speaks HTTP/1.0 or has 64 KiB of earlier output to take.
    /// A 100 is sent only to a client that waits for one. A 101, or a status that is not 1xx, is
    /// reported and not sent.
    pub fn send(self, lp: &mut Loop, response: &Response<()>) {
        let (Some(connection), status) = (self.connection(lp).cloned(), response.status()) else {
            return;
        };
        if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
            connection.report(lp, "an interim response is a 1xx other than 101");
        } else if !connection.stream.is_full(lp) {
            connection.emit(lp, |machine, out| machine.write_interim(Head::of(response), out));
            connection.settle(lp);
        }
    }

    #[inline]
    fn connection(self, lp: &Loop) -> Option<&Rc<Connection>> {
        self.connection.get(lp).filter(|connection| connection.awaits(self.request))
    }
}
