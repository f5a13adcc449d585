//! Carrying out a scope's stop, and saying what a failure drops with it.

use super::registry::{Doom, Due, Node};
use super::{
    Bond, Exit, Id, Kind, Life, Loop, Loss, Manner, Object, Role, Scope, ScopeKey, Status,
};
use crate::error::{Error, ErrorKind};
use crate::failure::{DroppedWork, Failure, Site};
use crate::time::Instant;

/// A failure looks this far back in each queue, so that many failures do not cost their square.
const JOBS_SEARCHED: usize = 1024;

static DRAIN: Kind = Kind { alarm: Loop::free, ..Kind::new("drain", Role::Operation) };

impl Loop {
    pub(crate) fn stop_scope(&mut self, top: ScopeKey, status: Status) {
        self.stop_scope_as(top, status, Manner::Graceful);
    }

    /// What would be closed gracefully is closed in this `manner`.
    pub(super) fn stop_scope_as(&mut self, top: ScopeKey, status: Status, manner: Manner) {
        let (hooks, has_jobs) = self.registry.stop(top, status, &mut self.doomed);
        self.queues.immediates.owe_a_pass_if(has_jobs);
        for doom in &mut self.doomed {
            if let Doom::Close(_, its) = doom {
                *its = manner.max(*its);
            }
        }
        self.close_doomed();
        hooks.into_iter().for_each(|hook| self.queue_stop_hook(hook));
    }

    /// Cancels a scope whose grace has run out, with one report for all that this cuts.
    pub(super) fn cut_drain(&mut self, top: ScopeKey, site: Site) {
        let (mut work, mut closing) = (self.pending_work(top), Vec::new());
        for key in self.registry.scopes.subtree(top, |_| true).collect::<Vec<_>>() {
            self.registry.scopes.edit(key).is_overdue = true;
            for (id, entry) in self.registry.members(key) {
                let is_sending = entry.life == Life::Closing && entry.kind.role <= Role::Connection;
                closing.extend(is_sending.then_some(id));
                if entry.life == Life::Closing || entry.is_awaited_by_drain() {
                    work.add(entry.kind.name, entry.site);
                }
            }
        }
        let error = Error::new(ErrorKind::TimedOut, "drain", "scope").detail("its grace ran out");
        self.report(Failure::at(site, error).with_dropped(work));
        // The hook may write to a stream in this scope.
        let scope = self.registry.scopes.handle(top);
        self.follow_up();
        if let Some(top) = self.registry.scopes.find(scope) {
            self.stop_scope(top, Status::Cancelled(Exit::Cancelled));
        }
        // A cancellation passes over scopes that have failed, whose streams may still be sending.
        closing.into_iter().for_each(|id| self.close_handle(id, Manner::Abort));
    }

    /// Whether the grace of a drain has run out for it.
    pub(crate) fn is_overdue(&self, scope: Scope) -> bool {
        let extras =
            self.registry.scopes.find(scope).and_then(|it| self.registry.scopes[it].extras());
        extras.is_some_and(|extras| extras.is_overdue)
    }

    /// Whether a report has been made of its stop, which stands for all that the stop has cut.
    pub(crate) fn has_reported_stop(&self, scope: Scope) -> bool {
        matches!(scope.stop_reason(self), Some(Exit::Failed | Exit::TimedOut))
            || self.is_overdue(scope)
    }

    pub(super) fn close_doomed(&mut self) {
        let mut doomed = std::mem::take(&mut self.doomed);
        for doom in doomed.drain(..) {
            match doom {
                Doom::Close(id, manner) => self.close_handle(id, manner),
                Doom::TellKeeper(scope) => self.tell_keeper(scope, Loss::Stopped),
            }
        }
        self.doomed = doomed;
    }

    pub(super) fn tell_keeper(&mut self, scope: Scope, loss: Loss) {
        if let Some((id, kind)) = self.registry.scopes.find(scope).and_then(|it| self.keeper(it)) {
            (kind.lose)(self, id, scope, loss);
        }
    }

