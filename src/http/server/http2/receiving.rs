//! Taking an HTTP/2 connection's input, and handing each request to the handler.

use std::rc::Rc;

use h2::RecvStream;
use http::{Request, StatusCode};

use super::engine::Arrival;
use super::heads;
use super::lane::Lane;
use super::session::{Place, Session};
use super::upload::{Notice, Target, Upload};
use crate::extend::{Custom, HandleKind};
use crate::http::body::Body;
use crate::http::payload::Trailers;
use crate::http::proto::reply::Terms;
use crate::http::proto::wire::{Flaw, size_of_fields};
use crate::http::server::budget::{Charges, OVERLOADED};
use crate::http::server::exchange::{Carrier, Exchange};
use crate::http::server::handler::{Handler, Shared};
use crate::http::server::responder::{Responder, Via};
use crate::http::server::service::Service;
use crate::{Loop, Stream};

static SESSION: HandleKind<Rc<Session>> = HandleKind::<Rc<Session>>::new("http/2 connection")
    .on_wake(|lp, it| with(lp, it, |lp, it| (it.round)(lp, it)))
    .on_alarm(|lp, it| {
        with(lp, it, |lp, it| (it.round)(lp, it));
        with(lp, it, |lp, it| it.time_out(lp));
    })
    .on_shutdown(|lp, it| with(lp, it, |lp, it| it.begin_draining(lp)))
    .on_request_failure(|lp, it, request, failure| {
        let lane = it.get(lp).and_then(|it| it.lane_of(request));
        lane.is_some_and(|lane| lane.note_failure(request, failure))
    })
    .on_request_lost(|lp, it, request| {
        it.get(lp).and_then(|it| it.lane_of(request)).into_iter().for_each(|it| it.abandon(lp));
    })
    .on_close(|lp, it, _| with(lp, it, |lp, it| it.dismantle(lp)));

fn with(lp: &mut Loop, handle: Custom<Rc<Session>>, act: impl FnOnce(&mut Loop, &Rc<Session>)) {
    if let Some(this) = handle.get(lp).cloned() {
        act(lp, &this);
    }
}

/// Takes over a stream whose unread input begins with the preface, in that stream's scope.
pub(in crate::http::server) fn serve(
    lp: &mut Loop,
    service: Rc<Service>,
    handler: Handler,
    stream: Stream,
) {
    let site = service.site;
    let round = move |lp: &mut Loop, this: &Rc<Session>| this.run_round(lp, &handler);
    let this = Rc::new(Session::new(lp, service, stream, Box::new(round)));
    let handle = *this.handle.get_or_init(|| SESSION.open_at(lp, site, Rc::clone(&this)));
    stream.on_drain(lp, move |lp| handle.wake(lp));
    stream.on_end(lp, move |lp| with(lp, handle, |lp, this| this.reach_end(lp)));
    // Handlers are called from the wake hook, where microtasks drain after each.
    stream.on_data(lp, move |lp, bytes| {
        this.engine.borrow_mut().feed(bytes);
        handle.wake(lp);
    });
}

impl Session {
    /// Goes on until it has taken new requests, or neither the engine nor a lane has anything more to do.
    fn run_round(self: &Rc<Self>, lp: &mut Loop, handler: &Handler) {
        let (mut arrivals, mut keys) = (Vec::new(), Vec::new());
        let is_open = |lp: &Loop| !self.handle().is_closed(lp);
        self.is_busy.set(true);
        while arrivals.is_empty() {
            if !is_open(lp) {
                return;
            }
            self.poll(lp, Some(&mut arrivals));
            self.news.take(&mut keys, self.lanes.borrow().capacity());
            let is_quiet = keys.is_empty() && !self.engine.borrow().is_woken();
            // At its end h2 resets every lane, but their scopes are to finish and not be cancelled.
            if self.engine.borrow().is_over() || (arrivals.is_empty() && is_quiet) {
                self.is_busy.set(false);
                return self.settle(lp);
            }
            keys.iter().for_each(|&key| self.tend(lp, handler, key));
        }
        for arrival in arrivals {
            if is_open(lp) {
                self.welcome(lp, handler, arrival);
            }
        }
        // The other connections take their requests first. Then all the replies leave together,
        // and a proxy or a client on this machine is woken once for them and not for each.
        self.is_busy.set(false);
        self.handle().wake(lp);
    }

