//! What a call goes through.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::done::SpareClaims;
use super::stations::{BreakerGuard, BulkheadGuard, LimiterGuard, ShedderGuard};
use crate::failure::Site;
use crate::resilience::figures::Monitor;
use crate::resilience::guards::{Budget, RetryConfig, Verdict};
use crate::runtime::{Loop, Mark};
use crate::time::{Instant, Span};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hedge {
    pub(crate) delay: Duration,
    pub(crate) extra_attempts: u32,
}

impl Hedge {
    /// More is a flood rather than a hedge.
    pub(crate) const MOST: u32 = 64;
}

/// A guard that is used alone makes a plan with only itself in it.
#[derive(Default)]
pub(crate) struct Plan {
    /// The policy's, if it is one.
    pub(crate) name: Option<String>,
    pub(crate) monitor: Option<Rc<Monitor>>,
    pub(crate) timeout: Option<Span>,
    pub(crate) deadline: Option<Span>,
    pub(crate) retry: Option<RetryConfig>,
    pub(crate) budget: Option<RefCell<Budget>>,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) shedder: Option<Rc<ShedderGuard>>,
    pub(crate) breaker: Option<Rc<BreakerGuard>>,
    pub(crate) limiter: Option<Rc<LimiterGuard>>,
    pub(crate) bulkhead: Option<Rc<BulkheadGuard>>,
    /// Only a policy's plan serves more than one call.
    pub(crate) spare_claims: Option<SpareClaims>,
}

impl Plan {
    #[inline]
    pub(super) fn guards_are_open(&self) -> bool {
        self.shedder.as_ref().is_none_or(|guard| guard.is_open())
            && self.breaker.as_ref().is_none_or(|guard| guard.is_open())
            && self.limiter.as_ref().is_none_or(|guard| guard.is_open())
            && self.bulkhead.as_ref().is_none_or(|guard| guard.is_open())
    }

    /// Whether the loop knows of all that has happened to the guards.
    #[inline]
    pub(super) fn is_in_sync(&self) -> bool {
        self.breaker.as_ref().is_none_or(|guard| guard.is_in_sync())
    }

    pub(super) fn sync(&self, lp: &mut Loop, now: Instant) {
        self.breaker.iter().for_each(|guard| guard.sync(lp, now));
        self.bulkhead.iter().for_each(|guard| guard.sync(lp));
    }

    /// The longest that an attempt may take, if there is a limit.
    pub(super) fn time_limit(&self) -> Option<Span> {
        self.timeout.into_iter().chain(self.deadline).min()
    }

    /// The name of the policy, or of the one guard.
    pub(super) fn label(&self) -> &str {
        (self.name.as_ref())
            .or(self.shedder.as_ref().map(|guard| &guard.name))
            .or(self.breaker.as_ref().map(|guard| &guard.name))
            .or(self.limiter.as_ref().map(|guard| &guard.name))
            .or(self.bulkhead.as_ref().map(|guard| &guard.name))
            .map_or("", |name| name)
    }

    /// What a timeline shows of a call.
    pub(super) fn mark_call(&self, site: Site, began: Instant, verdict: Verdict) -> Mark {
        let outcome = match verdict {
            Verdict::Success => "success",
            Verdict::Failure | Verdict::Trip => "failure",
            Verdict::TimedOut => "timeout",
            Verdict::Ignored => "ignored",
            Verdict::Rejected => "rejected",
            Verdict::CircuitOpen => "circuit open",
            Verdict::Cancelled => "cancelled",
        };
        let name = self.label().to_owned();
        Mark { category: "call", name, outcome: outcome.into(), site, began: Some(began) }
    }
}
