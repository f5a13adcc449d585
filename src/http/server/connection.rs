//! The input side of a served connection: its requests, one at a time, and its time limits.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::exchange::Exchange;
use super::reply::Terms;
use super::{Handler, Server};
use crate::error::{Error, ErrorKind};
use crate::http::wire::{Decoder, Flaw, HeadReader, RequestHead};
use crate::http::{Body, HIGH_WATER, Request, StatusCode};
use crate::runtime::{Id, Kind, Loop, Role, Scope};
use crate::stream::{Consumer, Protocol, Stream, StreamTimeout};
use crate::time::Instant;

/// A connection's share of one round, so that a pipelining client cannot starve the others.
const REQUESTS_PER_ROUND: usize = 64;
/// Past this, a new connection is cheaper than reading a body that nobody wants.
pub(super) const DISCARD_LIMIT: u64 = 1024 * 1024;
/// In a drain, a client that has only just connected gets this long to begin its request.
pub(super) const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(500);
/// An idle client may not be looking, and has no reply in flight that a reset could destroy.
const IDLE_LINGER: Duration = Duration::from_millis(100);

pub(super) const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";
const TOO_LARGE: Flaw = Flaw::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large");
const TOO_SLOW: Flaw = Flaw::new(StatusCode::REQUEST_TIMEOUT, "the request took too long");

static CONNECTION: Kind = Kind {
    pending: |lp, id| Connection { id }.feed(lp, &[]),
    alarm: |lp, id| Connection { id }.time_out(lp),
    close: |lp, id, _| Connection { id }.dismantle(lp),
    ..Kind::new("http connection", Role::Plain)
};

#[derive(Clone, Copy)]
pub(super) struct Connection {
    pub(super) id: Id,
}

pub(super) struct Record {
    pub(super) server: Rc<Server>,
    pub(super) stream: Stream,
    pub(super) scope: Scope,
    /// Input that cannot be used yet: at most a head or the high-water mark, and one read.
    pub(super) unread: Vec<u8>,
    head: HeadReader,
    pub(super) incoming: Option<Box<Incoming>>,
    /// Those of the latest request.
    pub(super) terms: Terms,
    pub(super) exchange: Option<Exchange>,
    pub(super) owes_continue: bool,
    pub(super) is_draining: bool,
    pub(super) is_feeding: bool,
    has_served: bool,
    at_eof: bool,
    is_paused: bool,
    waiting: Option<(Wait, Instant)>,
}

/// A request body that is on its way.
pub(super) struct Incoming {
    pub(super) decoder: Decoder,
    /// How many more bytes it may have.
    allowance: u64,
    target: Target,
}

enum Target {
    Whole(Box<Request<Vec<u8>>>),
    Streamed(Body),
    Nowhere,
}

/// What the client is being waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Request,
    RestOfHead,
    MoreBody,
}

/// Why input stopped being used.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Halt {
    NeedsInput,
    /// A reply, a body's reader or the write queue has to move first.
    Held,
}

impl Connection {
    /// The current scope is the connection's own.
    pub(super) fn start(lp: &mut Loop, server: Rc<Server>, stream: Stream) {
        let (scope, site) = (lp.scope(), server.site);
        let record = Record {
            server,
            stream,
            scope,
            unread: Vec::new(),
            head: HeadReader::default(),
            incoming: None,
            terms: Terms::default(),
            exchange: None,
            owes_continue: false,
            is_draining: false,
            is_feeding: false,
            has_served: false,
            at_eof: false,
            is_paused: false,
            waiting: None,
        };
        let this = Self { id: lp.insert(&CONNECTION, site, record) };
        lp.admit(this.id);
        // A body must flow while its reply is held up. Heads wait for the write queue instead.
        stream.set_auto_pause(lp, false);
        let feed = Protocol(move |lp: &mut Loop, bytes: &[u8]| this.feed(lp, bytes));
        stream.start_reading(lp, Consumer::Callback, Some(Box::new(feed)));
        stream.on_end(lp, move |lp| this.reach_eof(lp));
        stream.on_drain(lp, move |lp| this.make_room(lp));
        stream.add_close_hook(lp, move |lp, _| scope.finish(lp));
        scope.on_shutdown(lp, move |lp| this.begin_draining(lp));
        this.settle(lp, Halt::NeedsInput);
    }

