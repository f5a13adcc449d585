//! A request that has reached its handler, and the rules for its answer in any version of HTTP.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};

use super::service::Service;
use super::status::answer_to;
use crate::http::body::{Body, REQUEST_BODY};
use crate::http::error::StatusError;
use crate::http::payload::Content;
use crate::http::proto::reply::{Head, Size};
use crate::http::proto::server::{Leftover, TOO_LARGE, TOO_SLOW};
use crate::http::proto::wire::Flaw;
use crate::http::{HIGH_WATER, Site};
use crate::{Error, ErrorKind, Exit, Failure, Loop, Scope, Stream};

pub(super) type OnUpgrade = Box<dyn FnOnce(&mut Loop, Stream, Vec<u8>) -> Result<(), Failure>>;
type OnResponse = Box<dyn FnOnce(&mut Loop, &mut Response<()>) -> Result<(), Failure>>;

/// It sees the first answer. So the responder holds it for the handler's, and the exchange for the server's.
#[derive(Clone)]
pub(super) struct Hook(Site, Rc<Cell<Option<OnResponse>>>);

impl Hook {
    pub(super) fn new(site: Site, call: OnResponse) -> Self {
        Self(site, Rc::new(Some(call).into()))
    }

    /// Tells whether all went well.
    pub(super) fn run(&self, lp: &mut Loop, scope: Scope, head: &mut Response<()>) -> bool {
        self.1.take().is_none_or(|call| scope.run_at(lp, self.0, |lp| call(lp, head)))
    }
}

pub(super) struct Upgrade {
    pub(super) site: Site,
    pub(super) leftover: Leftover,
    pub(super) callback: OnUpgrade,
}

pub(super) struct Exchange {
    pub(super) scope: Scope,
    notes: Option<Box<Notes>>,
}

/// What only some requests have.
#[derive(Default)]
struct Notes {
    /// The answer, if a failure leaves the request without one.
    blame: Option<StatusError>,
    hooks: Vec<Hook>,
}

impl Exchange {
    #[inline]
    pub(super) fn new(scope: Scope) -> Self {
        Self { scope, notes: None }
    }
}

/// What takes one request's answer to its client: an HTTP/1 connection, or an HTTP/2 stream.
pub(super) trait Carrier {
    fn service(&self) -> &Service;
    fn stream(&self) -> Stream;
    /// It is there until the request is over.
    fn exchange(&self) -> &RefCell<Option<Exchange>>;
    fn owes_reply(&self) -> bool;
    /// Whether the request changes nothing, so that its client can ask again.
    fn is_safe(&self) -> bool;
    fn write_whole(&self, lp: &mut Loop, head: Head, bytes: &[u8], trailers: Option<&HeaderMap>);
    fn write_shared(&self, lp: &mut Loop, head: Head, bytes: &Bytes, trailers: Option<&HeaderMap>) {
        self.write_whole(lp, head, bytes, trailers);
    }
    /// It ends the reply itself, when `body` has been sent.
    fn write_streamed(self: Rc<Self>, lp: &mut Loop, head: Head, size: Size, body: Body);
    fn write_interim(&self, lp: &mut Loop, head: Head);
    /// The reply is fully queued.
    fn end_reply(&self, lp: &mut Loop);
    /// Refuses the request, because the server holds too many bytes.
    fn shed(&self, lp: &mut Loop);
    fn upgrade(&self, lp: &mut Loop, head: Head, upgrade: Upgrade);

    #[inline]
    fn request(&self) -> Option<Scope> {
        self.exchange().borrow().as_ref().map(|exchange| exchange.scope)
    }

    /// Whether `request` is the one that waits for its answer.
    #[inline]
    fn awaits(&self, request: Scope) -> bool {
        self.request() == Some(request) && self.owes_reply()
    }

    /// Whether anything reads the request's body, or could come to.
    fn may_read(&self, lp: &Loop, body: Body) -> bool {
        let request = self.request();
        body.has_reader(lp)
            || body.scope(lp) != request
            || request.is_some_and(|it| it.has_work(lp))
    }

