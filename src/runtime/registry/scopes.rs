//! The scopes together: what is passed down their tree, and what is counted up it.
//!
//! Nothing here walks to the root, or over the same subtree again and again.

use std::ops::Deref;
use std::{iter, mem};

use super::entry::Role;
use super::node::{Attention, Bond, Extras, Node, Status, Wait};
use crate::data::tree::Tree;
use crate::failure::Site;
use crate::runtime::{Id, Job, Scope, ScopeKey, Serial};
use crate::time::Instant;

/// About as many scopes as a busy loop sees exit in one turn.
const SPARE_EXTRAS: usize = 1024;

pub(crate) struct Scopes<L: 'static> {
    pub(super) tree: Tree<Node<L>>,
    /// Scopes that get attention, and whose counts have changed since the last callback ended.
    pub(super) touched: Vec<ScopeKey>,
    /// Those of them whose parents have yet to [recount](Self::recount) them.
    uncounted: Vec<ScopeKey>,
    #[expect(clippy::vec_box, reason = "it is the boxes that are reused")]
    spare_extras: Vec<Box<Extras<L>>>,
}

/// Anyone may read the tree. It changes only through the methods here.
impl<L> Deref for Scopes<L> {
    type Target = Tree<Node<L>>;

    fn deref(&self) -> &Self::Target {
        &self.tree
    }
}

impl<L> Scopes<L> {
    pub(super) fn new([root, shared]: [Serial; 2], site: Site) -> Self {
        let mut tree = Tree::new(Node::new(root, site, Bond::Child));
        let shared = tree.add(ScopeKey::ROOT, Node::new(shared, site, Bond::Shared));
        assert_eq!(shared, ScopeKey::SHARED);
        Self { tree, touched: Vec::new(), uncounted: Vec::new(), spare_extras: Vec::new() }
    }

    #[inline]
    pub(crate) fn find(&self, Scope { key, serial }: Scope) -> Option<ScopeKey> {
        self.get(key).filter(|node| node.serial == serial).map(|_| key)
    }

    #[inline]
    pub(crate) fn handle(&self, key: ScopeKey) -> Scope {
        Scope { key, serial: self[key].serial }
    }

    #[inline]
    pub(crate) fn edit(&mut self, key: ScopeKey) -> &mut Extras<L> {
        let new = || self.spare_extras.pop().unwrap_or_default();
        self.tree[key].extras.get_or_insert_with(new)
    }

    /// Clears the extras of a scope that exits, and gives the hooks that were never called.
    pub(crate) fn clear_extras(&mut self, key: ScopeKey) -> Vec<Job<L>> {
        let Some(mut extras) = self.tree[key].extras.take() else { return Vec::new() };
        let mut hooks = mem::take(&mut extras.on_shutdown);
        hooks.extend(mem::take(&mut extras.on_drained));
        if self.spare_extras.len() < SPARE_EXTRAS
            && extras.on_exit.capacity() + extras.on_stop.capacity() <= 8
        {
            (extras.grace, extras.reply_wait, extras.deadline) = (None, None, None);
            (extras.is_overdue, extras.is_at_most_once) = (false, false);
            self.spare_extras.push(extras);
        }
        hooks
    }

    /// A child of a scope that has stopped is born stopped.
    #[inline(always)]
    pub(super) fn add(&mut self, serial: Serial, site: Site, to: ScopeKey, bond: Bond) -> ScopeKey {
        let (parent, mut node) = (&self[to], Node::new(serial, site, bond));
        (node.status, node.is_draining) = (bond.inherit(parent.status), parent.is_draining);
        node.client = parent.client;
        if parent.is_left_over && bond.is_left_over_as(node.status) {
            (node.is_left_over, node.link) = (true, parent.link);
        }
        if bond != Bond::Detached {
            node.deadline = parent.deadline;
        }
        if parent.attention == Attention::Surveyed {
            node.attention = Attention::Surveyed;
        } else if node.status != Status::Open || bond == Bond::Detached {
            node.attention = Attention::Own;
        }
        let is_watched = node.attention != Attention::None;
        let key = self.tree.add(to, node);
        if is_watched {
            self.touch(key);
        }
        key
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: ScopeKey) {
        if self[key].counted != 0 {
            self.count_as(key, 0);
        }
        let parent = self.tree.remove(key);
        if self[parent].attention != Attention::None {
            self.touch(parent);
        }
    }

