//! One request on a served connection: its scope, and the ways in which it is answered.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::connection::{CONTINUE, Connection, DISCARD_LIMIT, Record};
use super::reply::{Head, Size};
use super::{Responder, Shared};
use crate::error::{Error, ErrorKind};
use crate::http::body::Sink;
use crate::http::date::DateCache;
use crate::http::payload::{Content, write_whole};
use crate::http::wire::{Encoder, Flaw, parse_decimal};
use crate::http::{Body, DEADLINE_HEADER, Request, StatusCode};
use crate::runtime::{self, Bond, Exit, Id, Kind, Loop, Role, Scope};
use crate::stream::{Stream, StreamTimeout};

/// It lives in the request's scope, so that whatever stops that scope is heard here.
static EXCHANGE: Kind = Kind {
    close: |lp, id, _| {
        if let Some(&connection) = lp.object::<Connection>(id) {
            connection.abandon(lp, id);
        }
        lp.retire(id);
    },
    pending: |lp, id| {
        if let Some(&connection) = lp.object::<Connection>(id) {
            connection.hand_over(lp);
        }
    },
    ..Kind::new("http request", Role::Plain)
};

pub(super) type OnUpgrade = runtime::Request<(Stream, Vec<u8>)>;

pub(super) struct Exchange {
    id: Id,
    scope: Scope,
    stage: Stage,
}

enum Stage {
    Unanswered,
    Streaming(Body),
    Upgrading(OnUpgrade),
}

impl Exchange {
    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self.stage, Stage::Unanswered)
    }

    pub(super) fn streamed_reply(&self) -> Option<Body> {
        if let Stage::Streaming(body) = self.stage { Some(body) } else { None }
    }
}

/// What all of a loop's replies share.
#[derive(Default)]
struct Scratch {
    head: Vec<u8>,
    date: DateCache,
}

/// Sends the head that `write` makes, given the date.
fn send_head<T>(lp: &mut Loop, stream: Stream, write: impl FnOnce(&mut Vec<u8>, &str) -> T) -> T {
    let scratch = Rc::clone(lp.singleton::<Rc<RefCell<Scratch>>>());
    let Scratch { head, date } = &mut *scratch.borrow_mut();
    head.clear();
    let written = write(head, date.text(lp));
    stream.write(lp, head);
    written
}

impl Connection {
    /// Calls the handler in a new scope, in which `body` runs first.
    pub(super) fn dispatch<B>(
        self,
        lp: &mut Loop,
        handler: &Shared<B>,
        request: Request<()>,
        body: impl FnOnce(&mut Loop) -> B,
    ) {
        let Some(Record { server, scope: parent, .. }) = self.record(lp) else { return };
        let (parent, site, adopts_deadline) = (*parent, server.site, server.adopts_deadline);
        let Some(parent) = lp.registry.scopes.find(parent) else { return self.close(lp) };
        let scope = lp.add_scope(parent, site, Bond::Client);
        if adopts_deadline
            && let Some(value) = request.headers().get(DEADLINE_HEADER)
            && let Some(millis) = parse_decimal(value.as_bytes())
        {
            scope.set_deadline(lp, lp.now() + Duration::from_millis(millis));
        }
        lp.invoke_in(scope, site, |lp| {
            let id = lp.insert(&EXCHANGE, site, self);
            if let Some(record) = self.record(lp) {
                record.exchange = Some(Exchange { id, scope, stage: Stage::Unanswered });
            }
            lp.admit(id);
            if !lp.is_open(id) {
                return Ok(());
            }
            let (request, responder) = (request.map(|()| body(lp)), Responder::new(lp, id));
            handler.borrow_mut()(lp, request, responder)
        });
    }

    pub(super) fn send_continue(self, lp: &mut Loop) {
        if let Some(record) = self.record(lp)
            && mem::take(&mut record.owes_continue)
        {
            record.stream.write(lp, CONTINUE);
        }
    }

    pub(super) fn reply(self, lp: &mut Loop, head: Head<'_>, content: Content<'_>) {
        if head.status.is_informational() {
            return self.blunder(lp, "a 1xx status is not a final answer");
        }
        let body = match content {
            Content::Whole(bytes) => {
                self.write_whole(lp, head, bytes);
                return self.finish_exchange(lp);
            }
            Content::Streamed(body) if body.is_available(lp) => body,
            Content::Streamed(_) => return self.blunder(lp, "the body is closed, or already sent"),
        };
        // This is the last chance, and a streamed reply may well depend on the request's body.
        if head.status.is_success() || self.streamed_body(lp).is_some_and(|it| it.has_reader(lp)) {
            self.send_continue(lp);
        }
        let size = Size::Streamed(body.remaining(lp));
        let Some(encoder) = self.write_head(lp, head, size) else {
            body.close(lp);
            return self.finish_exchange(lp);
        };
        let Some(Record { exchange: Some(exchange), stream, server, .. }) = self.record(lp) else {
            return;
        };
        exchange.stage = Stage::Streaming(body);
        let (scope, stream, limit) = (exchange.scope, *stream, server.stall_timeout);
        stream.set_timeout(lp, StreamTimeout::Write, limit);
        body.move_to(lp, scope);
        let done = |lp: &mut Loop, id, result: Result<(), Error>| match result {
            Ok(()) => Self { id }.finish_exchange(lp),
            Err(_) => Self { id }.close(lp),
        };
        body.attach(lp, Sink { stream, encoder, connection: self.id, done });
    }

