//! One request, from its call to its callback.

use std::rc::Rc;

use http::Response;

use super::message::Message;
use super::upgraded::Upgraded;
use crate::extend::{Custom, HandleKind, Role};
use crate::http::Site;
use crate::http::body::Body;
use crate::http::proto::pool::Place;
use crate::{Error, ErrorKind, Failure, Instant, Loop, Outcome, Scope, Stream};

/// It lives in the caller's scope, so that a cancellation there reaches the connection.
static FETCH: HandleKind<Record> = HandleKind::<Record>::new("http fetch")
    .role(Role::Operation)
    .on_wake(|lp, fetch| Fetch(fetch).deliver(lp))
    .on_alarm(|lp, fetch| Fetch(fetch).time_out(lp))
    .on_close(|lp, fetch, _| Fetch(fetch).abandon(lp))
    .describe(|record, details| details.peer = Some(record.message.url().to_string()));

type Callback<B> = Box<dyn FnOnce(&mut Loop, Result<Response<B>, Error>) -> Result<(), Failure>>;

pub(crate) enum Waiter {
    Whole(Callback<Vec<u8>>),
    Streamed(Callback<Body>),
}

impl Waiter {
    pub(crate) fn whole<R: Outcome>(
        callback: impl FnOnce(&mut Loop, Result<Response<Vec<u8>>, Error>) -> R + 'static,
    ) -> Self {
        Self::Whole(Box::new(|lp, answer| callback(lp, answer).into_result()))
    }

    #[cfg(feature = "gzip")]
    pub(super) fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }

    pub(crate) fn streamed<R: Outcome>(
        callback: impl FnOnce(&mut Loop, Result<Response<Body>, Error>) -> R + 'static,
    ) -> Self {
        Self::Streamed(Box::new(|lp, answer| callback(lp, answer).into_result()))
    }
}

pub(super) enum Answer {
    Whole(Response<Vec<u8>>),
    Streamed(Response<Body>),
    Failed(Error),
}

impl Answer {
    pub(super) fn discard(self, lp: &mut Loop) {
        let extensions = match &self {
            Self::Whole(response) => response.extensions(),
            Self::Streamed(response) => {
                response.body().close(lp);
                response.extensions()
            }
            Self::Failed(_) => return,
        };
        extensions.get::<Upgraded>().into_iter().for_each(|it| it.0.abort(lp));
    }
}

/// What may have more to do with an answer before its callback gets it.
pub(super) trait Sequel {
    /// Gives it back, or sees to it that `fetch` is answered again.
    fn review(self: Rc<Self>, lp: &mut Loop, fetch: Fetch, answer: Answer) -> Option<Answer>;
}

/// Whoever has a request in hand: the line that it waits in, or its connection.
pub(super) trait Holder {
    /// The request is no longer wanted.
    fn release(self: Rc<Self>, lp: &mut Loop, message: &Message, place: Place);
}

/// Hears how a request is getting on. It runs no callback.
pub(super) trait Watcher {
    fn sending(&self, lp: &mut Loop);
    /// Whether it waits for this side: for its upload's source, or for a connection in use.
    fn held_up(&self, lp: &mut Loop, is_waiting: bool);
}

pub(super) struct Record {
    pub(super) message: Rc<Message>,
    pub(super) watcher: Option<Rc<dyn Watcher>>,
    pub(super) holder: Option<Rc<dyn Holder>>,
    pub(super) sequel: Option<Rc<dyn Sequel>>,
    pub(super) place: Place,
    pub(super) deadline: Option<Instant>,
    /// It has met a dead connection once.
    pub(super) is_resent: bool,
    pub(super) accepts_gzip: bool,
    pub(super) waiter: Waiter,
    answer: Option<Answer>,
}

#[derive(Clone, Copy)]
pub(crate) struct Fetch(Custom<Record>);

impl Fetch {
    pub(super) fn open(
        lp: &mut Loop,
        site: Site,
        message: Rc<Message>,
        waiter: Waiter,
        watcher: Option<Rc<dyn Watcher>>,
    ) -> Self {
        let (holder, place, deadline, answer) = (None, Place::default(), None, None);
        let record = Record {
            message,
            watcher,
            holder,
            sequel: None,
            place,
            deadline,
            is_resent: false,
            accepts_gzip: false,
            waiter,
            answer,
        };
        let fetch = FETCH.open_at(lp, site, record);
        fetch.set_active(lp, true);
        Self(fetch)
    }