    /// Replaces the scope's own deadline, and gives the entry that enforced the earlier one.
    pub(crate) fn set_deadline(
        &mut self,
        top: ScopeKey,
        own: Option<(Instant, Option<Id>)>,
    ) -> Option<Id> {
        let earlier = mem::replace(&mut self.edit(top).deadline, own);
        self.tree.descend(top, |tree, key| {
            let (inherited, node) = (tree[tree.parent(key)].deadline, &mut tree[key]);
            let own = node.extras().and_then(|it| it.deadline).map_or(Instant::NEVER, |it| it.0);
            let is_apart = matches!(node.bond, Bond::Detached | Bond::Shared);
            let deadline = if is_apart || key == ScopeKey::ROOT { own } else { own.min(inherited) };
            mem::replace(&mut node.deadline, deadline) != deadline
        });
        earlier.and_then(|(_, alarm)| alarm)
    }

    /// Gives a new scope its keeper, and a deadline that the keeper enforces. Tells whether it is open.
    #[inline]
    pub(crate) fn keep_new(&mut self, key: ScopeKey, keeper: Id, limit: Instant) -> bool {
        let node = &mut self.tree[key];
        node.keeper = Some(keeper);
        if limit != Instant::NEVER {
            node.deadline = node.deadline.min(limit);
            let new = || self.spare_extras.pop().unwrap_or_default();
            node.extras.get_or_insert_with(new).deadline = Some((limit, None));
        }
        node.status == Status::Open
    }

    /// Takes the scope from its keeper. If it is empty, as that of most requests is, this also
    /// finishes it, and says so.
    #[inline]
    pub(super) fn release(&mut self, key: ScopeKey) -> bool {
        let Some((node, is_leaf)) = self.tree.get_with_shape(key) else { return false };
        node.keeper = None;
        let is_empty = is_leaf
            && node.attention == Attention::None
            && node.is_empty()
            && node.extras.is_none();
        if is_empty {
            (node.status, node.attention) = (Status::Finished, Attention::Own);
            (node.is_left_over, node.is_exit_queued) = (true, true);
        }
        is_empty
    }

    /// For an open scope that has no more than a deadline which its keeper enforces.
    #[inline]
    pub(crate) fn remove_if_unused(&mut self, Scope { key, serial }: Scope) -> bool {
        let Some((node, true)) = self.tree.get_with_shape(key) else { return false };
        let is_unused = node.serial == serial
            && node.attention == Attention::None
            && node.is_empty()
            && node.extras.as_ref().is_none_or(|extras| extras.has_only_a_limit());
        if !is_unused {
            return false;
        }
        if let Some(mut extras) =
            node.extras.take().filter(|_| self.spare_extras.len() < SPARE_EXTRAS)
        {
            extras.deadline = None;
            self.spare_extras.push(extras);
        }
        self.remove(key);
        true
    }

    pub(crate) fn replace_link(&mut self, key: ScopeKey, link: u32) -> u32 {
        mem::replace(&mut self.tree[key].link, link)
    }

    /// Says that the scope, and the children that it will have, work for `connection`.
    pub(crate) fn dedicate(&mut self, key: ScopeKey, connection: Id) {
        (self.tree[key].client, self.tree[key].keeper) = (key, Some(connection));
    }

    /// The accepted connection that the scope was made for.
    pub(crate) fn connection(&self, key: ScopeKey) -> Option<Id> {
        self[key].keeper.filter(|_| self[key].client == key)
    }

    pub(crate) fn set_keeper(&mut self, key: ScopeKey, keeper: Option<Id>) {
        self.tree[key].keeper = keeper;
    }

    /// Gives the scopes that were not draining yet.
    pub(crate) fn drain(&mut self, top: ScopeKey) -> Vec<ScopeKey> {
        self.survey(top);
        let new = self.subtree(top, |it| !it.is_draining).filter(|&key| !self[key].is_draining);
        let new: Vec<_> = new.collect();
        new.iter().for_each(|&key| self.tree[key].is_draining = true);
        new
    }

    pub(crate) fn add_drained_hook(&mut self, hook: Job<L>) {
        let key = hook.scope;
        self.edit(key).on_drained.push(hook);
        self.touch(key);
    }