    fn write_head(self, lp: &mut Loop, head: Head<'_>, size: Size) -> Option<Encoder> {
        let record = self.record(lp)?;
        let leaves_much_unread = matches!(size, Size::Whole(_))
            && record.incoming.as_ref().is_some_and(|it| it.decoder.announced() > DISCARD_LIMIT);
        let (stream, mut terms) = (record.stream, record.terms);
        // A client that was not told to continue may or may not send its body.
        let is_in_doubt = mem::take(&mut record.owes_continue);
        terms.keeps_alive &= !(record.is_draining || is_in_doubt || leaves_much_unread);
        let framing = send_head(lp, stream, |out, date| head.write(out, &mut terms, size, date));
        self.record(lp)?.terms = terms;
        framing.map(Encoder)
    }

    fn write_whole(self, lp: &mut Loop, head: Head<'_>, bytes: &[u8]) {
        let has_body = self.write_head(lp, head, Size::Whole(bytes.len())).is_some();
        let Some(record) = self.record(lp) else { return };
        let (stream, limit) = (record.stream, record.server.stall_timeout);
        if has_body {
            write_whole(lp, stream, bytes);
        }
        // Timing every write would slow small replies, which the idle timeout covers.
        if stream.is_full(lp) {
            stream.set_timeout(lp, StreamTimeout::Write, limit);
        }
    }

    pub(super) fn write_error(self, lp: &mut Loop, Flaw { status, reason }: Flaw) {
        self.write_whole(lp, Head::of_text(status), format!("{reason}\n").as_bytes());
    }

    /// The reply is fully queued.
    fn finish_exchange(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        let Some(Exchange { id, scope, .. }) = record.exchange.take() else { return };
        let (keeps_alive, is_feeding) = (record.terms.keeps_alive, record.is_feeding);
        self.limit_leftover_body(lp);
        lp.free(id);
        scope.finish(lp);
        if !keeps_alive {
            self.close(lp);
        } else if !is_feeding {
            lp.queue_pending(self.id);
        }
    }

    /// The request's scope has stopped, or its responder was dropped.
    fn abandon(self, lp: &mut Loop, id: Id) {
        let exchange = self.record(lp).and_then(|record| record.exchange.as_ref());
        let Some(exchange) = exchange.filter(|exchange| exchange.id == id) else { return };
        let scope = exchange.scope;
        if !exchange.is_unanswered() {
            return self.close(lp);
        }
        match scope.stop_reason(lp) {
            None => self.blunder(lp, "the responder was dropped without an answer"),
            Some(Exit::TimedOut) => self.give_up(lp, StatusCode::GATEWAY_TIMEOUT),
            Some(_) => self.give_up(lp, StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    /// Tells the error hook of the handler's mistake, and the client only that there was one.
    fn blunder(self, lp: &mut Loop, mistake: &str) {
        let Some(site) = self.record(lp).map(|record| record.server.site) else { return };
        let error = Error::new(ErrorKind::InvalidInput, "answer", "HTTP request");
        lp.report_at(site, error.detail(mistake));
        self.give_up(lp, StatusCode::INTERNAL_SERVER_ERROR);
    }

    fn give_up(self, lp: &mut Loop, status: StatusCode) {
        self.write_error(lp, Flaw::new(status, status.canonical_reason().unwrap_or_default()));
        self.finish_exchange(lp);
    }

    pub(super) fn upgrade(self, lp: &mut Loop, head: Head<'_>, callback: OnUpgrade) {
        let Some(record) = self.record(lp) else { return lp.free(callback.id) };
        let (stream, is_allowed) = (record.stream, record.terms.allows_upgrade(head.status));
        if !is_allowed || record.incoming.as_ref().is_some_and(|it| !it.decoder.is_done()) {
            lp.free(callback.id);
            let rule = "an upgrade is a 101 in HTTP/1.1 or a 2xx to CONNECT, after the whole body";
            return self.blunder(lp, rule);
        }
        let Some(exchange) = &mut record.exchange else { return lp.free(callback.id) };
        exchange.stage = Stage::Upgrading(callback);
        // The input that is being worked on has to be put by first.
        let id = exchange.id;
        lp.queue_pending(id);
        send_head(lp, stream, |out, date| head.write_upgrade(out, date));
    }

    /// Gives the stream to the request's scope, and leaves.
    fn hand_over(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        let Some(Exchange { id, scope, stage: Stage::Upgrading(callback) }) =
            record.exchange.take()
        else {
            return;
        };
        let (stream, early) = (record.stream, mem::take(&mut record.unread));
        stream.set_timeout(lp, StreamTimeout::Idle, None);
        lp.free(id);
        lp.free(self.id);
        scope.set_deadline(lp, None);
        stream.move_to(lp, scope);
        stream.set_timeout(lp, StreamTimeout::Write, None);
        stream.set_auto_pause(lp, true);
        stream.on_data(lp, |_, _| Err("input came on an upgraded stream with no reader".into()));
        stream.on_end(lp, move |lp| stream.close(lp));
        stream.resume(lp);
        callback.answer(lp, stream.id, (stream, early));
    }
}
