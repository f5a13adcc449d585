//! Turning what the inspector hears into steps.
//!
//! The loop does not announce every change to a queue, which would slow it for everyone. So the
//! queues are read whenever it announces anything, and a difference becomes a step.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::{Catalogue, Narrator, OURS};
use super::changes::{arrivals, before_taking, departures, without};
use super::record::{Event, Queue, Queues, Recording, StackFrame, Step, Waiting, Work, WorkId};
use crate::failure::Site;
use crate::inspect::records::Running;
use crate::runtime::{Id, Loop, Mark, Ticket, Trigger};

/// A shorter one would show as no time at all.
const SHORTEST_WAIT: Duration = Duration::from_micros(50);

#[derive(Clone)]
pub(crate) struct Recorder {
    catalogue: Catalogue,
    steps: Vec<Step>,
    capacity: usize,
    is_cut_short: bool,
    /// Where the recording was started.
    site: Site,
    /// Outermost first. Outside a run, the first is the set-up code.
    stack: Vec<Level>,
    /// The works from here on were made since the interpreter's last step.
    newest: WorkId,
    /// The works that a step has scheduled, and that can now only be resumed or restarted.
    scheduled: FxHashSet<WorkId>,
    /// Where each future was last seen, which is where it goes on.
    paused_at: FxHashMap<WorkId, StackFrame>,
}

#[derive(Clone)]
struct Level {
    /// The step in which it began.
    step: usize,
    frame: StackFrame,
}

impl Recorder {
    pub(crate) fn start(lp: &Loop, narrator: Narrator, capacity: usize, site: Site) -> Self {
        let mut recorder = Self {
            catalogue: Catalogue::new(narrator, lp.read_clock()),
            steps: Vec::new(),
            capacity,
            is_cut_short: false,
            site,
            stack: Vec::new(),
            newest: 0,
            scheduled: FxHashSet::default(),
            paused_at: FxHashMap::default(),
        };
        recorder.add(lp, Event::Starts, Vec::new());
        let name = if lp.is_running() { "callback" } else { "main" };
        recorder.stack.push(Level { step: 0, frame: StackFrame::at(name, site) });
        recorder
    }

    pub(crate) fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    pub(crate) fn recording(&self) -> Recording {
        let (works, steps) = (self.catalogue.works.clone(), self.steps.clone());
        Recording { works, steps, is_cut_short: self.is_cut_short }
    }

    /// It is not ready to be read, so the changes before it are noted at the next chance.
    pub(crate) fn entry_made(&mut self, id: Id) {
        self.catalogue.add_entry(id);
    }

    pub(crate) fn job_made(&mut self, lp: &Loop, ticket: Ticket, slot: Option<u32>) {
        match slot {
            None => self.note_changes(lp),
            // Its entry may have just left the table, which is no step. If it is still there, it is
            // seen under its own kind before it is seen as a job.
            Some(_) => drop(self.read_queues(lp)),
        }
        self.catalogue.add_job(ticket, slot);
    }

    pub(crate) fn callback_begins(&mut self, lp: &Loop, running: &Running, trigger: Trigger) {
        if lp.is_running() && running.depth == 0 {
            // The end of the callback that started the recording goes unheard.
            self.stack.clear();
        }
        let Running { kind, site, .. } = *running;
        let served = self.catalogue.served(lp).filter(|_| self.stack.is_empty());
        let (known, source) = match trigger {
            Trigger::Queue(_, ticket) => {
                (self.catalogue.take_job(ticket, kind, site), Queue::holding(kind))
            }
            _ => (self.catalogue.owner(lp, served, site), None),
        };
        let work = known.unwrap_or_else(|| self.catalogue.add());
        self.catalogue.describe(work, kind, site);
        let now = self.read_queues(lp);
        let last = self.last_queues();
        let mut before = before_taking(&last, &now, work, source);
        if let Some(handle) = served.filter(|_| source.is_none()) {
            before = before_taking(&last, &before, handle, None);
        }
        self.move_on_to(lp, before);

        let event = if self.stack.is_empty() { Event::Runs(work) } else { Event::RunsNested(work) };
        let frame = match (&self.catalogue.works[work], self.paused_at.get(&work)) {
            (_, Some(frame)) => frame.clone(),
            (Work { place: Some(place), .. }, _) if place.name == OURS => place.clone(),
            (Work { kind, .. }, _) => StackFrame::at(kind, site),
        };
        self.stack.push(Level { step: self.steps.len(), frame });
        self.add_here(lp, event, None, now);
    }

