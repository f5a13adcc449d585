//! Passing a request upstream, and its response back.

use std::cell::Cell;
use std::rc::Rc;

use phaseloop::http::header::CONTENT_TYPE;
use phaseloop::http::{
    self, AttemptError, Body, Client, Method, Payload, Request, Responder, Response, StatusCode,
    Upgraded,
};
use phaseloop::resilience::{BreakerState, CallError, Policy};
use phaseloop::{ErrorKind, Failure, Loop};

use crate::{fields, tunnel};

/// A request's body is kept for a retry if it is known to be no longer than this.
const SMALL_BODY: usize = 64 * 1024;
/// After so many clients have left unanswered, their requests run on, so that a hang shows.
const MOST_ABANDONED: u32 = 10;

pub(crate) struct Proxy {
    pub(crate) client: Client,
    pub(crate) policy: Policy,
    /// For requests whose bodies are streamed.
    pub(crate) uploads: Policy,
    /// A URL, without a final slash.
    pub(crate) upstream: String,
    /// How many requests were cancelled for their clients since the upstream last answered.
    pub(crate) abandoned: Cell<u32>,
}

impl Proxy {
    pub(crate) fn forward(
        self: &Rc<Self>,
        lp: &mut Loop,
        mut request: Request<Body>,
        responder: Responder,
    ) -> Result<(), Failure> {
        if fields::max_forwards(&request) == Some(0) {
            return answer_as_last_hop(lp, &request, responder);
        }
        let target = request.uri().path_and_query().filter(|it| it.path().starts_with('/'));
        let Some(Ok(uri)) = target.map(|it| format!("{}{it}", self.upstream).try_into()) else {
            responder.text(lp, StatusCode::BAD_REQUEST, "only paths are forwarded\n");
            return Ok(());
        };
        *request.uri_mut() = uri;
        let is_tunnel = tunnel::is_asked_for(lp, &request);
        fields::prepare(&mut request, responder.peer_addr(lp))?;
        if is_tunnel {
            tunnel::announce(request.headers_mut());
        }
        let (body, interim) = (*request.body(), responder.interim());
        http::on_interim(lp, &mut request, move |lp, mut response| {
            fields::strip_hop_by_hop(response.headers_mut());
            interim.send(lp, &response);
        });
        let state = self.policy.breaker(lp).and_then(|breaker| breaker.state(lp));
        match body.remaining(lp) {
            Some(0) => self.call(lp, self.policy, request.map(drop), responder),
            Some(length) if length <= SMALL_BODY as u64 => {
                let this = Rc::clone(self);
                // If the body breaks off, the server has answered already.
                body.collect(lp, SMALL_BODY, move |lp, bytes| {
                    if let Ok(bytes) = bytes {
                        this.call(lp, this.policy, request.map(|_| bytes), responder);
                    }
                });
            }
            _ if state == Some(BreakerState::Open) => {
                refuse(lp, responder, StatusCode::SERVICE_UNAVAILABLE)
            }
            _ => self.call(lp, self.uploads, request, responder),
        }
        Ok(())
    }

    fn call(
        self: &Rc<Self>,
        lp: &mut Loop,
        policy: Policy,
        request: Request<impl Payload>,
        responder: Responder,
    ) {
        let is_answered = Rc::new(Cell::new(false));
        if request.method().is_safe() {
            self.cancel_if_client_leaves(lp, Rc::clone(&is_answered));
        }
        let this = Rc::clone(self);
        self.client.call_streaming(policy, request).start(lp, move |lp, result| {
            is_answered.set(true);
            if result.is_ok() {
                this.abandoned.set(0);
            }
            match result {
                Ok(response) => relay(lp, responder, response),
                Err(CallError::Operation(AttemptError::Status { response, .. })) => {
                    relay(lp, responder, *response);
                }
                Err(CallError::Operation(AttemptError::StreamedStatus { response, .. })) => {
                    relay(lp, responder, *response);
                }
                Err(error) => refuse(lp, responder, status_of(&error)),
            }
        });
    }

    /// A call goes on when its client leaves, but a long poll's upstream should hear of that.
    fn cancel_if_client_leaves(self: &Rc<Self>, lp: &mut Loop, is_answered: Rc<Cell<bool>>) {
        let (this, request) = (Rc::clone(self), lp.scope());
        request.on_stop(lp, move |lp, _| {
            if !is_answered.get() && this.abandoned.get() < MOST_ABANDONED {
                this.abandoned.update(|count| count + 1);
                request.cancel(lp);
            }
        });
    }
}

fn answer_as_last_hop(
    lp: &mut Loop,
    request: &Request<Body>,
    responder: Responder,
) -> Result<(), Failure> {
    if request.method() == Method::TRACE {
        let head = Response::builder().header(CONTENT_TYPE, "message/http");
        responder.send(lp, head.body(fields::reflection(request))?);
    } else {
        responder.send(lp, Response::new(()));
    }
    Ok(())
}

fn relay(lp: &mut Loop, responder: Responder, mut response: Response<impl Payload>) {
    if let Some(&Upgraded(upstream)) = response.extensions().get()
        && tunnel::is_websocket(response.headers())
    {
        return tunnel::open(lp, responder, response.map(drop), upstream);
    }
    // The only 1xx here is a 101 that was not asked for.
    if response.status().is_informational() || fields::is_coded(response.headers()) {
        return refuse(lp, responder, StatusCode::BAD_GATEWAY);
    }
    fields::strip_hop_by_hop(response.headers_mut());
    responder.send(lp, response);
}

fn refuse(lp: &mut Loop, responder: Responder, status: StatusCode) {
    responder.text(lp, status, format!("{status}\n"));
}

fn status_of(error: &CallError<AttemptError>) -> StatusCode {
    match error {
        CallError::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        CallError::Operation(AttemptError::Transport(it)) if it.kind() == ErrorKind::TimedOut => {
            StatusCode::GATEWAY_TIMEOUT
        }
        error if error.is_rejection() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    }
}