    /// Stops it without a word to its callback.
    pub(crate) fn cancel(self, lp: &mut Loop) {
        self.0.close(lp);
    }

    pub(super) fn scope(self, lp: &Loop) -> Option<Scope> {
        self.0.scope(lp)
    }

    /// Until it has its answer.
    pub(super) fn record(self, lp: &mut Loop) -> Option<&mut Record> {
        self.0.get_mut(lp).filter(|record| record.answer.is_none())
    }

    pub(super) fn note_held_up(self, lp: &mut Loop, is_waiting: bool) {
        if let Some(watcher) = self.record(lp).and_then(|record| record.watcher.clone()) {
            watcher.held_up(lp, is_waiting);
        }
    }

    pub(super) fn set_deadline(self, lp: &mut Loop, deadline: Instant) {
        self.record(lp).into_iter().for_each(|record| record.deadline = Some(deadline));
        self.0.set_alarm(lp, deadline);
    }

    /// Makes the body for its response, if it wants that streamed.
    pub(super) fn open_body(
        self,
        lp: &mut Loop,
        open: impl FnOnce(&mut Loop, Site) -> Body,
    ) -> Option<Body> {
        let Waiter::Streamed(_) = self.record(lp)?.waiter else { return None };
        let site = self.0.location(lp)?;
        self.scope(lp)?.enter(lp, |lp| open(lp, site))
    }

    /// Its holder has let go of it. The callback is called in the pending phase.
    pub(super) fn answer(self, lp: &mut Loop, answer: Answer) {
        if let Some(record) = self.record(lp) {
            (record.answer, record.holder) = (Some(answer), None);
            self.0.wake(lp);
        }
    }

    pub(super) fn answer_with_stream(self, lp: &mut Loop, mut head: Response<()>, stream: Stream) {
        let Some(scope) = self.scope(lp) else { return stream.abort(lp) };
        head.extensions_mut().insert(Upgraded::take_over(lp, stream, scope));
        let answer = match self.open_body(lp, |lp, _| Body::from_bytes(lp, [])) {
            Some(body) => Answer::Streamed(head.map(|()| body)),
            None => Answer::Whole(head.map(|()| Vec::new())),
        };
        self.answer(lp, answer);
    }

    pub(super) fn fail(self, lp: &mut Loop, error: Error) {
        if let Some(url) = self.record(lp).map(|record| record.message.url()) {
            self.answer(lp, Answer::Failed(error.with_subject(url)));
        }
    }

    fn leave_holder(self, lp: &mut Loop) {
        if let Some(record) = self.record(lp)
            && let Some(holder) = record.holder.take()
        {
            let (message, place) = (Rc::clone(&record.message), record.place);
            holder.release(lp, &message, place);
        }
    }

    fn time_out(self, lp: &mut Loop) {
        self.leave_holder(lp);
        self.fail(lp, Error::new(ErrorKind::TimedOut, "request", ""));
    }

    fn abandon(self, lp: &mut Loop) {
        self.leave_holder(lp);
        self.0
            .get_mut(lp)
            .and_then(|it| it.answer.take())
            .into_iter()
            .for_each(|it| it.discard(lp));
    }

    fn deliver(self, lp: &mut Loop) {
        let (Some(scope), Some(site)) = (self.scope(lp), self.0.location(lp)) else { return };
        if let Some(Record { sequel: Some(sequel), answer, .. }) = self.0.get_mut(lp)
            && let Some((sequel, answer)) = answer.take().map(|it| (Rc::clone(sequel), it))
        {
            let Some(answer) = sequel.review(lp, self, answer) else { return };
            self.record(lp).map(|record| record.answer.insert(answer));
        }
        let Some(Record { message, waiter, answer: Some(answer), .. }) = self.0.take(lp) else {
            return;
        };
        scope.run_at(lp, site, |lp| {
            // The callback may yet give an unsent upload to another request.
            let _lease = message;
            match (waiter, answer) {
                (Waiter::Whole(call), Answer::Whole(response)) => call(lp, Ok(response)),
                (Waiter::Streamed(call), Answer::Streamed(response)) => call(lp, Ok(response)),
                (Waiter::Whole(call), Answer::Failed(error)) => call(lp, Err(error)),
                (Waiter::Streamed(call), Answer::Failed(error)) => call(lp, Err(error)),
                _ => unreachable!("a body is streamed only for a waiter that wants that"),
            }
        });
    }
}
