//! One request of an HTTP/2 connection, and its reply.
//!
//! Any call on the loop may come back here, so no cell stays borrowed across one.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::task::Context;

use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{HeaderMap, Request, StatusCode};

use super::heads;
use super::outflow::Outflow;
use super::progress::Progress;
use super::signals::{Backlog, Chunk};
use super::upload::{Target, Upload};
use crate::http::HIGH_WATER;
use crate::http::body::{Body, Sink, Source};
use crate::http::proto::reply::{Head, Size, Terms};
use crate::http::proto::server::TOO_SLOW;
use crate::http::proto::wire::{Flaw, Framing};
use crate::http::server::budget::OVERLOADED;
use crate::http::server::exchange::{Carrier, Exchange, Upgrade, upload_error};
use crate::http::server::service::Service;
use crate::{Error, Instant, Loop, Scope, Stream};

/// The connection that a lane is part of.
pub(super) trait Parent {
    /// Has the engine polled, and the woken lanes tended, soon.
    fn wake(&self, lp: &mut Loop);
    /// Hands what is ready to the socket, in case the loop is about to stop.
    fn flush(&self, lp: &mut Loop);
    fn finish_request(&self, lp: &mut Loop, request: Scope);
}

pub(super) struct Lane {
    parent: Weak<dyn Parent>,
    service: Rc<Service>,
    stream: Stream,
    terms: Terms,
    exchange: RefCell<Option<Exchange>>,
    /// It is lifted out while it is read.
    pub(super) upload: Cell<Option<Box<Upload>>>,
    /// The request's body, if that is streamed and may yet be read.
    pub(super) body: Cell<Option<Body>>,
    output: RefCell<Outflow>,
    reply: Cell<Option<Body>>,
    /// The reply is a success, so the request's body is kept for whoever may yet read it.
    is_success: Cell<bool>,
    backlog: Rc<Backlog>,
    /// Since when the upload has been waited for, and since when the client has taken no reply.
    read_stall: Cell<Option<Instant>>,
    write_stall: Cell<Option<Instant>>,
}

impl Lane {
    pub(super) fn new(
        parent: Weak<dyn Parent>,
        service: Rc<Service>,
        stream: Stream,
        terms: Terms,
        output: SendResponse<Chunk>,
        backlog: Rc<Backlog>,
    ) -> Self {
        Self {
            parent,
            service,
            stream,
            terms,
            exchange: None.into(),
            upload: None.into(),
            body: None.into(),
            output: Outflow::new(output, Rc::clone(&backlog)).into(),
            reply: None.into(),
            is_success: false.into(),
            backlog,
            read_stall: None.into(),
            write_stall: None.into(),
        }
    }

    fn tell(&self, act: impl FnOnce(&dyn Parent)) {
        if let Some(parent) = self.parent.upgrade() {
            act(&*parent);
        }
    }

    /// Asks for the lane to be tended.
    pub(super) fn nudge(&self, lp: &mut Loop) {
        self.backlog.waker.wake_by_ref();
        self.tell(|parent| parent.wake(lp));
    }

    /// Acts on a reset, the client's or h2's own, and tells whether there has been one.
    pub(super) fn take_reset(&self, lp: &mut Loop) -> bool {
        if !self.output.borrow_mut().poll_reset() {
            return false;
        }
        // After the reply, the handler's work is no longer the client's to stop.
        let unfinished = if self.has_replied() { None } else { self.exchange.take() };
        self.output.borrow_mut().reset(Reason::CANCEL);
        unfinished.into_iter().for_each(|exchange| exchange.scope.cancel(lp));
        self.cut(lp, Flaw::malformed("the client reset the request"));
        true
    }

    /// Moves both bodies on. Gives a request that now has its whole body.
    pub(super) fn tend(&self, lp: &mut Loop, progress: &Progress) -> Option<Box<Request<Vec<u8>>>> {
        if let Some(bytes) = self.backlog.moved.take() {
            self.write_stall.take();
            progress.note_taken(bytes, lp.now());
            self.reply.get().into_iter().for_each(|reply| reply.wake(lp));
        }
        self.output.borrow_mut().pass_on();
        let since = self.write_stall.get().unwrap_or(lp.now());
        self.write_stall.set((self.backlog.bytes() > 0).then_some(since));
        let arrived = self.tend_upload(lp, progress);
        if let Some(body) = self.body.get()
            && (body.is_closed(lp) || (self.request().is_none() && body.has_ended(lp)))
        {
            self.let_body_go(lp);
            if self.has_replied() {
                self.finish_request(lp);
            }
        }
        arrived
    }

