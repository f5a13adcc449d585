//! Requests under a [`Policy`].

use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Request, Response, StatusCode};

use super::fetch::{Waiter, Watcher};
use super::handle::Client;
use super::message::Message;
use super::upgraded::Upgraded;
use crate::http::HIGH_WATER;
use crate::http::body::Body;
use crate::http::payload::{Payload, Trailers};
use crate::http::proto::wire::parse_decimal;
use crate::resilience::{Call, Done, Policy};
use crate::{Error, ErrorKind, Loop};

/// Why an attempt of [`Client::call`] failed.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{AttemptError, Client, Request, Server, StatusCode};
/// use phaseloop::resilience::{CallError, Policy};
///
/// let lp = &mut Loop::new()?;
/// let down = Server::new(|lp, _, reply| reply.text(lp, StatusCode::BAD_GATEWAY, "down"));
/// let address = down.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
///
/// let policy = Policy::builder("stock").build(lp)?;
/// let request = Request::get(format!("http://{address}/")).body(())?;
/// Client::new(lp).call(policy, request).start(lp, |lp, result| {
///     let Err(CallError::Operation(AttemptError::Status { response, .. })) = result else {
///         panic!("{result:?}");
///     };
///     assert_eq!(response.body(), b"down");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AttemptError {
    /// The server answered 5xx or 429.
    #[error("request {subject}: the server answered {}", response.status())]
    #[non_exhaustive]
    Status {
        /// What it answered, whole.
        response: Box<Response<Vec<u8>>>,
        /// The wait that its `Retry-After` asks for.
        retry_after: Option<Duration>,
        /// The URL, without its query, and the policy's name.
        subject: String,
    },
    /// The same, from [`Client::call_streaming`], with a body of more than 64 KiB.
    #[error("request {subject}: the server answered {}", response.status())]
    #[non_exhaustive]
    StreamedStatus {
        /// What it answered. The body holds its connection until it is read or closed.
        response: Box<Response<Body>>,
        /// The wait that its `Retry-After` asks for.
        retry_after: Option<Duration>,
        /// The URL, without its query, and the policy's name.
        subject: String,
    },
    /// No complete response came.
    #[error(transparent)]
    Transport(#[from] Error),
}

impl AttemptError {
    /// The status, if the server answered.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status { response, .. } => Some(response.status()),
            Self::StreamedStatus { response, .. } => Some(response.status()),
            Self::Transport(_) => None,
        }
    }

    /// Whether another attempt might fare better. [`Client::call`] retries these.
    pub fn is_transient(&self) -> bool {
        match self {
            // A certificate that is not trusted stays so.
            Self::Transport(it) if it.kind() == ErrorKind::InvalidData => {
                it.operation() == "request"
            }
            Self::Transport(it) if is_shortage(it) => true,
            _ => self.is_servers_fault() || self.status() == Some(StatusCode::TOO_MANY_REQUESTS),
        }
    }

    /// Whether the error suggests an unhealthy server, as opposed to a problem with this request or
    /// this process. Only these errors count against the breaker in [`Client::call`].
    pub fn is_servers_fault(&self) -> bool {
        use ErrorKind::{
            Aborted, Cancelled, Closed, InvalidInput, QueueFull, TooLarge, Unsupported,
        };
        match self {
            Self::Transport(error) => {
                let ours =
                    [Aborted, Cancelled, Closed, InvalidInput, QueueFull, TooLarge, Unsupported];
                !ours.contains(&error.kind()) && !is_shortage(error)
            }
            _ => self.status().is_some_and(|it| !matches!(it.as_u16(), 429 | 501 | 505)),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } | Self::StreamedStatus { retry_after, .. } => {
                *retry_after
            }
            Self::Transport(_) => None,
        }
    }
}

/// This side has run out of descriptors or ports.
fn is_shortage(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::TooManyOpenFiles | ErrorKind::AddrNotAvailable | ErrorKind::AddrInUse
    )
}

fn is_failure(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

fn retry_after(lp: &Loop, headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = text(RETRY_AFTER).and_then(|text| parse_decimal(text.as_bytes()));
    seconds.map(Duration::from_secs).or_else(|| {
        // By the server's own clock, which may not agree with ours.
        let now = date(DATE).unwrap_or_else(|| lp.system_time());
        Some(date(RETRY_AFTER)?.duration_since(now).unwrap_or_default())
    })
}

struct Attempt<T> {
    done: Done<T, AttemptError>,
    policy: Policy,
    message: Rc<Message>,
}

impl<T: 'static> Attempt<T> {
    fn subject(&self, lp: &Loop) -> String {
        format!("{} under {:?}", self.message.url(), self.policy.name(lp).unwrap_or_default())
    }

    fn fail(&self, lp: &mut Loop, error: Error) {
        let error = error.with_subject(self.subject(lp));
        self.done.finish(lp, Err(error.into()));
    }

    fn fail_with(&self, lp: &mut Loop, response: Response<Vec<u8>>) {
        let (retry_after, subject) = (retry_after(lp, response.headers()), self.subject(lp));
        self.done.finish(
            lp,
            Err(AttemptError::Status { response: response.into(), retry_after, subject }),
        );
    }

    /// Only a small body is held in memory.
    fn fail_with_streamed(self: Rc<Self>, lp: &mut Loop, response: Response<Body>) {
        let (body, trailers) = (*response.body(), Rc::new(Cell::new(None)));
        let found = Rc::clone(&trailers);
        body.on_trailers(lp, move |_, fields| found.set(Some(Trailers(fields))));
        body.collect_if_small(lp, HIGH_WATER, move |lp, bytes| match bytes {
            Ok(Some(bytes)) => {
                let mut response = response.map(|_| bytes);
                trailers.take().into_iter().for_each(|it| _ = response.extensions_mut().insert(it));
                self.fail_with(lp, response);
            }
            Ok(None) => {
                let (retry_after, subject) =
                    (retry_after(lp, response.headers()), self.subject(lp));
                let error = AttemptError::StreamedStatus {
                    response: response.into(),
                    retry_after,
                    subject,
                };
                self.done.keep(lp, body);
                self.done.finish(lp, Err(error));
            }
            Err(error) => self.fail(lp, error),
        });
    }
}

