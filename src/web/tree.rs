//! Making nodes, and closing them with all that is attached.

use std::panic::Location;

use super::node::NodeState;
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
        if window.is_some() {
            lp.admit(id)
        } else {
            lp.free(id)
        }
        Self { id }
    }
}

fn close(lp: &mut Loop, id: Id, manner: Manner) {
    let state = lp.object_mut::<NodeState>(id).map(std::mem::take).unwrap_or_default();
    state.listeners.into_iter().for_each(|listener| lp.close_handle(listener, manner));
    for observer in state.observers.into_keys() {
        MutationObserver { id: observer }.forget_node(lp, id);
    }
    lp.retire(id);
}
