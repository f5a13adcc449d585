//! The body of one HTTP/2 request, on its way to the handler.
//!
//! Data is taken from h2 as it comes, so that the server's total counts it. The client's window
//! opens again only when there is room, which is the back-pressure.

use std::rc::Rc;
use std::task::{Context, Poll};

use h2::RecvStream;
use http::{HeaderMap, Request};

use crate::Loop;
use crate::http::body::Body;
use crate::http::payload::Trailers;
use crate::http::proto::server::{DISCARD_LIMIT, TOO_LARGE};
use crate::http::proto::wire::{self, Flaw, size_of_fields};
use crate::http::server::budget::{Charge, OVERLOADED};
use crate::http::server::service::Service;

const BROKEN: Flaw = Flaw::malformed("the request is incomplete");

pub(super) enum Target {
    /// It waits for its whole body.
    Whole(Box<Request<Vec<u8>>>),
    Streamed(Body),
    /// The request has had its reply.
    Nobody,
}

pub(super) struct Upload {
    pub(super) target: Target,
    /// Until all has come.
    source: Option<RecvStream>,
    /// What the target holds.
    charge: Rc<Charge>,
    /// How many more bytes it may have.
    allowance: u64,
    announced: Option<u64>,
    pub(super) owes_continue: bool,
}

/// What a request's head says of its body.
pub(super) struct Notice {
    pub(super) length: Option<u64>,
    /// There is none, and no trailers either.
    pub(super) is_complete: bool,
    expects_continue: bool,
}

impl Notice {
    pub(super) fn of(
        headers: &HeaderMap,
        source: &RecvStream,
        max_body: u64,
    ) -> Result<Self, Flaw> {
        let expects_continue = wire::expects_continue(headers)?;
        if source.is_end_stream() {
            return Ok(Self { length: Some(0), is_complete: true, expects_continue: false });
        }
        let length = wire::content_length(headers)?;
        if length > Some(max_body) {
            return Err(TOO_LARGE);
        }
        Ok(Self { length, is_complete: false, expects_continue })
    }
}

impl Upload {
    pub(super) fn new(
        target: Target,
        source: RecvStream,
        Notice { length, expects_continue, .. }: Notice,
        allowance: u64,
        charge: Rc<Charge>,
    ) -> Self {
        let (source, owes_continue) = (Some(source), expects_continue);
        Self { target, source, charge, allowance, announced: length, owes_continue }
    }

    pub(super) fn body(&self) -> Option<Body> {
        if let Target::Streamed(body) = self.target { Some(body) } else { None }
    }

    /// Drops what more may come, up to a limit. h2 would stop the client at once, with a reset that is no
    /// error, but some versions of curl then lose the reply.
    pub(super) fn discarding(source: RecvStream, charge: Charge) -> Self {
        let notice = Notice { length: None, is_complete: false, expects_continue: false };
        Self::new(Target::Nobody, source, notice, DISCARD_LIMIT, Rc::new(charge))
    }

    /// The source, unless it is at its end or has been given up on before.
    pub(super) fn into_rest(self) -> Option<RecvStream> {
        self.source.filter(|_| !matches!(self.target, Target::Nobody))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.source.is_none()
    }

    /// Takes what has come, and tells whether there was any data.
    pub(super) fn read(
        &mut self,
        lp: &mut Loop,
        service: &Service,
        context: &mut Context,
    ) -> Result<bool, Flaw> {
        let allowance = self.allowance;
        while let Some(source) = &mut self.source {
            match source.poll_data(context) {
                Poll::Ready(Some(data)) => self.take(lp, service, &data.map_err(|_| BROKEN)?)?,
                Poll::Ready(None) => match source.poll_trailers(context) {
                    Poll::Ready(trailers) => self.end(lp, trailers.map_err(|_| BROKEN)?),
                    Poll::Pending => break,
                },
                Poll::Pending => break,
            }
            self.owes_continue = false;
        }
        let body = self.body();
        if let Some(source) = &mut self.source
            && !body.is_some_and(|body| body.is_full(lp))
        {
            let window = source.flow_control();
            window.release_capacity(window.used_capacity()).map_err(|_| BROKEN)?;
        }
        self.measure(lp);
        Ok(self.allowance < allowance)
    }

    fn take(&mut self, lp: &mut Loop, service: &Service, data: &[u8]) -> Result<(), Flaw> {
        self.allowance = self.allowance.checked_sub(data.len() as u64).ok_or(TOO_LARGE)?;
        self.announced = self.announced.map(|left| left.saturating_sub(data.len() as u64));
        let has_room = match &mut self.target {
            Target::Whole(request) => service.append(request.body_mut(), data, self.announced),
            Target::Nobody => true,
            // What passes straight through takes no room.
            Target::Streamed(body) => {
                body.held_bytes(lp) <= Some(0) || !service.is_short_of(data.len())
            }
        };
        self.body().filter(|_| has_room).into_iter().for_each(|body| body.push(lp, data));
        self.measure(lp);
        if has_room { Ok(()) } else { Err(OVERLOADED) }
    }

    fn end(&mut self, lp: &mut Loop, trailers: Option<HeaderMap>) {
        self.source = None;
        match &mut self.target {
            Target::Whole(request) => {
                trailers
                    .into_iter()
                    .for_each(|it| _ = request.extensions_mut().insert(Trailers(it)));
            }
            Target::Streamed(body) => {
                body.set_trailers(lp, trailers.map(Box::new));
                body.end(lp, Ok(()));
            }
            Target::Nobody => {}
        }
    }

    fn measure(&self, lp: &Loop) {
        match &self.target {
            Target::Whole(it) => {
                self.charge.set(size_of_fields(it.headers()) + it.body().capacity())
            }
            Target::Nobody => {}
            // What it held at the end stays counted, since whoever collected that may still have it.
            Target::Streamed(body) if body.is_closed(lp) => {}
            Target::Streamed(body) => self.charge.set(body.held_bytes(lp).unwrap_or(0)),
        }
    }
}
