//! The owner of what is running: the current scope, the depth, the faults and the onlookers.
//!
//! An onlooker is lifted out of the loop `L` while it is told something, so it must run no callback.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::net::SocketAddr;
use std::time::Duration;

use super::{Id, Phase, Scope, ScopeKey, Ticket};
use crate::chain::Chain;
use crate::data::contained::Payload;
use crate::error::Error;
use crate::failure::{Failure, Site};
use crate::time::Instant;

/// Aligned, so that entering or leaving a callback is one store.
#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct Frame {
    pub(super) scope: ScopeKey,
    /// How much of the user's code is on the stack. Outside a run, the set-up code counts.
    pub(super) depth: u32,
}

impl Frame {
    /// The loop's own code, between two callbacks.
    pub(super) const LOOP: Self = Self { scope: ScopeKey::ROOT, depth: 0 };
}

pub(super) enum Cause {
    Returned,
    Panicked(Payload),
    /// The loop itself found the fault.
    Raised(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cost {
    Nothing,
    Handle(Id),
    Scope(Scope),
}

pub(super) struct Fault {
    pub(super) cost: Cost,
    pub(super) failure: Failure,
    pub(super) cause: Cause,
    /// Where it happened.
    pub(super) scope: Scope,
}

pub(super) enum Leave {
    Error(Error),
    /// Only a simulation reads the chain, which unwinding would lose.
    Panic(Payload, #[cfg_attr(not(feature = "sim"), expect(dead_code))] Option<Chain>),
}

#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// It belongs to the entry that is [served](Served), if there is one.
    Served,
    /// It waited in the queue of this name.
    Queue(&'static str, Option<Ticket>),
    Drop,
}

/// The entry on whose behalf the loop is working. It may have left the table already.
#[derive(Clone, Copy)]
pub(crate) struct Served {
    pub(crate) slot: u32,
    pub(crate) name: &'static str,
}

/// Something that a higher floor wants on a timeline.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) category: &'static str,
    pub(crate) name: String,
    pub(crate) outcome: String,
    pub(crate) site: Site,
    /// If it is a span, which ends now, and not a moment.
    pub(crate) began: Option<Instant>,
}

/// Callbacks nest, and the one that starts or replaces an observer may end without having begun.
pub(crate) trait Observer<L>: Any {
    fn callback_begins(&mut self, lp: &L, scope: Scope, site: Site, trigger: Trigger);
    fn callback_ends(&mut self, lp: &mut L, failed: bool);
    fn run_begins(&mut self, lp: &L);
    fn phase_begins(&mut self, lp: &L, phase: Phase);
    fn run_ends(&mut self, lp: &L);
    /// The program is about to go on, and may end. Reports are worth this much of a wait.
    fn run_returns(&mut self, lp: &mut L, patience: Duration);
    /// A poll has returned, at the loop's cached time.
    fn polled(&mut self, lp: &L, waited: Duration, events: usize);
    fn entry_made(&mut self, lp: &L, id: Id);
    /// Keeps the cause of the entry in `slot` or, without one, that of whatever is made now.
    fn keep_cause(&mut self, lp: &L, slot: Option<u32>) -> Option<Ticket>;
    fn drop_cause(&mut self, ticket: Ticket);
    /// What led to the running callback or, between callbacks, to the entry that is served.
    fn chain(&self, lp: &L) -> Option<Chain>;
    fn mark(&mut self, lp: &L, mark: &dyn Fn(&L) -> Option<Mark>);
}

/// Decides which clients are served. It hears of a callback's end just before the observer does.
pub(crate) trait Admission<L>: Any {
    fn callback_begins(&mut self, lp: &L, scope: Scope, site: Site);
    fn callback_ends(&mut self, lp: &mut L);
    fn turns_away(&mut self, lp: &L, peer: SocketAddr) -> bool;
}

/// What surrounds the code of a scope, such as a span. A depth stands for the code at that depth and
/// all that is deeper.
pub(crate) trait Ambient: Any {
    fn scope_made(&mut self, scope: Scope, parent: Scope);
    fn scope_gone(&mut self, scope: Scope);
    fn enter(&mut self, scope: Scope, depth: u32);
    fn leave(&mut self, depth: u32);
}

type Slot<T> = Option<Box<T>>;

pub(crate) struct Dispatch<L> {
    frame: Frame,
    /// Faults wait here until no callback is on the stack.
    faults: VecDeque<Fault>,
    leaving: Option<Leave>,
    observer: Slot<dyn Observer<L>>,
    admission: Slot<dyn Admission<L>>,
    ambient: Slot<dyn Ambient>,
    /// Whether there is any, so that each place that would tell them costs one branch.
    is_observed: bool,
    /// Stored whether or not anyone looks, which is cheaper than asking.
    served: Option<Served>,
}

impl<L> Dispatch<L> {
    pub(super) fn new() -> Self {
        Self {
            frame: Frame { scope: ScopeKey::ROOT, depth: 1 },
            faults: VecDeque::new(),
            leaving: None,
            observer: None,
            admission: None,
            ambient: None,
            is_observed: false,
            served: None,
        }
    }

    pub(super) fn frame(&self) -> Frame {
        self.frame
    }

    /// Gives the frame to go back to.
    pub(super) fn switch(&mut self, frame: Frame) -> Frame {
        mem::replace(&mut self.frame, frame)
    }

    pub(super) fn add_fault(&mut self, fault: Fault) {
        self.faults.push_back(fault);
    }

    pub(super) fn last_cost(&self) -> Option<Cost> {
        self.faults.back().map(|fault| fault.cost)
    }

    pub(super) fn has_fault_costing(&self, cost: Cost) -> bool {
        self.faults.iter().any(|fault| fault.cost == cost)
    }

    pub(super) fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// The rest wait for the next run if one has made this run end.
    pub(super) fn next_fault(&mut self) -> Option<Fault> {
        if self.is_leaving() { None } else { self.faults.pop_front() }
    }

    pub(super) fn leave(&mut self, leave: Leave) {
        self.leaving = Some(leave);
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.leaving.is_some()
    }

    pub(super) fn take_leave(&mut self) -> Option<Leave> {
        self.leaving.take()
    }

    pub(super) fn is_observed(&self) -> bool {
        self.is_observed
    }

    pub(crate) fn observer(&self) -> Option<&dyn Observer<L>> {
        self.observer.as_deref()
    }

    pub(crate) fn admission(&self) -> Option<&dyn Admission<L>> {
        self.admission.as_deref()
    }

    pub(crate) fn swap_observer(&mut self, new: Slot<dyn Observer<L>>) -> Slot<dyn Observer<L>> {
        self.swap(|it| &mut it.observer, new)
    }

    pub(crate) fn swap_admission(&mut self, new: Slot<dyn Admission<L>>) -> Slot<dyn Admission<L>> {
        self.swap(|it| &mut it.admission, new)
    }

    #[cfg(feature = "tracing")]
    pub(crate) fn swap_ambient(&mut self, new: Slot<dyn Ambient>) -> Slot<dyn Ambient> {
        self.swap(|it| &mut it.ambient, new)
    }

    /// Gives it with the depth of the code that is running.
    #[inline]
    pub(super) fn ambient(&mut self) -> Option<(&mut (dyn Ambient + 'static), u32)> {
        Some((self.ambient.as_deref_mut()?, self.frame.depth))
    }

    fn swap<T>(&mut self, slot: impl FnOnce(&mut Self) -> &mut T, new: T) -> T {
        let old = mem::replace(slot(self), new);
        self.is_observed =
            self.observer.is_some() || self.admission.is_some() || self.ambient.is_some();
        old
    }

    pub(crate) fn served(&self) -> Option<Served> {
        self.served
    }

    pub(super) fn serve(&mut self, served: Option<Served>) {
        self.served = served;
    }
}
