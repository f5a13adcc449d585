//! One connection of a client. It carries a request at a time, and reports what became of it.
//!
//! It is in the shared scope, so that it can outlive a borrower or the client. The borrower's scope
//! holds the request or the streamed body, and closing either aborts it. Any call on the loop may
//! come back here, so no cell stays borrowed across one.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use http::{HeaderMap, Response};

use super::fetch::{Answer, Fetch, Holder};
use super::interim;
use super::message::Message;
use super::settings::ClientBuilder;
use crate::extend::{Custom, HandleKind};
use crate::http::Site;
use crate::http::body::{Body, Sink, Source};
use crate::http::payload::{Trailers, make_room, send};
use crate::http::proto::client::{ClientSide, Event};
use crate::http::proto::pool::Place;
use crate::http::proto::request::{Additions, Shown};
use crate::http::proto::wire::{Flaw, Framing, Output};
use crate::{Decoded, Decoder, Error, ErrorKind, Instant, Loop, Stream, StreamTimeout, resilience};

/// The system takes a smaller body at once.
const SMALL_UPLOAD: usize = 16 * 1024;
/// Room for a head that a browser has sent through a proxy.
const HEAD_BYTES: usize = 1000;

static LINK: HandleKind<Rc<Link>> = HandleKind::<Rc<Link>>::new("http client connection")
    .on_wake(|lp, it| Link::with(lp, it, Link::go_on))
    .on_alarm(|lp, it| Link::with(lp, it, |it, lp| it.close_if_idle(lp)))
    .on_shutdown(|lp, it| {
        Link::with(lp, it, |it, lp| {
            it.machine.borrow_mut().retire();
            it.close_if_idle(lp);
        });
    })
    .on_close(|lp, it, _| {
        Link::with(lp, it, |it, lp| it.fail_as(lp, ErrorKind::Cancelled, "its scope was stopped"));
    });

pub(super) type Handle = Custom<Rc<Link>>;
pub(super) type OnConnect = Box<dyn FnOnce(&mut Loop, Result<Stream, Error>)>;
type Reporter = Box<dyn Fn(&mut Loop, Handle, Report)>;

pub(super) enum Report {
    /// It can carry a request.
    Free,
    /// With the error, if it could not connect.
    Gone(Option<Error>),
    /// It was dead, and the request should go on another. If it was `sent`, those that have rested
    /// for longer are likely to be dead too.
    Returned { fetch: Fetch, was_sent: bool },
}

enum Stage {
    Dialing,
    /// It has just connected.
    Fresh,
    Idle {
        until: Instant,
    },
    /// Nothing of the request has been sent.
    Reserved {
        until: Instant,
        fetch: Fetch,
    },
    Head(Fetch),
    Whole(Fetch, Box<Response<Vec<u8>>>),
    Streamed(Body, Shown),
    Closed,
}

#[derive(Clone)]
enum Upload {
    Streaming(Body),
    /// It is all in the write queue.
    Queued,
    Sent,
}

/// What a response says of an upload that is still going on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Wanted,
    /// The server has accepted it, but may close without reading it all.
    Optional,
    Unwanted,
}

pub(super) struct Link {
    handle: OnceCell<Handle>,
    stream: Stream,
    settings: Rc<ClientBuilder>,
    report: Reporter,
    machine: RefCell<ClientSide>,
    stage: RefCell<Stage>,
    upload: RefCell<Upload>,
    verdict: Cell<Verdict>,
    trailers: Cell<Option<Box<HeaderMap>>>,
    awaits_source: Cell<bool>,
    /// The stream's idle limit, which starts afresh whenever it is set.
    patience: Cell<Duration>,
    is_paused: Cell<bool>,
}

struct Events(Rc<Link>);