impl<B: 'static> Attempt<Response<B>> {
    fn succeed(&self, lp: &mut Loop, response: Response<B>) {
        response.extensions().get::<Upgraded>().into_iter().for_each(|it| self.done.keep(lp, it.0));
        self.done.finish(lp, Ok(response));
    }
}

impl<T: 'static> Watcher for Attempt<T> {
    fn sending(&self, lp: &mut Loop) {
        self.held_up(lp, false);
        if !self.message.is_repeatable() {
            self.done.commit(lp);
        }
    }

    fn held_up(&self, lp: &mut Loop, is_waiting: bool) {
        self.done.set_waiting_for_caller(lp, is_waiting);
    }
}

impl Client {
    /// Prepares `request` as a call under `policy`. Nothing is sent until you [start](Call::start)
    /// the call.
    ///
    /// A 5xx or 429 response is an error. A retry waits for the response's `Retry-After` or for its
    /// own back-off, whichever is longer. If `Retry-After` exceeds
    /// [`max_retry_after`](crate::resilience::RetryConfig::max_retry_after), there are no more
    /// retries.
    ///
    /// An idempotent request with a whole body can be retried and hedged. Any other request is
    /// never hedged, and is retried only if none of it was sent.
    ///
    /// A timeout closes the attempt's connection. The breaker does not count a timeout that passes
    /// while the request is queued because this client is using all its connections to a responsive
    /// host.
    ///
    /// If no attempt sent a streamed request body, that body is closed after the callback returns,
    /// unless the callback reads it or sends it elsewhere.
    ///
    /// ```
    /// use phaseloop::Loop;
    /// use phaseloop::http::{Client, Request, Server, StatusCode};
    /// use phaseloop::resilience::{Policy, RetryConfig};
    ///
    /// let lp = &mut Loop::new()?;
    /// let mut statuses = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::OK].into_iter().cycle();
    /// let flaky = Server::new(move |lp, _, reply| reply.text(lp, statuses.next().unwrap(), ""));
    /// let address = flaky.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
    ///
    /// let policy = Policy::builder("flaky").retry(RetryConfig::new(3)).build(lp)?;
    /// let request = Request::get(format!("http://{address}/")).body(())?;
    /// Client::new(lp).call(policy, request).start(lp, |lp, response| {
    ///     assert_eq!(response.unwrap().status(), StatusCode::OK);
    ///     lp.stop();
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Failure>(())
    /// ```
    #[track_caller]
    pub fn call(
        self,
        policy: Policy,
        request: Request<impl Payload>,
    ) -> Call<Response<Vec<u8>>, AttemptError> {
        self.guard(policy, Message::of(request), |attempt| {
            Waiter::whole(move |lp, response| match response {
                Ok(response) if is_failure(response.status()) => attempt.fail_with(lp, response),
                Ok(response) => attempt.succeed(lp, response),
                Err(error) => attempt.fail(lp, error),
            })
        })
    }

    /// Like [`call`](Self::call), but an attempt succeeds as soon as the response's head arrives.
    /// The body and its connection then move to the caller's scope, where the policy's limits no
    /// longer apply. The same happens to the body of an error response, if that is
    /// [large](AttemptError::StreamedStatus).
    #[track_caller]
    pub fn call_streaming(
        self,
        policy: Policy,
        request: Request<impl Payload>,
    ) -> Call<Response<Body>, AttemptError> {
        self.guard(policy, Message::of(request), |attempt| {
            Waiter::streamed(move |lp, response| match response {
                Ok(response) if is_failure(response.status()) => {
                    attempt.fail_with_streamed(lp, response)
                }
                Ok(response) => {
                    attempt.done.keep(lp, *response.body());
                    attempt.succeed(lp, response);
                }
                Err(error) => attempt.fail(lp, error),
            })
        })
    }

    #[track_caller]
    fn guard<T: 'static>(
        self,
        policy: Policy,
        message: Message,
        waiter: fn(Rc<Attempt<T>>) -> Waiter,
    ) -> Call<T, AttemptError> {
        let (site, request) = (Location::caller(), Rc::new(message));
        let message = Rc::clone(&request);
        let call = policy.attempt(move |lp, done| {
            let attempt = Rc::new(Attempt { done, policy, message: Rc::clone(&message) });
            self.submit(lp, site, Rc::clone(&message), waiter(Rc::clone(&attempt)), Some(attempt));
        });
        let call = call
            .retry_if(AttemptError::is_transient)
            .retry_after(AttemptError::retry_after)
            .ignore_if(|error| !error.is_servers_fault())
            .about(request.url());
        match request.is_repeatable() {
            true => call,
            false => call.without_hedges().on_start(move |lp| request.lease(lp)),
        }
    }
}
