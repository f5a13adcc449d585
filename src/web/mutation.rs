//! Mutation observers: many changes, one microtask.

use std::cell::RefCell;
use std::mem;
use std::rc::{Rc, Weak};

use super::records::{Change, NodeState, ObserverState, Queue};
use super::{Node, Reach, overflow};
use crate::extend::{Custom, HandleKind};
use crate::{Loop, Outcome, handle_verbs};

/// Records last only until the current callback ends, so this many means a runaway loop.
const MOST_RECORDS: usize = 1 << 20;

static OBSERVER: HandleKind<ObserverState> =
    HandleKind::new("mutation observer").on_close(|lp, it, _| MutationObserver(it).disconnect(lp));

/// Receives [changes](Node::mutate) in batches, from a microtask. It never keeps the loop alive.
///
/// When the last node that it watches is closed, the observer receives its remaining records and
/// then closes too. To keep it open, observe another node before that microtask runs, or
/// [`disconnect`](Self::disconnect) it before the node closes.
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
pub struct MutationObserver(pub(super) Custom<ObserverState>);

handle_verbs!(MutationObserver, 0);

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

fn mutations(changes: Vec<Change>) -> Vec<Mutation> {
    changes
        .into_iter()
        .map(|(node, attribute)| Mutation { target: Node(node), attribute })
        .collect()
}

impl ObserverState {
    fn take_records(&mut self) -> Vec<Change> {
        self.overflowed_in = None;
        mem::take(&mut self.records)
    }
}

/// What the loop's observers share.
#[derive(Default)]
struct Batch {
    /// Those that were given records, in the order that they were made.
    observers: Queue<ObserverState>,
    /// Those whose last node has closed.
    bereft: Vec<MutationObserver>,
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
        let notify = move |lp: &mut Loop, changes| callback(lp, mutations(changes)).into_result();
        let state = ObserverState {
            notify: Rc::new(RefCell::new(notify)),
            nodes: Queue::new(),
            records: Vec::new(),
            overflowed_in: None,
        };
        Self(OBSERVER.open(lp, state))
    }

    /// Watches `node` too. If it does already, `reach` replaces the earlier one.
    pub fn observe(self, lp: &mut Loop, node: Node, reach: Reach) {
        if !self.is_closed(lp)
            && let Some(state) = node.state_mut(lp)
        {
            state.observers.insert(self.0, reach == Reach::Subtree);
            if let Some(state) = self.state(lp) {
                state.nodes.insert(node.0);
            }
        }
    }

    /// Takes the records that have not been delivered.
    pub fn take_records(self, lp: &mut Loop) -> Vec<Mutation> {
        mutations(self.state(lp).map(ObserverState::take_records).unwrap_or_default())
    }

    /// Stops watching every node, and drops the records. It can observe again.
    pub fn disconnect(self, lp: &mut Loop) {
        let Some(state) = self.state(lp) else { return };
        state.take_records();
        for node in mem::take(&mut state.nodes) {
            if let Some(node) = node.get_mut(lp) {
                node.observers.remove(&self.0);
            }
        }
    }

    pub(super) fn forget_node(self, lp: &mut Loop, node: Custom<NodeState>) {
        if self.state(lp).is_some_and(|state| state.nodes.remove(&node) && state.nodes.is_empty()) {
            queue_batch(lp).bereft.push(self);
        }
    }

    /// If it has records, it took a node during the delivery and lost it, and is in the next batch.
    fn close_if_unused(self, lp: &mut Loop) {
        if self.state(lp).is_some_and(|state| state.nodes.is_empty() && state.records.is_empty()) {
            self.close(lp);
        }
    }

    fn state(self, lp: &mut Loop) -> Option<&mut ObserverState> {
        self.0.get_mut(lp)
    }

    fn deliver(self, lp: &mut Loop) {
        let Some(state) = self.state(lp).filter(|state| !state.records.is_empty()) else { return };
        let (notify, records) = (Rc::clone(&state.notify), state.take_records());
        self.0.call(lp, move |lp| notify.borrow_mut()(lp, records));
    }
}

impl Node {
    /// Says that `attribute` of this node has changed. Each observer that watches it gets a record.
    ///
    /// If an observer already has 2²⁰ records waiting, the current scope fails with
    /// [`QueueFull`](crate::ErrorKind::QueueFull).
    #[track_caller]
    pub fn mutate(self, lp: &mut Loop, attribute: &'static str) {
        let mut watching = Queue::new();
        for node in self.lineage(lp) {
            let observers = node.state(lp).into_iter().flat_map(|state| &state.observers);
            let in_reach = observers.filter(|&(_, &is_deep)| node == self || is_deep);
            watching.extend(in_reach.map(|(&observer, _)| observer));
        }
        let scope = lp.scope();
        for observer in &watching {
            let Some(state) = observer.get_mut(lp) else { continue };
            if state.records.len() < MOST_RECORDS {
                state.records.push((self.0, attribute));
            } else if state.overflowed_in.replace(scope) != Some(scope) {
                overflow(lp, "mutation records", MOST_RECORDS);
            }
        }
        if !watching.is_empty() {
            queue_batch(lp).observers.extend(&watching);
        }
    }
}

fn batch(lp: &mut Loop) -> &mut Batch {
    lp.local(|_| Batch::default())
}

fn queue_batch(lp: &mut Loop) -> &mut Batch {
    if batch(lp).microtask.strong_count() == 0 {
        let queued = Rc::new(());
        batch(lp).microtask = Rc::downgrade(&queued);
        // In the root, so that cancelling this scope does not silence other scopes' observers.
        lp.root_scope().enter(lp, |lp| {
            lp.queue_microtask(move |lp| {
                drop(queued);
                deliver_batch(lp);
            })
        });
    }
    batch(lp)
}

fn deliver_batch(lp: &mut Loop) {
    let Batch { observers, bereft, .. } = mem::take(batch(lp));
    observers.into_iter().for_each(|observer| MutationObserver(observer).deliver(lp));
    bereft.into_iter().for_each(|observer| observer.close_if_unused(lp));
}