impl Decoder for Events {
    type Message<'a> = Event<'a>;

    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<Event<'a>> {
        Ok(self.0.machine.borrow_mut().read(input, self.0.settings.max_head))
    }

    /// The protocol hears of the end afterwards, and knows what is missing.
    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Decoded<Event<'a>> {
        self.decode(input)
    }

    /// The protocol has limits of its own.
    fn limit(&self) -> usize {
        usize::MAX
    }
}

impl Link {
    /// It reports nothing before this returns. `None` if the loop takes no more handles.
    pub(super) fn open(
        lp: &mut Loop,
        site: Site,
        settings: Rc<ClientBuilder>,
        dial: impl FnOnce(&mut Loop, OnConnect) -> Stream,
        report: Reporter,
    ) -> Option<Handle> {
        let this = Rc::new_cyclic(|this: &Weak<Self>| {
            let this = Weak::clone(this);
            // An error reaches the close callback too.
            let on_connect = move |lp: &mut Loop, connected: Result<Stream, Error>| {
                this.upgrade().filter(|_| connected.is_ok()).iter().for_each(|it| it.connected(lp));
            };
            Self {
                handle: OnceCell::new(),
                stream: dial(lp, Box::new(on_connect)),
                machine: ClientSide::new(lp.read_clock() + settings.max_age).into(),
                settings,
                report,
                stage: Stage::Closed.into(),
                upload: Upload::Sent.into(),
                verdict: Verdict::Wanted.into(),
                trailers: None.into(),
                awaits_source: false.into(),
                patience: Duration::MAX.into(),
                is_paused: false.into(),
            }
        });
        let (stream, handle) = (this.stream, LINK.open_at(lp, site, Rc::clone(&this)));
        if handle.is_closed(lp) {
            stream.abort(lp);
            return None;
        }
        this.handle.get_or_init(|| handle);
        this.stage.replace(Stage::Dialing);
        stream.set_timeout(lp, StreamTimeout::Connect, this.settings.connect_timeout);
        stream.set_timeout(lp, StreamTimeout::Handshake, None);
        stream.on_end(lp, move |lp| Self::with(lp, handle, Self::reach_end));
        stream.on_drain(lp, move |lp| Self::with(lp, handle, Self::make_room));
        stream.on_close(lp, move |lp, result| match result {
            Ok(()) => Self::with(lp, handle, Self::reach_end),
            Err(error) => Self::with(lp, handle, |it, lp| it.lose_stream(lp, error)),
        });
        stream.on_message(lp, Events(Rc::clone(&this)), move |lp, event| this.receive(lp, event));
        Some(handle)
    }

    pub(super) fn with(lp: &mut Loop, handle: Handle, act: impl FnOnce(&Rc<Self>, &mut Loop)) {
        if let Some(this) = handle.get(lp).cloned() {
            act(&this, lp);
        }
    }

    fn handle(&self) -> Handle {
        *self.handle.get().expect("it is set before anything happens")
    }

    fn tell(&self, lp: &mut Loop, report: Report) {
        (self.report)(lp, self.handle(), report);
    }

    fn emit<'a, T>(
        &self,
        lp: &mut Loop,
        write: impl FnOnce(&mut ClientSide, &mut Output<'a>) -> T,
    ) -> T {
        let mut output = Output::reusing(Vec::with_capacity(HEAD_BYTES));
        let outcome = write(&mut self.machine.borrow_mut(), &mut output);
        send(lp, self.stream, &output);
        outcome
    }

    fn connected(&self, lp: &mut Loop) {
        if matches!(*self.stage.borrow(), Stage::Dialing) {
            self.stage.replace(Stage::Fresh);
            self.tell(lp, Report::Free);
        }
        if matches!(*self.stage.borrow(), Stage::Fresh) && !self.rest(lp) {
            self.close(lp);
        }
    }

    /// Returns whether it may be used again.
    fn rest(&self, lp: &mut Loop) -> bool {
        let until = self.machine.borrow_mut().rest(lp.now(), self.settings.idle_timeout);
        let Some(until) = until else { return false };
        self.stage.replace(Stage::Idle { until });
        self.set_pace(lp, false, Duration::MAX);
        self.stream.unref(lp);
        self.handle().set_alarm(lp, until);
        true
    }

