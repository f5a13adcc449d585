//! How a handler answers.

use std::fmt;
use std::net::SocketAddr;

use super::connection::{Connection, Record};
use super::exchange::OnUpgrade;
use super::reply::Head;
use crate::http::payload::Content;
use crate::http::{Body, BodyWriter, Payload, Response, StatusCode};
use crate::runtime::{DropToken, Id, Kind, Loop, Outcome, Role};
use crate::stream::Stream;

static UPGRADE: Kind = Kind::new("http upgrade", Role::Waiter);

/// Answers one request, at once or later. Dropping it answers 500.
///
/// The server writes `Content-Length`, `Transfer-Encoding`, `Connection` and `Date`, and leaves
/// the body out for `HEAD`, 204 and 304. If the client has gone, answering does nothing.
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
    exchange: DropToken,
}

impl Responder {
    pub(super) fn new(lp: &Loop, exchange: Id) -> Self {
        Self { exchange: DropToken::new(lp, exchange) }
    }

    /// Answers with `response`. A streamed [`Body`] moves to the request's scope and is sent at
    /// the client's pace; if it fails, the client sees a reset.
    pub fn send(self, lp: &mut Loop, response: Response<impl Payload>) {
        self.reply(lp, head_of(&response), response.body().content());
    }

    /// Answers with plain text.
    pub fn text(self, lp: &mut Loop, status: StatusCode, text: impl AsRef<str>) {
        self.reply(lp, Head::of_text(status), Content::Whole(text.as_ref().as_bytes()));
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
        let scope = self.exchange.id().and_then(|id| lp.owner_of(id));
        let (Some(connection), Some(scope)) = (self.take(lp), scope) else { return };
        let Some(lp) = &mut lp.enter_scope(scope) else { return };
        let callback =
            OnUpgrade::new(lp, &UPGRADE, |lp, (stream, early)| callback(lp, stream, early));
        connection.upgrade(lp, head_of(&response), callback);
    }

    /// Whether an answer would still be sent.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        self.stream(lp).is_some()
    }

    /// The client's address, if it is still there and came over TCP.
    pub fn peer_addr(&self, lp: &Loop) -> Option<SocketAddr> {
        self.stream(lp)?.peer_addr(lp)
    }

    fn stream(&self, lp: &Loop) -> Option<Stream> {
        let connection = lp.object::<Connection>(self.exchange.id()?)?;
        lp.object::<Record>(connection.id).map(|record| record.stream)
    }

    fn take(&mut self, lp: &Loop) -> Option<Connection> {
        let exchange = self.exchange.id()?;
        self.exchange.disarm();
        lp.object(exchange).copied()
    }

    fn reply(mut self, lp: &mut Loop, head: Head<'_>, content: Content<'_>) {
        match (self.take(lp), content) {
            (Some(connection), _) => connection.reply(lp, head, content),
            (None, Content::Streamed(body)) => body.discard(lp),
            (None, Content::Whole(_)) => {}
        }
    }
}

fn head_of<B>(response: &Response<B>) -> Head<'_> {
    Head { status: response.status(), headers: Some(response.headers()), content_type: None }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}
