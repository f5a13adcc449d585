//! Carrying out a scope's stop, and saying what a failure drops with it.

use std::collections::BTreeMap;

use super::event_loop::Loop;
use super::id::{Id, ScopeKey};
use super::registry::{Due, Manner, Role, Status};
use crate::failure::{DroppedWork, Site};

/// Past this many members, the room that a stop needed goes back to the allocator.
const KEPT_WORKLIST: usize = 256;
/// A failure looks this far back in each queue, so that many failures do not cost their square.
const JOBS_SEARCHED: usize = 1024;

/// The lines whose clients, policies and the like have closed with a scope that nobody ended by hand, and whether
/// anyone has been told.
#[derive(Default)]
pub(super) struct Outlived(pub(super) BTreeMap<Site, bool>);

impl Loop {
    pub(super) fn stop_scope(&mut self, top: ScopeKey, status: Status) {
        let mut stopping = self.stopping.take().unwrap_or_default();
        self.registry.stop(top, status, &mut stopping);
        if std::mem::take(&mut stopping.has_jobs) {
            self.queues.immediates.owe_a_pass();
        }
        for (id, manner) in stopping.members.drain(..) {
            self.close_member(id, manner);
        }
        // The close phase takes the newest first.
        while let Some(hook) = stopping.hooks.pop() {
            self.queue_close_job(hook);
        }
        self.stopping = (stopping.members.capacity() <= KEPT_WORKLIST).then_some(stopping);
    }

    pub(super) fn close_member(&mut self, id: Id, manner: Manner) {
        if let Some(entry) = self.registry.get(id).filter(|it| it.kind.role == Role::Service)
            && self.registry.scopes[entry.owner()].status() != Status::Ended
        {
            let site = entry.site;
            self.singleton::<Outlived>().0.entry(site).or_default();
        }
        self.close_handle(id, manner);
    }

    #[inline]
    pub(super) fn settle_scopes(&mut self) {
        while let Some(due) = self.registry.next_due() {
            match due {
                Due::End(key) => self.stop_scope(key, Status::Ended),
                Due::Wake(id) => self.queue_pending(id),
            }
        }
    }

    /// What cancelling the scope would keep from running, apart from the work that it was made for.
    pub(super) fn pending_work(&self, top: ScopeKey) -> DroppedWork {
        let (scopes, mut work) = (&self.registry.scopes, DroppedWork::default());
        let catcher = scopes[top].extras().and_then(|extras| extras.catcher).map(|(id, _)| id);
        let mut with_jobs = Vec::new();
        for key in scopes.subtree(top, |node| !node.status().is_cancelled()) {
            if scopes[key].status().is_cancelled() {
                continue;
            }
            with_jobs.extend(scopes[key].has_jobs().then_some(key.0));
            for (id, entry) in self.registry.members(key) {
                let is_own = Some(id) == catcher || (key == top && entry.kind.role == Role::Future);
                if entry.is_work() && entry.is_open() && !is_own {
                    work.add(entry.kind.name, entry.site);
                }
            }
        }
        with_jobs.sort_unstable();
        let searched = if with_jobs.is_empty() { 0 } else { JOBS_SEARCHED };
        for (name, job, _) in self.queues.jobs(searched) {
            if with_jobs.binary_search(&job.scope.0).is_ok() {
                work.add(name, job.site);
            }
        }
        work
    }
}