    fn tend_upload(&self, lp: &mut Loop, progress: &Progress) -> Option<Box<Request<Vec<u8>>>> {
        let (mut upload, since) = (self.upload.take()?, self.read_stall.take());
        let context = &mut Context::from_waker(&self.backlog.waker);
        let has_moved = match upload.read(lp, &self.service, context) {
            Ok(has_moved) => has_moved,
            Err(flaw) => {
                self.refuse(lp, flaw);
                upload.into_rest().into_iter().for_each(|rest| self.discard(lp, rest));
                return None;
            }
        };
        if has_moved {
            progress.sent.set(lp.now());
        }
        let body = upload.body();
        if upload.owes_continue && body.is_none_or(|body| body.has_reader(lp)) {
            upload.owes_continue = false;
            self.write_bare(lp, Head::of(&continuation()));
        }
        let is_awaited = !(upload.is_complete()
            || upload.owes_continue
            || body.is_some_and(|body| body.is_full(lp)));
        if body.is_none() && upload.is_complete() {
            return if let Target::Whole(request) = upload.target { Some(request) } else { None };
        } else if body == self.body.get() {
            // After the reply, a reader that takes nothing is given no longer than a client.
            let since = since.or(Some(lp.now()));
            self.read_stall.set(since.filter(|_| is_awaited || self.has_replied()));
            self.upload.set(Some(upload));
        }
        None
    }

    /// When it gives up on a client that does nothing.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let since = self.read_stall.get().into_iter().chain(self.write_stall.get()).min()?;
        Some(since + self.service.limits.stall_timeout)
    }

    pub(super) fn time_out(&self, lp: &mut Loop, now: Instant, progress: &Progress) {
        // While the socket is what holds everything up, its own time limit is the judge.
        let taken = if self.stream.is_full(lp) { now } else { progress.taken.get() };
        self.write_stall.update(|since| since.map(|since| since.max(taken)));
        self.read_stall.update(|since| since.map(|since| since.max(progress.sent.get())));
        let limit = self.service.limits.stall_timeout;
        let is_due = |since: Option<Instant>| since.is_some_and(|since| since + limit <= now);
        if is_due(self.write_stall.get()) {
            self.cut(lp, TOO_SLOW);
        } else if is_due(self.read_stall.get()) {
            self.refuse(lp, TOO_SLOW);
            self.upload.take();
        }
    }

    pub(super) fn is_over(&self) -> bool {
        let upload = self.upload.take();
        let is_read = upload.is_none();
        self.upload.set(upload);
        is_read && self.has_replied() && self.backlog.bytes() == 0 && self.request().is_none()
    }

    /// The request's scope has stopped, or its responder was dropped.
    pub(super) fn abandon(&self, lp: &mut Loop) {
        if self.owes_reply() {
            self.answer_for_handler(lp);
        } else if self.has_replied() {
            self.finish_exchange(lp);
        } else {
            self.reset(lp, Reason::INTERNAL_ERROR);
        }
    }

    /// Answers a bad request, unless it has had an answer, and reads no more of it.
    pub(super) fn refuse(&self, lp: &mut Loop, flaw: Flaw) {
        let body = self.body.get();
        if self.owes_reply() {
            self.write_error(lp, flaw.status, flaw.reason);
        }
        body.into_iter().for_each(|body| body.end(lp, Err(upload_error(flaw))));
        if self.has_replied() { self.finish_exchange(lp) } else { self.reset(lp, Reason::CANCEL) }
    }

    /// The connection is closing, and its scope with it.
    pub(super) fn dismantle(&self, lp: &mut Loop) {
        self.output.borrow_mut().reset(Reason::CANCEL);
        self.exchange.take();
        self.let_body_go(lp);
    }

    fn cut(&self, lp: &mut Loop, flaw: Flaw) {
        self.body.get().into_iter().for_each(|body| body.end(lp, Err(upload_error(flaw))));
        self.reset(lp, Reason::CANCEL);
    }

    fn reset(&self, lp: &mut Loop, reason: Reason) {
        self.output.borrow_mut().reset(reason);
        self.write_stall.take();
        self.finish_exchange(lp);
    }

    pub(super) fn has_replied(&self) -> bool {
        self.output.borrow().is_done()
    }

    fn finish_exchange(&self, lp: &mut Loop) {
        self.finish_request(lp);
        self.let_body_go(lp);
        self.nudge(lp);
    }

    fn finish_request(&self, lp: &mut Loop) {
        if let Some(Exchange { scope, .. }) = self.exchange.take() {
            self.tell(|parent| parent.finish_request(lp, scope));
        }
    }

    /// Takes the rest of a body that nobody wants.
    pub(super) fn discard(&self, lp: &mut Loop, rest: RecvStream) {
        if !self.output.borrow().is_reset() {
            self.upload.set(Some(Upload::discarding(rest, self.service.total.charge(0)).into()));
            self.nudge(lp);
        }
    }

    fn let_body_go(&self, lp: &mut Loop) {
        if let Some(rest) = self.upload.take().and_then(|upload| upload.into_rest()) {
            self.discard(lp, rest);
        }
        self.read_stall.take();
        self.body.take().into_iter().for_each(|body| body.outlast_request(lp));
    }

    fn write_bare(&self, lp: &mut Loop, head: Head) {
        self.output.borrow_mut().write_interim(heads::response(head, None, None));
        self.tell(|parent| parent.wake(lp));
    }

    /// Sends the head, and with it the end if nothing is to follow.
    fn begin_reply(&self, lp: &mut Loop, head: Head, size: Size) {
        let wants_body = self.body.get().is_some_and(|body| {
            let is_streamed = matches!(size, Size::Streamed(_));
            head.status == StatusCode::ACCEPTED
                || (head.status.is_success() && (is_streamed || self.may_read(lp, body)))
        });
        if wants_body {
            self.write_interim(lp, Head::of(&continuation()));
        }
        self.is_success.set(head.status.is_success());
        let (announced, has_content) = head.framing(self.terms, size);
        let framing = announced.filter(|&it| has_content && it != Framing::Length(0));
        let head = heads::response(head, announced, Some(&self.service.date(lp)));
        self.output.borrow_mut().write_head(head, framing);
    }
}