    #[inline]
    pub(super) fn record(self, lp: &mut Loop) -> Option<&mut Record> {
        lp.object_mut(self.id)
    }

    /// Uses what was left over and then `fresh`, and keeps what it cannot use. No callback is on the
    /// stack, so each handler is one of its own.
    fn feed(self, lp: &mut Loop, fresh: &[u8]) {
        lp.reactor.gather(true);
        let Some(record) = self.record(lp) else { return };
        record.is_feeding = true;
        let mut unread = mem::take(&mut record.unread);
        let halt = if unread.is_empty() {
            let (used, halt) = self.advance(lp, fresh);
            unread.extend_from_slice(&fresh[used..]);
            halt
        } else {
            unread.extend_from_slice(fresh);
            let (used, halt) = self.advance(lp, &unread);
            unread.drain(..used);
            halt
        };
        let Some(record) = self.record(lp) else { return };
        record.is_feeding = false;
        if !unread.is_empty() {
            record.unread = unread;
        }
        self.settle(lp, halt);
    }

    fn advance(self, lp: &mut Loop, input: &[u8]) -> (usize, Halt) {
        let (mut used, mut requests) = (0, 0);
        while let Some(record) = self.record(lp) {
            let (has_body, is_busy) = (record.incoming.is_some(), record.exchange.is_some());
            let stream = record.stream;
            let step = if lp.is_leaving() || (requests == REQUESTS_PER_ROUND && !has_body) {
                lp.queue_pending(self.id);
                break;
            } else if has_body {
                self.read_body(lp, &input[used..])
            } else if is_busy || stream.is_full(lp) {
                break;
            } else if used == input.len() {
                return (used, Halt::NeedsInput);
            } else {
                requests += 1;
                self.read_head(lp, &input[used..])
            };
            match step {
                Ok((count, None)) => used += count,
                Ok((count, Some(halt))) => return (used + count, halt),
                Err(flaw) => self.refuse(lp, flaw),
            }
        }
        (used, Halt::Held)
    }

    fn read_head(self, lp: &mut Loop, input: &[u8]) -> Result<(usize, Option<Halt>), Flaw> {
        let Some(record) = self.record(lp) else { return Ok((0, Some(Halt::Held))) };
        record.terms = Terms::default();
        let (used, head) = record.head.request(input, record.server.max_head)?;
        let Some(RequestHead { request, framing, keeps_alive, expects_continue }) = head else {
            return Ok((used, Some(Halt::NeedsInput)));
        };
        record.terms = Terms::of(&request, keeps_alive);
        (record.waiting, record.has_served) = (None, true);
        let (server, stream) = (Rc::clone(&record.server), record.stream);
        let (decoder, allowance) = (Decoder::new(framing), server.max_body);
        if decoder.announced() > allowance {
            return Err(TOO_LARGE);
        }
        let incoming = |target| Some(Box::new(Incoming { decoder, allowance, target }));
        match &server.handler {
            Handler::Whole(handler) if decoder.is_done() => {
                self.dispatch(lp, handler, request, |_| Vec::new());
            }
            Handler::Whole(_) => {
                record.incoming = incoming(Target::Whole(Box::new(request.map(|()| Vec::new()))));
                if expects_continue {
                    stream.write(lp, CONTINUE);
                }
            }
            Handler::Streaming(handler) => {
                record.owes_continue = expects_continue;
                record.incoming = incoming(Target::Nowhere);
                self.dispatch(lp, handler, request, |lp| {
                    let body = Body::open(lp, server.site, framing.length(), Some(self.id));
                    if let Some(record) = self.record(lp) {
                        record.incoming = incoming(Target::Streamed(body));
                    }
                    body
                });
            }
        }
        Ok((used, None))
    }

