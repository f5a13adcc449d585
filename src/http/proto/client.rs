//! The client's side of one connection: a request at a time, and whether another may follow.

use std::time::Duration;

use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode};

use super::request::{Additions, write_head};
use super::wire::{self, Decoder, Encoder, Flaw, Framing, HeadReader, Output, ResponseHead};
use crate::Instant;

#[derive(Debug)]
pub(crate) enum Event<'a> {
    Interim(Response<()>),
    /// If its length is zero, the response is over.
    Head(Response<()>, Framing),
    /// The server has agreed to an upgrade, and what follows is no longer HTTP.
    Switched(Response<()>),
    Data(&'a [u8]),
    /// The body's last data, and its trailers.
    End(&'a [u8], Option<Box<HeaderMap>>),
    Flaw(Flaw),
    /// Input that cannot be used yet.
    Pending,
}

enum Reading {
    Nothing,
    Head(HeadReader, Method),
    Body(Decoder),
}

#[derive(Clone, Copy)]
enum Writing {
    Nothing,
    Body(Encoder),
}

pub(crate) struct ClientSide {
    reading: Reading,
    writing: Writing,
    /// When it is too old to be used again.
    retires: Instant,
    /// How long the server keeps it idle, if it may carry another request at all.
    patience: Option<Duration>,
    /// It has rested and brought nothing since, so it may have been dead all along.
    may_be_stale: bool,
    asks_to_switch: bool,
}

impl ClientSide {
    pub(crate) fn new(retires: Instant) -> Self {
        let (reading, writing, patience) =
            (Reading::Nothing, Writing::Nothing, Some(Duration::MAX));
        Self { reading, writing, retires, patience, may_be_stale: false, asks_to_switch: false }
    }

    pub(crate) fn write_request(
        &mut self,
        head: &Parts,
        framing: Framing,
        additions: Additions,
        out: &mut Output,
    ) {
        write_head(head, framing, additions, &mut out.bytes);
        self.reading = Reading::Head(HeadReader::default(), head.method.clone());
        self.writing = Writing::Body(Encoder(framing));
        self.asks_to_switch = wire::has_token(&head.headers, &CONNECTION, "upgrade");
        if wire::has_token(&head.headers, &CONNECTION, "close") {
            self.retire();
        }
    }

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

    pub(crate) fn write_end(
        &mut self,
        trailers: Option<&HeaderMap>,
        out: &mut Output,
    ) -> Result<(), Flaw> {
        if let Writing::Body(encoder) = self.writing {
            encoder.finish(trailers, &mut out.bytes)?;
            self.writing = Writing::Nothing;
        }
        Ok(())
    }

    /// Gives the next event and the bytes that it used, or `None` if it needs more. The caller offers
    /// the rest again.
    pub(crate) fn read<'a>(
        &mut self,
        input: &'a [u8],
        max_head: usize,
    ) -> Option<(Event<'a>, usize)> {
        match self.try_read(input, max_head) {
            Ok((Event::Pending, 0)) => None,
            Ok((Event::Head(response, _), used)) if self.is_switched_by(&response) => {
                Some((Event::Switched(response), used))
            }
            // What follows a response answers nothing, and spoils the connection.
            Ok((event, used)) if self.has_response() && used < input.len() => {
                self.retire();
                Some((event, input.len()))
            }
            Ok(step) => Some(step),
            Err(flaw) => {
                self.retire();
                Some((Event::Flaw(flaw), input.len()))
            }
        }
    }

    fn is_switched_by(&self, response: &Response<()>) -> bool {
        response.status() == StatusCode::SWITCHING_PROTOCOLS
            && self.asks_to_switch
            && matches!(self.writing, Writing::Nothing)
    }

    fn try_read<'a>(
        &mut self,
        input: &'a [u8],
        max_head: usize,
    ) -> Result<(Event<'a>, usize), Flaw> {
        match &mut self.reading {
            Reading::Nothing => Err(Flaw::malformed("input that answers nothing")),
            Reading::Head(reader, method) => {
                let was_stale = std::mem::take(&mut self.may_be_stale);
                let (used, head) = reader.response(input, max_head, method)?;
                Ok((head.map_or(Event::Pending, |head| self.begin(head, was_stale)), used))
            }
            Reading::Body(decoder) => {
                let (used, data) = decoder.decode(input)?;
                if !decoder.is_done() {
                    return Ok((Event::Data(data), used));
                }
                let trailers = decoder.take_trailers()?.map(Box::new);
                self.reading = Reading::Nothing;
                Ok((Event::End(data, trailers), used))
            }
        }
    }

    fn begin(&mut self, head: ResponseHead, was_stale: bool) -> Event<'static> {
        let ResponseHead { response, framing, keeps_alive } = head;
        let status = response.status();
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            return Event::Interim(response);
        }
        // It may be a farewell to the idle connection, which has crossed our request.
        self.may_be_stale = was_stale && status == StatusCode::REQUEST_TIMEOUT && !keeps_alive;
        let stated = wire::keep_alive_timeout(response.headers());
        // The server's clock started before ours, and the next request takes time to reach it.
        let early = |limit: Duration| limit - (limit / 4).min(Duration::from_secs(1));
        self.patience = self.patience.filter(|_| keeps_alive).map(|it| stated.map_or(it, early));
        self.reading = match framing {
            Framing::Length(0) => Reading::Nothing,
            _ => Reading::Body(Decoder::new(framing)),
        };
        Event::Head(response, framing)
    }

    /// The server has finished sending, which is how some bodies end.
    pub(crate) fn on_end(&mut self) {
        self.retire();
        if matches!(&self.reading, Reading::Body(decoder) if decoder.ends_at_close()) {
            self.reading = Reading::Nothing;
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.patience.is_none()
    }

    /// How much more of the body has been announced.
    pub(crate) fn announced(&self) -> u64 {
        if let Reading::Body(decoder) = &self.reading { decoder.announced() } else { 0 }
    }

    /// Whether no more is expected from the server.
    pub(crate) fn has_response(&self) -> bool {
        matches!(self.reading, Reading::Nothing)
    }

    pub(crate) fn may_be_stale(&self) -> bool {
        self.may_be_stale
    }

    /// It carries no further request.
    pub(crate) fn retire(&mut self) {
        self.patience = None;
    }

    /// Begins a rest of at most `idle_timeout`, and tells until when it may then be used, if at all.
    pub(crate) fn rest(&mut self, now: Instant, idle_timeout: Duration) -> Option<Instant> {
        self.may_be_stale = true;
        let is_done = matches!((&self.reading, self.writing), (Reading::Nothing, Writing::Nothing));
        let until = (now + self.patience?.min(idle_timeout)).min(self.retires);
        (is_done && until > now).then_some(until)
    }
}