fn continuation() -> http::Response<()> {
    let mut response = http::Response::new(());
    *response.status_mut() = StatusCode::CONTINUE;
    response
}

impl Carrier for Lane {
    fn service(&self) -> &Service {
        &self.service
    }

    fn stream(&self) -> Stream {
        self.stream
    }

    fn exchange(&self) -> &RefCell<Option<Exchange>> {
        &self.exchange
    }

    fn owes_reply(&self) -> bool {
        self.output.borrow().is_owed()
    }

    fn is_safe(&self) -> bool {
        self.terms.is_safe
    }

    fn write_whole(&self, lp: &mut Loop, head: Head, bytes: &[u8], trailers: Option<&HeaderMap>) {
        self.begin_reply(lp, head, Size::of_whole(bytes, trailers));
        let mut output = self.output.borrow_mut();
        let written = output.write_data(bytes).and_then(|()| output.write_end(trailers));
        debug_assert_eq!(written, Ok(()), "the head was made for this body");
    }

    fn write_streamed(self: Rc<Self>, lp: &mut Loop, head: Head, size: Size, body: Body) {
        self.begin_reply(lp, head, size);
        let Some(request) = self.request().filter(|_| !self.has_replied()) else {
            body.close(lp);
            return self.end_reply(lp);
        };
        self.reply.set(Some(body));
        body.move_to(lp, request);
        self.nudge(lp);
        body.attach(lp, self);
    }

    fn write_interim(&self, lp: &mut Loop, head: Head) {
        let mut upload = self.upload.take();
        let is_due = match head.status {
            StatusCode::CONTINUE => {
                upload.as_mut().is_some_and(|it| std::mem::take(&mut it.owes_continue))
            }
            _ => !self.stream.is_full(lp),
        };
        self.upload.set(upload);
        if is_due {
            self.write_bare(lp, head);
        }
    }

    fn end_reply(&self, lp: &mut Loop) {
        match self.body.get().filter(|_| self.is_success.get()) {
            Some(body) if body.has_lasting_reader(lp) => {}
            Some(body) if !body.has_ended(lp) => {
                self.finish_request(lp);
                body.hold_scope(lp);
            }
            _ => self.finish_exchange(lp),
        }
        self.nudge(lp);
        self.tell(|parent| parent.flush(lp));
    }

    fn shed(&self, lp: &mut Loop) {
        self.refuse(lp, OVERLOADED);
    }

    fn upgrade(&self, lp: &mut Loop, _: Head, _: Upgrade) {
        self.reset(lp, Reason::HTTP_1_1_REQUIRED);
    }
}

impl Source for Lane {
    fn wake(&self, lp: &mut Loop) {
        self.nudge(lp);
    }
}

impl Sink for Lane {
    fn is_full(&self, _: &Loop) -> bool {
        self.backlog.bytes() >= HIGH_WATER
    }

    fn write(&self, lp: &mut Loop, data: &[u8]) -> Result<(), Flaw> {
        self.output.borrow_mut().write_data(data)?;
        self.nudge(lp);
        Ok(())
    }

    fn finish(&self, _: &mut Loop, trailers: Option<&HeaderMap>) -> Result<(), Flaw> {
        self.output.borrow_mut().write_end(trailers)
    }

    fn done(&self, lp: &mut Loop, result: Result<(), Error>) {
        self.reply.take();
        match result {
            Ok(()) => self.end_reply(lp),
            Err(_) => self.reset(lp, Reason::INTERNAL_ERROR),
        }
    }
}
