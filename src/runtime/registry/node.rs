//! One scope: how far it has stopped, and what it still holds.

use std::collections::VecDeque;

use derive_where::derive_where;

use super::entry::Role;
use crate::data::list::List;
use crate::failure::Site;
use crate::runtime::{Exit, Id, Job, ScopeKey, Serial};
use crate::time::Instant;

/// A scope only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Open,
    /// The loop ended it, and its work goes on.
    Finished,
    /// It was ended by hand, and only its operations go on.
    Ended,
    Cancelled(Exit),
}

impl Status {
    pub(crate) fn is_cancelled(self) -> bool {
        matches!(self, Self::Cancelled(_))
    }

    pub(super) fn can_become(self, next: Self) -> bool {
        let is_back = matches!((self, next), (_, Self::Open) | (Self::Ended, Self::Finished));
        !(self == next || is_back || self.is_cancelled())
    }
}

/// What a scope has to do with its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bond {
    /// It stops when its parent does.
    Child,
    /// The same, but it serves a client, so its work is never left over while it is open.
    Client,
    /// A future runs in it, so it stays open when its parent finishes.
    Future,
    /// It is an operation of its parent's, which only a cancellation reaches.
    Operation,
    /// It has no inherited deadline, stays open when its parent finishes, and ends by itself when it
    /// has nothing left to do.
    Detached,
    /// It has no deadline, stops only with the root, and never exits.
    Shared,
}

impl Bond {
    /// Whether a scope with this status is left over when its parent is.
    pub(super) fn is_left_over_as(self, status: Status) -> bool {
        status == Status::Finished
            || (status == Status::Open && matches!(self, Self::Child | Self::Future))
    }

    /// What a scope's status becomes when its parent has this one.
    pub(super) fn inherit(self, parent: Status) -> Status {
        match (self, parent) {
            (Self::Future | Self::Detached, Status::Finished) => Status::Open,
            (Self::Operation, Status::Finished | Status::Ended) => Status::Open,
            (_, Status::Cancelled(Exit::Failed)) => Status::Cancelled(Exit::Cancelled),
            _ => parent,
        }
    }
}

/// Who cares when a scope's counts change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    /// Nobody, so it is open.
    None,
    /// Its own exit depends on them.
    Own,
    /// A [`Wait`] on it or an ancestor does too. Then this holds for all its descendants.
    Surveyed,
}

/// What a whole subtree can be waited on for.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// Its operations, as a connection waits whose client has finished sending.
    Reply,
    /// Those, its connections and its exits, but not its timers.
    Drain,
}

/// What most scopes never have.
#[derive_where(Default)]
pub(crate) struct Extras<L: 'static> {
    pub(crate) on_stop: Vec<Job<L>>,
    pub(crate) on_exit: VecDeque<Job<L>>,
    pub(crate) on_shutdown: Vec<Job<L>>,
    pub(super) on_drained: Vec<Job<L>>,
    /// The grace of a drain has run out for it.
    pub(crate) is_overdue: bool,
    /// What is done in it must not be done twice.
    pub(crate) is_at_most_once: bool,
    /// The entry whose alarm ends the grace, on the scope that `drain` was called on.
    pub(crate) grace: Option<Id>,
    /// A handle to wake when the scope has no operations, or else when this timeout has gone.
    pub(crate) reply_wait: Option<(Id, Option<Id>)>,
    /// The scope's own deadline, and the entry whose alarm enforces it unless its keeper does.
    pub(crate) deadline: Option<(Instant, Option<Id>)>,
    /// For each [`Wait`], how many children hold it up.
    pub(super) busy_children: [u32; 2],
}

impl<L> Extras<L> {
    #[inline(always)]
    pub(super) fn has_only_a_limit(&self) -> bool {
        self.on_stop.len() + self.on_exit.len() + self.on_shutdown.len() + self.on_drained.len()
            == 0
            && matches!((self.deadline, self.grace, self.reply_wait), (Some((_, None)), None, None))
            && !(self.is_overdue | self.is_at_most_once)
    }
}

pub(crate) struct Node<L: 'static> {
    pub(super) serial: Serial,
    pub(crate) site: Site,
    pub(super) members: List,
    pub(super) tally: [u32; Role::Waiter as usize + 1],
    /// Its callbacks that wait in queues.
    pub(crate) jobs: u32,
    /// The earliest of its own and its ancestors'.
    pub(crate) deadline: Instant,
    /// The scope of the accepted connection that it works for, or else the root.
    pub(crate) client: ScopeKey,
    /// The handle that it was made for, which hears of its failure and its stop: an accepted
    /// connection, a future, a guarded call, or a protocol that serves a request in it.
    pub(crate) keeper: Option<Id>,
    /// While it is left over, the place in its chain of the last timeout that may lead to another.
    pub(crate) link: u32,
    pub(crate) bond: Bond,
    pub(crate) status: Status,
    /// It has finished, or is the future of a scope that has.
    pub(crate) is_left_over: bool,
    pub(crate) is_draining: bool,
    pub(super) attention: Attention,
    /// A bit for each [`Wait`]: whether its parent counts it as busy.
    pub(super) counted: u8,
    pub(super) is_touched: bool,
    pub(super) is_exit_queued: bool,
    pub(super) extras: Option<Box<Extras<L>>>,
}

const _: () = assert!(size_of::<Node<()>>() <= 88, "every connection pays for this");

impl<L> Node<L> {
    pub(super) fn new(serial: Serial, site: Site, bond: Bond) -> Self {
        Self {
            serial,
            site,
            members: List::EMPTY,
            tally: [0; _],
            jobs: 0,
            deadline: Instant::NEVER,
            client: ScopeKey::ROOT,
            keeper: None,
            link: 0,
            bond,
            status: Status::Open,
            is_left_over: false,
            is_draining: false,
            attention: Attention::None,
            counted: 0,
            is_touched: false,
            is_exit_queued: false,
            extras: None,
        }
    }

    pub(super) fn count(&mut self, role: Role, change: i32) {
        if let Some(count) = self.tally.get_mut(role as usize) {
            *count = count.wrapping_add_signed(change);
        }
    }

    /// Whether its exit or a drain waits for its operations.
    pub(crate) fn is_winding_down(&self) -> bool {
        self.status != Status::Open || self.is_draining
    }

    pub(crate) fn hears_shutdown(&self) -> bool {
        self.is_draining && matches!(self.status, Status::Open | Status::Finished)
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.tally[role as usize] > 0
    }

    pub(crate) fn operations(&self) -> u32 {
        let holds_waiters = self.status != Status::Finished;
        let waiters = if holds_waiters { self.tally[Role::Waiter as usize] } else { 0 };
        self.jobs + self.tally[Role::Operation as usize] + waiters
    }

    /// Whether it has no handle or operation of its own that an exit would wait for.
    pub(super) fn is_idle(&self) -> bool {
        self.operations() == 0 && self.tally[..Role::Operation as usize] == [0; 3]
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.members.first().is_none() && self.jobs == 0
    }

    pub(crate) fn extras(&self) -> Option<&Extras<L>> {
        self.extras.as_deref()
    }
}
