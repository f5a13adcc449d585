//! The server's side of one connection: its requests, one at a time, and their replies.

use std::time::Duration;

use http::{HeaderMap, Request, StatusCode};

use super::date::Date;
use super::reply::{Head, Size, Terms};
use super::wire::{Decoder, Encoder, Flaw, Framing, HeadReader, Output, RequestHead};
use crate::Instant;

/// Past this, a new connection is cheaper than reading a body that nobody wants.
pub(crate) const DISCARD_LIMIT: u64 = 1024 * 1024;
/// When its place is wanted, or in a drain, a client that has only just connected gets this
/// long to begin its request.
pub(crate) const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(500);
/// How every reply begins.
const PREFIX: &[u8] = b"HTTP/1.1 ";
/// The first line of HTTP/2.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

pub(crate) const TOO_LARGE: Flaw = Flaw::too_large("the body is too large");
pub(crate) const TOO_SLOW: Flaw =
    Flaw::new(StatusCode::REQUEST_TIMEOUT, "the request took too long");

#[derive(Clone)]
pub(crate) struct Limits {
    pub(crate) max_head: usize,
    pub(crate) max_body: u64,
    pub(crate) head_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    /// How many requests an HTTP/2 connection may have open. With none, HTTP/2 is not spoken.
    pub(crate) max_streams: u32,
}

#[derive(Debug)]
pub(crate) enum Event<'a> {
    /// A request, the bytes that its head took, and how its body comes.
    Head(Box<Request<()>>, usize, Framing),
    Data(&'a [u8]),
    /// The body's last data, and its trailers.
    End(&'a [u8], Option<Box<HeaderMap>>),
    Flaw(Flaw),
    /// The client speaks HTTP/2. None of its input has been used.
    Preface,
    /// What came after an upgrade.
    Early(&'a [u8]),
    /// Input that cannot be used yet.
    Pending,
}

/// What the connection is to do while nothing happens.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    /// Until then, or without a limit.
    Wait(Option<Instant>),
    Refuse(Flaw),
    Close,
}

enum Reading {
    Head(HeadReader),
    Body(Box<Incoming>),
    Over,
}

struct Incoming {
    decoder: Decoder,
    /// How many more bytes it may have.
    allowance: u64,
    owes_continue: bool,
}

#[derive(Clone, Copy)]
enum Writing {
    Idle,
    Owed,
    Body(Encoder),
    Upgraded(Leftover),
    Over,
}

/// Where the input goes that follows an upgrade's request.
#[derive(Clone, Copy)]
pub(crate) enum Leftover {
    Taken,
    Unread,
}

/// Input that was offered and left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unread {
    None,
    PartOfHead(u32),
    /// It has to wait for a reply.
    Held(u32),
}

/// Every connection pays for the room of such a count.
fn narrow(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// A client that has closed looks like one that has only finished sending, until it is sent
/// something. So it is sent the bytes that are sure to come next, and if it has gone, it resets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Peer {
    Sending,
    HungUp,
    /// It has the [`PREFIX`] of its next head.
    SentPrefix,
    Probed,
}

/// What the client is being waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    Request,
    RestOfHead,
    MoreBody,
    /// It is not the client, but a handler that has replied and is still reading the body.
    Reader,
}

/// What the connection's owner is doing with input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intake {
    Open,
    /// It takes none until a reader or the write queue has moved.
    Held,
    /// The same, for the reader of a request that has had its reply.
    Lingering,
}

/// What is to become of the part of a request's body that has not come when its reply begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    Wanted,
    /// Nobody reads it yet.
    Unclaimed,
    Unwanted,
}

pub(crate) struct ServerSide {
    reading: Reading,
    writing: Writing,
    /// Those of the latest request.
    terms: Terms,
    unread: Unread,
    peer: Peer,
    /// And since when.
    waiting: Option<(Wait, Instant)>,
    has_served: bool,
    has_input_ended: bool,
    is_draining: bool,
}

impl ServerSide {
    pub(crate) fn new() -> Self {
        Self {
            reading: Reading::Head(HeadReader::default()),
            writing: Writing::Idle,
            terms: Terms::default(),
            unread: Unread::None,
            peer: Peer::Sending,
            waiting: None,
            has_served: false,
            has_input_ended: false,
            is_draining: false,
        }
    }