    pub(crate) fn callback_ends(&mut self, lp: &Loop, failed: bool) {
        self.note_changes(lp);
        if failed {
            let why = "It panicked or returned an error, and that fails its scope.";
            let event = Event::Does { what: "The callback fails.".into(), why };
            self.add_here(lp, event, None, self.last_queues());
        }
        let future = self.running_work().filter(|&it| self.catalogue.works[it].kind == "future");
        self.paused_at.extend(future.zip(self.stack.pop().map(|level| level.frame)));
        self.newest = self.catalogue.works.len();
    }

    pub(crate) fn run_begins(&mut self, lp: &Loop) {
        if !self.stack.is_empty() {
            self.note_changes(lp);
            self.stack.clear();
            self.add(lp, Event::LoopStarts, Vec::new());
        }
    }

    pub(crate) fn run_returns(&mut self, lp: &Loop) {
        self.stack.clear();
        self.note_changes(lp);
        self.add(lp, Event::Returns { is_alive: lp.is_alive() }, Vec::new());
        let frame = StackFrame::at("main", self.site);
        self.stack.push(Level { step: self.steps.len(), frame });
    }

    pub(crate) fn waited(&mut self, lp: &Loop, mut time: Duration) {
        self.stack.clear();
        // One wait for a distant timer may take several polls.
        if let Some(&Step { event: Event::Waits(earlier), .. }) = self.steps.last() {
            self.steps.pop();
            time += earlier;
        }
        if time >= SHORTEST_WAIT {
            self.note_changes(lp);
            self.add(lp, Event::Waits(time), Vec::new());
        }
    }

    pub(crate) fn prints(&mut self, lp: &Loop, text: String, site: Site) {
        self.note_changes(lp);
        self.add_here(lp, Event::Prints(text), Some(StackFrame::at("", site)), self.last_queues());
    }

    pub(crate) fn marked(&mut self, lp: &Loop, Mark { category, name, outcome, .. }: &Mark) {
        let what = format!("The {category} {name:?} reports: {outcome}");
        let why = "A policy acts as soon as a result comes or a time limit passes.";
        self.add_here(lp, Event::Does { what, why }, None, self.last_queues());
        self.note_changes(lp);
    }

    /// A step of the interpreter's.
    pub(crate) fn report(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>) {
        self.add(lp, event, stack);
        self.newest = self.catalogue.works.len();
    }

    /// Names what the interpreter has just scheduled, and makes a step of it.
    pub(crate) fn name_newest(&mut self, lp: &Loop, work: Work, stack: Vec<StackFrame>) {
        let first = std::mem::replace(&mut self.newest, self.catalogue.works.len());
        self.catalogue.works[first..].fill(work);
        let now = self.read_queues(lp);
        let arrivals = arrivals(&self.last_queues(), &now);
        match arrivals.into_iter().find(|(_, waiting)| waiting.work >= first) {
            Some((queue, waiting)) => self.push(lp, Event::Schedules(queue, waiting), stack, now),
            None => self.amend(now),
        }
    }

