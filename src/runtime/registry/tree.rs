//! The tree of scopes: its shape, what is passed down it, and what is counted up it.
//!
//! Nothing here walks to the root, or over the same subtree again and again.

use std::iter;
use std::mem;
use std::ops::{Index, IndexMut};

use super::node::{Attention, Bond, Node, Status, Wait};
use crate::data::slots::Slots;
use crate::failure::Site;
use crate::runtime::id::{Id, Scope, ScopeKey, Serial};
use crate::time::Instant;

pub(in crate::runtime) struct Tree<L: 'static> {
    /// Kept apart, so that reaching it takes no lookup.
    root: Node<L>,
    nodes: Slots<Node<L>>,
    /// Scopes that get attention, and whose counts have changed since the last callback ended.
    touched: Vec<Scope>,
    /// How many of those have been [recounted](Self::recount) for their parents.
    recounted: usize,
}

impl<L> Tree<L> {
    pub(super) fn new([root, shared]: [Serial; 2], site: Site) -> Self {
        let root = Node::new(root, site, ScopeKey::ROOT, Bond::Child);
        let mut tree = Self { root, nodes: Slots::default(), touched: Vec::new(), recounted: 0 };
        tree.add(shared, site, ScopeKey::ROOT, Bond::Shared);
        tree
    }

