//! Why each step happened when it did.

use crate::inspect::steps::{Event, Queue, Recording, Step, WorkId};
use crate::runtime::Phase;

/// A sentence for each step.
pub(super) fn reasons(recording: &Recording) -> impl Iterator<Item = &'static str> {
    let mut last_run = None;
    recording.steps.iter().enumerate().map(move |(at, step)| match step.event {
        Event::Runs(work) => {
            let run = Run::of(recording, at, work);
            why_it_runs(run, last_run.replace(run))
        }
        Event::Starts => "The main code runs to its end before any callback does.",
        Event::LoopStarts => "Callbacks run only when the call stack is empty, and now it is.",
        Event::RunsNested(_) => {
            "The running code calls it directly, so it does not wait in any queue."
        }
        Event::Schedules(queue, _) => when_it_will_run(queue),
        Event::Withdraws(_) => {
            "It was stopped or closed, or its work is done, so it no longer waits."
        }
        Event::Resumes(_) => "It had stopped, and now the loop watches it again.",
        Event::Prints(_) => "Running code is never interrupted, so this happens at once.",
        Event::Does { why, .. } => why,
        Event::Waits(_) => {
            "Nothing is ready, so the poll phase sleeps until I/O or the next timer."
        }
        Event::Returns { is_alive: true } => "The run is over, although work is still waiting.",
        Event::Returns { .. } if step.queues.iter().any(|it| !it.listed.is_empty()) => {
            "What is left is unreferenced, so it does not keep the loop alive."
        }
        Event::Returns { .. } => "Every queue is empty, and nothing is left to wait for.",
    })
}

#[derive(Clone, Copy)]
struct Run<'a> {
    step: &'a Step,
    kind: &'static str,
    /// The queue that it came from.
    queue: Option<Queue>,
}

impl<'a> Run<'a> {
    fn of(recording: &'a Recording, at: usize, work: WorkId) -> Self {
        let (before, kind) = (&recording.steps[at - 1], recording.works[work].kind);
        let held = |&queue: &Queue| before.queue(queue).listed.iter().any(|it| it.work == work);
        let queue = Queue::holding(kind).or_else(|| Queue::ALL.into_iter().find(held));
        Self { step: &recording.steps[at], kind, queue }
    }

    fn has_waiting(self, queue: Queue) -> bool {
        !self.step.queue(queue).listed.is_empty()
    }

    fn has_due_timer(self) -> bool {
        let first = self.step.queue(Queue::Timers).listed.first();
        first.and_then(|timer| timer.due).is_some_and(|due| due <= self.step.time)
    }
}

fn why_it_runs(run: Run<'_>, last: Option<Run<'_>>) -> &'static str {
    let last_queue = last.and_then(|last| last.queue);
    match run.queue {
        Some(Queue::Ticks) if last_queue == Some(Queue::Microtasks) => {
            "The microtasks have all run, so the loop goes back to the ticks that they queued."
        }
        Some(Queue::Ticks) if run.has_waiting(Queue::Microtasks) => {
            "Ticks drain before microtasks, whichever was queued first."
        }
        Some(Queue::Ticks) => "Ticks run, oldest first, as soon as the call stack is empty.",
        Some(Queue::Microtasks) if run.has_waiting(Queue::Ticks) => {
            "Once microtasks have begun they drain to the end, so a new tick has to wait."
        }
        Some(Queue::Microtasks) if last_queue == Some(Queue::Microtasks) => {
            "Microtasks run oldest first, until there are none."
        }
        Some(Queue::Microtasks) => {
            "No tick is waiting, so microtasks drain before the loop runs anything else."
        }
        _ => why_in_this_phase(run),
    }
}

fn why_in_this_phase(run: Run<'_>) -> &'static str {
    match (run.step.phase, run.kind) {
        (_, "task") => "Tasks run one at a time, each after the microtasks of the one before.",
        (_, "event listener") => {
            "The loop calls an event's listeners one by one, and drains microtasks after each."
        }
        (_, "render hook" | "frame callback") => {
            "A frame is due, and its steps run in a fixed order."
        }
        (_, "idle callback") => "No task or frame is waiting, so there is idle time.",
        (Some(Phase::Timers), _) if run.step.turn == 0 => {
            "It was already due when the loop started, and a run begins with the timers."
        }
        (Some(Phase::Timers), _) if run.has_due_timer() => {
            "Several timers are due, and they run by due time, then in the order they were set."
        }
        (Some(Phase::Timers), _) => "It is due, and the loop has reached the timers phase.",
        (Some(Phase::Pending), _) => {
            "Its result was ready earlier, and such callbacks wait for the pending phase."
        }
        (Some(Phase::Idle), _) => "Idle handles run once in every turn, after the pending phase.",
        (Some(Phase::Prepare), _) => "Prepare handles run once in every turn, just before poll.",
        (Some(Phase::Poll), _) => "Its I/O is ready, and the poll phase runs I/O callbacks.",
        (Some(Phase::Check), "immediate") if run.has_due_timer() => {
            "The check phase comes before the timers phase, so an immediate beats a due timer."
        }
        (Some(Phase::Check), "immediate") => {
            "Immediates run, oldest first, in the check phase, which follows poll."
        }
        (Some(Phase::Check), _) => "Check handles run once in every turn, just after poll.",
        (Some(Phase::Close), _) => {
            "Close callbacks run, newest first, in the close phase, which follows check."
        }
        (None, _) => "It was already waiting when the loop started.",
    }
}

fn when_it_will_run(queue: Queue) -> &'static str {
    match queue {
        Queue::Ticks => "A tick is only queued now, and runs when the call stack is empty.",
        Queue::Microtasks => {
            "A microtask is only queued now, and runs after this code and any ticks."
        }
        Queue::Timers => "A timer runs in the first timers phase at or after its due time.",
        Queue::Pending => "No callback runs inside the call that caused it, so this one waits.",
        Queue::Immediates => "An immediate waits for the next check phase to begin.",
        Queue::Closing => {
            "A handle stops at once, but its close callback waits for the close phase."
        }
        Queue::Handles => {
            "The loop now watches it, and calls back when its phase or its I/O comes."
        }
    }
}
