//! Comparing two readings of the queues.

use std::sync::Arc;

use super::record::{Queue, Queues, Waiting, WorkId};

fn entries(queues: &Queues) -> impl Iterator<Item = (Queue, Waiting)> {
    let each = Queue::ALL.into_iter().zip(queues);
    each.flat_map(|(queue, contents)| contents.listed.iter().map(move |&it| (queue, it)))
}

/// What has left every queue.
pub(super) fn departures(before: &Queues, now: &Queues) -> Vec<WorkId> {
    // In a queue that is listed only in part, it may just have moved down.
    let can_tell = |queue: Queue| {
        let (before, now) = (&before[queue as usize], &now[queue as usize]);
        !Arc::ptr_eq(before, now) && now.unlisted == 0
    };
    let mut gone = Vec::from_iter(entries(before).filter(|it| can_tell(it.0)).map(|it| it.1.work));
    gone.retain(|&work| !entries(now).any(|(_, it)| it.work == work));
    gone.sort_unstable();
    gone.dedup();
    gone
}

/// The queues as they were just before the loop took `work` to run it. It came from `source`, if
/// that is known, and may have been put there after `last` was read.
pub(super) fn before_taking(
    last: &Queues,
    now: &Queues,
    work: WorkId,
    source: Option<Queue>,
) -> Queues {
    let mut queues = now.clone();
    for queue in Queue::ALL {
        let find = |queues: &Queues| {
            queues[queue as usize].listed.iter().copied().find(|it| it.work == work)
        };
        let queued =
            (source == Some(queue)).then_some(Waiting { work, due: None, is_referenced: true });
        if let Some(was) = find(last).or(queued).filter(|&was| find(now) != Some(was)) {
            let listed = &mut Arc::make_mut(&mut queues[queue as usize]).listed;
            listed.retain(|it| it.work != work);
            listed.insert(0, was);
        }
    }
    queues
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
    arrivals.dedup_by_key(|(_, waiting)| waiting.work);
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