    fn read_body(self, lp: &mut Loop, input: &[u8]) -> Result<(usize, Option<Halt>), Flaw> {
        if !self.is_body_wanted(lp, input) {
            return Ok((0, Some(Halt::Held)));
        }
        let Some(Record { incoming: Some(incoming), waiting, .. }) = self.record(lp) else {
            return Ok((0, Some(Halt::Held)));
        };
        let (used, data) = incoming.decoder.decode(input)?;
        incoming.allowance = (incoming.allowance.checked_sub(data.len() as u64))
            .filter(|&allowance| allowance >= incoming.decoder.announced())
            .ok_or(TOO_LARGE)?;
        let is_done = incoming.decoder.is_done();
        if used > 0 {
            *waiting = None;
        }
        match &mut incoming.target {
            Target::Whole(request) => request.body_mut().extend_from_slice(data),
            &mut Target::Streamed(body) => body.push(lp, data),
            Target::Nowhere => {}
        }
        if is_done {
            self.finish_body(lp);
        }
        Ok((used, (!is_done && used == 0).then_some(Halt::NeedsInput)))
    }

    /// Follows what the handler has done with a streamed body.
    fn is_body_wanted(self, lp: &mut Loop, input: &[u8]) -> bool {
        let Some(record) = self.record(lp) else { return false };
        let Some(&Incoming { target: Target::Streamed(body), decoder, .. }) =
            record.incoming.as_deref()
        else {
            return !record.owes_continue;
        };
        let owes_continue = record.owes_continue;
        if body.is_closed(lp) {
            if let Some(Record { incoming: Some(incoming), .. }) = self.record(lp) {
                incoming.target = Target::Nowhere;
            }
            return !owes_continue;
        }
        let is_awaited = body.has_reader(lp) && !body.has_ended(lp);
        if owes_continue && (is_awaited || !input.is_empty()) {
            self.send_continue(lp);
        } else if owes_continue {
            return false;
        }
        decoder.is_done() || !body.is_full(lp)
    }

    pub(super) fn streamed_body(self, lp: &mut Loop) -> Option<Body> {
        match self.record(lp)?.incoming.as_ref()?.target {
            Target::Streamed(body) => Some(body),
            Target::Whole(_) | Target::Nowhere => None,
        }
    }

    /// Lets only so much more of the body come, now that its request has been answered.
    pub(super) fn limit_leftover_body(self, lp: &mut Loop) {
        if let Some(Record { incoming: Some(incoming), .. }) = self.record(lp) {
            incoming.allowance = incoming.allowance.min(DISCARD_LIMIT);
        }
    }

    fn finish_body(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        match (record.incoming.take().map(|it| it.target), record.server.handler.clone()) {
            (Some(Target::Whole(request)), Handler::Whole(handler)) => {
                let (head, bytes) = request.into_parts();
                self.dispatch(lp, &handler, Request::from_parts(head, ()), |_| bytes);
            }
            (Some(Target::Streamed(body)), _) => body.end(lp, Ok(())),
            _ => {}
        }
    }

    /// Brings reading and the alarm in line with why input stopped being used.
    fn settle(self, lp: &mut Loop, halt: Halt) {
        let now = lp.now();
        let Some(record) = self.record(lp) else { return };
        let wait = match halt {
            Halt::Held => None,
            Halt::NeedsInput if record.incoming.is_some() => Some(Wait::MoreBody),
            // Half of an empty line is not a head, or trickled ones would restart both limits.
            Halt::NeedsInput if matches!(record.unread[..], [] | [b'\r']) => Some(Wait::Request),
            Halt::NeedsInput => Some(Wait::RestOfHead),
        };
        match wait.filter(|_| record.at_eof) {
            Some(Wait::Request) => return self.close(lp),
            Some(_) => return self.refuse(lp, Flaw::malformed("the request is incomplete")),
            None => {}
        }
        if record.waiting.map(|(wait, _)| wait) != wait {
            record.waiting = wait.map(|wait| (wait, now + record.patience(wait)));
        }
        let alarm = record.waiting.map_or(Instant::NEVER, |(_, deadline)| deadline);
        // Reading goes on during a reply, so that a client that leaves is noticed.
        let must_pause = halt == Halt::Held && record.unread.len() >= HIGH_WATER;
        let stream = record.stream;
        match (mem::replace(&mut record.is_paused, must_pause), must_pause) {
            (false, true) => stream.pause(lp),
            (true, false) => stream.resume(lp),
            _ => {}
        }
        lp.set_alarm(self.id, alarm);
    }

