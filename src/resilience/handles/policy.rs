//! All the guards for one dependency, composed.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::verbs::{guard_verbs, vet};
use super::{Breaker, Bulkhead, RateLimiter, Shedder, shedder};
use crate::error::Error;
use crate::resilience::call::{
    BreakerGuard, BulkheadGuard, Hedge, LimiterGuard, Named, Plan, ShedderGuard, SpareClaims,
};
use crate::resilience::figures::Monitor;
use crate::resilience::guards::{Flaw, require};
use crate::resilience::{
    BreakerConfig, BulkheadConfig, GuardKind, RateLimiterConfig, RetryConfig, Snapshot,
};
use crate::runtime::{Id, Kind, Loop};
use crate::time::Span;

static POLICY: Kind = Kind {
    close: |lp, id, manner| {
        let guard = lp.object::<Rc<PolicyGuard>>(id);
        for own in guard.map(|guard| guard.state.borrow().own.clone()).unwrap_or_default() {
            lp.close_handle(own, manner);
        }
        PolicyGuard::close(lp, id);
    },
    ..PolicyGuard::kind(GuardKind::Policy)
};

/// The guards for the calls to one dependency.
///
/// A call always passes through the parts in this order, from the outside in:
/// [fallback](crate::resilience::Call::fallback), shedder, deadline, retry, hedge, breaker, rate
/// limiter, bulkhead, timeout. As a result:
///
/// - The deadline includes every wait.
/// - The breaker sees each attempt separately.
/// - A wait or a rejection in the rate limiter or the bulkhead does not count against the
///   dependency.
/// - A call holds no bulkhead slot while it waits to retry.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::resilience::{BreakerConfig, Policy, RetryConfig};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let prices = Policy::builder("prices")
///     .deadline(Duration::from_secs(2))
///     .retry(RetryConfig::new(3))
///     .breaker(BreakerConfig::new())
///     .bulkhead(8)
///     .timeout(Duration::from_millis(500))
///     .build(lp)?;
/// let mut replies = vec![Ok(42), Err("busy")];
/// prices
///     .attempt(move |lp, done| done.finish(lp, replies.pop().unwrap()))
///     .retry_if(|error| *error == "busy")
///     .start(lp, |_, price| assert_eq!(price.unwrap(), 42));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    id: Id,
}

guard_verbs!(Policy, PolicyGuard, |it| Rc::clone(&it.state.borrow().plan));

impl Policy {
    /// Starts a policy with no guards. `name` labels its figures.
    pub fn builder(name: impl Into<String>) -> PolicyBuilder {
        PolicyBuilder {
            name: name.into(),
            timeout: None,
            deadline: None,
            retry: None,
            hedge: None,
            shedder: None,
            breaker: None,
            limiter: None,
            bulkhead: None,
        }
    }

    /// The name that it was built with, unless it is closed.
    pub fn name(self, lp: &Loop) -> Option<&str> {
        PolicyGuard::find(lp, self.id).map(|guard| &*guard.name)
    }

    /// Its breaker: to watch, steer or share.
    pub fn breaker(self, lp: &Loop) -> Option<Breaker> {
        self.plan(lp)?.breaker.as_ref().map(|guard| Breaker { id: guard.id })
    }

    /// Its bulkhead: to resize or share.
    pub fn bulkhead(self, lp: &Loop) -> Option<Bulkhead> {
        self.plan(lp)?.bulkhead.as_ref().map(|guard| Bulkhead { id: guard.id })
    }

    /// Its rate limiter.
    pub fn rate_limiter(self, lp: &Loop) -> Option<RateLimiter> {
        self.plan(lp)?.limiter.as_ref().map(|guard| RateLimiter { id: guard.id })
    }

    /// Its shedder.
    pub fn shedder(self, lp: &Loop) -> Option<Shedder> {
        self.plan(lp)?.shedder.as_ref().map(|guard| Shedder { id: guard.id })
    }

    fn plan(self, lp: &Loop) -> Option<Rc<Plan>> {
        PolicyGuard::find(lp, self.id).map(|guard| Rc::clone(&guard.state.borrow().plan))
    }
}

