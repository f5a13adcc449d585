//! The tree of event targets.

use std::iter;

use super::records::NodeState;
use crate::extend::Custom;
use crate::{Loop, handle_verbs};

/// An event target in a tree. It holds no content: keep yours in a [`State`](crate::State).
///
/// Closing a node also closes its descendants and all their listeners, whichever scopes created
/// them. An [observer](super::MutationObserver) that has no node left to watch closes too.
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
pub struct Node(pub(super) Custom<NodeState>);

handle_verbs!(Node, 0);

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

impl Node {
    /// The node above this one.
    pub fn parent(self, lp: &Loop) -> Option<Node> {
        self.state(lp)?.parent.map(Self)
    }

    /// This node and its ancestors, nearest first.
    pub(super) fn lineage(self, lp: &Loop) -> impl Iterator<Item = Node> {
        iter::successors(Some(self), |node| node.parent(lp))
    }

    pub(super) fn state(self, lp: &Loop) -> Option<&NodeState> {
        self.0.get(lp).filter(|_| !self.is_closed(lp))
    }

    pub(super) fn state_mut(self, lp: &mut Loop) -> Option<&mut NodeState> {
        self.state(lp)?;
        self.0.get_mut(lp)
    }
}