    pub(super) fn carry(self: &Rc<Self>, lp: &mut Loop, fetch: Fetch) {
        fetch.record(lp).into_iter().for_each(|it| it.holder = Some(Rc::clone(self) as _));
        self.stream.reref(lp);
        let stage = self.stage.replace(Stage::Head(fetch));
        let Stage::Idle { until } = stage else { return self.send(lp, fetch) };
        // The caller's callback may yet take long, and the check must be made just before the write.
        self.stage.replace(Stage::Reserved { until, fetch });
        self.handle().wake(lp);
    }

    fn go_on(self: &Rc<Self>, lp: &mut Loop) {
        let Stage::Reserved { until, fetch } = *self.stage.borrow() else { return self.settle(lp) };
        if lp.read_clock() < until && !self.stream.has_news(lp) {
            self.stage.replace(Stage::Head(fetch));
            self.send(lp, fetch);
        } else {
            self.close(lp);
        }
    }

    fn send(self: &Rc<Self>, lp: &mut Loop, fetch: Fetch) {
        let inherited = fetch.scope(lp).and_then(|scope| scope.deadline(lp));
        let Some(record) = fetch.record(lp) else { return self.close(lp) };
        let (message, watcher) = (Rc::clone(&record.message), record.watcher.clone());
        let deadline = record.deadline.into_iter().chain(inherited).min();
        let accepts_gzip = record.accepts_gzip;
        if let Err(error) = message.check(lp) {
            fetch.fail(lp, error);
            return self.be_free(lp);
        }
        watcher.into_iter().for_each(|watcher| watcher.sending(lp));
        let deadline = deadline.filter(|_| self.settings.sends_deadline);
        let (time_left, framing) = (deadline.map(|at| at - lp.read_clock()), message.framing(lp));
        self.verdict.set(Verdict::Wanted);
        make_room(lp, self.stream, &message.bytes);
        let written = self.emit(lp, |machine, out| {
            machine.write_request(
                &message.head,
                framing,
                Additions { time_left, accepts_gzip },
                out,
            );
            machine.write_data(&message.bytes, out)?;
            if message.upload.is_none() {
                machine.write_end(message.trailers(), out)
            } else {
                Ok(())
            }
        });
        debug_assert_eq!(written, Ok(()), "the head was made for this body");
        if let Some(body) = message.upload {
            body.set_trailers(lp, message.trailers().cloned().map(Box::new));
            self.upload.replace(Upload::Streaming(body));
            body.attach(lp, Rc::clone(self) as _);
        } else if message.bytes.len() > SMALL_UPLOAD {
            self.await_flush(lp);
        }
        self.settle(lp);
    }

    fn await_flush(&self, lp: &mut Loop) {
        self.upload.replace(Upload::Queued);
        let (stream, handle) = (self.stream, self.handle());
        // If it fails, the close callback hears why.
        let on_sent = move |lp: &mut Loop, sent: Result<(), Error>| {
            Self::with(lp, handle, |this, lp| {
                if sent.is_ok() {
                    this.upload.replace(Upload::Sent);
                    this.settle(lp);
                }
            });
        };
        lp.shared(|lp| stream.write_then(lp, [], on_sent));
    }

    fn make_room(self: &Rc<Self>, lp: &mut Loop) {
        let upload = self.upload.borrow().clone();
        if let Upload::Streaming(body) = upload {
            body.wake(lp);
            self.settle(lp);
        }
    }