    /// Leaves out the root and the shared scope.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.nodes.len() - 1
    }

    #[inline]
    pub(crate) fn find(&self, Scope { id }: Scope) -> Option<ScopeKey> {
        let key = ScopeKey(id.slot);
        let node = if key == ScopeKey::ROOT { &self.root } else { self.nodes.get(id.slot)? };
        (node.serial == { id.serial }).then_some(key)
    }

    #[inline]
    pub(crate) fn handle(&self, key: ScopeKey) -> Scope {
        Scope { id: Id { serial: self[key].serial, slot: key.0 } }
    }

    pub(crate) fn parent(&self, key: ScopeKey) -> Option<ScopeKey> {
        (key != ScopeKey::ROOT).then(|| self[key].parent)
    }

    /// A child of a scope that has stopped is born stopped.
    pub(super) fn add(&mut self, serial: Serial, site: Site, to: ScopeKey, bond: Bond) -> ScopeKey {
        let (parent, mut node) = (&self[to], Node::new(serial, site, to, bond));
        (node.status, node.is_draining) = (bond.inherit(parent.status), parent.is_draining);
        node.client = parent.client;
        if bond.inherits_deadline() {
            node.deadline = parent.deadline;
        }
        if parent.is_left_over && bond != Bond::Request {
            (node.is_left_over, node.link) = (true, parent.link);
        }
        if parent.attention == Attention::Surveyed {
            node.attention = Attention::Surveyed;
        } else if node.status != Status::Open || bond == Bond::Detached {
            node.attention = Attention::Own;
        }
        let mut children = parent.children;
        let key = ScopeKey(self.nodes.insert(node));
        children.push(&mut self.nodes, key.0);
        self[to].children = children;
        self.touch(key);
        key
    }

    pub(super) fn remove(&mut self, key: ScopeKey) {
        self.count_as(key, 0);
        let parent = self[key].parent;
        let mut children = self[parent].children;
        children.remove(&mut self.nodes, key.0);
        self[parent].children = children;
        self.nodes.remove(key.0);
        self.touch(parent);
    }

    pub(super) fn children(&self, key: ScopeKey) -> impl Iterator<Item = ScopeKey> {
        self[key].children.iter(&self.nodes).map(ScopeKey)
    }

    /// What follows `key` in a walk under `top`, parents first, which needs no stack.
    fn next_under(&self, top: ScopeKey, key: ScopeKey, descends: bool) -> Option<ScopeKey> {
        let lineage = iter::successors(Some(key), |&key| Some(self[key].parent));
        let sibling = || lineage.take_while(|&k| k != top).find_map(|k| self[k].siblings.next());
        self[key].children.first().filter(|_| descends).or_else(sibling).map(ScopeKey)
    }

    /// The scope and its descendants, but none below a scope that `descends` refuses.
    pub(crate) fn subtree(
        &self,
        top: ScopeKey,
        descends: impl Fn(&Node<L>) -> bool,
    ) -> impl Iterator<Item = ScopeKey> {
        iter::successors(Some(top), move |&key| self.next_under(top, key, descends(&self[key])))
    }

    /// Like [`Self::subtree`], for a `visit` that changes things and says whether to descend.
    fn descend(&mut self, top: ScopeKey, mut visit: impl FnMut(&mut Self, ScopeKey) -> bool) {
        let mut next = Some(top);
        while let Some(key) = next {
            let descends = visit(self, key);
            next = self.next_under(top, key, descends);
        }
    }

    /// Replaces the scope's own deadline, and gives the entry that enforced the earlier one.
    pub(crate) fn set_deadline(&mut self, top: ScopeKey, own: Option<(Instant, Id)>) -> Option<Id> {
        let earlier = mem::replace(&mut self[top].edit().deadline, own);
        self.descend(top, |tree, key| {
            let node = &tree[key];
            let own = node.extras().and_then(|it| it.deadline).map_or(Instant::NEVER, |(at, _)| at);
            let inherits = key != ScopeKey::ROOT && node.bond.inherits_deadline();
            let deadline = if inherits { own.min(tree[node.parent].deadline) } else { own };
            mem::replace(&mut tree[key].deadline, deadline) != deadline
        });
        earlier.map(|(_, alarm)| alarm)
    }

    pub(super) fn leave_over(&mut self, top: ScopeKey) {
        self.descend(top, |tree, key| {
            let is_reached = key == top || tree[key].bond != Bond::Request;
            is_reached && !mem::replace(&mut tree[key].is_left_over, true)
        });
    }

    /// The place in its chain of a timeout that is set now.
    #[inline]
    pub(crate) fn next_link(&self, key: ScopeKey) -> u32 {
        self[key].link.saturating_add(1)
    }

    /// Notes that a timeout is due, and tells whether its chain is short enough for it to fire.
    #[inline]
    pub(crate) fn follow_link(&mut self, key: ScopeKey, link: u32, limit: u32) -> bool {
        let node = &mut self[key];
        if node.is_left_over {
            node.link = link;
        }
        node.link <= limit
    }

    /// Says that the scope, and the children that it will have, work for `connection`.
    pub(crate) fn dedicate(&mut self, key: ScopeKey, connection: Id) {
        (self[key].client, self[key].connection) = (key, Some(connection));
    }

    /// The accepted connection that the scope works for, and that connection's own scope.
    #[inline]
    pub(crate) fn client(&self, key: ScopeKey) -> Option<(Id, ScopeKey)> {
        let own = self[key].client;
        Some((self[own].connection?, own))
    }

    /// Gives the scopes that were not draining yet.
    pub(crate) fn drain(&mut self, top: ScopeKey) -> Vec<ScopeKey> {
        let mut reached = Vec::new();
        self.survey(top);
        self.descend(top, |tree, key| {
            let is_new = !mem::replace(&mut tree[key].is_draining, true);
            reached.extend(is_new.then_some(key));
            is_new
        });
        reached
    }

    /// From now on, the scope is touched when the answer to this may have changed.
    pub(crate) fn is_busy(&mut self, top: ScopeKey, wait: Wait) -> bool {
        self.survey(top);
        self.recount();
        self[top].is_busy(wait)
    }

    fn survey(&mut self, top: ScopeKey) {
        self.descend(top, |tree, key| {
            let before = mem::replace(&mut tree[key].attention, Attention::Surveyed);
            tree.touch(key);
            before != Attention::Surveyed
        });
    }

    /// Passes changes up for as far as they make a difference.
    #[inline]
    fn recount(&mut self) {
        while let Some(&scope) = self.touched.get(self.recounted) {
            self.recounted += 1;
            let Some(key) = self.find(scope) else { continue };
            self[key].is_touched = false;
            if key != ScopeKey::ROOT && self[self[key].parent].attention == Attention::Surveyed {
                let bit = |wait| u8::from(self[key].is_busy(wait)) << wait as u8;
                self.count_as(key, bit(Wait::Reply) | bit(Wait::Drain));
            }
        }
    }

    #[inline]
    fn count_as(&mut self, key: ScopeKey, busy: u8) {
        let (parent, before) = (self[key].parent, mem::replace(&mut self[key].counted, busy));
        if busy != before {
            for (wait, count) in self[parent].edit().busy_children.iter_mut().enumerate() {
                *count = *count + u32::from(busy >> wait & 1) - u32::from(before >> wait & 1);
            }
            self.touch(parent);
        }
    }

    #[inline]
    pub(crate) fn add_job(&mut self, key: ScopeKey) {
        let node = &mut self[key];
        node.jobs += 1;
        if node.attention == Attention::Surveyed {
            self.note_change(key);
        }
    }

    #[inline]
    pub(crate) fn release_job(&mut self, key: ScopeKey) {
        self[key].jobs -= 1;
        self.touch(key);
    }

    /// Releases the job only if its scope is open and nothing waits for that.
    #[inline]
    pub(crate) fn release_job_quietly(&mut self, key: ScopeKey) -> bool {
        let node = &mut self[key];
        let is_quiet = node.attention == Attention::None;
        if is_quiet {
            node.jobs -= 1;
        }
        is_quiet
    }

    #[inline]
    pub(crate) fn touch(&mut self, key: ScopeKey) {
        if self[key].attention != Attention::None {
            self.note_change(key);
        }
    }

    #[inline(never)]
    pub(super) fn note_change(&mut self, key: ScopeKey) {
        if !mem::replace(&mut self[key].is_touched, true) {
            self.touched.push(self.handle(key));
        }
    }

    #[inline]
    pub(crate) fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// Every count is up to date when it returns.
    #[inline]
    pub(super) fn next_touched(&mut self) -> Option<ScopeKey> {
        self.recount();
        loop {
            let scope = self.touched.pop()?;
            self.recounted -= 1;
            if let key @ Some(_) = self.find(scope) {
                return key;
            }
        }
    }

    /// The root and the shared scope keep their state, so that the loop can be used again.
    pub(super) fn reopen(&mut self) {
        self.count_as(ScopeKey::SHARED, 0);
        for key in [ScopeKey::ROOT, ScopeKey::SHARED] {
            let node = &mut self[key];
            (node.status, node.attention) = (Status::Open, Attention::None);
            node.is_draining = false;
        }
    }

    #[inline]
    pub(super) fn is_sparse(&self) -> bool {
        self.nodes.is_sparse()
    }

    pub(super) fn shrink(&mut self) {
        self.nodes.shrink();
        self.touched.shrink_to_fit();
    }

    pub(super) fn take_all(&mut self) -> impl Sized + use<L> {
        (mem::take(&mut self.nodes), self.root.extras.take())
    }
}

impl<L> Index<ScopeKey> for Tree<L> {
    type Output = Node<L>;

    #[inline]
    fn index(&self, key: ScopeKey) -> &Node<L> {
        if key == ScopeKey::ROOT { &self.root } else { &self.nodes[key.0] }
    }
}

impl<L> IndexMut<ScopeKey> for Tree<L> {
    #[inline]
    fn index_mut(&mut self, key: ScopeKey) -> &mut Node<L> {
        if key == ScopeKey::ROOT { &mut self.root } else { &mut self.nodes[key.0] }
    }
}