/// The settings for a [`Policy`], in any order. Setting a guard again replaces it.
///
/// ```
/// use phaseloop::resilience::{Breaker, BreakerConfig, Policy};
/// use std::time::Duration;
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let database = Breaker::new(lp, "database", BreakerConfig::new())?;
/// let reads = Policy::builder("reads").shared_breaker(database).bulkhead(32).build(lp)?;
/// assert_eq!(reads.breaker(lp), Some(database));
///
/// let refused = Policy::builder("writes").timeout(Duration::ZERO).build(lp).unwrap_err();
/// assert!(refused.to_string().contains("timeout must be above zero"));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PolicyBuilder {
    name: String,
    timeout: Option<Duration>,
    deadline: Option<Duration>,
    retry: Option<RetryConfig>,
    hedge: Option<Hedge>,
    shedder: Option<Part<Duration>>,
    breaker: Option<Part<BreakerConfig>>,
    limiter: Option<Part<RateLimiterConfig>>,
    bulkhead: Option<Part<BulkheadConfig>>,
}

#[derive(Clone, Debug)]
enum Part<Config> {
    Own(Config),
    Shared(Id),
}

impl<Config> Part<Config> {
    fn check(
        part: &Option<Self>,
        lp: &Loop,
        check: impl FnOnce(&Config) -> Result<(), Flaw>,
        closed: Flaw,
    ) -> Result<(), Flaw> {
        match part {
            Some(Self::Own(config)) => check(config),
            Some(Self::Shared(id)) => require(lp.is_open(*id), closed),
            None => Ok(()),
        }
    }

    fn resolve<S: 'static>(
        part: Option<Self>,
        lp: &mut Loop,
        own: &mut Vec<Id>,
        create: impl FnOnce(&mut Loop, Config) -> Rc<Named<S>>,
    ) -> Option<Rc<Named<S>>> {
        match part? {
            Self::Shared(id) => Named::find(lp, id).cloned(),
            // The policy closes it, wherever that moves.
            Self::Own(config) => {
                Some(lp.shared(|lp| create(lp, config))).inspect(|it| own.push(it.id))
            }
        }
    }
}

impl PolicyBuilder {
    /// Limits each attempt, counting from when it starts. At the limit, the attempt's scope is
    /// cancelled. If the loop was stalled and a response arrived in the meantime, the response is
    /// handled first and the attempt does not time out.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Limits the whole call, with its queueing and retries. If the caller's scope has an earlier
    /// deadline, that one holds.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// Tries again after a failed attempt. If a guard rejects the retry, the caller gets the error
    /// of the previous attempt.
    pub fn retry(mut self, config: RetryConfig) -> Self {
        self.retry = Some(config);
        self
    }

    /// Starts another attempt (a hedge) in parallel each time that `delay` passes without a result,
    /// up to `extra_attempts`. The first success is the call's result, and the other attempts are
    /// cancelled.
    ///
    /// A hedge is never queued. If the guards cannot admit it at once, it is skipped. After any
    /// attempt fails in a way that is not retried, the call starts no more attempts. Hedging also
    /// stops after an error that asks for a [delay](crate::resilience::Call::retry_after).
    ///
    /// To give hedges a budget without enabling retries, add
    /// `retry(RetryConfig::new(1).budget(..))`.
    pub fn hedge(mut self, delay: Duration, extra_attempts: u32) -> Self {
        self.hedge = Some(Hedge { delay, extra_attempts });
        self
    }

    /// Gives it a [`Shedder`] of its own, which rejects calls while the loop lags by more than
    /// `max_lag`.
    pub fn shedder(mut self, max_lag: Duration) -> Self {
        self.shedder = Some(Part::Own(max_lag));
        self
    }

    /// Gives it a [`Breaker`] of its own, which closes with it.
    pub fn breaker(mut self, config: BreakerConfig) -> Self {
        self.breaker = Some(Part::Own(config));
        self
    }

    /// Gives it a [`RateLimiter`] of its own, which closes with it.
    pub fn rate_limiter(mut self, config: RateLimiterConfig) -> Self {
        self.limiter = Some(Part::Own(config));
        self
    }

    /// Gives it a [`Bulkhead`] of its own, from a limit or a config, which closes with it.
    pub fn bulkhead(mut self, config: impl Into<BulkheadConfig>) -> Self {
        self.bulkhead = Some(Part::Own(config.into()));
        self
    }

    /// Uses a shedder that others may use too.
    pub fn shared_shedder(mut self, shedder: Shedder) -> Self {
        self.shedder = Some(Part::Shared(shedder.id));
        self
    }

    /// Uses a breaker that others may use too.
    pub fn shared_breaker(mut self, breaker: Breaker) -> Self {
        self.breaker = Some(Part::Shared(breaker.id));
        self
    }

