//! One connection of a client's pool.
//!
//! It is in the shared scope, so that it can outlive a borrower or the client. The
//! borrower's scope holds the request or the streamed body, and closing either aborts it.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::fetch::{BODY_TAKEN, Fetch, Waiter};
use super::message::{Message, Origin};
use super::{Client, ClientBuilder};
use crate::error::{Error, ErrorKind};
use crate::http::body::Sink;
use crate::http::payload::write_whole;
use crate::http::wire::{Decoder, Encoder, Flaw, HeadReader, ResponseHead};
use crate::http::{Body, Response, StatusCode};
use crate::runtime::{Id, Kind, Loop, Role};
use crate::stream::{Stream, StreamTimeout};
use crate::time::Instant;

static LINK: Kind = Kind {
    pending: |lp, id| Link { id }.follow_reader(lp),
    alarm: |lp, id| Link { id }.close(lp),
    drain: |lp, id| Link { id }.begin_draining(lp),
    close: |lp, id, _| Link { id }.fail_as(lp, ErrorKind::Cancelled, "its scope was stopped"),
    ..Kind::new("http client connection", Role::Plain)
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    id: Id,
}

struct Record {
    client: Client,
    settings: Rc<ClientBuilder>,
    origin: Rc<Origin>,
    stream: Stream,
    /// The start of a head.
    unread: Vec<u8>,
    stage: Stage,
    upload: Option<Body>,
    keeps_alive: bool,
    /// It has come from the pool and brought nothing since, so it may have been dead all along.
    may_be_stale: bool,
}

enum Stage {
    Idle,
    /// Nothing of the request has been sent.
    Reserved(Fetch),
    Head(Fetch, Rc<Message>, HeadReader),
    Whole(Fetch, Decoder, Box<Response<Vec<u8>>>),
    Streamed(Body, Decoder),
}

impl Link {
    pub(super) fn open(lp: &mut Loop, client: Client, origin: &Rc<Origin>, fetch: Fetch) {
        let (Some(settings), Some(site)) = (client.settings(lp), lp.site_of(client.id)) else {
            return;
        };
        let opened = lp.shared(|lp| {
            let stream = client.dial(lp, origin)?;
            stream.set_timeout(lp, StreamTimeout::Connect, settings.connect_timeout);
            stream.set_timeout(lp, StreamTimeout::Handshake, None);
            let record = Record {
                client,
                settings,
                origin: Rc::clone(origin),
                stream,
                unread: Vec::new(),
                stage: Stage::Idle,
                upload: None,
                keeps_alive: true,
                may_be_stale: false,
            };
            let this = Self { id: lp.insert(&LINK, site, record) };
            stream.on_data(lp, move |lp, bytes| this.feed(lp, bytes));
            stream.on_end(lp, move |lp| this.reach_eof(lp));
            stream.on_drain(lp, move |lp| this.make_room(lp));
            stream.on_close(lp, move |lp, result| match result {
                Ok(()) => this.reach_eof(lp),
                Err(error) => this.fail(lp, error),
            });
            Ok(this)
        });
        match opened {
            Ok(this) => {
                this.carry(lp, fetch);
                lp.admit(this.id);
            }
            Err(error) => {
                client.forget(lp, origin, None);
                fetch.fail(lp, error);
            }
        }
    }

    fn record(self, lp: &mut Loop) -> Option<&mut Record> {
        lp.object_mut(self.id)
    }

    pub(super) fn is_usable(self, lp: &Loop) -> bool {
        lp.object::<Record>(self.id).is_some_and(|record| !record.stream.is_full(lp))
    }

    pub(super) fn carry(self, lp: &mut Loop, fetch: Fetch) {
        let Some(request) = fetch.record(lp) else { return };
        request.link = Some(self);
        let is_repeatable = request.message.is_repeatable();
        let Some(record) = self.record(lp) else { return };
        record.stage = Stage::Reserved(fetch);
        let is_risky = record.may_be_stale && !is_repeatable;
        lp.set_alarm(self.id, Instant::NEVER);
        // It has one chance, so it waits for the check phase. By then a poll has shown whether the
        // server closed the connection while the loop was busy, or not running.
        match lp.owner_of(self.id).filter(|_| is_risky) {
            Some(scope) => drop(scope.enter(lp, |lp| lp.set_immediate(move |lp| self.send(lp)))),
            None => self.send(lp),
        }
    }