    /// Those of inner scopes come first.
    pub(crate) fn take_drained_hooks(&mut self, top: ScopeKey) -> Vec<Job<L>> {
        let keys: Vec<_> = self.subtree(top, |_| true).collect();
        let take = |key| self.tree[key].extras.as_mut().map(|it| mem::take(&mut it.on_drained));
        keys.into_iter().rev().filter_map(take).flatten().collect()
    }

    /// From now on, the scope is touched when what it waits for may have changed.
    pub(crate) fn survey(&mut self, top: ScopeKey) {
        self.tree.descend(top, |tree, key| {
            self.uncounted.push(key);
            mem::replace(&mut tree[key].attention, Attention::Surveyed) != Attention::Surveyed
        });
        self.touch(top);
        self.recount();
    }

    /// Whether the scope, or a descendant as last counted, holds `wait` up.
    pub(crate) fn is_busy(&self, key: ScopeKey, wait: Wait) -> bool {
        let (node, is_leaf) = (&self[key], self.is_leaf(key));
        // Close callbacks and exit hooks may still start work.
        let is_leaving = match node.status {
            Status::Open => false,
            Status::Finished => node.has(Role::Plain) || (is_leaf && !node.has(Role::Timeout)),
            Status::Ended | Status::Cancelled(_) => true,
        };
        // A pool's connections are not clients, and never close by themselves.
        let is_pool = node.bond == Bond::Shared
            || (self.connection(key).is_none()
                && node.extras().is_some_and(|it| !it.on_drained.is_empty()));
        let has_clients = node.has(Role::Connection) && !is_pool;
        node.operations() > 0
            || node.extras().is_some_and(|extras| extras.busy_children[wait as usize] > 0)
            || (matches!(wait, Wait::Drain) && (has_clients || is_leaving))
    }

    /// Passes changes up for as far as they make a difference.
    fn recount(&mut self) {
        while let Some(key) = self.uncounted.pop() {
            if key != ScopeKey::ROOT
                && self.get(key).is_some()
                && self[self.parent(key)].attention == Attention::Surveyed
            {
                let bit = |wait| u8::from(self.is_busy(key, wait)) << wait as u8;
                self.count_as(key, bit(Wait::Reply) | bit(Wait::Drain));
            }
        }
    }

    pub(super) fn count_as(&mut self, key: ScopeKey, busy: u8) {
        let before = mem::replace(&mut self.tree[key].counted, busy);
        if busy != before {
            let parent = self.parent(key);
            for (wait, count) in self.edit(parent).busy_children.iter_mut().enumerate() {
                *count = *count + u32::from(busy >> wait & 1) - u32::from(before >> wait & 1);
            }
            self.touch(parent);
        }
    }

    #[inline]
    pub(crate) fn add_job(&mut self, key: ScopeKey) {
        let node = &mut self.tree[key];
        node.jobs += 1;
        if node.attention == Attention::Surveyed {
            self.touch(key);
        }
    }

    #[inline]
    pub(crate) fn release_job(&mut self, key: ScopeKey) {
        self.tree[key].jobs -= 1;
        self.touch(key);
    }

    /// Releases the job only if its scope is open and nothing waits for that.
    #[inline]
    pub(crate) fn release_job_quietly(&mut self, key: ScopeKey) -> bool {
        let node = &mut self.tree[key];
        (node.attention == Attention::None).then(|| node.jobs -= 1).is_some()
    }

    /// Has the scope looked at when the callback has ended, if anyone cares.
    pub(super) fn touch(&mut self, key: ScopeKey) {
        let node = &mut self.tree[key];
        if node.attention == Attention::Surveyed && self.uncounted.last() != Some(&key) {
            self.uncounted.push(key);
        }
        if node.attention != Attention::None && !mem::replace(&mut node.is_touched, true) {
            self.touched.push(key);
        }
    }

    pub(crate) fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// Every count is up to date when it returns. If a slot has changed hands, a look does no harm.
    pub(super) fn next_touched(&mut self) -> Option<ScopeKey> {
        if !self.uncounted.is_empty() {
            self.recount();
        }
        let key = iter::from_fn(|| self.touched.pop()).find(|&key| self.tree.get(key).is_some())?;
        self.tree[key].is_touched = false;
        Some(key)
    }
}
