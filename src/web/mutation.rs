//! Mutation observers: many changes, one microtask.

use std::collections::BTreeSet;
use std::mem;
use std::panic::Location;
use std::rc::{Rc, Weak};

use super::{Node, Reach, overflow};
use crate::runtime::{CallResult, Id, Kind, Loop, Manner, Outcome, Role, Scope, handle_verbs};

/// Records last only until the current callback ends, so this many means a runaway loop.
const MOST_RECORDS: usize = 1 << 20;

static OBSERVER: Kind = Kind { close, ..Kind::new("mutation observer", Role::Plain) };

/// Hears of [changes](Node::mutate) in batches, from a microtask. It never keeps the loop alive.
///
/// When the last node that it watches is closed, it gets the records that are left, and closes too.
/// To keep it, give it another node before that microtask, or [`disconnect`](Self::disconnect) it
/// before the node closes.
///
/// ```
/// use phaseloop::web::{MutationObserver, Reach, Window};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::new()?;
/// let list = Window::new(lp).create_node(lp);
/// let row = list.create_child(lp);
/// let batches = State::new(lp, Vec::new());
/// let observer = MutationObserver::new(lp, move |lp, records| lp[batches].push(records.len()));
/// observer.observe(lp, list, Reach::Subtree);
/// row.mutate(lp, "text");
/// row.mutate(lp, "colour");
/// lp.run()?;
/// assert_eq!(lp[batches], [2]);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MutationObserver {
    pub(super) id: Id,
}

handle_verbs!(MutationObserver);

/// The record of one change.
///
/// ```
/// use phaseloop::web::{MutationObserver, Reach, Window};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let label = Window::new(lp).create_node(lp);
/// let observer = MutationObserver::new(lp, |_, _| {});
/// observer.observe(lp, label, Reach::Node);
/// label.mutate(lp, "text");
/// let record = observer.take_records(lp)[0];
/// assert_eq!((record.target, record.attribute), (label, "text"));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mutation {
    /// The node that changed.
    pub target: Node,
    /// What changed about it.
    pub attribute: &'static str,
}

type Notify = Box<dyn FnMut(&mut Loop, Vec<Mutation>) -> CallResult>;

struct ObserverState {
    /// `None` while it is being called.
    notify: Option<Notify>,
    nodes: BTreeSet<Id>,
    records: Vec<Mutation>,
    /// Who has been told that this batch is full. Once is enough.
    overflowed_in: Option<Scope>,
}

impl ObserverState {
    fn take_records(&mut self) -> Vec<Mutation> {
        self.overflowed_in = None;
        mem::take(&mut self.records)
    }
}

/// What the loop's observers share.
#[derive(Default)]
struct Batch {
    /// Those that were given records, in the order that they were made.
    observers: BTreeSet<Id>,
    /// Those whose last node has closed.
    bereft: Vec<Id>,
    /// The queued microtask holds the other end, so this is right even if it is cancelled.
    microtask: Weak<()>,
}