    fn send(self, lp: &mut Loop) {
        let Some(&mut Record { stage: Stage::Reserved(fetch), .. }) = self.record(lp) else {
            return;
        };
        let inherited = lp.owner_of(fetch.id).and_then(|scope| scope.deadline(lp));
        let Some(request) = fetch.record(lp) else { return };
        let deadline = request.deadline.min(inherited.unwrap_or(Instant::NEVER));
        let (message, origin) = (Rc::clone(&request.message), Rc::clone(&request.origin));
        if message.upload.is_some_and(|body| !body.is_available(lp)) {
            let error = Error::new(ErrorKind::InvalidInput, "request", origin);
            return fetch.fail(lp, error.detail(BODY_TAKEN));
        }
        let Some(record) = self.record(lp) else { return };
        record.stage = Stage::Head(fetch, Rc::clone(&message), HeadReader::default());
        record.keeps_alive &= !message.asks_to_close();
        record.upload = message.upload;
        let (stream, settings) = (record.stream, Rc::clone(&record.settings));
        stream.reref(lp);
        stream.set_timeout(lp, StreamTimeout::Idle, settings.read_timeout);
        let sends_deadline = settings.sends_deadline && deadline != Instant::NEVER;
        let time_left = sends_deadline.then(|| deadline - lp.read_clock());
        let framing = message.framing(lp);
        stream.write(lp, message.head(framing, time_left));
        let Some(body) = message.upload else { return write_whole(lp, stream, &message.bytes) };
        let done = |lp: &mut Loop, id, result| Self { id }.end_upload(lp, result);
        body.attach(lp, Sink { stream, encoder: Encoder(framing), connection: self.id, done });
    }

    fn end_upload(self, lp: &mut Loop, result: Result<(), Error>) {
        let Some(record) = self.record(lp) else { return };
        record.upload = None;
        let Err(error) = result else { return };
        match error.kind() {
            ErrorKind::Aborted | ErrorKind::Closed | ErrorKind::InvalidInput => {
                self.fail(lp, error)
            }
            // Its source's timeout or reset must not be taken for this server's.
            _ => self.fail_as(lp, ErrorKind::Aborted, &format!("its body failed: {error}")),
        }
    }

    fn make_room(self, lp: &mut Loop) {
        if let Some(body) = self.record(lp).and_then(|record| record.upload) {
            body.wake(lp);
        }
    }

    fn feed(self, lp: &mut Loop, fresh: &[u8]) {
        let Some(record) = self.record(lp) else { return };
        record.may_be_stale = false;
        let mut joined = mem::take(&mut record.unread);
        let has_leftover = !joined.is_empty();
        if has_leftover {
            joined.extend_from_slice(fresh);
        }
        match self.advance(lp, if has_leftover { &joined } else { fresh }) {
            Ok([]) => self.follow_reader(lp),
            Ok(rest) => {
                let used = joined.len().saturating_sub(rest.len());
                if has_leftover {
                    drop(joined.drain(..used))
                } else {
                    joined = rest.to_vec()
                }
                self.record(lp).into_iter().for_each(|it| it.unread = mem::take(&mut joined));
            }
            Err(Flaw { status, reason }) => {
                let is_size = matches!(status.as_u16(), 413 | 414 | 431);
                let kind = if is_size { ErrorKind::TooLarge } else { ErrorKind::InvalidData };
                self.fail_as(lp, kind, reason);
            }
        }
    }

