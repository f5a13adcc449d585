//! Comparing two readings of the queues.

use std::sync::Arc;

use super::record::{Queue, Queues, Waiting, WorkId};

pub(super) fn entries(queues: &Queues) -> impl Iterator<Item = (Queue, Waiting)> {
    let each = Queue::ALL.into_iter().zip(queues);
    each.flat_map(|(queue, contents)| contents.listed.iter().map(move |&it| (queue, it)))
}

/// Whether any queue lists `work`.
pub(super) fn holds(queues: &Queues, work: WorkId) -> bool {
    entries(queues).any(|(_, it)| it.work == work)
}

/// What is new in its queue, or has a new deadline, in the order that it was made.
pub(super) fn arrivals(before: &Queues, now: &Queues) -> Vec<(Queue, Waiting)> {
    let is_new = |&(queue, new): &(Queue, Waiting)| {
        let (before, now) = (&before[queue as usize], &now[queue as usize]);
        let is_same = |old: &Waiting| (old.work, old.due) == (new.work, new.due);
        // One that has only moved up from the unlisted part is not new.
        let has_moved_up = before.unlisted > now.unlisted;
        !Arc::ptr_eq(before, now) && !has_moved_up && !before.listed.iter().any(is_same)
    };
    let mut arrivals = Vec::from_iter(entries(now).filter(is_new));
    arrivals.sort_by_key(|(_, waiting)| waiting.work);
    arrivals
}

/// The queues as they were before `arrivals` came.
pub(super) fn without(queues: &Queues, arrivals: &[(Queue, Waiting)]) -> Queues {
    let mut queues = queues.clone();
    for &(queue, arrival) in arrivals {
        Arc::make_mut(&mut queues[queue as usize]).listed.retain(|&it| it != arrival);
    }
    queues
}
