//! The ways in which a request is answered.

use std::rc::Rc;

use http::{HeaderMap, StatusCode};

use super::budget::OVERLOADED;
use super::connection::{Connection, OnUpgrade};
use super::status::status_of;
use crate::http::body::{Body, Sink};
use crate::http::payload::{Content, make_room};
use crate::http::proto::reply::{Head, Size};
use crate::http::proto::server::{Rest, ServerSide};
use crate::http::proto::wire::Flaw;
use crate::http::{HIGH_WATER, Site};
use crate::{Error, ErrorKind, Exit, Failure, Loop, Scope, StreamTimeout};

impl Connection {
    /// Whether `request` is the one that waits for its answer.
    #[inline]
    pub(super) fn awaits(&self, request: Scope) -> bool {
        self.request() == Some(request) && self.machine.borrow().owes_reply()
    }

    #[inline]
    pub(super) fn reply(
        self: &Rc<Self>,
        lp: &mut Loop,
        head: Head,
        content: Content,
        trailers: Option<&HeaderMap>,
    ) {
        match content {
            _ if head.status.is_informational() => {
                self.blunder(lp, "a 1xx status is not a final answer");
            }
            Content::Whole(bytes) if bytes.len() >= HIGH_WATER && self.is_overloaded() => {
                self.refuse(lp, OVERLOADED);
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

    /// The reply to a request that has had an effect must not be lost, so that is always sent.
    fn is_overloaded(&self) -> bool {
        self.service.is_short_of(0) && self.machine.borrow().is_safe()
    }

    /// Decides whether the request's body is read on after this reply, and asks for it if so.
    #[inline]
    fn keep_body(&self, lp: &mut Loop, status: StatusCode, is_streamed: bool) -> Rest {
        let Some(body) = self.peek(|extras| extras.body) else { return Rest::Unwanted };
        let request = self.request();
        let may_be_read = body.has_reader(lp)
            || body.scope(lp) != request
            || request.is_some_and(|scope| scope.has_work(lp));
        let rest = match status.is_success() {
            true if is_streamed || may_be_read => Rest::Wanted,
            true => Rest::Unclaimed,
            false => Rest::Unwanted,
        };
        // This is the last chance, and a streamed reply may well depend on the request's body.
        let asks = rest == Rest::Wanted
            || status == StatusCode::ACCEPTED
            || (is_streamed && body.has_reader(lp));
        if asks && !body.has_ended(lp) {
            self.emit(lp, ServerSide::write_continue);
        }
        self.edit(|extras| extras.reads_on = rest != Rest::Unwanted);
        rest
    }

    #[inline]
    fn write_whole(&self, lp: &mut Loop, head: Head, bytes: &[u8], trailers: Option<&HeaderMap>) {
        let rest = self.keep_body(lp, head.status, false);
        let size = if trailers.is_some() { Size::WithTrailers } else { Size::Whole(bytes.len()) };
        let date = self.service.date(lp);
        make_room(lp, self.stream, bytes);
        let written = self.emit(lp, |machine, out| {
            machine.write_reply(head, size, rest, &date, out);
            machine.write_data(bytes, out).and_then(|()| machine.write_end(trailers, out))
        });
        debug_assert_eq!(written, Ok(()), "the head was made for this body");
    }

    fn write_streamed(self: &Rc<Self>, lp: &mut Loop, head: Head, size: Size, body: Body) {
        let rest = self.keep_body(lp, head.status, true);
        let date = self.service.date(lp);
        self.emit(lp, |machine, out| machine.write_reply(head, size, rest, &date, out));
        let request = self.request();
        let Some(request) = request.filter(|_| self.machine.borrow().is_replying()) else {
            body.close(lp);
            return self.end_reply(lp);
        };
        self.edit(|extras| extras.reply = Some(body));
        self.time_writes(lp);
        body.move_to(lp, request);
        body.attach(lp, Rc::clone(self) as _);
        self.settle(lp);
    }

    pub(super) fn write_error(&self, lp: &mut Loop, Flaw { status, reason }: Flaw) {
        self.write_whole(lp, Head::of_text(status), format!("{reason}\n").as_bytes(), None);
    }

    /// The reply is fully queued.
    #[inline]
    fn end_reply(&self, lp: &mut Loop) {
        match self.peek(|it| it.body.filter(|_| it.reads_on)) {
            Some(body) if body.has_lasting_reader(lp) => {}
            Some(body) if self.machine.borrow().is_reading_body() => {
                self.finish_request(lp);
                body.hold_scope(lp);
            }
            _ => self.finish_exchange(lp),
        }
        self.settle(lp);
    }

    pub(super) fn make_room(&self, lp: &mut Loop) {
        self.peek(|extras| extras.reply).into_iter().for_each(|body| body.wake(lp));
        self.settle(lp);
    }

    /// The failure may be about to cost the request its responder, and has been reported.
    pub(super) fn note_failure(&self, request: Scope, failure: &Failure) {
        if let Some(exchange) = self.exchange.borrow_mut().as_mut().filter(|it| it.scope == request)
        {
            exchange.blame = Some(status_of(failure));
        }
    }

    /// The request's scope has stopped, or its responder was dropped.
    pub(super) fn abandon(&self, lp: &mut Loop, request: Scope) {
        let blame =
            self.exchange.borrow().as_ref().filter(|it| it.scope == request).map(|it| it.blame);
        let Some(blame) = blame else { return };
        if self.machine.borrow().has_replied() {
            self.finish_exchange(lp);
            return self.settle(lp);
        } else if !self.awaits(request) {
            return self.close(lp);
        }
        match (blame, request.stop_reason(lp)) {
            (_, Some(Exit::TimedOut)) => self.give_up(lp, StatusCode::GATEWAY_TIMEOUT),
            (Some(status), _) => self.give_up(lp, status),
            (None, Some(_)) => self.give_up(lp, StatusCode::INTERNAL_SERVER_ERROR),
            (None, None) => self.blunder(lp, "the responder was dropped without an answer"),
        }
    }

    /// Tells the error hook of the handler's mistake, and the client only that there was one.
    #[cold]
    pub(super) fn blunder(&self, lp: &mut Loop, mistake: &str) {
        self.report(lp, mistake);
        self.give_up(lp, StatusCode::INTERNAL_SERVER_ERROR);
    }

    pub(super) fn report(&self, lp: &mut Loop, mistake: &str) {
        let error = Error::new(ErrorKind::InvalidInput, "answer", "HTTP request");
        lp.report(Failure::at(self.service.site, error.detail(mistake)));
    }

    pub(super) fn give_up(&self, lp: &mut Loop, status: StatusCode) {
        self.write_error(lp, Flaw::new(status, status.canonical_reason().unwrap_or_default()));
        self.end_reply(lp);
    }

    pub(super) fn upgrade(&self, lp: &mut Loop, head: Head, site: Site, callback: OnUpgrade) {
        let date = self.service.date(lp);
        if !self.emit(lp, |machine, out| machine.write_upgrade(head, &date, out)) {
            let rule = "an upgrade is a 101 in HTTP/1.1 or a 2xx to CONNECT, after the whole body";
            return self.blunder(lp, rule);
        }
        self.edit(|extras| extras.upgrade = Some((site, callback, Vec::new())));
        // The stream is served first, and so gives up the input that it has kept.
        self.set_paused(lp, false);
        self.handle().set_ready(lp, true);
    }

    /// Gives the stream to the request's scope, and leaves.
    pub(super) fn hand_over(&self, lp: &mut Loop) {
        let (exchange, upgrade) = (self.exchange.take(), self.edit(|extras| extras.upgrade.take()));
        let Some((exchange, (site, callback, early))) = exchange.zip(upgrade) else { return };
        let (stream, scope) = (self.stream, exchange.scope);
        self.handle().take(lp);
        scope.set_deadline(lp, None);
        stream.move_to(lp, scope);
        stream.set_timeout(lp, StreamTimeout::Idle, None);
        stream.set_timeout(lp, StreamTimeout::Write, None);
        stream.set_auto_pause(lp, true);
        stream.on_data(lp, |_, _| Err("input came on an upgraded stream with no reader".into()));
        stream.on_end(lp, move |lp| stream.close(lp));
        stream.resume(lp);
        scope.run_at(lp, site, |lp| callback(lp, stream, early));
    }
}

impl Sink for Connection {
    fn is_full(&self, lp: &Loop) -> bool {
        self.stream.is_full(lp)
    }

    fn write(&self, lp: &mut Loop, data: &[u8]) -> Result<(), Flaw> {
        self.emit(lp, |machine, out| machine.write_data(data, out))?;
        self.measure(lp);
        Ok(())
    }

    fn finish(&self, lp: &mut Loop, trailers: Option<&HeaderMap>) -> Result<(), Flaw> {
        self.emit(lp, |machine, out| machine.write_end(trailers, out))
    }

    fn done(&self, lp: &mut Loop, result: Result<(), Error>) {
        match result {
            Ok(()) => self.end_reply(lp),
            Err(_) => self.close(lp),
        }
    }
}