    fn receive(self: &Rc<Self>, lp: &mut Loop, event: Event) {
        match event {
            Event::Interim(response) => {
                let Stage::Head(fetch) = *self.stage.borrow() else { return };
                if let Some(message) = fetch.record(lp).map(|record| Rc::clone(&record.message)) {
                    interim::announce(lp, &message.head.extensions, response);
                }
            }
            Event::Head(response, framing) => self.begin_body(lp, response, framing),
            Event::Switched(response) => return self.hand_over(lp, response),
            Event::Data(data) => self.take_data(lp, data),
            Event::End(data, trailers) => {
                self.trailers.set(trailers);
                self.take_data(lp, data);
            }
            Event::Flaw(Flaw { status, reason }) => {
                let is_size = matches!(status.as_u16(), 413 | 414 | 431);
                self.fail_as(
                    lp,
                    if is_size { ErrorKind::TooLarge } else { ErrorKind::InvalidData },
                    reason,
                );
            }
            Event::Pending => {}
        }
        self.settle(lp);
    }

    fn begin_body(self: &Rc<Self>, lp: &mut Loop, response: Response<()>, framing: Framing) {
        let Stage::Head(fetch) = *self.stage.borrow() else { return };
        if self.machine.borrow().may_be_stale() && may_resend(lp, fetch) {
            return self.fail_as(lp, ErrorKind::UnexpectedEof, "the server closed the connection");
        }
        self.verdict.set(match response.status().is_success() {
            true if self.machine.borrow().is_retired() => Verdict::Optional,
            true => Verdict::Wanted,
            false => Verdict::Unwanted,
        });
        self.note_source(lp, fetch, false);
        let source = Some(Rc::clone(self) as _);
        let open = |lp: &mut Loop, site| {
            Body::open(lp, site, "HTTP response body", framing.length(), source)
        };
        match fetch.open_body(lp, open).zip(fetch.record(lp).map(|record| record.message.url())) {
            Some((body, url)) => {
                self.stage.replace(Stage::Streamed(body, url));
                fetch.answer(lp, Answer::Streamed(response.map(|()| body)));
            }
            None => {
                self.stage.replace(Stage::Whole(fetch, Box::new(response.map(|()| Vec::new()))));
                self.take_data(lp, &[]);
            }
        }
    }

    /// Gives the stream to the caller, and leaves the pool.
    fn hand_over(&self, lp: &mut Loop, response: Response<()>) {
        let Stage::Head(fetch) = *self.stage.borrow() else { return };
        self.note_source(lp, fetch, false);
        self.stage.replace(Stage::Closed);
        fetch.answer_with_stream(lp, response, self.stream);
        self.leave(lp, Report::Gone(None));
    }

    fn take_data(&self, lp: &mut Loop, data: &[u8]) {
        let mut stage = self.stage.borrow_mut();
        match &mut *stage {
            &mut Stage::Streamed(body, _) => {
                drop(stage);
                body.push(lp, data);
            }
            Stage::Whole(_, response) => {
                let size = (response.body().len() + data.len()) as u64;
                if size.saturating_add(self.machine.borrow().announced()) <= self.settings.max_body
                {
                    return response.body_mut().extend_from_slice(data);
                }
                drop(stage);
                self.fail_as(lp, ErrorKind::TooLarge, "the body is longer than max_body");
            }
            _ => {}
        }
    }

    /// Ends the exchange if it is over, and otherwise brings reading and its time limit in line.
    fn settle(&self, lp: &mut Loop) {
        let (fetch, body, is_at_head) = match *self.stage.borrow() {
            Stage::Head(fetch) => (Some(fetch), None, true),
            Stage::Whole(fetch, _) => (Some(fetch), None, false),
            Stage::Streamed(body, _) => (None, Some(body), false),
            _ => return,
        };
        let (has_response, upload) =
            (self.machine.borrow().has_response(), self.upload.borrow().clone());
        let is_wanted = self.verdict.get() != Verdict::Unwanted;
        if has_response && (matches!(upload, Upload::Sent) || !is_wanted) {
            return self.complete(lp);
        }
        // A streamed body is read no faster than it is taken, and closing it gives up the rest.
        let body = body.filter(|_| !has_response);
        if body.is_some_and(|body| body.is_closed(lp)) {
            return self.abort(lp);
        }
        let awaits_source =
            is_wanted && matches!(upload, Upload::Streaming(_)) && !self.stream.is_full(lp);
        fetch.into_iter().for_each(|fetch| self.note_source(lp, fetch, awaits_source));
        let ClientBuilder { read_timeout, head_timeout, .. } = *self.settings;
        match body.is_some_and(|body| body.is_full(lp)) {
            true => self.set_pace(lp, true, Duration::MAX),
            false if is_at_head && !awaits_source => {
                self.set_pace(lp, false, read_timeout.min(head_timeout))
            }
            false => self.set_pace(lp, false, read_timeout),
        }
    }

