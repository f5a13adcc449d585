//! A policy around a tower service.

use std::error::Error as StdError;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tower_layer::Layer;
use tower_service::Service;

use crate::resilience::{CallError, Done, Policy};
use crate::runtime::{DropToken, Loop};
use crate::sys;
use crate::task::Slot;

type BoxError = Box<dyn StdError + Send + Sync>;

/// A [`Policy`] as a layer that neither retries nor hedges, for requests that cannot be cloned,
/// such as hyper's and axum's, or that must not be sent twice.
///
/// ```
/// use phaseloop::compat::AtMostOnce;
/// use phaseloop::{Loop, resilience::Policy};
/// use tower::{BoxError, ServiceBuilder, ServiceExt};
///
/// struct Payment;
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let policy = Policy::builder("bank").bulkhead(8).build(lp)?;
/// let pay = async |_: Payment| Ok::<_, BoxError>("paid");
/// let bank = ServiceBuilder::new().layer(AtMostOnce(policy)).service_fn(pay);
/// lp.spawn(async move |_| assert_eq!(bank.oneshot(Payment).await.unwrap(), "paid"));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AtMostOnce(pub Policy);

/// A tower service under a [`Policy`], from the policy's `Layer` or from [`AtMostOnce`].
///
/// This service is always ready. Each attempt clones the inner service, waits until the clone is
/// ready and calls it, in a future in that attempt's scope.
///
/// An `Err` from the inner service counts as a failure, and is boxed and passed on. A response
/// never counts as a failure, whatever its status. Any other error is a [`GuardError`].
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{Policy, RetryConfig};
/// use tower::{BoxError, ServiceBuilder, ServiceExt};
///
/// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
/// let policy = Policy::builder("prices").retry(RetryConfig::new(3)).build(lp)?;
/// let ask = async |_: &str| Err::<u32, BoxError>("busy".into());
/// let prices = ServiceBuilder::new().layer(policy).service_fn(ask);
/// lp.spawn(async move |_| assert!(prices.oneshot("tea").await.is_err()));
/// lp.run()?;
/// assert_eq!(policy.snapshot(lp).unwrap().total.retries, 2);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Guarded<S, const REPEATS: bool = true> {
    policy: Policy,
    inner: S,
}

/// Why a [`Guarded`] service has no response, other than an error of the inner one. It is a
/// [`CallError`] that can go to other threads.
///
/// ```
/// use phaseloop::compat::GuardError;
///
/// fn status(error: &tower::BoxError) -> u16 {
///     match error.downcast_ref() {
///         Some(GuardError::TimedOut) => 504,
///         Some(GuardError::Rejected(_)) => 503,
///         _ => 502,
///     }
/// }
/// assert_eq!(status(&GuardError::TimedOut.into()), 504);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GuardError {
    /// The attempt's timeout or the call's deadline passed.
    #[error("timed out")]
    TimedOut,
    /// A guard rejected the call for this reason, so the inner service was not called.
    #[error("{0}")]
    Rejected(String),
    /// Anything else, such as a panic or a policy that has closed.
    #[error("{0}")]
    Failed(String),
}

fn boxed(error: CallError<BoxError>) -> BoxError {
    match error {
        CallError::Operation(error) => error,
        CallError::TimedOut => GuardError::TimedOut.into(),
        other if other.is_rejection() => GuardError::Rejected(other.to_string()).into(),
        other => GuardError::Failed(other.to_string()).into(),
    }
}

/// It retries and hedges as the policy says, so requests must be `Clone`; see [`AtMostOnce`].
impl<S> Layer<S> for Policy {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { policy: *self, inner }
    }
}

impl<S> Layer<S> for AtMostOnce {
    type Service = Guarded<S, false>;

    fn layer(&self, inner: S) -> Self::Service {
        Guarded { policy: self.0, inner }
    }
}

macro_rules! service {
    ($repeats:literal, $take:expr $(, $bound:ident)?) => {
        impl<S, Request> Service<Request> for Guarded<S, $repeats>
        where
            S: Service<Request, Error: Into<BoxError>> + Clone + 'static,
            Request: 'static $(+ $bound)?,
        {
            type Response = S::Response;
            type Error = BoxError;
            type Future = ResponseFuture<S, Request>;

            fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
                Poll::Ready(Ok(()))
            }

            fn call(&mut self, request: Request) -> Self::Future {
                let (policy, inner, request) = (self.policy, self.inner.clone(), Some(request));
                let order = Order { policy, inner, request, take: $take, repeats: $repeats };
                ResponseFuture { order: Some(order), call: None }
            }
        }
    };
}

service!(true, |request| request.clone(), Clone);
service!(false, Option::take);

struct Order<S, Request> {
    policy: Policy,
    inner: S,
    request: Option<Request>,
    /// Gives the request for one attempt.
    take: fn(&mut Option<Request>) -> Option<Request>,
    repeats: bool,
}

type Started<T> = (Slot<Result<T, BoxError>>, DropToken);

impl<S, Request: 'static> Order<S, Request>
where
    S: Service<Request, Error: Into<BoxError>> + Clone + 'static,
{
    fn start(self, lp: &mut Loop) -> Started<S::Response> {
        let Self { policy, inner, mut request, take, repeats } = self;
        // No line of the user's is nearer than the one that spawned the future.
        let site = lp.registry.scopes[lp.current()].site;
        let call = policy.attempt(move |lp, done: Done<S::Response, BoxError>| {
            let (mut inner, Some(request)) = (inner.clone(), take(&mut request)) else { return };
            let ask = async move {
                poll_fn(|context| inner.poll_ready(context)).await?;
                inner.call(request).await
            };
            lp.spawn_then_at(
                site,
                async |_| Ok(ask.await.map_err(Into::into)),
                move |lp, result| result.map(|result| done.finish(lp, result)),
            );
        });
        let call = if repeats { call } else { call.at_most_once() };
        let (slot, filler) = Slot::new();
        let flight = call.start_at(lp, site, |_, answer| filler.fill(answer.map_err(boxed)));
        (slot, DropToken::new(lp, flight))
    }
}

/// The future of a [`Guarded`] service. The call starts when it is first polled, and dropping it
/// cancels the call.
///
/// ```
/// use phaseloop::{Loop, compat::ResponseFuture, resilience::Policy};
/// use tower::{BoxError, Layer, Service, service_fn};
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let double = service_fn(async |number: u32| Ok::<_, BoxError>(2 * number));
/// let response: ResponseFuture<_, _> = Policy::builder("double").build(lp)?.layer(double).call(21);
/// lp.spawn(async |_| assert_eq!(response.await.unwrap(), 42));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct ResponseFuture<S: Service<Request>, Request> {
    order: Option<Order<S, Request>>,
    call: Option<Started<S::Response>>,
}

/// Nothing in it is ever pinned.
impl<S: Service<Request>, Request> Unpin for ResponseFuture<S, Request> {}

impl<S, Request: 'static> Future for ResponseFuture<S, Request>
where
    S: Service<Request, Error: Into<BoxError>> + Clone + 'static,
{
    type Output = Result<S::Response, BoxError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(order) = self.order.take() {
            self.call = sys::borrow_lent(|lp| order.start(lp));
        }
        let fail = |why: &str| Err(GuardError::Failed(why.into()).into());
        let Some((slot, _)) = &self.call else {
            return Poll::Ready(fail("a guarded service must be awaited on its policy's loop"));
        };
        Poll::Ready(ready!(slot.poll(context)).unwrap_or_else(|| fail("the call was cancelled")))
    }
}

impl<S: Service<Request>, Request> fmt::Debug for ResponseFuture<S, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