    /// Returns what it cannot use yet.
    fn advance<'a>(self, lp: &mut Loop, mut input: &'a [u8]) -> Result<&'a [u8], Flaw> {
        while let Some(Record { stage, settings, keeps_alive, .. }) = self.record(lp) {
            let (used, is_done) = match stage {
                Stage::Idle | Stage::Reserved(_) => {
                    return Err(Flaw::malformed("input that answers nothing"));
                }
                Stage::Head(_, message, reader) => {
                    let (used, head) =
                        reader.response(input, settings.max_head, message.method())?;
                    input = &input[used..];
                    let Some(head) = head else { return Ok(input) };
                    let status = head.response.status();
                    if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                        *keeps_alive &= head.keeps_alive;
                        self.begin_body(lp, head);
                    }
                    continue;
                }
                Stage::Whole(_, decoder, response) => {
                    let (used, data) = decoder.decode(input)?;
                    let size = (response.body().len() + data.len()) as u64;
                    if size.saturating_add(decoder.announced()) > settings.max_body {
                        let status = StatusCode::PAYLOAD_TOO_LARGE;
                        return Err(Flaw::new(status, "the body is longer than max_body"));
                    }
                    response.body_mut().extend_from_slice(data);
                    (used, decoder.is_done())
                }
                Stage::Streamed(body, decoder) => {
                    let (used, data) = decoder.decode(input)?;
                    let is_done = decoder.is_done();
                    body.push(lp, data);
                    (used, is_done)
                }
            };
            input = &input[used..];
            if is_done {
                self.complete(lp, input.is_empty());
            }
            if is_done || input.is_empty() {
                break;
            }
        }
        Ok(&[])
    }

    fn begin_body(self, lp: &mut Loop, ResponseHead { response, framing, .. }: ResponseHead) {
        let Some(&mut Record { stage: Stage::Head(fetch, ..), .. }) = self.record(lp) else {
            return;
        };
        let (decoder, caller) = (Decoder::new(framing), lp.owner_of(fetch.id));
        let is_whole =
            fetch.record(lp).is_some_and(|it| matches!(it.waiter, Some(Waiter::Whole(_))));
        let stage = if is_whole {
            Stage::Whole(fetch, decoder, Box::new(response.map(|()| Vec::new())))
        } else {
            let body = caller.zip(lp.site_of(fetch.id)).and_then(|(caller, site)| {
                caller.enter(lp, |lp| Body::open(lp, site, framing.length(), Some(self.id)))
            });
            let (Some(body), Some(Waiter::Streamed(request))) = (body, fetch.finish(lp)) else {
                return self.abort(lp);
            };
            request.answer_later(lp, Ok(response.map(|()| body)));
            Stage::Streamed(body, decoder)
        };
        if let Some(record) = self.record(lp) {
            record.stage = stage;
        }
    }

    /// Reads no faster than a streamed body is read, and gives up when that is closed.
    fn follow_reader(self, lp: &mut Loop) {
        let Some(Record { stage: Stage::Streamed(body, _), stream, settings, .. }) =
            self.record(lp)
        else {
            return;
        };
        let (body, stream, limit) = (*body, *stream, settings.read_timeout);
        if body.is_closed(lp) {
            self.abort(lp);
        } else if body.is_full(lp) {
            stream.pause(lp);
            stream.set_timeout(lp, StreamTimeout::Idle, None);
        } else {
            stream.resume(lp);
            stream.set_timeout(lp, StreamTimeout::Idle, limit);
        }
    }

    /// Delivers the end of the response, and goes back to the pool if nothing is left over.
    fn complete(self, lp: &mut Loop, is_clean: bool) {
        let Some(record) = self.record(lp) else { return };
        let (client, stream, origin) = (record.client, record.stream, Rc::clone(&record.origin));
        let (is_uploading, keeps_alive) = (record.upload.is_some(), record.keeps_alive);
        let idle_timeout = record.settings.idle_timeout;
        record.may_be_stale = true;
        match mem::replace(&mut record.stage, Stage::Idle) {
            Stage::Whole(fetch, _, response) => {
                if let Some(Waiter::Whole(request)) = fetch.finish(lp) {
                    request.answer_later(lp, Ok(*response));
                }
            }
            Stage::Streamed(body, _) => body.end(lp, Ok(())),
            Stage::Idle | Stage::Reserved(_) | Stage::Head(..) => {}
        }
        if is_uploading || stream.queued_bytes(lp) != Some(0) {
            self.abort(lp);
        } else if is_clean && keeps_alive && client.check_in(lp, &origin, self) {
            stream.set_timeout(lp, StreamTimeout::Idle, None);
            stream.unref(lp);
            lp.set_alarm(self.id, lp.now() + idle_timeout);
        } else {
            self.close(lp);
        }
    }

    fn reach_eof(self, lp: &mut Loop) {
        match self.record(lp).map(|record| &record.stage) {
            Some(Stage::Idle) => self.close(lp),
            Some(Stage::Whole(_, decoder, _) | Stage::Streamed(_, decoder))
                if decoder.ends_at_close() =>
            {
                self.complete(lp, false);
            }
            _ => self.fail_as(lp, ErrorKind::UnexpectedEof, "the server closed the connection"),
        }
    }

    fn begin_draining(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        record.keeps_alive = false;
        if matches!(record.stage, Stage::Idle) {
            self.close(lp);
        }
    }

    fn fail_as(self, lp: &mut Loop, kind: ErrorKind, why: &str) {
        if let Some(record) = self.record(lp) {
            let error = Error::new(kind, "request", &record.origin).detail(why);
            self.fail(lp, error);
        }
    }

    fn fail(self, lp: &mut Loop, error: Error) {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let Some(record) = self.record(lp) else { return };
        let was_stale = record.may_be_stale
            && matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
        let stage = mem::replace(&mut record.stage, Stage::Idle);
        self.abort(lp);
        match stage {
            Stage::Head(fetch, message, _) if was_stale && message.is_repeatable() => {
                fetch.resend(lp);
            }
            Stage::Reserved(fetch) if error.kind() != ErrorKind::Cancelled => fetch.resend(lp),
            Stage::Reserved(fetch) | Stage::Head(fetch, ..) | Stage::Whole(fetch, ..) => {
                fetch.fail(lp, error)
            }
            Stage::Streamed(body, _) => body.end(lp, Err(error)),
            Stage::Idle => {}
        }
    }

    pub(super) fn abort(self, lp: &mut Loop) {
        if let Some(stream) = self.leave_pool(lp) {
            stream.abort(lp);
        }
    }

    /// For a connection that owes nothing, and so need not wait for the server's close.
    pub(super) fn close(self, lp: &mut Loop) {
        if let Some(stream) = self.leave_pool(lp) {
            stream.set_timeout(lp, StreamTimeout::Linger, Duration::ZERO);
            stream.close(lp);
        }
    }

    fn leave_pool(self, lp: &mut Loop) -> Option<Stream> {
        let &mut Record { client, stream, upload, ref origin, .. } = self.record(lp)?;
        let origin = Rc::clone(origin);
        lp.free(self.id);
        client.forget(lp, &origin, Some(self));
        upload.into_iter().for_each(|body| body.close(lp));
        Some(stream)
    }
}