    fn set_pace(&self, lp: &mut Loop, is_paused: bool, patience: Duration) {
        match (self.is_paused.replace(is_paused), is_paused) {
            (false, true) => self.stream.pause(lp),
            (true, false) => self.stream.resume(lp),
            _ => {}
        }
        if self.patience.replace(patience) != patience {
            self.stream.set_timeout(lp, StreamTimeout::Idle, patience);
        }
    }

    fn note_source(&self, lp: &mut Loop, fetch: Fetch, is_waiting: bool) {
        if self.awaits_source.replace(is_waiting) != is_waiting {
            fetch.note_held_up(lp, is_waiting);
        }
    }

    /// Delivers the end of the response, and goes back to the pool if nothing is left over.
    fn complete(&self, lp: &mut Loop) {
        let (stage, trailers) = (self.stage.replace(Stage::Fresh), self.trailers.take());
        match stage {
            Stage::Whole(fetch, mut response) => {
                trailers
                    .into_iter()
                    .for_each(|it| _ = response.extensions_mut().insert(Trailers(*it)));
                self.note_source(lp, fetch, false);
                fetch.answer(lp, Answer::Whole(*response));
            }
            Stage::Streamed(body, _) => {
                body.set_trailers(lp, trailers);
                body.end(lp, Ok(()));
            }
            _ => {}
        }
        let is_sent = matches!(*self.upload.borrow(), Upload::Sent);
        if is_sent && self.stream.queued_bytes(lp) == Some(0) {
            self.be_free(lp)
        } else {
            self.abort(lp)
        }
    }

    fn be_free(&self, lp: &mut Loop) {
        if matches!(*self.stage.borrow(), Stage::Closed) {
            return;
        }
        if self.rest(lp) {
            self.tell(lp, Report::Free);
        } else {
            self.stage.replace(Stage::Fresh);
            self.close(lp);
        }
    }

    fn reach_end(self: &Rc<Self>, lp: &mut Loop) {
        self.machine.borrow_mut().on_end();
        let is_answered = matches!(*self.stage.borrow(), Stage::Whole(..) | Stage::Streamed(..))
            && self.machine.borrow().has_response();
        self.close_if_idle(lp);
        match is_answered {
            true => self.settle(lp),
            false => self.fail_as(lp, ErrorKind::UnexpectedEof, "the server closed the connection"),
        }
    }

    fn lose_stream(&self, lp: &mut Loop, error: Error) {
        if self.machine.borrow().has_response() && self.verdict.get() == Verdict::Optional {
            self.complete(lp);
        }
        self.fail(lp, error);
    }

    fn fail_as(&self, lp: &mut Loop, kind: ErrorKind, why: &str) {
        self.fail(lp, Error::new(kind, "request", "").detail(why));
    }

