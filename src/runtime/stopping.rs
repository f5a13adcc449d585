//! Carrying out a scope's stop, and saying what a failure drops with it.

use super::registry::{Due, Registry, Stopping};
use super::{Loop, Role, ScopeKey, Status};
use crate::failure::DroppedWork;

/// Past this many members, the room that a stop needed goes back to the allocator.
const KEPT_WORKLIST: usize = 256;
/// A failure looks this far back in each queue, so that many failures do not cost their square.
const JOBS_SEARCHED: usize = 1024;

impl Loop {
    pub(crate) fn stop_scope(&mut self, top: ScopeKey, status: Status) {
        self.close_members(|registry, stopping| registry.stop(top, status, stopping));
    }

    #[inline]
    pub(super) fn close_members<T>(
        &mut self,
        list: impl FnOnce(&mut Registry<Self>, &mut Stopping<Self>) -> T,
    ) -> T {
        let new = || Box::new(Stopping { members: Vec::new(), hooks: Vec::new(), has_jobs: false });
        let mut stopping = self.stopping.take().unwrap_or_else(new);
        let value = list(&mut self.registry, &mut stopping);
        if std::mem::take(&mut stopping.has_jobs) {
            self.queues.immediates.owe_a_pass();
        }
        stopping.members.iter().for_each(|&(id, manner)| self.close_handle(id, manner));
        stopping.members.clear();
        // The close phase takes the newest first.
        while let Some(hook) = stopping.hooks.pop() {
            self.queue_close_job(hook);
        }
        self.stopping = (stopping.members.capacity() <= KEPT_WORKLIST).then_some(stopping);
        value
    }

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
        for key in scopes.subtree(top, |node| !node.status.is_cancelled()) {
            if scopes[key].status.is_cancelled() {
                continue;
            }
            with_jobs.extend((scopes[key].jobs > 0).then_some(key));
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
            if with_jobs.binary_search(&job.scope).is_ok() {
                work.add(name, job.site);
            }
        }
        work
    }
}
