//! The handle that sends events to one client.

use std::panic::Location;
use std::time::Duration;

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};

use super::event::Event;
use crate::extend::{Closing, Custom, HandleKind};
use crate::http::{Body, BodyWriter, Responder};
use crate::{Callback, Error, Instant, Loop, Outcome, handle_verbs};

/// Shorter than the idle limit of common proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A client ignores it.
const COMMENT: &str = ":\n\n";

static EVENT_STREAM: HandleKind<Feed> = HandleKind::<Feed>::new("event stream")
    .on_alarm(|lp, it| EventStream(it).keep_alive(lp))
    .on_shutdown(|lp, it| it.close(lp))
    .on_close(|lp, it, closing| EventStream(it).begin_close(lp, closing));

type OnClose = Box<dyn FnOnce(&mut Loop, EventStream)>;

struct Feed {
    writer: BodyWriter,
    last_event_id: Option<String>,
    interval: Duration,
    last_sent: Instant,
    /// It registers the user's callback, which can be done only when the closing has begun.
    on_close: Option<OnClose>,
}

/// A reply that stays open and sends events to one client. It needs the `sse` feature.
///
/// It belongs to the request's scope, so it closes when the client leaves, and the intervals that the
/// handler set stop with it. A [drain](crate::Scope::drain) closes it too, and a browser then
/// reconnects. After 15 s without an event it sends a comment, so that proxies keep the connection.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Event, EventStream, Server};
///
/// let lp = &mut Loop::new()?;
/// let server = Server::new(|lp, request, responder| {
///     let events = EventStream::start(lp, &request, responder);
///     events.send(lp, Event::new("hello").id(1));
///     events.close(lp);
/// });
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
/// Client::new(lp).get(lp, format!("http://{address}/"), |lp, response| {
///     assert!(response.unwrap().body().ends_with(b"id: 1\ndata: hello\n\n"));
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventStream(Custom<Feed>);

handle_verbs!(EventStream, 0);

impl EventStream {
    /// Answers `request` with an event stream.
    #[track_caller]
    pub fn start<B>(lp: &mut Loop, request: &Request<B>, responder: Responder) -> Self {
        let (events, response) = Self::channel(lp, request);
        match responder.is_waiting(lp) {
            true => events.move_to(lp, responder.scope()),
            false => events.close(lp),
        }
        responder.send(lp, response);
        events
    }

    /// Makes an event stream in the current scope, and the response that carries it. This is for an
    /// async handler, which returns that response.
    #[track_caller]
    pub fn channel<B>(lp: &mut Loop, request: &Request<B>) -> (Self, Response<Body>) {
        let (writer, body) = Body::channel(lp);
        // Some clients do not count the stream as open until it has sent something.
        writer.write(lp, COMMENT);
        let last = request.headers().get("last-event-id");
        let last_event_id = last.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
        let feed = Feed {
            writer,
            last_event_id,
            interval: KEEP_ALIVE,
            last_sent: lp.now(),
            on_close: None,
        };
        let this = Self(EVENT_STREAM.open_at(lp, Location::caller(), feed));
        this.0.set_active(lp, true);
        this.keep_alive(lp);
        let mut response = Response::new(body);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        // Or nginx would hold the events back.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        (this, response)
    }

    /// The [id](Event::id) of the last event that a client which is reconnecting saw.
    pub fn last_event_id(self, lp: &Loop) -> Option<&str> {
        self.0.get(lp)?.last_event_id.as_deref()
    }

    /// Queues an event. A client that takes none for the server's
    /// [`stall_timeout`](crate::http::Server::stall_timeout), or falls 64 MiB behind, is cut off. Once the
    /// stream has closed, this does nothing.
    pub fn send(self, lp: &mut Loop, event: impl Into<Event>) {
        self.write(lp, &event.into().to_string());
    }

    /// Like [`send`](Self::send), and calls `callback` when there is room for more, or with
    /// [`Closed`](crate::ErrorKind::Closed) if the stream takes no more.
    #[track_caller]
    pub fn send_then<R: Outcome>(
        self,
        lp: &mut Loop,
        event: impl Into<Event>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        self.send(lp, event);
        match self.writer(lp) {
            Some(writer) => writer.write_then(lp, [], callback),
            None => {
                let error = Error::new(crate::ErrorKind::Closed, "send", "event stream");
                Callback::new(lp, callback).call(lp, Err(error));
            }
        }
    }

    /// Whether 64 KiB are waiting for the client, or the stream has closed.
    pub fn is_full(self, lp: &Loop) -> bool {
        self.writer(lp).is_none_or(|writer| writer.is_full(lp))
    }

    /// Calls `callback` each time that there is room again after the stream was [full](Self::is_full).
    #[track_caller]
    pub fn on_drain<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop) -> R + 'static,
    ) {
        if let Some(writer) = self.writer(lp) {
            writer.on_drain(lp, move |lp, _| callback(lp));
        }
    }

    /// Calls `callback` in the close phase after the stream has closed, for whatever reason. This is
    /// where a list of subscribers forgets it.
    #[track_caller]
    pub fn on_close<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        match self.0.get_mut(lp) {
            Some(feed) => feed.on_close = Some(Box::new(|lp, this| this.close_then(lp, callback))),
            None => self.close_then(lp, callback),
        }
    }

    /// Sets how long it may be silent before it sends a comment; `None` sends none.
    pub fn set_keep_alive(self, lp: &mut Loop, interval: impl Into<Option<Duration>>) {
        if let Some(feed) = self.0.get_mut(lp) {
            feed.interval = interval.into().unwrap_or(Duration::MAX).max(Duration::from_millis(1));
        }
        self.keep_alive(lp);
    }

    fn writer(self, lp: &Loop) -> Option<BodyWriter> {
        Some(self.0.get(lp)?.writer.clone())
    }

    fn write(self, lp: &mut Loop, text: &str) {
        let now = lp.now();
        let Some(feed) = self.0.get_mut(lp) else { return };
        feed.last_sent = now;
        let writer = feed.writer.clone();
        writer.write(lp, text);
        // One that was moved out of its request's scope learns here that the client has left.
        if writer.is_closed(lp) {
            self.close(lp);
        }
    }

    fn keep_alive(self, lp: &mut Loop) {
        let due = |lp: &Loop| self.0.get(lp).map(|feed| feed.last_sent + feed.interval);
        if due(lp).is_some_and(|due| due <= lp.now()) {
            self.write(lp, COMMENT);
        }
        self.0.set_alarm(lp, due(lp));
    }

    fn begin_close(self, lp: &mut Loop, closing: Closing) {
        let Some(feed) = self.0.get_mut(lp) else { return };
        let (writer, on_close) = (feed.writer.clone(), feed.on_close.take());
        on_close.into_iter().for_each(|register| register(lp, self));
        match closing {
            Closing::Graceful => writer.finish(lp),
            Closing::Aborted => writer.abort(lp),
        }
    }
}
