//! The tree of event targets.

use std::collections::BTreeMap;
use std::iter;

use super::Window;
use super::tasks::Queue;
use crate::runtime::{Id, Loop, handle_verbs};

/// An event target in a tree. It holds no content: keep yours in a [`State`](crate::State).
///
/// Closing it closes all the nodes below it, their listeners and its own, and each
/// [observer](super::MutationObserver) that is left with nothing to watch.
///
/// ```
/// use phaseloop::web::{Event, Window};
/// use phaseloop::{Loop, State};
///
/// struct Key(char);
///
/// let lp = &mut Loop::new()?;
/// let form = Window::new(lp).create_node(lp);
/// let field = form.create_child(lp);
/// let typed = State::new(lp, String::new());
/// form.listen(lp, move |lp, key: &Event<Key>| lp[typed].push(key.detail().0));
/// field.input(lp, Event::new(Key('b')));
/// field.dispatch(lp, Event::new(Key('a')));
/// lp.run()?;
/// assert_eq!(lp[typed], "ab");
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub(super) id: Id,
}

handle_verbs!(Node);

/// How much of a tree an observer watches.
///
/// ```
/// use phaseloop::web::{MutationObserver, Reach, Window};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let list = Window::new(lp).create_node(lp);
/// let (row, observer) = (list.create_child(lp), MutationObserver::new(lp, |_, _| {}));
/// for (reach, records) in [(Reach::Node, 0), (Reach::Subtree, 1)] {
///     observer.observe(lp, list, reach);
///     row.mutate(lp, "text");
///     assert_eq!(observer.take_records(lp).len(), records);
/// }
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reach {
    /// The node alone.
    Node,
    /// The node and all below it.
    Subtree,
}

#[derive(Default)]
pub(super) struct NodeState {
    pub(super) window: Option<Window>,
    pub(super) parent: Option<Node>,
    pub(super) children: Queue,
    pub(super) listeners: Queue,
    pub(super) observers: BTreeMap<Id, Reach>,
}

impl Node {
    /// The node above this one.
    pub fn parent(self, lp: &Loop) -> Option<Node> {
        self.state(lp)?.parent
    }

    /// This node and its ancestors, nearest first.
    pub(super) fn lineage(self, lp: &Loop) -> impl Iterator<Item = Node> {
        iter::successors(Some(self), |node| node.parent(lp))
    }

    pub(super) fn state(self, lp: &Loop) -> Option<&NodeState> {
        lp.object(self.id).filter(|_| lp.is_open(self.id))
    }

    pub(super) fn state_mut(self, lp: &mut Loop) -> Option<&mut NodeState> {
        self.state(lp)?;
        lp.object_mut(self.id)
    }
}