impl MutationObserver {
    /// Makes an observer that watches nothing yet.
    #[track_caller]
    pub fn new<R: Outcome>(
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, Vec<Mutation>) -> R + 'static,
    ) -> Self {
        let notify: Notify = Box::new(move |lp, records| callback(lp, records).into_result());
        let state = ObserverState {
            notify: Some(notify),
            nodes: BTreeSet::new(),
            records: Vec::new(),
            overflowed_in: None,
        };
        let id = lp.insert(&OBSERVER, Location::caller(), state);
        lp.admit(id);
        Self { id }
    }

    /// Watches `node` too. If it does already, `reach` replaces the earlier one.
    pub fn observe(self, lp: &mut Loop, node: Node, reach: Reach) {
        if !self.is_closed(lp)
            && let Some(state) = node.state_mut(lp)
        {
            state.observers.insert(self.id, reach);
            if let Some(state) = self.state(lp) {
                state.nodes.insert(node.id);
            }
        }
    }

    /// Takes the records that have not been delivered.
    pub fn take_records(self, lp: &mut Loop) -> Vec<Mutation> {
        self.state(lp).map(ObserverState::take_records).unwrap_or_default()
    }

    /// Stops watching every node, and drops the records. It can observe again.
    pub fn disconnect(self, lp: &mut Loop) {
        let Some(state) = self.state(lp) else { return };
        state.take_records();
        for id in mem::take(&mut state.nodes) {
            if let Some(node) = (Node { id }).state_mut(lp) {
                node.observers.remove(&self.id);
            }
        }
    }

    pub(super) fn forget_node(self, lp: &mut Loop, node: Id) {
        if self.state(lp).is_some_and(|state| state.nodes.remove(&node) && state.nodes.is_empty()) {
            queue_batch(lp).bereft.push(self.id);
        }
    }

    /// If it has records, it took a node during the delivery and lost it, and is in the next batch.
    fn close_if_unused(self, lp: &mut Loop) {
        if self.state(lp).is_some_and(|state| state.nodes.is_empty() && state.records.is_empty()) {
            self.close(lp);
        }
    }

    fn state(self, lp: &mut Loop) -> Option<&mut ObserverState> {
        lp.object_mut(self.id)
    }

    fn deliver(self, lp: &mut Loop) {
        let Some(callee) = lp.callee(self.id) else { return };
        let Some(state) = self.state(lp).filter(|state| !state.records.is_empty()) else { return };
        let Some(mut notify) = state.notify.take() else { return };
        let records = state.take_records();
        lp.invoke(callee, |lp| notify(lp, records));
        match self.state(lp) {
            Some(state) => state.notify = Some(notify),
            None => lp.dispose(callee.scope, callee.site, notify),
        }
    }
}

impl Node {
    /// Says that `attribute` of this node has changed. Each observer that watches it gets a record.
    ///
    /// If one has 2²⁰ already, the current scope fails with
    /// [`QueueFull`](crate::ErrorKind::QueueFull).
    #[track_caller]
    pub fn mutate(self, lp: &mut Loop, attribute: &'static str) {
        let mut watching = BTreeSet::new();
        for node in self.lineage(lp) {
            let observers = node.state(lp).into_iter().flat_map(|state| &state.observers);
            let in_reach = observers.filter(|(_, reach)| node == self || **reach == Reach::Subtree);
            watching.extend(in_reach.map(|(&id, _)| id));
        }
        let scope = lp.scope();
        for &id in &watching {
            let Some(state) = (MutationObserver { id }).state(lp) else { continue };
            if state.records.len() < MOST_RECORDS {
                state.records.push(Mutation { target: self, attribute });
            } else if state.overflowed_in.replace(scope) != Some(scope) {
                overflow(lp, Location::caller(), "mutation records", MOST_RECORDS);
            }
        }
        if !watching.is_empty() {
            queue_batch(lp).observers.extend(&watching);
        }
    }
}

#[track_caller]
fn queue_batch(lp: &mut Loop) -> &mut Batch {
    let batch = lp.singleton::<Batch>();
    if batch.microtask.strong_count() == 0 {
        let queued = Rc::new(());
        batch.microtask = Rc::downgrade(&queued);
        // In the root, so that cancelling this scope does not silence other scopes' observers.
        if let Some(lp) = &mut lp.enter_scope(lp.root_scope()) {
            lp.queue_microtask(move |lp| {
                drop(queued);
                deliver_batch(lp);
            });
        }
    }
    lp.singleton()
}

fn deliver_batch(lp: &mut Loop) {
    let Batch { observers, bereft, .. } = mem::take(lp.singleton());
    for id in observers {
        MutationObserver { id }.deliver(lp);
    }
    for id in bereft {
        MutationObserver { id }.close_if_unused(lp);
    }
}

fn close(lp: &mut Loop, id: Id, _: Manner) {
    MutationObserver { id }.disconnect(lp);
    lp.retire(id);
}