    fn time_out(self, lp: &mut Loop) {
        let Some(&mut Record { waiting: Some((wait, _)), stream, .. }) = self.record(lp) else {
            return;
        };
        if wait != Wait::Request {
            return self.refuse(lp, TOO_SLOW);
        }
        if stream.queued_bytes(lp) == Some(0) {
            stream.set_timeout(lp, StreamTimeout::Linger, IDLE_LINGER);
        }
        self.close(lp);
    }

    /// Answers a bad request, unless it has had an answer, and closes.
    fn refuse(self, lp: &mut Loop, flaw: Flaw) {
        let body = self.streamed_body(lp);
        let Some(record) = self.record(lp) else { return };
        let is_being_read = |it: &Incoming| matches!(it.target, Target::Whole(_));
        let is_unanswered = match &record.exchange {
            Some(exchange) => exchange.is_unanswered(),
            None => record.incoming.as_deref().is_none_or(is_being_read),
        };
        record.terms.keeps_alive = false;
        if is_unanswered {
            self.write_error(lp, flaw);
        }
        if let Some(body) = body {
            let kind = match flaw {
                TOO_LARGE => ErrorKind::TooLarge,
                TOO_SLOW => ErrorKind::TimedOut,
                _ => ErrorKind::InvalidData,
            };
            body.end(lp, Err(Error::new(kind, "read", "HTTP request").detail(flaw.reason)));
        }
        self.close(lp);
    }

    fn reach_eof(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        record.at_eof = true;
        // It may have half-closed or gone, and nothing but a write would tell which.
        let (stream, limit) = (record.stream, record.server.stall_timeout);
        stream.set_timeout(lp, StreamTimeout::Idle, limit);
        lp.queue_pending(self.id);
    }

    fn make_room(self, lp: &mut Loop) {
        if let Some(body) = self.record(lp).and_then(|it| it.exchange.as_ref()?.streamed_reply()) {
            body.wake(lp);
        }
        lp.queue_pending(self.id);
    }

    fn begin_draining(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        record.is_draining = true;
        record.waiting.take_if(|(wait, _)| *wait == Wait::Request);
        lp.queue_pending(self.id);
    }

    /// Closes the stream, which sends what is queued first.
    pub(super) fn close(self, lp: &mut Loop) {
        if let Some(&mut Record { scope, .. }) = self.record(lp) {
            scope.finish(lp);
            self.dismantle(lp);
        }
    }

    fn dismantle(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        let is_cut = record.exchange.as_ref().is_some_and(|it| it.streamed_reply().is_some());
        let stream = record.stream;
        lp.free(self.id);
        if is_cut { stream.break_off(lp, ErrorKind::Aborted) } else { stream.close(lp) }
    }
}

impl Record {
    fn patience(&self, wait: Wait) -> Duration {
        match wait {
            // An alarm waits for a poll, so a request that has arrived already is still served.
            Wait::Request if self.is_draining && self.has_served => Duration::ZERO,
            Wait::Request if self.is_draining => FIRST_REQUEST_GRACE,
            Wait::Request => self.server.idle_timeout,
            Wait::RestOfHead => self.server.head_timeout,
            Wait::MoreBody => self.server.stall_timeout,
        }
    }
}
