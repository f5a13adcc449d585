//! How users' callbacks are stored. `L` is the loop, which the owners of its parts never name.

use std::num::NonZeroU32;
use std::panic::Location;

use super::{CallResult, Outcome, ScopeKey};
use crate::data::contained::Contained;
use crate::data::inline::InlineOnce;
use crate::failure::Site;

/// Stands for the cause of a queued callback. It fits in a job's padding; the observer keeps the rest.
pub(crate) type Ticket = NonZeroU32;

/// A callback that a handle keeps, and the line that registered it.
pub(crate) struct Handler<F> {
    pub(crate) site: Site,
    pub(crate) call: Contained<F>,
}

impl<F> Handler<F> {
    #[track_caller]
    pub(crate) fn new(call: F) -> Self {
        Self { site: Location::caller(), call: Contained::new(call) }
    }
}

/// A callback that waits in a queue. Its scope counts it, and so outlives it.
pub(crate) struct Job<L: 'static> {
    pub(crate) scope: ScopeKey,
    pub(super) ticket: Option<Ticket>,
    pub(crate) site: Site,
    pub(super) call: InlineOnce<L, (), CallResult>,
}

const _: () = assert!(size_of::<Job<()>>() <= 48, "the queues are tuned for jobs of this size");

impl<L> Job<L> {
    pub(crate) fn new<R: Outcome>(
        scope: ScopeKey,
        ticket: Option<Ticket>,
        site: Site,
        callback: impl FnOnce(&mut L) -> R + 'static,
    ) -> Self {
        let call = InlineOnce::new(move |lp, ()| callback(lp).into_result());
        Self { scope, ticket, site, call }
    }
}