    fn fail(&self, lp: &mut Loop, error: Error) {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let was_stale = self.machine.borrow().may_be_stale()
            && matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
        let report = match self.stage.replace(Stage::Closed) {
            Stage::Closed => return,
            Stage::Dialing => Report::Gone(Some(error)),
            Stage::Fresh | Stage::Idle { .. } => Report::Gone(None),
            Stage::Reserved { fetch, .. } if error.kind() != ErrorKind::Cancelled => {
                Report::Returned { fetch, was_sent: false }
            }
            Stage::Head(fetch) if was_stale && may_resend(lp, fetch) => {
                Report::Returned { fetch, was_sent: true }
            }
            Stage::Reserved { fetch, .. } | Stage::Head(fetch) | Stage::Whole(fetch, _) => {
                fetch.fail(lp, error);
                Report::Gone(None)
            }
            Stage::Streamed(body, url) => {
                body.end(lp, Err(error.with_subject(url)));
                Report::Gone(None)
            }
        };
        self.stream.abort(lp);
        self.leave(lp, report);
    }

    fn close_if_idle(&self, lp: &mut Loop) {
        if matches!(*self.stage.borrow(), Stage::Idle { .. }) {
            self.close(lp);
        }
    }

    /// For a connection that owes nothing, and so need not wait for the server's close.
    pub(super) fn close(&self, lp: &mut Loop) {
        let report = match self.stage.replace(Stage::Closed) {
            Stage::Closed => return,
            Stage::Reserved { fetch, .. } => Report::Returned { fetch, was_sent: false },
            _ => Report::Gone(None),
        };
        self.stream.set_timeout(lp, StreamTimeout::Linger, Duration::ZERO);
        self.stream.close(lp);
        self.leave(lp, report);
    }

    fn abort(&self, lp: &mut Loop) {
        if !matches!(self.stage.replace(Stage::Closed), Stage::Closed) {
            self.stream.abort(lp);
            self.leave(lp, Report::Gone(None));
        }
    }

    fn leave(&self, lp: &mut Loop, report: Report) {
        self.handle().take(lp);
        if let Upload::Streaming(body) = self.upload.replace(Upload::Sent) {
            body.close(lp);
        }
        self.tell(lp, report);
    }
}

fn may_resend(lp: &mut Loop, fetch: Fetch) -> bool {
    fetch.record(lp).is_some_and(|record| record.message.is_repeatable() && !record.is_resent)
        && fetch.scope(lp).is_some_and(|scope| !resilience::is_at_most_once(lp, scope))
}

impl Holder for Link {
    fn release(self: Rc<Self>, lp: &mut Loop, _: &Message, _: Place) {
        let Stage::Reserved { until, .. } = *self.stage.borrow() else { return self.abort(lp) };
        self.stage.replace(Stage::Idle { until });
        self.stream.unref(lp);
        self.handle().set_alarm(lp, until);
        self.tell(lp, Report::Free);
    }
}

impl Source for Link {
    fn wake(&self, lp: &mut Loop) {
        self.handle().wake(lp);
    }
}

impl Sink for Link {
    fn is_full(&self, lp: &Loop) -> bool {
        self.stream.is_full(lp)
    }

    fn write(&self, lp: &mut Loop, data: &[u8]) -> Result<(), Flaw> {
        self.emit(lp, |machine, out| machine.write_data(data, out))?;
        self.settle(lp);
        Ok(())
    }

    fn finish(&self, lp: &mut Loop, trailers: Option<&HeaderMap>) -> Result<(), Flaw> {
        self.emit(lp, |machine, out| machine.write_end(trailers, out))
    }

    fn done(&self, lp: &mut Loop, result: Result<(), Error>) {
        use ErrorKind::{Aborted, Closed, InvalidInput};
        if !matches!(self.upload.replace(Upload::Sent), Upload::Streaming(_)) {
            return;
        }
        match result {
            Ok(()) => {
                self.await_flush(lp);
                self.settle(lp);
            }
            Err(error) if matches!(error.kind(), Aborted | Closed | InvalidInput) => {
                self.fail(lp, error)
            }
            // Its source's timeout or reset must not be taken for this server's.
            Err(error) => self.fail_as(lp, Aborted, &format!("its body failed: {error}")),
        }
    }
}
