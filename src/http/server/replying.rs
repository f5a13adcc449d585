//! The ways in which a request is answered.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use super::budget::OVERLOADED;
use super::connection::Connection;
use super::exchange::{Carrier, Exchange, Upgrade};
use super::service::Service;
use crate::http::body::{Body, Sink};
use crate::http::payload::make_room;
use crate::http::proto::reply::{Head, Size};
use crate::http::proto::server::{Rest, ServerSide};
use crate::http::proto::wire::Flaw;
use crate::{Error, Loop, Scope, Stream, StreamTimeout};

impl Carrier for Connection {
    fn service(&self) -> &Service {
        &self.service
    }

    fn stream(&self) -> Stream {
        self.stream
    }

    #[inline]
    fn exchange(&self) -> &RefCell<Option<Exchange>> {
        &self.exchange
    }

    #[inline]
    fn owes_reply(&self) -> bool {
        self.machine.borrow().owes_reply()
    }

    fn is_safe(&self) -> bool {
        self.machine.borrow().is_safe()
    }

    #[inline]
    fn write_whole(&self, lp: &mut Loop, head: Head, bytes: &[u8], trailers: Option<&HeaderMap>) {
        let rest = self.keep_body(lp, head.status, false);
        let size = Size::of_whole(bytes, trailers);
        let date = self.service.date(lp);
        make_room(lp, self.stream, bytes);
        let written = self.emit(lp, |machine, out| {
            machine.write_reply(head, size, rest, &date, out);
            machine.write_data(bytes, out).and_then(|()| machine.write_end(trailers, out))
        });
        debug_assert_eq!(written, Ok(()), "the head was made for this body");
    }

    fn write_shared(&self, lp: &mut Loop, head: Head, bytes: &Bytes, trailers: Option<&HeaderMap>) {
        let (rest, date) = (self.keep_body(lp, head.status, false), self.service.date(lp));
        let size = Size::of_whole(bytes, trailers);
        make_room(lp, self.stream, bytes);
        self.emit(lp, |machine, out| machine.write_reply(head, size, rest, &date, out));
        let written = self.write_apart(lp, bytes.clone()).and_then(|()| self.finish(lp, trailers));
        debug_assert_eq!(written, Ok(()), "the head was made for this body");
    }

    fn write_streamed(self: Rc<Self>, lp: &mut Loop, head: Head, size: Size, body: Body) {
        let rest = self.keep_body(lp, head.status, true);
        let date = self.service.date(lp);
        self.emit(lp, |machine, out| machine.write_reply(head, size, rest, &date, out));
        let request = self.request();
        let Some(request) = request.filter(|_| self.machine.borrow().is_replying()) else {
            body.close(lp);
            return self.end_reply(lp);
        };
        self.edit(|extras| extras.reply = Some(body));
        self.follow_writes(lp);
        body.move_to(lp, request);
        body.attach(lp, Rc::clone(&self) as _);
        self.settle(lp);
    }

    fn write_interim(&self, lp: &mut Loop, head: Head) {
        if !self.stream.is_full(lp) {
            self.emit(lp, |machine, out| machine.write_interim(head, out));
            self.settle(lp);
        }
    }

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

    fn shed(&self, lp: &mut Loop) {
        self.refuse(lp, OVERLOADED);
    }

    fn upgrade(&self, lp: &mut Loop, head: Head, Upgrade { site, leftover, callback }: Upgrade) {
        let date = self.service.date(lp);
        if !self.emit(lp, |machine, out| machine.write_upgrade(head, leftover, &date, out)) {
            let rule = "an upgrade is a 101 in HTTP/1.1 or a 2xx to CONNECT, after the whole body";
            return self.blunder(lp, rule);
        }
        self.edit(|extras| extras.upgrade = Some((site, callback, Vec::new())));
        // The stream is served first, and so gives up the input that it has kept.
        self.set_paused(lp, false);
        self.handle().set_ready(lp, true);
    }
}

impl Connection {
    /// Decides whether the request's body is read on after this reply, and asks for it if so.
    #[inline]
    fn keep_body(&self, lp: &mut Loop, status: StatusCode, is_streamed: bool) -> Rest {
        let Some(body) = self.peek(|extras| extras.body) else { return Rest::Unwanted };
        let rest = match status.is_success() {
            true if is_streamed || self.may_read(lp, body) => Rest::Wanted,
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

    /// Gives the stream the data itself, between the parts of its framing.
    fn write_apart(&self, lp: &mut Loop, data: Bytes) -> Result<(), Flaw> {
        if let Some(ending) = self.emit(lp, |machine, out| machine.begin_data(data.len(), out))? {
            self.stream.write_shared(lp, data);
            self.stream.write(lp, ending);
        }
        Ok(())
    }

    /// The request's scope has stopped, or its responder was dropped.
    pub(super) fn abandon(&self, lp: &mut Loop, request: Scope) {
        if self.request() != Some(request) {
            // It was an earlier one.
        } else if self.owes_reply() {
            self.answer_for_handler(lp);
        } else if self.machine.borrow().has_replied() {
            self.finish_exchange(lp);
            self.settle(lp);
        } else {
            self.close(lp);
        }
    }

    /// Gives the stream to the request's scope, and leaves.
    pub(super) fn hand_over(&self, lp: &mut Loop) {
        let (exchange, upgrade) = (self.exchange.take(), self.edit(|extras| extras.upgrade.take()));
        let Some((exchange, (site, callback, early))) = exchange.zip(upgrade) else { return };
        let (stream, scope) = (self.stream, exchange.scope);
        self.handle().take(lp);
        stream.set_timeout(lp, StreamTimeout::Flush, self.service.limits.stall_timeout);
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

    fn write_shared(&self, lp: &mut Loop, data: Bytes) -> Result<(), Flaw> {
        self.write_apart(lp, data)?;
        self.measure(lp);
        Ok(())
    }

    #[cfg(feature = "static-files")]
    fn can_spare(&self, lp: &Loop, bytes: usize) -> bool {
        self.service.total.get() + bytes <= self.service.max_buffered / 8
            && self.stream.write_limit(lp).is_some_and(|limit| bytes <= limit / 2)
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
