//! What the simulation knows of the program on a host.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;
use std::time::Duration;

use super::turns::Woken;
use crate::runtime::{CallResult, Id, Loop};
use crate::sys::VirtualTime;
use crate::time::Instant;
use crate::work::StandIn;

/// Turns take no time, up to this many without a rest. Each further one takes [`BUSY_TURN`], so
/// that a loop that never waits cannot stop the clock.
const FREE_TURNS: u32 = 10_000;
const BUSY_TURN: Duration = Duration::from_millis(1);

pub(super) type SetUp = Box<dyn Fn(&mut Loop) -> CallResult>;

pub(super) enum Role {
    /// Its set-up runs again at each restart.
    Server(SetUp),
    /// A run waits for it.
    Client,
    /// Its loop is in the user's hands.
    Attached,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Running,
    /// Nothing keeps its loop alive. More work starts it again.
    Finished,
    Stopped,
    /// It has no loop.
    Down,
}

/// How many there are of each handle, by its kind and line.
type Holdings = BTreeMap<String, usize>;

/// Whether a loop's waker has been used since its last poll.
pub(super) struct Ringing {
    is_set: AtomicBool,
    host: usize,
    woken: Arc<Woken>,
}

impl Ringing {
    pub(super) fn is_set(&self) -> bool {
        self.is_set.load(Ordering::Acquire)
    }

    pub(super) fn take(&self) -> bool {
        self.is_set() && self.is_set.swap(false, Ordering::AcqRel)
    }
}

impl Wake for Ringing {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Ordering::Release);
        self.woken.add(self.host);
    }
}

pub(super) struct Host {
    pub(super) index: usize,
    pub(super) name: String,
    pub(super) role: Role,
    /// Borrowed through `Sim::lend` while its code runs.
    pub(super) lp: RefCell<Option<Loop>>,
    /// Changed only by `Sim::set_status`.
    pub(super) status: Cell<Status>,
    pub(super) clock: Rc<VirtualTime>,
    /// When its loop needs a turn, if no event comes first.
    pub(super) wakes_at: Cell<Instant>,
    pub(super) ringing: Arc<Ringing>,
    pub(super) pools: RefCell<StandIn>,
    /// How many loops it has lost, so that a pool job does not outlive its own.
    pub(super) deaths: Cell<u64>,
    pub(super) waiting_since: Cell<Instant>,
    restless_turns: Cell<u32>,
    after_set_up: RefCell<Holdings>,
}

impl Host {
    pub(super) fn new(
        index: usize,
        name: String,
        role: Role,
        clock: Rc<VirtualTime>,
        woken: Arc<Woken>,
    ) -> Self {
        Self {
            index,
            name,
            role,
            lp: RefCell::default(),
            status: Cell::new(Status::Down),
            wakes_at: Cell::new(Instant::NEVER),
            ringing: Arc::new(Ringing { is_set: AtomicBool::new(false), host: index, woken }),
            pools: RefCell::default(),
            deaths: Cell::new(0),
            waiting_since: Cell::new(clock.get()),
            restless_turns: Cell::new(0),
            after_set_up: RefCell::default(),
            clock,
        }
    }

    /// Counts a turn that is about to begin, and tells how long the loop has waited for it.
    pub(super) fn begin_turn(&self) -> Duration {
        let waited = self.clock.get() - self.waiting_since.get();
        let turns = if waited.is_zero() { self.restless_turns.get().saturating_add(1) } else { 0 };
        self.restless_turns.set(turns);
        if turns > FREE_TURNS {
            self.clock.set(self.clock.get() + BUSY_TURN);
        }
        self.waiting_since.set(self.clock.get());
        waited
    }

    pub(super) fn stall_until(&self, time: Instant) {
        let stalled_for = time - self.clock.get();
        self.clock.set(self.clock.get() + stalled_for);
        self.waiting_since.set(self.waiting_since.get() + stalled_for);
    }

    pub(super) fn note_set_up(&self, lp: &Loop) {
        *self.after_set_up.borrow_mut() = holdings(lp, false);
    }

    /// What it waits for.
    pub(super) fn describe_wait(&self) -> String {
        let lp = self.lp.borrow();
        let handles = lp.iter().flat_map(Loop::handles).filter(|handle| handle.keeps_alive);
        format!("{} waits for {}", self.name, list(&count(handles)))
    }

    /// What it holds beyond what its set-up left.
    pub(super) fn describe_leaks(&self) -> Option<String> {
        let has_exited = self.status.get() != Status::Running;
        let (mut held, allowed) =
            (holdings(self.lp.borrow().as_ref()?, has_exited), self.after_set_up.borrow());
        held.retain(|what, count| {
            *count = count.saturating_sub(allowed.get(what).copied().unwrap_or(0));
            *count > 0
        });
        (!held.is_empty()).then(|| format!("{} still has {}", self.name, list(&held)))
    }
}

fn count(items: impl Iterator<Item = impl Display>) -> Holdings {
    let mut counts = Holdings::new();
    items.for_each(|item| *counts.entry(item.to_string()).or_default() += 1);
    counts
}

/// The timers of a host that has exited cannot clean up. So what it has left to them, as a pool
/// does its idle connections, is no leak.
fn holdings(lp: &Loop, has_exited: bool) -> Holdings {
    let is_left_to_timers = |id: Id| {
        !lp.is_referenced(id) || lp.time.alarm(id.slot).or(lp.time.timer_deadline(id)).is_some()
    };
    let mut counts = count(lp.handles_where(|id| !(has_exited && is_left_to_timers(id))));
    counts.insert("scope".into(), lp.scope_count());
    counts
}

fn list(holdings: &Holdings) -> String {
    holdings.iter().map(|(what, count)| format!("{count} × {what}")).collect::<Vec<_>>().join(", ")
}
