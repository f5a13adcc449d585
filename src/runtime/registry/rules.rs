//! What becomes of a scope's members when it stops, and when the scope itself is done.

use std::mem;

use super::entry::{Entry, Host, Life, Manner, Role};
use super::node::{Attention, Bond, Node, Status, Wait};
use super::table::Registry;
use crate::runtime::{Id, Job, Scope, ScopeKey};

/// What a stop leaves for the loop to do.
#[derive(Clone, Copy)]
pub(crate) enum Doom {
    Close(Id, Manner),
    TellKeeper(Scope),
}

type Doomed = Vec<Doom>;
/// The `on_stop` hooks of the scopes that a stop reached, and whether any of them has jobs queued.
type Stopped<L> = (Vec<Job<L>>, bool);

/// What follows from a change in a scope's counts.
pub(crate) enum Due {
    End(ScopeKey),
    /// Only timeouts can still hold up the drain, whose grace is this entry's alarm.
    Drained(ScopeKey, Id),
    /// The handle no longer has a reply to wait for.
    Wake(Id),
}

impl<L: Host> Node<L> {
    /// How the scope's status closes one of its entries, if it does.
    pub(crate) fn fate(&self, entry: &Entry<L>) -> Option<Manner> {
        match (self.status, entry.kind.role) {
            (Status::Open, _) | (_, Role::State | Role::Internal) => None,
            (_, Role::Service) if self.bond == Bond::Shared => None,
            (Status::Cancelled(_), _) => Some(Manner::Abort),
            (Status::Finished, Role::Waiter | Role::Service) | (_, Role::Operation) => None,
            (Status::Finished, _) if entry.is_work() => None,
            (Status::Finished | Status::Ended, _) => Some(Manner::Graceful),
        }
    }
}

impl<L: Host> Registry<L> {
    /// Marks a scope and its descendants. Nothing closes meanwhile, since that stops scopes too.
    pub(crate) fn stop(&mut self, top: ScopeKey, to: Status, out: &mut Doomed) -> Stopped<L> {
        let (mut next, mut waiting) = (Some((top, to)), Vec::new());
        let (mut hooks, mut has_jobs) = (Vec::new(), false);
        while let Some((key, status)) = next {
            let node = &mut self.scopes.tree[key];
            let stops = node.status.can_become(status);
            // A future stays open, but it is left over with all that is in it.
            let is_left_over =
                node.bond.is_left_over_as(status) && !mem::replace(&mut node.is_left_over, true);
            if stops {
                (node.status, node.attention) = (status, node.attention.max(Attention::Own));
                has_jobs |= node.jobs > 0;
                node.extras.iter_mut().for_each(|extras| hooks.append(&mut extras.on_stop));
                let is_kept = node.keeper.is_some();
                self.list_members(key, false, out);
                out.extend(is_kept.then(|| Doom::TellKeeper(self.scopes.handle(key))));
                self.scopes.touch(key);
            }
            if stops || is_left_over {
                for child in self.scopes.children(key) {
                    waiting.push((child, self.scopes[child].bond.inherit(status)));
                }
            }
            next = waiting.pop();
        }
        (hooks, has_jobs)
    }

    /// Takes the scope from its keeper. Tells whether it was empty, and so has finished already.
    #[inline]
    pub(crate) fn release(&mut self, key: ScopeKey) -> bool {
        let has_finished = self.scopes.release(key);
        if has_finished {
            self.exits.push_back(key);
        }
        has_finished
    }

    /// Takes a scope out whose exit has nothing to close or call, and tells whether it was one.
    #[inline]
    pub(crate) fn exit_if_empty(&mut self, key: ScopeKey) -> bool {
        let Some((node, is_leaf)) = self.scopes.tree.get_with_shape(key) else { return false };
        let is_empty = key != ScopeKey::ROOT && is_leaf && node.is_empty() && node.extras.is_none();
        if is_empty {
            self.scopes.remove(key);
        }
        is_empty
    }

    /// Lists the members that the scope's status closes, or all of them if it `exits`.
    #[inline(always)]
    fn list_members(&mut self, key: ScopeKey, exits: bool, out: &mut Doomed) {
        let node = &self.scopes[key];
        for (slot, entry) in node.members.iter(&self.entries) {
            let fate = if exits { Some(Manner::Graceful) } else { node.fate(entry) };
            let Some(manner) = fate else { continue };
            out.push(Doom::Close(entry.id(slot), manner));
            if entry.kind.role == Role::Service && node.status != Status::Ended {
                self.outlived.entry(entry.site).or_default();
            }
        }
    }

