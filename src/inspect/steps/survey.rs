//! Reading the loop's queues.

use std::net::SocketAddr;

use super::record::Queue;
use crate::failure::Site;
use crate::runtime::{Entry, Id, Job, Lane, Life, Loop, Queued, Role, Ticket};
use crate::time::Instant;

/// Tells one piece of work from all others.
#[derive(Clone, Copy)]
pub(super) enum Key {
    /// One that was queued before the recording began may have no ticket.
    Job(Option<Ticket>),
    Entry(Id),
}

pub(super) struct Sighting {
    pub(super) key: Key,
    pub(super) kind: &'static str,
    pub(super) site: Site,
    pub(super) peer: Option<SocketAddr>,
    pub(super) due: Option<Instant>,
    pub(super) is_referenced: bool,
}

/// What `queue` holds, in the order that it will run.
pub(super) fn survey(lp: &Loop, queue: Queue) -> Vec<Sighting> {
    let lane = |lane: Lane| lp.queues.lane(lane).map(|it| job(lane.name(), it)).collect();
    let queued = |kind, queued: Queued<&Job<Loop>>| match queued {
        Queued::Job(it) => Some(job(kind, it)),
        Queued::Handle(id) => lp.registry.get(id).map(|entry| handle(lp, id, entry)),
    };
    match queue {
        Queue::Ticks => lane(Lane::Ticks),
        Queue::Microtasks => lane(Lane::Microtasks),
        Queue::Timers => timers(lp),
        Queue::Pending => {
            lp.queues.pending().filter_map(|it| queued("pending callback", it)).collect()
        }
        Queue::Immediates => (lp.queues.immediates())
            .map(|(it, is_referenced)| Sighting { is_referenced, ..job("immediate", it) })
            .collect(),
        Queue::Closing => (lp.queues.closing())
            .flat_map(|it| match lp.queues.close_callbacks_of(it) {
                [] => Vec::from_iter(queued("close callback", it.as_ref())),
                callbacks => callbacks.iter().map(|it| job("close callback", it)).collect(),
            })
            .collect(),
        Queue::Handles => {
            let waits = |it: &Entry<Loop>| {
                it.is_active() || it.holds_loop() || (it.is_work() && it.kind.role != Role::Timeout)
            };
            let mut all: Vec<_> = users_entries(lp).filter(|(_, entry)| waits(entry)).collect();
            all.sort_by_key(|&(id, _)| id);
            all.into_iter().map(|(id, entry)| handle(lp, id, entry)).collect()
        }
    }
}

/// The oldest handle that was made at `site`.
pub(super) fn made_at(lp: &Loop, site: Site) -> Option<Sighting> {
    let there = users_entries(lp).filter(|(_, entry)| entry.site == site);
    there.min_by_key(|&(id, _)| id).map(|(id, entry)| handle(lp, id, entry))
}

fn timers(lp: &Loop) -> Vec<Sighting> {
    let ranked = |(id, entry)| Some((lp.time.rank(id)?, id, entry));
    let mut all: Vec<_> = users_entries(lp).filter_map(ranked).collect();
    all.sort_by_key(|&(rank, ..)| rank);
    all.into_iter()
        .map(|((due, _), id, it)| Sighting {
            due: Some(due),
            is_referenced: it.is_referenced() || is_futures(lp, it),
            ..handle(lp, id, it)
        })
        .collect()
}

/// A future's sleep is unreferenced, and the future keeps the loop alive for it.
fn is_futures(lp: &Loop, entry: &Entry<Loop>) -> bool {
    let keeper = lp.registry.scopes[entry.owner()].keeper.and_then(|id| lp.registry.get(id));
    keeper.is_some_and(|it| it.kind.role == Role::Future && it.is_referenced())
}

fn users_entries(lp: &Loop) -> impl Iterator<Item = (Id, &Entry<Loop>)> {
    lp.entries()
        .filter(|(_, entry)| entry.kind.role != Role::Internal && entry.life != Life::Retired)
}

fn job(kind: &'static str, job: &Job<Loop>) -> Sighting {
    Sighting {
        key: Key::Job(job.ticket),
        kind,
        site: job.site,
        peer: None,
        due: None,
        is_referenced: true,
    }
}

fn handle(lp: &Loop, id: Id, entry: &Entry<Loop>) -> Sighting {
    let (kind, site) = (entry.kind.name, entry.site);
    Sighting {
        key: Key::Entry(id),
        kind,
        site,
        peer: lp.peer_of(id),
        due: None,
        is_referenced: true,
    }
}