    pub(super) fn keeper(&self, key: ScopeKey) -> Option<(Id, &'static Kind)> {
        let id = self.registry.scopes[key].keeper?;
        Some((id, self.registry.get(id)?.kind))
    }

    /// Takes an open scope out at once, if it holds nothing and nobody watches it.
    #[inline]
    pub(crate) fn free_scope_if_empty(&mut self, scope: Scope) -> bool {
        !self.dispatch.is_observed() && self.registry.scopes.remove_if_unused(scope)
    }

    /// Finishes a scope for its keeper, which hears no more of it.
    #[inline]
    pub(crate) fn release_scope(&mut self, key: ScopeKey) {
        if !self.registry.release(key) {
            self.stop_scope(key, Status::Finished);
        }
    }

    pub(super) fn settle_scopes(&mut self) {
        while let Some(due) = self.registry.next_due() {
            match due {
                Due::End(key) => self.stop_scope(key, Status::Ended),
                Due::Drained(key, grace) => self.conclude_drain(key, grace),
                Due::Wake(id) => self.queue_pending(id),
            }
        }
    }

    /// Ends the scope, unless work that clients have left behind is due within the grace, or hooks
    /// wait for this moment.
    fn conclude_drain(&mut self, top: ScopeKey, grace: Id) {
        let end = self.time.alarm(grace.slot);
        let last = end.and_then(|end| self.last_timeout(top, end, |node| node.is_left_over));
        let Some(((due, ..), site)) = last.zip(self.site_of(grace)) else {
            let hooks = self.registry.scopes.take_drained_hooks(top);
            if hooks.is_empty() {
                self.stop_scope(top, Status::Ended);
            }
            return hooks.into_iter().for_each(|hook| self.queue_pending_job(hook));
        };
        let wait = self.insert_object(&DRAIN, site, top, Object::Empty);
        self.set_alarm(wait, due);
    }

    /// The last timeout that is due by `horizon` in the scopes under `top` that count, and its owner.
    pub(super) fn last_timeout(
        &self,
        top: ScopeKey,
        horizon: Instant,
        counts: fn(&Node<Self>) -> bool,
    ) -> Option<(Instant, Id, ScopeKey)> {
        let scopes = &self.registry.scopes;
        let owners = scopes.subtree(top, |_| true).filter(|&key| counts(&scopes[key]));
        let work = owners.flat_map(|key| self.registry.members(key)).filter(|it| it.1.is_work());
        let due = work.filter_map(|(id, it)| Some((self.time.timer_deadline(id)?, id, it.owner())));
        due.filter(|&(at, ..)| at <= horizon).max_by_key(|&(at, ..)| at)
    }

    /// What cancelling the scope would keep from running, apart from the work that it was made for.
    pub(super) fn pending_work(&self, top: ScopeKey) -> DroppedWork {
        let (scopes, mut work) = (&self.registry.scopes, DroppedWork::default());
        let mut with_jobs = Vec::new();
        // A guarded call stands for its running attempts.
        let is_listed = |node: &Node<Self>| match (node.status, node.bond) {
            (Status::Open, Bond::Operation) => std::ptr::eq(node, &scopes[top]),
            (status, _) => !status.is_cancelled(),
        };
        for key in scopes.subtree(top, is_listed).filter(|&key| is_listed(&scopes[key])) {
            with_jobs.extend((scopes[key].jobs > 0).then_some(key));
            for (id, entry) in self.registry.members(key) {
                if entry.is_work() && entry.is_open() && Some(id) != scopes[top].keeper {
                    work.add(entry.kind.name, entry.site);
                }
            }
        }
        with_jobs.sort_unstable();
        let searched = if with_jobs.is_empty() { 0 } else { JOBS_SEARCHED };
        for (name, job, _) in self.queues.jobs(searched) {
            if with_jobs.binary_search(&job.scope).is_ok() {
                work.add(name, job.site);
            }
        }
        work
    }
}
