//! A tree in a slab. No walk needs a stack, however deep it is.

use std::iter;
use std::ops::{Index, IndexMut};

use super::list::{Linked, Links, List};
use super::slots::Slots;

/// A place that is known to be in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub(crate) u32);

impl Key {
    pub(crate) const ROOT: Self = Self(u32::MAX);
}

struct Branch<T> {
    parent: Key,
    siblings: Links,
    children: List,
    value: T,
}

impl<T> Branch<T> {
    #[inline]
    fn new(parent: Key, value: T) -> Self {
        Self { parent, siblings: Links::UNLINKED, children: List::EMPTY, value }
    }
}

impl<T> Linked for Branch<T> {
    fn links(&self) -> Links {
        self.siblings
    }

    fn links_mut(&mut self) -> &mut Links {
        &mut self.siblings
    }
}

pub(crate) struct Tree<T> {
    /// Kept apart, so that reaching it takes no lookup.
    root: Branch<T>,
    branches: Slots<Branch<T>>,
}

impl<T> Tree<T> {
    pub(crate) fn new(root: T) -> Self {
        Self { root: Branch::new(Key::ROOT, root), branches: Slots::default() }
    }

    /// Leaves out the root.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.branches.len()
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&T> {
        let branch = if key == Key::ROOT { &self.root } else { self.branches.get(key.0)? };
        Some(&branch.value)
    }

    #[inline]
    fn branch(&self, key: Key) -> &Branch<T> {
        if key == Key::ROOT { &self.root } else { &self.branches[key.0] }
    }

    #[inline]
    fn branch_mut(&mut self, key: Key) -> &mut Branch<T> {
        if key == Key::ROOT { &mut self.root } else { &mut self.branches[key.0] }
    }

    /// The root is its own parent.
    #[inline]
    pub(crate) fn parent(&self, key: Key) -> Key {
        self.branch(key).parent
    }

    /// Newest first.
    #[inline]
    pub(crate) fn children(&self, key: Key) -> impl Iterator<Item = Key> {
        self.branch(key).children.iter(&self.branches).map(|(index, _)| Key(index))
    }

    #[inline]
    pub(crate) fn is_leaf(&self, key: Key) -> bool {
        self.branch(key).children.first().is_none()
    }

    /// The value, and whether it is a leaf.
    #[inline]
    pub(crate) fn get_with_shape(&mut self, key: Key) -> Option<(&mut T, bool)> {
        let branch =
            if key == Key::ROOT { &mut self.root } else { self.branches.get_mut(key.0)? };
        Some((&mut branch.value, branch.children.first().is_none()))
    }

    #[inline]
    pub(crate) fn add(&mut self, parent: Key, value: T) -> Key {
        let mut children = self.branch(parent).children;
        let key = Key(children.insert(&mut self.branches, Branch::new(parent, value)));
        self.branch_mut(parent).children = children;
        key
    }

    /// Drops a leaf, and gives its parent.
    #[inline]
    pub(crate) fn remove(&mut self, key: Key) -> Key {
        let Branch { parent, siblings, .. } = self.branches.remove(key.0);
        if let Some(children) = siblings.unlink(&mut self.branches) {
            self.branch_mut(parent).children = children;
        }
        parent
    }

    /// What follows `key` in a walk under `top`, parents first.
    #[inline]
    fn next_under(&self, top: Key, mut key: Key, descends: bool) -> Option<Key> {
        if let Some(child) = self.branch(key).children.first().filter(|_| descends) {
            return Some(Key(child));
        }
        while key != top {
            match self.branch(key).siblings.next() {
                Some(sibling) => return Some(Key(sibling)),
                None => key = self.parent(key),
            }
        }
        None
    }

    /// `top` and its descendants, but none below one that `descends` refuses.
    pub(crate) fn subtree(
        &self,
        top: Key,
        descends: impl Fn(&T) -> bool,
    ) -> impl Iterator<Item = Key> {
        iter::successors(Some(top), move |&key| self.next_under(top, key, descends(&self[key])))
    }

    /// Like [`Self::subtree`], for a `visit` that changes values and says whether to descend.
    #[inline]
    pub(crate) fn descend(&mut self, top: Key, mut visit: impl FnMut(&mut Self, Key) -> bool) {
        let mut next = Some(top);
        while let Some(key) = next {
            let descends = visit(self, key);
            next = self.next_under(top, key, descends);
        }
    }

    #[inline]
    pub(crate) fn is_sparse(&self) -> bool {
        self.branches.is_sparse()
    }

    pub(crate) fn shrink(&mut self) {
        self.branches.shrink();
    }
}

impl<T> Index<Key> for Tree<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: Key) -> &T {
        &self.branch(key).value
    }
}

impl<T> IndexMut<Key> for Tree<T> {
    #[inline]
    fn index_mut(&mut self, key: Key) -> &mut T {
        &mut self.branch_mut(key).value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_stays_under_its_top_and_skips_what_it_is_told_to() {
        let mut tree = Tree::new("root");
        let [left, _, right] = ["left", "middle", "right"].map(|name| tree.add(Key::ROOT, name));
        let [leaf, _] = ["leaf", "twig"].map(|name| tree.add(right, name));
        tree.add(left, "hidden");
        let walk = |tree: &Tree<&'static str>, top| -> Vec<_> {
            tree.subtree(top, |&name| name != "left").map(|key| tree[key]).collect()
        };
        assert_eq!(walk(&tree, Key::ROOT), ["root", "right", "twig", "leaf", "middle", "left"]);
        assert_eq!(tree.remove(leaf), right);
        assert_eq!(walk(&tree, right), ["right", "twig"]);
    }
}
