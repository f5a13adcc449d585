//! What the table holds for each handle and request.

use std::any::Any;

use super::kind::{Kind, Role};
use crate::data::inline::{InlineMut, InlineOnce};
use crate::data::list::{Linked, Links};
use crate::failure::Site;
use crate::runtime::id::{Id, ScopeKey, Serial};
use crate::runtime::outcome::CallResult;
use crate::runtime::reactor::Source;
use crate::time::{Instant, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    Open,
    /// Still at work, such as a stream that flushes.
    Closing,
    /// Waiting for the close phase.
    Retired,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Idle,
    /// Keeps the loop alive while it is referenced.
    Active,
    /// Owes someone a result, so it keeps the loop alive even when unreferenced.
    Busy,
}

/// The counts that a scope keeps of its entries.
#[derive(Clone, Copy)]
pub(super) enum Tally {
    Others,
    Timeouts,
    Connections,
    Requests,
    Waiters,
}

/// When a timer fires again.
#[derive(Clone, Copy)]
pub(crate) enum Rhythm {
    Never,
    Every,
    EveryByClock,
    FixedRate,
}

pub(crate) enum Object<L: 'static> {
    /// There is nothing to store, or the value is on loan.
    Empty,
    // Timers come by the million, so they are spared an allocation.
    Timeout {
        delay: Span,
        link: u32,
        call: InlineOnce<L, (), CallResult>,
    },
    Timer {
        rhythm: Rhythm,
        period: Span,
        call: Option<InlineMut<L, Id, CallResult>>,
    },
    Boxed(Box<dyn Any>),
}

impl<L> Object<L> {
    #[inline]
    pub(crate) fn downcast<T: Any>(&mut self) -> Option<&mut T> {
        if let Self::Boxed(object) = self { object.downcast_mut() } else { None }
    }
}

/// What scopes count is private. The rest belongs to its kind, the reactor and the queues.
pub(crate) struct Entry<L: 'static> {
    pub(super) serial: Serial,
    pub(super) owner: ScopeKey,
    pub(super) links: Links,
    /// A timer's stays idle, since its alarm tells instead.
    pub(super) activity: Activity,
    pub(super) referenced: bool,
    pub(crate) kind: &'static Kind<L>,
    pub(crate) site: Site,
    pub(crate) object: Object<L>,
    pub(in crate::runtime) made: Instant,
    pub(in crate::runtime) life: Life,
    pub(in crate::runtime) source: Source,
    pub(in crate::runtime) is_pending: bool,
    pub(in crate::runtime) has_close_callbacks: bool,
}

const _: () = assert!(size_of::<Entry<()>>() <= 104, "every timer and connection pays for this");

impl<L> Entry<L> {
    #[inline]
    pub(crate) fn owner(&self) -> ScopeKey {
        self.owner
    }

    #[inline]
    pub(crate) fn activity(&self) -> Activity {
        self.activity
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.life == Life::Open
    }

    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.activity != Activity::Idle && self.is_open()
    }

    #[inline]
    pub(crate) fn is_referenced(&self) -> bool {
        self.referenced
    }

    #[inline]
    pub(in crate::runtime) fn holds_loop(&self) -> bool {
        self.activity == Activity::Busy || (self.activity == Activity::Active && self.referenced)
    }

    /// Whether it goes on when its scope finishes.
    pub(in crate::runtime) fn is_work(&self) -> bool {
        matches!(self.tally(), Some(Tally::Timeouts | Tally::Requests))
    }

    #[inline]
    pub(super) fn tally(&self) -> Option<Tally> {
        match self.kind.role {
            Role::Timeout if self.referenced => Some(Tally::Timeouts),
            Role::Future if self.referenced => Some(Tally::Requests),
            Role::Plain | Role::Timeout | Role::Future => Some(Tally::Others),
            Role::Connection => Some(Tally::Connections),
            Role::Request => Some(Tally::Requests),
            Role::Waiter => Some(Tally::Waiters),
            Role::Service | Role::State | Role::Internal => None,
        }
    }
}

impl<L> Linked for Entry<L> {
    fn links(&self) -> Links {
        self.links
    }

    fn links_mut(&mut self) -> &mut Links {
        &mut self.links
    }
}