    /// Whether nothing is left in it that an exit would wait for.
    #[inline]
    fn is_spent(&self, key: ScopeKey) -> bool {
        let is_bare = |key| self.scopes[key].is_idle() && self.scopes.is_leaf(key);
        if key != ScopeKey::ROOT {
            return is_bare(key);
        }
        let has_only_shared = self.scopes.children(key).next() == Some(ScopeKey::SHARED);
        self.scopes[key].is_idle() && has_only_shared && is_bare(ScopeKey::SHARED)
    }

    /// Acts on the changes in counts, until one calls for the loop.
    pub(crate) fn next_due(&mut self) -> Option<Due> {
        loop {
            let key = self.scopes.next_touched()?;
            let (node, extras) = (&self.scopes[key], self.scopes[key].extras());
            if let Some((id, timeout)) = extras.and_then(|extras| extras.reply_wait) {
                let is_set = |id| self.get(id).is_some_and(|it| it.owner == key && it.is_work());
                if !timeout.map_or_else(|| self.scopes.is_busy(key, Wait::Reply), is_set) {
                    self.scopes.edit(key).reply_wait = None;
                    self.scopes.touch(key);
                    return Some(Due::Wake(id));
                }
            }
            let grace =
                extras.and_then(|it| it.grace).filter(|_| !self.scopes.is_busy(key, Wait::Drain));
            let serves = || self.members(key).any(|(_, entry)| entry.kind.role == Role::Service);
            match (node.status, node.bond) {
                (Status::Open | Status::Finished, _) if let Some(grace) = grace => {
                    return Some(Due::Drained(key, grace));
                }
                (Status::Open, Bond::Detached) if self.is_spent(key) && !serves() => {
                    return Some(Due::End(key));
                }
                (Status::Open, _) => {}
                (_, Bond::Shared) => self.scopes.touch(ScopeKey::ROOT),
                _ if !node.is_exit_queued && self.is_spent(key) => {
                    self.scopes.tree[key].is_exit_queued = true;
                    self.exits.push_back(key);
                }
                _ => {}
            }
        }
    }

    /// Whether the scope and its descendants have stopped, and wait only for close phases.
    pub(crate) fn has_only_cleanup_left(&self, top: ScopeKey) -> bool {
        let is_at_work =
            |(_, it): (Id, &Entry<L>)| it.life != Life::Retired && it.counts_as < Role::Waiter;
        let has_stopped = |node: &Node<L>| node.status != Status::Open && node.operations() == 0;
        let mut all = self.scopes.subtree(top, |_| true);
        all.all(|key| has_stopped(&self.scopes[key]) && !self.members(key).any(is_at_work))
    }

    pub(crate) fn exits_queued(&self) -> usize {
        self.exits.len()
    }

    pub(crate) fn next_exit(&mut self) -> Option<ScopeKey> {
        self.exits.pop_front()
    }

    /// State does not count as work, but its close callbacks come first too.
    #[inline]
    pub(crate) fn can_exit(&self, key: ScopeKey) -> bool {
        self.is_spent(key) && !self.members(key).any(|(_, entry)| entry.life == Life::Retired)
    }

    /// Lists what an exit closes. The root keeps its state, so that results can be read and the
    /// loop used again.
    pub(crate) fn begin_exit(&mut self, key: ScopeKey, out: &mut Doomed) {
        if key != ScopeKey::ROOT {
            return self.list_members(key, true, out);
        }
        self.scopes.count_as(ScopeKey::SHARED, 0);
        let deadline = self.scopes.set_deadline(key, None);
        let alarms = deadline.into_iter().chain(self.scopes.edit(key).grace);
        out.extend(alarms.map(|id| Doom::Close(id, Manner::Graceful)));
        for key in [ScopeKey::ROOT, ScopeKey::SHARED] {
            let node = &mut self.scopes.tree[key];
            (node.status, node.is_draining) = (Status::Open, false);
            (node.attention, node.is_left_over, node.link) = (Attention::None, false, 0);
            node.extras.iter_mut().for_each(|extras| extras.is_overdue = false);
        }
    }

    /// Takes a scope out if it is `done` and empty, and otherwise has it looked at again.
    pub(crate) fn conclude_exit(&mut self, key: ScopeKey, done: bool) {
        let node = &mut self.scopes.tree[key];
        node.is_exit_queued = false;
        if done && key != ScopeKey::ROOT && node.members.first().is_none() {
            self.scopes.remove(key);
        } else {
            self.scopes.touch(key);
        }
    }
}
