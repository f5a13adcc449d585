//! Making nodes, and closing them with all that is attached.

use std::mem;
use std::panic::Location;

use super::node::NodeState;
use super::tasks::Queue;
use super::{MutationObserver, Node, Window};
use crate::runtime::{Id, Kind, Loop, Manner, Role};

static NODE: Kind = Kind { close, ..Kind::new("node", Role::Plain) };

impl Window {
    /// Makes the root of a tree, whose input events wait in this window's queue.
    #[track_caller]
    pub fn create_node(self, lp: &mut Loop) -> Node {
        Node::new(lp, Some(self).filter(|window| !window.is_closed(lp)), None)
    }
}

impl Node {
    /// Makes a node below this one.
    #[track_caller]
    pub fn create_child(self, lp: &mut Loop) -> Node {
        Self::new(lp, self.state(lp).and_then(|state| state.window), Some(self))
    }

    #[track_caller]
    fn new(lp: &mut Loop, window: Option<Window>, parent: Option<Node>) -> Self {
        let state = NodeState { window, parent, ..NodeState::default() };
        let id = lp.insert(&NODE, Location::caller(), state);
        match siblings(lp, window, parent) {
            Some(siblings) => drop(siblings.insert(id)),
            None => lp.free(id),
        }
        lp.admit(id);
        Self { id }
    }
}

/// The list that a node is in: its parent's children, or its window's roots.
fn siblings(lp: &mut Loop, window: Option<Window>, parent: Option<Node>) -> Option<&mut Queue> {
    match parent {
        Some(parent) => Some(&mut parent.state_mut(lp)?.children),
        None => Some(&mut window?.state(lp)?.roots),
    }
}

fn close(lp: &mut Loop, id: Id, manner: Manner) {
    let state = lp.object_mut::<NodeState>(id).map(mem::take).unwrap_or_default();
    if let Some(siblings) = siblings(lp, state.window, state.parent) {
        siblings.remove(&id);
    }
    // Each gives up its children before it closes, so that a deep tree does not need a deep stack.
    let mut below = Vec::from_iter(state.children);
    while let Some(id) = below.pop() {
        if let Some(state) = (Node { id }).state_mut(lp) {
            below.extend(mem::take(&mut state.children));
        }
        lp.close_handle(id, manner);
    }
    state.listeners.into_iter().for_each(|listener| lp.close_handle(listener, manner));
    for observer in state.observers.into_keys() {
        MutationObserver { id: observer }.forget_node(lp, id);
    }
    lp.retire(id);
}