    /// Gives the next event and the bytes that it used, or `None` if it has seen this input and needs
    /// more. The caller offers the rest again.
    #[inline]
    pub(crate) fn read<'a>(
        &mut self,
        input: &'a [u8],
        limits: &Limits,
    ) -> Option<(Event<'a>, usize)> {
        let before = std::mem::replace(&mut self.unread, Unread::None);
        let outcome = match (&mut self.reading, self.writing) {
            (_, Writing::Upgraded(Leftover::Taken)) => Ok((Event::Early(input), input.len())),
            (Reading::Body(_), _) => self.read_body(input),
            (Reading::Head(reader), Writing::Idle) => {
                match reader.request(input, limits.max_head) {
                    Ok((used, Some(head))) => self.begin(head, used, limits),
                    Ok((used, None)) => {
                        self.unread = Unread::PartOfHead(narrow(input.len() - used));
                        return (used > 0 || self.unread != before)
                            .then_some((Event::Pending, used));
                    }
                    Err(_)
                        if limits.max_streams > 0
                            && !self.has_served
                            && input.starts_with(PREFACE) =>
                    {
                        Ok((Event::Preface, 0))
                    }
                    Err(flaw) => {
                        (self.terms, self.writing) = (Terms::default(), Writing::Owed);
                        Err(flaw)
                    }
                }
            }
            (Reading::Head(_) | Reading::Over, _) => {
                self.unread = Unread::Held(narrow(input.len()));
                Ok((Event::Pending, 0))
            }
        };
        Some(outcome.unwrap_or_else(|flaw| {
            self.reading = Reading::Over;
            (Event::Flaw(flaw), 0)
        }))
    }

    #[inline]
    fn begin(
        &mut self,
        RequestHead { request, framing, keeps_alive, expects_continue }: RequestHead,
        used: usize,
        limits: &Limits,
    ) -> Result<(Event<'static>, usize), Flaw> {
        (self.terms, self.writing) = (Terms::of(&request, keeps_alive), Writing::Owed);
        (self.waiting, self.has_served) = (None, true);
        if framing.length().is_some_and(|length| length > limits.max_body) {
            return Err(TOO_LARGE);
        } else if framing != Framing::Length(0) {
            let (decoder, allowance) = (Decoder::new(framing), limits.max_body);
            let incoming = Incoming { decoder, allowance, owes_continue: expects_continue };
            self.reading = Reading::Body(Box::new(incoming));
        }
        Ok((Event::Head(request, used, framing), used))
    }

    fn read_body<'a>(&mut self, input: &'a [u8]) -> Result<(Event<'a>, usize), Flaw> {
        let Reading::Body(incoming) = &mut self.reading else { return Ok((Event::Pending, 0)) };
        let (used, data) = incoming.decoder.decode(input)?;
        incoming.allowance = (incoming.allowance.checked_sub(data.len() as u64))
            .filter(|&allowance| allowance >= incoming.decoder.announced())
            .ok_or(TOO_LARGE)?;
        (incoming.owes_continue, self.waiting) = (false, None);
        if !incoming.decoder.is_done() {
            return Ok((Event::Data(data), used));
        }
        let trailers = incoming.decoder.take_trailers()?.map(Box::new);
        self.reading = Reading::Head(HeadReader::default());
        Ok((Event::End(data, trailers), used))
    }

    /// Whether input is waiting that it cannot use until a reply has been written.
    #[inline]
    pub(crate) fn holds_input(&self) -> bool {
        matches!(self.unread, Unread::Held(_)) && !matches!(self.writing, Writing::Idle)
    }

    /// How many bytes of input wait in it or for it.
    #[inline]
    pub(crate) fn held_bytes(&self) -> usize {
        match (self.unread, &self.reading) {
            (Unread::PartOfHead(count) | Unread::Held(count), _) => count as usize,
            (Unread::None, Reading::Body(incoming)) => incoming.decoder.held(),
            (Unread::None, _) => 0,
        }
    }

    /// How much of the request's body is still to come, if that is known.
    pub(crate) fn announced(&self) -> Option<u64> {
        match &self.reading {
            Reading::Body(it) => it.decoder.has_length().then(|| it.decoder.announced()),
            Reading::Head(_) | Reading::Over => Some(0),
        }
    }

    #[inline]
    pub(crate) fn is_reading_body(&self) -> bool {
        matches!(self.reading, Reading::Body(_))
    }

    #[inline]
    pub(crate) fn is_reading_head(&self) -> bool {
        matches!(self.unread, Unread::PartOfHead(1..))
    }

    #[inline]
    pub(crate) fn owes_reply(&self) -> bool {
        matches!(self.writing, Writing::Owed)
    }

    #[inline]
    pub(crate) fn is_replying(&self) -> bool {
        matches!(self.writing, Writing::Body(_))
    }

    /// Whether the latest request has had all of its reply.
    #[inline]
    pub(crate) fn has_replied(&self) -> bool {
        matches!(self.writing, Writing::Idle | Writing::Over)
    }

    /// Whether the request changes nothing, so that its client can ask again.
    pub(crate) fn is_safe(&self) -> bool {
        self.terms.is_safe
    }

    /// Since when it has waited for a request.
    #[inline]
    pub(crate) fn idle_since(&self) -> Option<Instant> {
        self.waiting.filter(|&(wait, _)| wait == Wait::Request).map(|it| it.1)
    }

    /// Until when it keeps its place though it is idle, since its first request may be on its way.
    pub(crate) fn spared_until(&self) -> Option<Instant> {
        self.idle_since().filter(|_| !self.has_served).map(|since| since + FIRST_REQUEST_GRACE)
    }

    /// Whether the client has finished sending, and has not been [probed](Self::probe).
    #[inline]
    pub(crate) fn has_hung_up(&self) -> bool {
        self.peer == Peer::HungUp
    }

    pub(crate) fn on_hang_up(&mut self) {
        if self.peer == Peer::Sending {
            self.peer = Peer::HungUp;
        }
    }

    /// All input has been offered.
    pub(crate) fn on_end(&mut self) {
        self.has_input_ended = true;
        self.on_hang_up();
    }

    pub(crate) fn begin_draining(&mut self) {
        self.is_draining = true;
        self.waiting.take_if(|(wait, _)| *wait == Wait::Request);
    }

    /// Nothing more is read or written.
    pub(crate) fn close(&mut self) {
        (self.reading, self.writing, self.unread) = (Reading::Over, Writing::Over, Unread::None);
    }

    #[inline]
    pub(crate) fn next(&mut self, now: Instant, intake: Intake, limits: &Limits) -> Next {
        let is_held = intake == Intake::Held;
        let wait = match (&self.reading, self.writing) {
            _ if intake == Intake::Lingering => Some(Wait::Reader),
            (_, Writing::Upgraded(_)) => None,
            (Reading::Body(incoming), _) if is_held || incoming.owes_continue => None,
            (Reading::Body(_), _) => Some(Wait::MoreBody),
            (_, Writing::Over) => return Next::Close,
            (Reading::Head(_), Writing::Idle) if is_held => None,
            // Half of an empty line is not a head, or trickled ones would restart both limits.
            (Reading::Head(reader), Writing::Idle) if reader.has_begun() => Some(Wait::RestOfHead),
            (Reading::Head(_), Writing::Idle) => Some(Wait::Request),
            (Reading::Head(_) | Reading::Over, _) => None,
        };
        match wait.filter(|_| self.has_input_ended) {
            Some(Wait::Request) => return Next::Close,
            Some(Wait::Reader) | None => {}
            Some(_) => return Next::Refuse(Flaw::malformed("the request is incomplete")),
        }
        if self.waiting.map(|(wait, _)| wait) != wait {
            self.waiting = wait.zip(Some(now));
        }
        Next::Wait(self.waiting.map(|(wait, since)| since + self.patience(wait, limits)))
    }

    /// What follows when the time of [`Next::Wait`] has come.
    pub(crate) fn on_timeout(&self, now: Instant, limits: &Limits) -> Option<Next> {
        let (wait, since) = self.waiting?;
        let next = match wait {
            Wait::Request | Wait::Reader => Next::Close,
            Wait::RestOfHead | Wait::MoreBody => Next::Refuse(TOO_SLOW),
        };
        (since + self.patience(wait, limits) <= now).then_some(next)
    }

    #[inline]
    fn patience(&self, wait: Wait, limits: &Limits) -> Duration {
        match wait {
            // An alarm waits for a poll, so a request that has arrived already is still served.
            Wait::Request if self.is_draining && self.has_served => Duration::ZERO,
            Wait::Request if self.is_draining => FIRST_REQUEST_GRACE,
            Wait::Request => limits.idle_timeout,
            Wait::RestOfHead => limits.head_timeout,
            Wait::MoreBody | Wait::Reader => limits.stall_timeout,
        }
    }

    /// The bytes that ask a client which has hung up whether it is still there, if they are due.
    #[inline]
    pub(crate) fn probe(&mut self) -> Option<&'static [u8]> {
        let (peer, bytes): (_, &[u8]) = match self.writing {
            _ if !self.has_hung_up() || self.is_reading_body() => return None,
            Writing::Owed => (Peer::SentPrefix, PREFIX),
            // A chunk's size may begin with zeros.
            Writing::Body(Encoder(Framing::Chunked)) => (Peer::Probed, b"0"),
            _ => return None,
        };
        self.peer = peer;
        Some(bytes)
    }

    /// Has `write` add a head, and leaves out what has been sent of it already.
    #[inline]
    fn write_head<T>(
        &mut self,
        out: &mut Output,
        write: impl FnOnce(&mut Vec<u8>, &mut Terms) -> T,
    ) -> T {
        let start = out.bytes.len();
        let written = write(&mut out.bytes, &mut self.terms);
        if self.peer == Peer::SentPrefix {
            self.peer = Peer::Probed;
            out.bytes.drain(start..start + PREFIX.len());
        }
        written
    }

    /// Asks for the body, if the client waits for that.
    pub(crate) fn write_continue(&mut self, out: &mut Output) {
        if let Reading::Body(incoming) = &mut self.reading
            && std::mem::take(&mut incoming.owes_continue)
        {
            self.write_head(out, |out, _| out.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n"));
        }
    }

    pub(crate) fn write_interim(&mut self, head: Head, out: &mut Output) {
        if head.status == StatusCode::CONTINUE {
            self.write_continue(out);
        } else if self.owes_reply() && !self.terms.is_http_10 {
            self.write_head(out, |out, _| head.write_bare(out, None));
        }
    }

    /// Returns whether it is allowed, and then what follows is no longer HTTP.
    pub(crate) fn write_upgrade(
        &mut self,
        head: Head,
        leftover: Leftover,
        date: &Date,
        out: &mut Output,
    ) -> bool {
        let is_allowed = self.terms.allows_upgrade(head.status) && !self.is_reading_body();
        if is_allowed {
            self.write_head(out, |out, _| head.write_bare(out, Some(date)));
            self.writing = Writing::Upgraded(leftover);
        }
        is_allowed
    }

    /// Begins the reply, which is over already unless it [is replying](Self::is_replying) then.
    #[inline]
    pub(crate) fn write_reply(
        &mut self,
        head: Head,
        size: Size,
        rest: Rest,
        date: &Date,
        out: &mut Output,
    ) {
        if let Reading::Body(incoming) = &self.reading {
            let is_in_the_way = rest != Rest::Wanted
                && incoming.decoder.announced() > DISCARD_LIMIT
                && !matches!(size, Size::Streamed(_));
            self.terms.keeps_alive &= !is_in_the_way;
            // A client that was not told to continue may or may not send its body.
            if incoming.owes_continue || (is_in_the_way && rest == Rest::Unwanted) {
                self.reading = Reading::Over;
            }
        }
        self.terms.keeps_alive &= !self.is_draining && !matches!(self.reading, Reading::Over);
        match self.write_head(out, |out, terms| head.write(out, terms, size, date)) {
            Some(framing) => self.writing = Writing::Body(Encoder(framing)),
            None => self.end_reply(),
        }
    }

    #[inline]
    pub(crate) fn write_data<'a>(
        &mut self,
        data: &'a [u8],
        out: &mut Output<'a>,
    ) -> Result<(), Flaw> {
        if let Writing::Body(encoder) = &mut self.writing {
            encoder.encode(data, out)
        } else {
            Ok(())
        }
    }

    /// For data that the caller sends itself. Gives what must follow that, unless no body is sent.
    pub(crate) fn begin_data(
        &mut self,
        length: usize,
        out: &mut Output,
    ) -> Result<Option<&'static [u8]>, Flaw> {
        let Writing::Body(encoder) = &mut self.writing else { return Ok(None) };
        encoder.begin(length, &mut out.bytes).map(Some)
    }

    #[inline]
    pub(crate) fn write_end(
        &mut self,
        trailers: Option<&HeaderMap>,
        out: &mut Output,
    ) -> Result<(), Flaw> {
        if let Writing::Body(encoder) = self.writing {
            encoder.finish(trailers, &mut out.bytes)?;
            self.end_reply();
        }
        Ok(())
    }

    #[inline]
    fn end_reply(&mut self) {
        self.writing = if self.terms.keeps_alive { Writing::Idle } else { Writing::Over };
    }

    /// Nobody wants the rest of the request's body, so only so much more of it may come.
    #[inline]
    pub(crate) fn discard_body(&mut self) {
        match (&mut self.reading, self.writing) {
            (Reading::Body(_), Writing::Over) => self.reading = Reading::Over,
            (Reading::Body(it), _) => it.allowance = it.allowance.min(DISCARD_LIMIT),
            _ => {}
        }
    }

    /// Reads no more. Returns whether there is a request, or the start of one, to answer.
    pub(crate) fn refuse(&mut self) -> bool {
        if matches!((&self.reading, self.writing), (Reading::Head(_), Writing::Idle)) {
            (self.terms, self.writing) = (Terms::default(), Writing::Owed);
        }
        self.reading = Reading::Over;
        self.owes_reply()
    }
}