    fn tend(&self, lp: &mut Loop, handler: &Handler, key: usize) {
        let Some(lane) = self.lane(key) else { return };
        if !lane.is_over() && lane.take_reset(lp) {
            self.count_reset(lp);
        }
        if let (Some(request), Handler::Whole(handler)) = (lane.tend(lp, &self.progress), handler) {
            let trailers = Trailers::of(request.extensions()).map_or(0, size_of_fields);
            let size = size_of_fields(request.headers()) + request.body().len() + trailers;
            let (head, bytes) = request.into_parts();
            let (head, charges) =
                (Request::from_parts(head, ()), (self.service.total.charge(size), None));
            self.dispatch(lp, handler, key, head, charges, |_| bytes);
        }
        if lane.is_over() {
            self.lanes.borrow_mut().try_remove(key);
        } else {
            self.ring_by(lp, lane.deadline());
        }
    }

    fn welcome(self: &Rc<Self>, lp: &mut Loop, handler: &Handler, (request, output): Arrival) {
        let (key, terms) = (self.lanes.borrow().vacant_key(), Terms::of(&request, true));
        self.idle_since.take();
        let backlog = self.backlog(key);
        let (parent, service) = (Rc::downgrade(self), Rc::clone(&self.service));
        let lane = Rc::new(Lane::new(parent, service, self.stream, terms, output, backlog));
        self.lanes.borrow_mut().insert(Rc::clone(&lane));
        let (head, source) = request.into_parts();
        let mut request = Request::from_parts(head, ());
        if lane.take_reset(lp) {
            return self.count_reset(lp);
        }
        match self.admit(&mut request, &source) {
            Ok(notice) => self.begin(lp, handler, key, request, source, notice),
            Err(flaw) => {
                lane.refuse(lp, flaw);
                lane.discard(lp, source);
            }
        }
    }

    fn admit(&self, request: &mut Request<()>, source: &RecvStream) -> Result<Notice, Flaw> {
        heads::adapt_request(request, &self.latest_host)?;
        let notice = Notice::of(request.headers(), source, self.service.limits.max_body)?;
        if self.service.is_short_of(0) { Err(OVERLOADED) } else { Ok(notice) }
    }

    fn begin(
        &self,
        lp: &mut Loop,
        handler: &Handler,
        key: usize,
        request: Request<()>,
        source: RecvStream,
        notice: Notice,
    ) {
        let (total, max_body) = (&self.service.total, self.service.limits.max_body);
        let Some(lane) = self.lane(key) else { return };
        let head_charge = total.charge(size_of_fields(request.headers()));
        match handler {
            Handler::Whole(handler) if notice.is_complete => {
                self.dispatch(lp, handler, key, request, (head_charge, None), |_| Vec::new());
            }
            Handler::Whole(_) => {
                let target = Target::Whole(request.map(|()| Vec::new()).into());
                let upload = Upload::new(target, source, notice, max_body, Rc::new(head_charge));
                lane.upload.set(Some(upload.into()));
                lane.nudge(lp);
            }
            Handler::Streaming(handler) => {
                let charge = Rc::new(total.charge(0));
                let charges = (head_charge, Some(Rc::clone(&charge)));
                self.dispatch(lp, handler, key, request, charges, |lp| {
                    let (filler, held) = (Rc::clone(&lane), Rc::clone(&charge));
                    let body = Body::incoming(lp, self.service.site, notice.length, filler, held);
                    if notice.is_complete {
                        body.end(lp, Ok(()));
                    }
                    let upload =
                        Upload::new(Target::Streamed(body), source, notice, max_body, charge);
                    lane.upload.set(Some(upload.into()));
                    lane.body.set(Some(body));
                    lane.nudge(lp);
                    body
                });
            }
        }
    }

    fn dispatch<B>(
        &self,
        lp: &mut Loop,
        handler: &Shared<B>,
        key: usize,
        request: Request<()>,
        charges: Charges,
        body: impl FnOnce(&mut Loop) -> B,
    ) {
        let (handle, Some(lane)) = (self.handle(), self.lane(key)) else { return };
        let Some((scope, token)) = handle.open_request(lp) else {
            return lane.give_up(lp, &StatusCode::SERVICE_UNAVAILABLE.into());
        };
        lane.exchange().replace(Some(Exchange::new(scope)));
        let responder =
            Responder::new(Via::Http2(Place(handle, key as u32)), scope, token, charges);
        handler.call(lp, &self.service, Box::new(request), body, responder);
    }
}
