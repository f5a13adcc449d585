//! What a step holds.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::failure::Site;
use crate::runtime::Phase;

/// A function and a line in it: one entry of the call stack that an
/// [`Interpreter`](crate::inspect::Interpreter) reports.
///
/// ```
/// let frame = phaseloop::inspect::StackFrame::new("greet", "hello.js", 3);
/// assert_eq!((frame.name.as_str(), frame.line), ("greet", 3));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackFrame {
    /// What to call the function.
    pub name: String,
    /// The file, under the name that [`Explanation::source`](crate::inspect::Explanation::source)
    /// is given.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
}

impl StackFrame {
    /// Makes one.
    pub fn new(name: impl Into<String>, file: impl Into<String>, line: u32) -> Self {
        Self { name: name.into(), file: file.into(), line }
    }

    pub(super) fn at(name: &str, site: Site) -> Self {
        Self::new(name, site.file(), site.line())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Ticks,
    Microtasks,
    Timers,
    Pending,
    Immediates,
    Closing,
    /// No queue, but the other handles that may call back: sockets, watchers, jobs.
    Handles,
}

impl Queue {
    pub(crate) const ALL: [Self; 7] = {
        use Queue::*;
        [Ticks, Microtasks, Timers, Pending, Immediates, Closing, Handles]
    };

    /// Where a queued callback of this kind waits.
    pub(crate) fn holding(kind: &str) -> Option<Self> {
        match kind {
            "tick" => Some(Self::Ticks),
            "microtask" => Some(Self::Microtasks),
            "pending callback" => Some(Self::Pending),
            "immediate" => Some(Self::Immediates),
            "close callback" => Some(Self::Closing),
            _ => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["ticks", "microtasks", "timers", "pending", "immediates", "closing", "handles"]
            [self as usize]
    }
}

/// An index into [`Recording::works`].
pub(crate) type WorkId = usize;

/// A queued callback or a handle, which is the same from step to step.
#[derive(Clone, Default)]
pub(crate) struct Work {
    /// Empty until it is first seen in a queue, or runs.
    pub(crate) kind: &'static str,
    /// Rust code leaves the name empty.
    pub(crate) place: Option<StackFrame>,
    /// It tells one connection from another.
    pub(crate) peer: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Waiting {
    pub(crate) work: WorkId,
    /// Since the recording began.
    pub(crate) due: Option<Duration>,
    pub(crate) is_referenced: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Contents {
    /// In the order that they will run.
    pub(crate) listed: Vec<Waiting>,
    /// How many more there are.
    pub(crate) unlisted: usize,
}

/// In the order of [`Queue::ALL`]. Steps share the queues that did not change.
pub(crate) type Queues = [Arc<Contents>; Queue::ALL.len()];

#[derive(Clone)]
pub(crate) enum Event {
    Starts,
    /// The set-up code hands over to the loop.
    LoopStarts,
    Runs(WorkId),
    /// It runs inside other code, which called it.
    RunsNested(WorkId),
    Schedules(Queue, Waiting),
    Withdraws(WorkId),
    /// A handle that had stopped is active again.
    Resumes(WorkId),
    Prints(String),
    Does {
        what: String,
        why: &'static str,
    },
    Waits(Duration),
    Returns {
        is_alive: bool,
    },
}

impl Event {
    /// The work that begins to run in it.
    pub(crate) fn work(&self) -> Option<WorkId> {
        if let Self::Runs(work) | Self::RunsNested(work) = *self { Some(work) } else { None }
    }
}

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) turn: u64,
    pub(crate) phase: Option<Phase>,
    /// Since the recording began.
    pub(crate) time: Duration,
    pub(crate) event: Event,
    /// Innermost first.
    pub(crate) stack: Vec<StackFrame>,
    /// After the event.
    pub(crate) queues: Queues,
}

impl Step {
    pub(crate) fn queue(&self, queue: Queue) -> &Contents {
        &self.queues[queue as usize]
    }
}

#[derive(Clone)]
pub(crate) struct Recording {
    pub(crate) works: Vec<Work>,
    pub(crate) steps: Vec<Step>,
    /// The program went on after the last step that there was room for.
    pub(crate) is_cut_short: bool,
}
