//! A deadline or a policy for a route.

use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use http::{Request, StatusCode};

use crate::http::{DEADLINE_HEADER, Next, Responder, Site};
use crate::resilience::{CallError, Done, Policy};
use crate::{Instant, Loop};

/// Gives a handler this long to begin its reply. After that its request's scope is cancelled, and the
/// client gets 504. The body, an upgraded connection and work after the reply have no such limit.
#[track_caller]
pub fn deadline<B: 'static>(limit: Duration) -> impl Fn(&mut Loop, Request<B>, Responder, Next<B>) {
    let site = Location::caller();
    move |lp, request, mut responder, next| {
        limit_reply(lp, site, &mut responder, lp.now() + limit);
        next.run(lp, request, responder);
    }
}

fn limit_reply(lp: &mut Loop, site: Site, responder: &mut Responder, by: Instant) {
    let request = responder.scope();
    let earlier = request.deadline(lp);
    if earlier.is_none_or(|earlier| by < earlier) {
        request.set_deadline_at(lp, site, by);
        responder.on_response(lp, move |lp, _| {
            // Any other deadline is the handler's own.
            if request.deadline(lp) == Some(by) {
                request.set_deadline_at(lp, site, earlier);
            }
        });
    }
}

/// Runs each request as a call under `policy`. The call lasts until the handler responds or has no
/// work left, even if the client has disconnected.
///
/// A rejected request gets 503, or 429 if the rate limiter rejected it. A request that times out
/// gets 504. A 5xx response counts against the breaker. A handler runs at most once, so the
/// policy's retries and hedges are not used.
#[track_caller]
pub fn policy<B: 'static>(policy: Policy) -> impl Fn(&mut Loop, Request<B>, Responder, Next<B>) {
    let site = Location::caller();
    move |lp, request, responder, next| {
        let scope = responder.scope();
        let stage = Rc::new(Cell::new(Stage::Waiting(Box::new((request, responder)))));
        let (at_start, at_end) = (Rc::clone(&stage), Rc::clone(&stage));
        let call = policy.attempt(move |lp, done| {
            if let Stage::Waiting(parts) = at_start.replace(Stage::Running) {
                let (request, mut responder) = *parts;
                let may_hurry = request.headers().contains_key(DEADLINE_HEADER);
                watch(lp, &mut responder, may_hurry, done, Rc::clone(&at_start));
                lp.deadline().into_iter().for_each(|by| limit_reply(lp, site, &mut responder, by));
                next.run(lp, request, responder);
            }
        });
        // The call is outside the request's scope, so that it hears of that scope's failure.
        let outside = lp.detached(|lp| {
            call.at_most_once().ignore_if(|fault| *fault == Fault::Clients).start(
                lp,
                move |lp, result| {
                    if let (Stage::Waiting(parts), Err(error)) =
                        (at_end.replace(Stage::Answered), result)
                    {
                        turn_away(lp, parts.1, error);
                    }
                },
            );
            lp.scope()
        });
        // If the client leaves, the handler keeps its place for as long as its work goes on.
        scope.on_exit(lp, move |lp, _| {
            if !matches!(stage.replace(Stage::Answered), Stage::Answered) {
                outside.cancel(lp);
            }
        });
    }
}

enum Stage<B> {
    Waiting(Box<(Request<B>, Responder)>),
    Running,
    Answered,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Fault {
    #[error("the handler answered with a 5xx")]
    Handlers,
    #[error("the deadline that the client set has passed")]
    Clients,
}

/// Makes the reply the attempt's result. The current scope is the attempt's.
fn watch<B: 'static>(
    lp: &mut Loop,
    responder: &mut Responder,
    may_hurry: bool,
    done: Done<(), Fault>,
    stage: Rc<Cell<Stage<B>>>,
) {
    let (own, attempts) = (responder.scope().deadline(lp).filter(|_| may_hurry), lp.deadline());
    let is_hurried = move |lp: &Loop| {
        own.is_some_and(|own| own <= lp.now() && attempts.is_none_or(|it| own < it))
    };
    let kept = done.clone();
    // A handler whose client has left may drop the hook, and that must not look like an abandoned attempt.
    lp.scope().on_stop(lp, move |_, _| drop(kept));
    responder.on_response(lp, move |lp, response| {
        stage.set(Stage::Answered);
        let fault = if is_hurried(lp) { Fault::Clients } else { Fault::Handlers };
        done.finish(lp, if response.status().is_server_error() { Err(fault) } else { Ok(()) });
    });
}

fn turn_away(lp: &mut Loop, responder: Responder, error: CallError<Fault>) {
    let status = match error {
        CallError::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        CallError::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        _ if error.is_rejection() => StatusCode::SERVICE_UNAVAILABLE,
        _ => {
            lp.report(error);
            StatusCode::INTERNAL_SERVER_ERROR
        }
    };
    responder.text(lp, status, format!("{}\n", status.canonical_reason().unwrap_or_default()));
}
