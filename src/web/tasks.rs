//! Task queues, and the choice between them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A waiting queue is served once it has been passed over this often: rare enough for priorities
/// to matter, and a bound on how long any queue starves.
const MOST_PASSES: u32 = 8;

/// Which of a window's queues a task waits in. The names are those of `scheduler.postTask`.
///
/// ```
/// use phaseloop::web::{Priority, Window};
/// use phaseloop::{Loop, State};
///
/// let lp = &mut Loop::new()?;
/// let (window, order) = (Window::new(lp), State::new(lp, Vec::new()));
/// for priority in [Priority::Background, Priority::UserBlocking] {
///     window.post_task(lp, priority, move |lp| lp[order].push(priority));
/// }
/// lp.run()?;
/// assert_eq!(lp[order], [Priority::UserBlocking, Priority::Background]);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The user is waiting for it. Input events wait here too.
    UserBlocking,
    /// The user will see it, but is not held up.
    #[default]
    UserVisible,
    /// Nobody is waiting for it.
    Background,
}

struct Lane<Id> {
    /// Ids rise as they are made.
    waiting: BTreeSet<Id>,
    passes: u32,
}

/// One lane for each priority, the highest first.
pub(super) struct TaskQueues<Id>([Lane<Id>; Priority::Background as usize + 1]);

impl<Id: Copy + Ord> TaskQueues<Id> {
    pub(super) fn new() -> Self {
        Self([(); _].map(|()| Lane { waiting: BTreeSet::new(), passes: 0 }))
    }

    pub(super) fn push(&mut self, priority: Priority, id: Id) {
        self.0[priority as usize].waiting.insert(id);
    }

    pub(super) fn forget(&mut self, id: Id) {
        for lane in &mut self.0 {
            if lane.waiting.remove(&id) && lane.waiting.is_empty() {
                lane.passes = 0;
            }
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Id> {
        self.0.iter().flat_map(|lane| &lane.waiting).copied()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|lane| lane.waiting.is_empty())
    }

    pub(super) fn pop(&mut self) -> Option<Id> {
        for lane in &mut self.0 {
            lane.passes += u32::from(!lane.waiting.is_empty());
        }
        let waiting = self.0.iter_mut().filter(|lane| !lane.waiting.is_empty());
        // Of equals, the first wins, and that is the higher priority.
        let lane = waiting.min_by_key(|lane| Reverse(lane.passes.saturating_sub(MOST_PASSES)))?;
        lane.passes = 0;
        lane.waiting.pop_first()
    }
}
