//! What the table holds for each handle and request.

use std::any::Any;

use super::kind::{Kind, Role};
use crate::data::inline::{InlineMut, InlineOnce};
use crate::data::list::{Linked, Links};
use crate::failure::Site;
use crate::runtime::{CallResult, Id, ScopeKey, Serial, Source};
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

/// When a timer fires again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rhythm {
    Never,
    Every,
    EveryByClock,
    FixedRate,
}

/// Lets the floor above name the type of a stream.
pub(crate) trait Host: 'static {
    type Stream;
}

pub(crate) enum Object<L: Host> {
    /// There is nothing to store, or the value is on loan.
    Empty,
    /// Timers come by the million, so they are spared an allocation.
    Timeout { delay: Span, link: u32, call: InlineOnce<L, (), CallResult> },
    /// Its callback is on loan while it runs.
    Timer { rhythm: Rhythm, period: Span, call: Option<InlineMut<L, Id, CallResult>> },
    /// Under its own type, since it is looked up several times for each message.
    Stream(Box<L::Stream>),
    /// Any other.
    Boxed(Box<dyn Any>),
}

impl<L: Host> Object<L> {
    pub(crate) fn downcast<T: Any>(&mut self) -> Option<&mut T> {
        if let Self::Boxed(object) = self { object.downcast_mut() } else { None }
    }
}

/// What scopes count is private. The rest belongs to its kind, the reactor and the queues.
pub(crate) struct Entry<L: Host> {
    pub(super) serial: Serial,
    pub(super) owner: ScopeKey,
    pub(super) links: Links,
    /// A timer's stays idle, since its alarm tells instead.
    pub(super) activity: Activity,
    pub(super) referenced: bool,
    pub(super) counts_as: Role,
    pub(crate) kind: &'static Kind<L>,
    pub(crate) site: Site,
    pub(crate) object: Object<L>,
    pub(crate) made: Instant,
    pub(crate) life: Life,
    pub(crate) source: Source,
    pub(crate) is_pending: bool,
    pub(crate) has_close_callbacks: bool,
}

impl<L: Host> Entry<L> {
    pub(crate) fn id(&self, slot: u32) -> Id {
        Id { serial: self.serial, slot }
    }

    pub(crate) fn owner(&self) -> ScopeKey {
        self.owner
    }

    pub(crate) fn activity(&self) -> Activity {
        self.activity
    }

    pub(crate) fn is_open(&self) -> bool {
        self.life == Life::Open
    }

    pub(crate) fn is_active(&self) -> bool {
        self.activity != Activity::Idle && self.is_open()
    }

    pub(crate) fn is_referenced(&self) -> bool {
        self.referenced
    }

    pub(crate) fn holds_loop(&self) -> bool {
        self.activity == Activity::Busy || (self.activity == Activity::Active && self.referenced)
    }

    /// Whether it goes on when its scope finishes.
    pub(crate) fn is_work(&self) -> bool {
        matches!(self.counts_as, Role::Timeout | Role::Request)
    }
}

impl<L: Host> Linked for Entry<L> {
    fn links(&self) -> Links {
        self.links
    }

    fn links_mut(&mut self) -> &mut Links {
        &mut self.links
    }
}