    #[inline]
    fn reply(
        self: Rc<Self>,
        lp: &mut Loop,
        head: Head,
        content: Content,
        trailers: Option<&HeaderMap>,
    ) {
        // The reply to a request that has had an effect must not be lost, so that is always sent.
        let must_shed = |bytes: &[u8]| {
            bytes.len() >= HIGH_WATER && self.service().is_short_of(0) && self.is_safe()
        };
        match content {
            _ if head.status.is_informational() => {
                self.blunder(lp, "a 1xx status is not a final answer");
            }
            Content::Whole(bytes) if must_shed(bytes) => self.shed(lp),
            Content::Shared(bytes) if must_shed(bytes) => self.shed(lp),
            Content::Shared(bytes) => {
                self.write_shared(lp, head, bytes, trailers);
                self.end_reply(lp);
            }
            Content::Whole(bytes) => {
                self.write_whole(lp, head, bytes, trailers);
                self.end_reply(lp);
            }
            Content::Streamed(body) if body.is_available(lp) => {
                body.set_trailers(lp, trailers.cloned().map(Box::new));
                let size =
                    trailers.map_or(Size::Streamed(body.remaining(lp)), |_| Size::WithTrailers);
                self.write_streamed(lp, head, size, body);
            }
            Content::Streamed(_) => self.blunder(lp, "the body is closed, or already sent"),
        }
    }

    fn add_hook(&self, hook: Hook) {
        notes_of(self.exchange(), |notes| notes.hooks.push(hook));
    }

    /// The failure may be about to cost the request its responder. Tells whether the answer says all
    /// that there is to say of it.
    fn note_failure(&self, request: Scope, failure: &Failure) -> bool {
        let (answer, is_chosen) = answer_to(failure);
        let is_clients_fault = is_chosen && answer.status().is_client_error();
        self.awaits(request)
            && notes_of(self.exchange(), |notes| notes.blame = Some(answer)).is_some()
            && is_clients_fault
    }

    /// The request's scope has stopped, or its responder was dropped, before the reply.
    fn answer_for_handler(&self, lp: &mut Loop) {
        let blame = notes_of(self.exchange(), |notes| notes.blame.take()).flatten();
        match (blame, self.request().and_then(|request| request.stop_reason(lp))) {
            (_, Some(Exit::TimedOut)) => self.give_up(lp, &StatusCode::GATEWAY_TIMEOUT.into()),
            (Some(answer), _) => self.give_up(lp, &answer),
            (None, Some(_)) => self.give_up(lp, &StatusCode::INTERNAL_SERVER_ERROR.into()),
            (None, None) => self.blunder(lp, "the responder was dropped without an answer"),
        }
    }

    /// Tells the error hook of the handler's mistake, and the client only that there was one.
    #[cold]
    fn blunder(&self, lp: &mut Loop, mistake: &str) {
        self.report(lp, mistake);
        self.give_up(lp, &StatusCode::INTERNAL_SERVER_ERROR.into());
    }

    fn report(&self, lp: &mut Loop, mistake: &str) {
        let error = Error::new(ErrorKind::InvalidInput, "answer", "HTTP request");
        lp.report(Failure::at(self.service().site, error.detail(mistake)));
    }

    fn give_up(&self, lp: &mut Loop, answer: &StatusError) {
        if self.write_error(lp, answer.status(), answer.text()) {
            self.end_reply(lp);
        }
    }

    /// Tells whether the reply was still owed after the hooks.
    fn write_error(&self, lp: &mut Loop, status: StatusCode, text: &str) -> bool {
        let mut head = Head::of_text(status).to_response();
        while let Some(hook) = notes_of(self.exchange(), |notes| notes.hooks.pop()).flatten() {
            // The request's own scope may have failed, and then it runs nothing.
            lp.detached(|lp| hook.run(lp, lp.scope(), &mut head));
        }
        let is_owed = self.owes_reply();
        if is_owed {
            self.write_whole(lp, Head::of(&head), format!("{text}\n").as_bytes(), None);
        }
        is_owed
    }
}

fn notes_of<T>(
    exchange: &RefCell<Option<Exchange>>,
    act: impl FnOnce(&mut Notes) -> T,
) -> Option<T> {
    exchange.borrow_mut().as_mut().map(|exchange| act(exchange.notes.get_or_insert_default()))
}

/// What the reader of a request's body is told when the server refuses the rest.
pub(super) fn upload_error(flaw: Flaw) -> Error {
    let kind = match flaw {
        TOO_LARGE => ErrorKind::TooLarge,
        TOO_SLOW => ErrorKind::TimedOut,
        _ if flaw.status == StatusCode::SERVICE_UNAVAILABLE => ErrorKind::Busy,
        _ => ErrorKind::InvalidData,
    };
    Error::new(kind, "read", REQUEST_BODY).detail(flaw.reason)
}
