//! What becomes of a scope's members when it stops, and when the scope itself is done.

use super::entry::{Entry, Life};
use super::kind::{Manner, Role};
use super::node::{Attention, Bond, Status, Wait};
use super::table::Registry;
use crate::runtime::id::{Id, ScopeKey};
use crate::runtime::job::Job;

/// What a stop leaves for the loop to do. The loop keeps one, so that a stop allocates nothing.
pub(in crate::runtime) struct Stopping<L: 'static> {
    waiting: Vec<(ScopeKey, Status)>,
    pub(crate) members: Vec<(Id, Manner)>,
    pub(crate) hooks: Vec<Job<L>>,
    pub(crate) has_jobs: bool,
}

impl<L> Default for Stopping<L> {
    fn default() -> Self {
        Self { waiting: Vec::new(), members: Vec::new(), hooks: Vec::new(), has_jobs: false }
    }
}

/// What follows from a change in a scope's counts.
pub(in crate::runtime) enum Due {
    End(ScopeKey),
    /// The handle no longer has a reply to wait for.
    Wake(Id),
}

impl<L> Registry<L> {
    /// How its scope's status closes an entry, if it does.
    #[inline]
    pub(in crate::runtime) fn fate(&self, entry: &Entry<L>) -> Option<Manner> {
        match (self.scopes[entry.owner].status, entry.kind.role) {
            (Status::Open, _) | (_, Role::State | Role::Internal) => None,
            (_, Role::Service) if entry.owner == ScopeKey::SHARED => None,
            (Status::Cancelled(_), _) => Some(Manner::Abort),
            (Status::Finished, Role::Waiter | Role::Service) | (_, Role::Request) => None,
            (Status::Finished, _) if entry.is_work() => None,
            (Status::Finished | Status::Ended, _) => Some(Manner::Graceful),
        }
    }

    /// Marks a scope and its descendants. Nothing closes meanwhile, since that stops scopes too.
    pub(in crate::runtime) fn stop(
        &mut self,
        top: ScopeKey,
        status: Status,
        out: &mut Stopping<L>,
    ) {
        if status == Status::Finished {
            self.scopes.leave_over(top);
        }
        out.waiting.push((top, status));
        while let Some((key, status)) = out.waiting.pop() {
            let node = &mut self.scopes[key];
            if !node.status.can_become(status) {
                continue;
            }
            (node.status, node.attention) = (status, node.attention.max(Attention::Own));
            out.has_jobs |= node.has_jobs();
            if let Some(extras) = node.edited() {
                out.hooks.append(&mut extras.on_stop);
            }
            self.scopes.note_change(key);
            let inherit = |child| (child, self.scopes[child].bond.inherit(status));
            out.waiting.extend(self.scopes.children(key).map(inherit));
            let fates = self.members(key).filter_map(|(id, entry)| Some((id, self.fate(entry)?)));
            out.members.extend(fates);
        }
    }

    /// Whether nothing is left in it that an exit would wait for.
    fn is_spent(&self, key: ScopeKey) -> bool {
        let is_gone = |child| child == ScopeKey::SHARED && self.is_spent(child);
        self.scopes[key].is_idle() && self.scopes.children(key).all(is_gone)
    }

    #[inline]
    pub(in crate::runtime) fn next_due(&mut self) -> Option<Due> {
        while let Some(key) = self.scopes.next_touched() {
            if let due @ Some(_) = self.settle(key) {
                return due;
            }
        }
        None
    }

    fn settle(&mut self, key: ScopeKey) -> Option<Due> {
        let node = &self.scopes[key];
        if let Some((id, timeout)) = node.extras().and_then(|extras| extras.reply_wait) {
            let is_set = |id| self.get(id).is_some_and(|it| it.owner == key && it.is_work());
            if !timeout.map_or_else(|| node.is_busy(Wait::Reply), is_set) {
                self.scopes[key].edit().reply_wait = None;
                self.scopes.touch(key);
                return Some(Due::Wake(id));
            }
        }
        let is_drained =
            node.extras().is_some_and(|it| it.grace.is_some()) && !node.is_busy(Wait::Drain);
        let is_used_up = || {
            let is_service = |(_, entry): (Id, &Entry<L>)| entry.kind.role == Role::Service;
            node.bond == Bond::Detached && self.is_spent(key) && !self.members(key).any(is_service)
        };
        match node.status {
            Status::Open => return (is_drained || is_used_up()).then_some(Due::End(key)),
            Status::Finished if is_drained => return Some(Due::End(key)),
            _ if key == ScopeKey::SHARED => self.scopes.touch(ScopeKey::ROOT),
            _ if !node.is_exit_queued && self.is_spent(key) => {
                self.scopes[key].is_exit_queued = true;
                self.exits.push_back(key);
            }
            _ => {}
        }
        None
    }

    /// Whether the scope and its descendants have stopped, and wait only for close phases.
    pub(in crate::runtime) fn has_only_cleanup_left(&self, top: ScopeKey) -> bool {
        let is_at_work = |(_, entry): (Id, &Entry<L>)| {
            entry.life != Life::Retired
                && entry.tally().is_some()
                && entry.kind.role != Role::Waiter
        };
        self.scopes.subtree(top, |_| true).all(|key| {
            let node = &self.scopes[key];
            node.status != Status::Open
                && node.requests() == 0
                && !self.members(key).any(is_at_work)
        })
    }

    #[inline]
    pub(in crate::runtime) fn exits_queued(&self) -> usize {
        self.exits.len()
    }

    pub(in crate::runtime) fn next_exit(&mut self) -> Option<ScopeKey> {
        self.exits.pop_front()
    }

    /// State does not count as work, but its close callbacks come first too.
    pub(in crate::runtime) fn can_exit(&self, key: ScopeKey) -> bool {
        self.is_spent(key) && !self.members(key).any(|(_, entry)| entry.life == Life::Retired)
    }

    /// Takes a scope out if it is `done` and empty, and otherwise has it looked at again.
    pub(in crate::runtime) fn conclude_exit(&mut self, key: ScopeKey, done: bool) {
        self.scopes[key].is_exit_queued = false;
        if done && key == ScopeKey::ROOT {
            self.scopes.reopen();
        } else if done && self.scopes[key].members.first().is_none() {
            self.scopes.remove(key);
        } else {
            self.scopes.touch(key);
        }
    }
}