    /// An interpreter may learn what a queued callback is only when it runs.
    pub(crate) fn name_running(&mut self, frame: StackFrame) {
        let Some(step) = self.stack.last().and_then(|it| self.steps.get_mut(it.step)) else {
            return;
        };
        step.stack = vec![frame.clone()];
        // A handle keeps its name, since it has other callbacks too.
        let is_handle = |work| step.queue(Queue::Handles).listed.iter().any(|it| it.work == work);
        if let Some(work) = step.event.work().filter(|&work| !is_handle(work)) {
            self.catalogue.works[work].place = Some(frame);
        }
    }

    fn running_work(&self) -> Option<WorkId> {
        self.steps.get(self.stack.last()?.step)?.event.work()
    }

    fn note_changes(&mut self, lp: &Loop) {
        if self.catalogue.narrator == Narrator::Rust {
            let now = self.read_queues(lp);
            self.move_on_to(lp, now);
        }
    }

    /// Makes steps of what has happened to the queues since the last one. What is not worth a step
    /// shows as part of the step before.
    fn move_on_to(&mut self, lp: &Loop, now: Queues) {
        if self.catalogue.narrator == Narrator::Rust {
            let before = self.last_queues();
            let own =
                [self.running_work(), self.catalogue.served(lp).filter(|_| !self.stack.is_empty())];
            let mut arrivals = arrivals(&before, &now);
            // Other handles keep timers for limits of their own, which they move all the time.
            let is_timer =
                |it: &Waiting| matches!(self.catalogue.works[it.work].kind, "timer" | "timeout");
            arrivals.retain(|(queue, waiting)| *queue != Queue::Timers || is_timer(waiting));
            for work in
                departures(&before, &now).into_iter().filter(|&work| !own.contains(&Some(work)))
            {
                self.add_here(lp, Event::Withdraws(work), None, without(&now, &arrivals));
            }
            for (at, &(queue, waiting)) in arrivals.iter().enumerate() {
                let (event, place) = match (self.scheduled.insert(waiting.work), queue) {
                    (true, _) => {
                        let place = self.catalogue.works[waiting.work].place.clone();
                        (Event::Schedules(queue, waiting), place)
                    }
                    (false, Queue::Handles) => (Event::Resumes(waiting.work), None),
                    (false, _) => (Event::Schedules(queue, waiting), None),
                };
                self.add_here(lp, event, place, without(&now, &arrivals[at + 1..]));
            }
        }
        self.amend(now);
    }

    fn amend(&mut self, queues: Queues) {
        if let Some(last) = self.steps.last_mut().filter(|_| !self.is_cut_short) {
            last.queues = queues;
        }
    }

    fn last_queues(&self) -> Queues {
        self.steps.last().map(|step| step.queues.clone()).unwrap_or_default()
    }

    fn read_queues(&mut self, lp: &Loop) -> Queues {
        self.catalogue.here = self.stack.last().map(|level| level.frame.clone());
        self.catalogue.read_queues(lp, &self.last_queues())
    }

    /// Adds a step of Rust code. It is at `place` if that is known, and else where it was last seen.
    fn add_here(&mut self, lp: &Loop, event: Event, place: Option<StackFrame>, queues: Queues) {
        if let Some((level, place)) = self.stack.last_mut().zip(place) {
            (level.frame.file, level.frame.line) = (place.file, place.line);
        }
        let frames = self.stack.iter().rev().map(|level| level.frame.clone());
        let stack = frames.filter(|_| self.catalogue.narrator == Narrator::Rust).collect();
        self.push(lp, event, stack, queues);
    }

    fn add(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>) {
        let queues = self.read_queues(lp);
        self.push(lp, event, stack, queues);
    }

    fn push(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>, queues: Queues) {
        if self.steps.len() == self.capacity {
            self.is_cut_short = true;
            return;
        }
        let (turn, time) = (lp.turn(), lp.read_clock() - self.catalogue.began);
        let phase = lp.phase().filter(|_| !matches!(event, Event::Returns { .. }));
        self.steps.push(Step { turn, phase, time, event, stack, queues });
    }
}