    /// Uses a rate limiter that others may use too.
    pub fn shared_rate_limiter(mut self, limiter: RateLimiter) -> Self {
        self.limiter = Some(Part::Shared(limiter.id));
        self
    }

    /// Uses a bulkhead that others may use too.
    pub fn shared_bulkhead(mut self, bulkhead: Bulkhead) -> Self {
        self.bulkhead = Some(Part::Shared(bulkhead.id));
        self
    }

    /// Makes the policy, in the current scope.
    ///
    /// # Errors
    /// If the name is empty, a setting makes no sense, or a shared guard is closed; the error
    /// names it.
    #[track_caller]
    pub fn build(self, lp: &mut Loop) -> Result<Policy, Error> {
        vet(GuardKind::Policy, &self.name, self.check(lp))?;
        let (site, name, mut own) = (Location::caller(), self.name, Vec::new());
        let monitor = Rc::new(Monitor::new(lp.read_clock()));
        let plan = Rc::new(Plan {
            name: Some(name.clone()),
            monitor: Some(Rc::clone(&monitor)),
            timeout: self.timeout.map(Span::from),
            deadline: self.deadline.map(Span::from),
            budget: self.retry.as_ref().and_then(RetryConfig::new_budget).map(RefCell::new),
            retry: self.retry,
            hedge: self.hedge,
            spare_claims: Some(SpareClaims::default()),
            shedder: Part::resolve(self.shedder, lp, &mut own, |lp, max_lag| {
                ShedderGuard::create(lp, site, name.clone(), max_lag)
            }),
            breaker: Part::resolve(self.breaker, lp, &mut own, |lp, config| {
                BreakerGuard::create(lp, site, name.clone(), config)
            }),
            limiter: Part::resolve(self.limiter, lp, &mut own, |lp, config| {
                LimiterGuard::create(lp, site, name.clone(), config)
            }),
            bulkhead: Part::resolve(self.bulkhead, lp, &mut own, |lp, config| {
                BulkheadGuard::create(lp, site, name.clone(), config)
            }),
        });
        let own_breaker = plan.breaker.clone().filter(|breaker| own.contains(&breaker.id));
        let id = Named::open_with(lp, &POLICY, site, name, monitor, Parts { plan, own }).id;
        if let Some(breaker) = own_breaker {
            breaker.state.borrow_mut().policy = Some(id);
        }
        Ok(Policy { id })
    }

    fn check(&self, lp: &Loop) -> Result<(), Flaw> {
        require(self.timeout != Some(Duration::ZERO), "timeout must be above zero")?;
        require(self.deadline != Some(Duration::ZERO), "deadline must be above zero")?;
        self.retry.as_ref().map_or(Ok(()), RetryConfig::check)?;
        if let Some(Hedge { delay, extra_attempts }) = self.hedge {
            let is_in_time = self.timeout.into_iter().chain(self.deadline).all(|end| delay < end);
            require(is_in_time, "hedge needs a delay below the timeout and the deadline")?;
            let is_few = (1..=Hedge::MOST).contains(&extra_attempts);
            require(is_few, "hedge needs from 1 to 64 extra attempts")?;
        }
        Part::check(&self.shedder, lp, |lag| shedder::check(*lag), "shared_shedder is closed")?;
        Part::check(&self.breaker, lp, BreakerConfig::check, "shared_breaker is closed")?;
        Part::check(&self.limiter, lp, RateLimiterConfig::check, "shared_rate_limiter is closed")?;
        Part::check(&self.bulkhead, lp, BulkheadConfig::check, "shared_bulkhead is closed")
    }
}

pub(super) type PolicyGuard = Named<Parts>;

pub(super) struct Parts {
    plan: Rc<Plan>,
    /// The guards that close with the policy.
    own: Vec<Id>,
}

impl PolicyGuard {
    pub(super) fn snapshot(&self, lp: &Loop) -> Snapshot {
        let mut figures = self.figures(lp, GuardKind::Policy);
        let plan = &self.state.borrow().plan;
        plan.shedder.iter().for_each(|guard| guard.describe(lp, &mut figures));
        plan.breaker.iter().for_each(|guard| guard.describe(lp, &mut figures));
        plan.limiter.iter().for_each(|guard| guard.describe(lp, &mut figures));
        plan.bulkhead.iter().for_each(|guard| guard.describe(&mut figures));
        figures
    }
}
