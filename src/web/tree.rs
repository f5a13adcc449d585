//! Making nodes, and closing them with all that is attached.

use std::mem;

use super::records::{NodeState, Queue, WindowState};
use super::{MutationObserver, Node, Window};
use crate::Loop;
use crate::extend::{Closing, Custom, HandleKind};

static NODE: HandleKind<NodeState> = HandleKind::new("node").on_close(close);

impl Window {
    /// Makes the root of a tree, whose input events wait in this window's queue.
    #[track_caller]
    pub fn create_node(self, lp: &mut Loop) -> Node {
        Node::new(lp, Some(self.0).filter(|window| !window.is_closed(lp)), None)
    }
}

impl Node {
    /// Makes a node below this one.
    #[track_caller]
    pub fn create_child(self, lp: &mut Loop) -> Node {
        Self::new(lp, self.state(lp).and_then(|state| state.window), Some(self))
    }

    #[track_caller]
    fn new(lp: &mut Loop, window: Option<Custom<WindowState>>, parent: Option<Node>) -> Self {
        let parent = parent.map(|parent| parent.0);
        let node = NODE.open(lp, NodeState { window, parent, ..NodeState::default() });
        match siblings(lp, node) {
            Some(siblings) => drop(siblings.insert(node)),
            None => node.close(lp),
        }
        Self(node)
    }
}

/// The list that a node belongs in: its parent's children, or its window's roots.
fn siblings(lp: &mut Loop, node: Custom<NodeState>) -> Option<&mut Queue<NodeState>> {
    let &NodeState { window, parent, .. } = node.get(lp)?;
    match parent {
        Some(parent) => Some(&mut Node(parent).state_mut(lp)?.children),
        None => Some(&mut window?.get_mut(lp)?.roots),
    }
}

fn close(lp: &mut Loop, node: Custom<NodeState>, _: Closing) {
    if let Some(siblings) = siblings(lp, node) {
        siblings.remove(&node);
    }
    let state = node.get_mut(lp).map(mem::take).unwrap_or_default();
    // Each gives up its children before it closes, so that a deep tree does not need a deep stack.
    let mut below = Vec::from_iter(state.children);
    while let Some(child) = below.pop() {
        if let Some(state) = Node(child).state_mut(lp) {
            below.extend(mem::take(&mut state.children));
        }
        child.close(lp);
    }
    state.listeners.into_iter().for_each(|listener| listener.close(lp));
    for observer in state.observers.into_keys() {
        MutationObserver(observer).forget_node(lp, node);
    }
}
