//! The list of what a loop holds.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use crate::failure::Site;
use crate::runtime::{Details, Entry, Id, Life, Loop, Role, Scope, ScopeKey};

/// One line of [`Loop::handles`].
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// lp.set_interval(std::time::Duration::from_secs(1), |_, _| {}).unref(lp);
/// let timer = lp.handles().next().unwrap();
/// assert_eq!((timer.kind, timer.keeps_alive), ("timer", false));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HandleInfo {
    /// What it is, such as `timer` or `stream`.
    pub kind: &'static str,
    /// The line that made it.
    pub location: &'static Location<'static>,
    /// The scope that owns it.
    pub scope: Scope,
    /// Whether it keeps [`Loop::run`] from returning.
    pub keeps_alive: bool,
    /// Whether it is still pending after its scope has finished, or belongs to a future that is.
    pub is_left_over: bool,
}

impl fmt::Display for HandleInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.kind, self.location)
    }
}

impl Loop {
    /// Every handle, and every operation that waits for its result, in no promised order.
    ///
    /// ```
    /// # let lp = &mut phaseloop::Loop::new()?;
    /// lp.set_interval(std::time::Duration::from_secs(1), |_, _| {});
    /// for handle in lp.handles().filter(|handle| handle.keeps_alive) {
    ///     println!("still running because of the {handle}");
    /// }
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn handles(&self) -> impl Iterator<Item = HandleInfo> {
        self.handles_where(|_| true)
    }

    pub(crate) fn handles_where(
        &self,
        counts: impl Fn(Id) -> bool,
    ) -> impl Iterator<Item = HandleInfo> {
        let listed =
            self.entries().filter(move |(id, it)| it.kind.role != Role::Internal && counts(*id));
        listed.map(|(id, entry)| self.entry_info(id, entry))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (Id, &Entry<Self>)> {
        self.registry.entries().iter().map(|(slot, entry)| (entry.id(slot), entry))
    }

    fn entry_info(&self, id: Id, entry: &Entry<Self>) -> HandleInfo {
        let is_timing = entry.is_referenced() && self.time.timer_deadline(id).is_some();
        let info =
            self.info(entry.kind.name, entry.site, entry.owner(), entry.holds_loop() || is_timing);
        HandleInfo { is_left_over: info.is_left_over && entry.is_open(), ..info }
    }

    fn info(
        &self,
        kind: &'static str,
        location: Site,
        key: ScopeKey,
        keeps_alive: bool,
    ) -> HandleInfo {
        let (scope, node) = (self.registry.scopes.handle(key), &self.registry.scopes[key]);
        HandleInfo { kind, location, scope, keeps_alive, is_left_over: node.is_left_over }
    }

    /// Like [`Self::handles`], with ages and details, and with the loop's own entries if they
    /// keep it alive.
    pub(super) fn described_handles(
        &self,
    ) -> impl Iterator<Item = (HandleInfo, Duration, Details)> {
        let now = self.read_clock();
        let is_listed = |it: &Entry<Self>| it.kind.role != Role::Internal || it.holds_loop();
        self.entries().filter(move |(_, entry)| is_listed(entry)).map(move |(id, entry)| {
            let due = self.time.timer_deadline(id).or_else(|| self.time.alarm(id.slot));
            let mut details = Details { time_left: due.map(|due| due - now), ..Details::default() };
            (entry.kind.describe)(self, id, &mut details);
            let mut info = self.entry_info(id, entry);
            // It needs one more close phase.
            info.keeps_alive |= entry.life == Life::Retired;
            (info, now - entry.made, details)
        })
    }

    /// The callbacks that wait in queues, and have no entry in the table.
    pub(super) fn queued_callbacks(&self) -> impl Iterator<Item = HandleInfo> {
        let newest_first: Vec<_> = self.queues.jobs(usize::MAX).collect();
        let jobs = newest_first.into_iter().rev();
        jobs.map(|(kind, job, holds)| self.info(kind, job.site, job.scope, holds))
    }

    /// Every accepted connection that is still in the table, with its own scope.
    pub(super) fn accepted_connections(&self) -> impl Iterator<Item = (Id, Scope)> {
        let own = |scope| self.client_of(scope).filter(|&(_, own)| own == scope);
        self.scopes().filter_map(own).filter(|&(id, _)| self.registry.get(id).is_some())
    }

    /// The scopes that [`Self::scope_count`] counts.
    pub(super) fn scopes(&self) -> impl Iterator<Item = Scope> {
        let all = self.registry.scopes.subtree(ScopeKey::ROOT, |_| true).skip(1);
        all.filter(|&key| key != ScopeKey::SHARED).map(|key| self.registry.scopes.handle(key))
    }
}
