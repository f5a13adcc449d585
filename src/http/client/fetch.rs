//! One request, from its call to its callback.

use std::panic::Location;
use std::rc::Rc;

use super::Client;
use super::link::Link;
use super::message::{Message, Origin};
use crate::error::{Error, ErrorKind};
use crate::http::{Body, Response};
use crate::runtime::{Activity, Id, Kind, Loop, Outcome, Request, Role};
use crate::time::Instant;

/// It lives in the caller's scope, so that a cancellation there reaches the connection.
static FETCH: Kind = Kind {
    alarm: |lp, id| Fetch { id }.fail_as(lp, ErrorKind::TimedOut),
    close: |lp, id, _| Fetch { id }.fail_as(lp, ErrorKind::Cancelled),
    ..Kind::new("http fetch", Role::Request)
};

static RESPONSE: Kind = Kind::new("http response", Role::Request);

pub(super) const BODY_TAKEN: &str = "the body is closed, or already sent";

type Answer<B> = Result<Response<B>, Error>;

pub(super) enum Waiter {
    Whole(Request<Answer<Vec<u8>>>),
    Streamed(Request<Answer<Body>>),
}

impl Waiter {
    #[track_caller]
    pub(super) fn whole<R: Outcome>(
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Answer<Vec<u8>>) -> R + 'static,
    ) -> Self {
        Self::Whole(Request::new(lp, &RESPONSE, callback))
    }

    #[track_caller]
    pub(super) fn streamed<R: Outcome>(
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, Answer<Body>) -> R + 'static,
    ) -> Self {
        Self::Streamed(Request::new(lp, &RESPONSE, callback))
    }

    fn fail(self, lp: &mut Loop, error: Error) {
        match self {
            Self::Whole(request) => request.answer_later(lp, Err(error)),
            Self::Streamed(request) => request.answer_later(lp, Err(error)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fetch {
    pub(super) id: Id,
}

pub(super) struct Record {
    client: Client,
    pub(super) origin: Rc<Origin>,
    pub(super) message: Rc<Message>,
    pub(super) waiter: Option<Waiter>,
    pub(super) deadline: Instant,
    /// `None` while it waits for a connection.
    pub(super) link: Option<Link>,
    /// It has met a dead pooled connection, so the next must be new.
    pub(super) is_resent: bool,
}

impl Fetch {
    #[track_caller]
    pub(super) fn start(
        lp: &mut Loop,
        client: Client,
        message: Result<Rc<Message>, Error>,
        waiter: Waiter,
    ) {
        let upload = message.as_ref().ok().and_then(|message| message.upload);
        let checked = message.and_then(|message| {
            let origin = Rc::new(message.origin()?);
            let refusal = |kind, why| Error::new(kind, "request", &origin).detail(why);
            if upload.is_some_and(|body| !body.is_available(lp)) {
                return Err(refusal(ErrorKind::InvalidInput, BODY_TAKEN));
            }
            let Some(timeout) = client.settings(lp).map(|settings| settings.timeout) else {
                let error = refusal(ErrorKind::Closed, "the client is closed");
                return Err(lp.explain_closed(client.id, error).0);
            };
            Ok((message, origin, lp.read_clock() + timeout))
        });
        let (message, origin, deadline) = match checked {
            Ok(checked) => checked,
            Err(error) => {
                upload.into_iter().for_each(|body| body.discard(lp));
                return waiter.fail(lp, error);
            }
        };
        let waiter = Some(waiter);
        let record =
            Record { client, origin, message, waiter, deadline, link: None, is_resent: false };
        let this = Self { id: lp.insert(&FETCH, Location::caller(), record) };
        lp.set_alarm(this.id, deadline);
        lp.set_activity(this.id, Activity::Busy);
        lp.admit(this.id);
        client.submit(lp, this);
    }

    pub(super) fn record(self, lp: &mut Loop) -> Option<&mut Record> {
        lp.object_mut(self.id)
    }

    /// Ends it, and returns who is to be answered.
    pub(super) fn finish(self, lp: &mut Loop) -> Option<Waiter> {
        let waiter = self.record(lp)?.waiter.take();
        lp.free(self.id);
        waiter
    }

    pub(super) fn resend(self, lp: &mut Loop) {
        let Some(record) = self.record(lp) else { return };
        (record.link, record.is_resent) = (None, true);
        record.client.submit(lp, self);
    }

    pub(super) fn fail_as(self, lp: &mut Loop, kind: ErrorKind) {
        if let Some(record) = self.record(lp) {
            let error = Error::new(kind, "request", &record.origin);
            self.fail(lp, error);
        }
    }

    pub(super) fn fail(self, lp: &mut Loop, error: Error) {
        let Some(record) = self.record(lp) else { return };
        let (client, link, upload) = (record.client, record.link, record.message.upload);
        let origin = Rc::clone(&record.origin);
        if let Some(waiter) = self.finish(lp) {
            waiter.fail(lp, error);
        }
        match link {
            Some(link) => link.abort(lp),
            None => client.withdraw(lp, &origin, self),
        }
        upload.into_iter().for_each(|body| body.discard(lp));
    }
}
