//! Turning what the inspector hears into steps.
//!
//! The loop does not announce every change to a queue, which would slow it for everyone. So the
//! queues are read whenever it announces anything, and a difference becomes a step.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::changes::{arrivals, entries, holds, without};
use super::record::{
    Contents, Event, Queue, Queues, Recording, StackFrame, Step, Waiting, Work, WorkId,
};
use super::survey::{Key, Sighting, made_at, survey};
use crate::failure::Site;
use crate::inspect::records::Running;
use crate::inspect::site::is_users;
use crate::runtime::{Id, Loop, Ticket, Trigger};
use crate::time::Instant;

/// Of each queue, in each step. The rest are counted.
const MOST_LISTED: usize = 100;

const OURS: &str = "phaseloop's own work";

/// Whose source the steps are about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Narrator {
    Rust,
    /// It reports its own steps, and work that it has not named is its private affair.
    Interpreter,
}

#[derive(Clone)]
pub(crate) struct Recorder {
    recording: Recording,
    narrator: Narrator,
    capacity: usize,
    began: Instant,
    /// Where the recording was started.
    site: Site,
    /// As in `Causes`, a slot's work outlasts its entry.
    by_slot: FxHashMap<u32, (Id, WorkId)>,
    by_ticket: FxHashMap<Ticket, WorkId>,
    /// The works from here on were made since the interpreter's last step.
    newest: WorkId,
    /// Outermost first. Outside a run, the first is the set-up code.
    stack: Vec<Level>,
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
            recording: Recording::default(),
            narrator,
            capacity,
            began: lp.read_clock(),
            site,
            by_slot: FxHashMap::default(),
            by_ticket: FxHashMap::default(),
            newest: 0,
            stack: Vec::new(),
        };
        let name = if lp.is_running() { "callback" } else { "main" };
        recorder.add(lp, Event::Starts, Vec::new());
        recorder.stack.push(Level { step: 0, frame: StackFrame::at(name, site) });
        recorder
    }

    pub(crate) fn recording(&self) -> &Recording {
        &self.recording
    }

    pub(crate) fn entry_made(&mut self, id: Id) {
        // It is not ready to be read, so the changes before it are noted at the next chance.
        let work = self.add_work();
        self.by_slot.insert(id.slot, (id, work));
    }

    /// A job that stands for the entry in `slot`, such as its answer, is the same work.
    pub(crate) fn job_made(&mut self, lp: &Loop, ticket: Ticket, slot: Option<u32>) {
        self.note_changes(lp);
        let known = slot.and_then(|slot| self.by_slot.get(&slot)).map(|&(_, work)| work);
        let work = known.unwrap_or_else(|| self.add_work());
        self.by_ticket.insert(ticket, work);
    }

    pub(crate) fn callback_begins(&mut self, lp: &Loop, running: &Running, trigger: Trigger) {
        if lp.is_running() && running.depth == 0 {
            // The end of the callback that started the recording goes unheard.
            self.stack.clear();
        }
        self.note_changes(lp);
        let known = match trigger {
            Trigger::Queue(_, ticket) => ticket.and_then(|it| self.by_ticket.remove(&it)),
            _ => self.served_work(lp, running.site),
        };
        let work = known.unwrap_or_else(|| self.add_work());
        self.describe(work, running.kind, running.site);
        let event = if self.stack.is_empty() { Event::Runs(work) } else { Event::RunsNested(work) };
        let frame = match &self.recording.works[work] {
            Work { place: Some(place), .. } if place.name == OURS => place.clone(),
            Work { kind, .. } => StackFrame::at(kind, running.site),
        };
        self.stack.push(Level { step: self.recording.steps.len(), frame });
        let queues = self.read_queues(lp);
        self.add_here(lp, event, None, queues);
    }

    /// One handle may run another's callback, as a window does for its tasks.
    fn served_work(&mut self, lp: &Loop, site: Site) -> Option<WorkId> {
        let served = lp.dispatch.served().filter(|_| self.stack.is_empty());
        let own = served.and_then(|it| self.by_slot.get(&it.slot)).map(|&(_, work)| work);
        let place = own.and_then(|work| self.recording.works[work].place.as_ref());
        if self.narrator == Narrator::Interpreter || place == Some(&StackFrame::at("", site)) {
            return own;
        }
        made_at(lp, site).and_then(|it| self.identify(&it)).or(own)
    }

    pub(crate) fn callback_ends(&mut self, lp: &Loop, failed: bool) {
        self.note_changes(lp);
        if failed {
            self.add_here(lp, Event::Does("The callback fails.".into()), None, self.last_queues());
        }
        self.stack.pop();
        self.newest = self.recording.works.len();
    }

    pub(crate) fn run_begins(&mut self, lp: &Loop) {
        if !self.stack.is_empty() {
            self.note_changes(lp);
            self.stack.clear();
            self.add(lp, Event::LoopStarts, Vec::new());
        }
    }

    pub(crate) fn run_returns(&mut self, lp: &Loop) {
        self.add(lp, Event::Returns { is_alive: lp.is_alive() }, Vec::new());
        let frame = StackFrame::at("main", self.site);
        self.stack = vec![Level { step: self.recording.steps.len(), frame }];
    }

    pub(crate) fn waited(&mut self, lp: &Loop, mut time: Duration) {
        // One wait for a distant timer may take several polls.
        if let Some(&Step { event: Event::Waits(earlier), .. }) = self.recording.steps.last() {
            self.recording.steps.pop();
            time += earlier;
        }
        self.add(lp, Event::Waits(time), Vec::new());
    }

    pub(crate) fn prints(&mut self, lp: &Loop, text: String, site: Site) {
        self.note_changes(lp);
        self.add_here(lp, Event::Prints(text), Some(StackFrame::at("", site)), self.last_queues());
    }

    /// A step of the interpreter's.
    pub(crate) fn report(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>) {
        self.add(lp, event, stack);
        self.newest = self.recording.works.len();
    }

    /// Names what the interpreter has just scheduled, and makes a step of it.
    pub(crate) fn name_newest(
        &mut self,
        lp: &Loop,
        kind: &'static str,
        name: &StackFrame,
        stack: Vec<StackFrame>,
    ) {
        self.recording.works[self.newest..].fill(Work { kind, place: Some(name.clone()) });
        let queues = self.read_queues(lp);
        let event = match arrivals(&self.last_queues(), &queues).first() {
            Some(&(queue, waiting)) => Event::Schedules(queue, waiting),
            None => Event::Does(format!("{} is scheduled.", name.name)),
        };
        self.report(lp, event, stack);
    }

    /// An interpreter may learn what a queued callback is only when it runs.
    pub(crate) fn name_running(&mut self, frame: StackFrame) {
        let Some(step) = self.stack.last().and_then(|it| self.recording.steps.get_mut(it.step))
        else {
            return;
        };
        step.stack = vec![frame.clone()];
        if let Event::Runs(work) = &mut step.event {
            // A handle keeps its name, since it has other callbacks too.
            let is_handle =
                step.queues[Queue::Handles as usize].listed.iter().any(|it| it.work == *work);
            if !is_handle {
                self.recording.works[*work].place = Some(frame);
            }
        }
    }

    /// Makes steps of whatever the running Rust code has done to the queues since the last one.
    fn note_changes(&mut self, lp: &Loop) {
        let Some(running) = self.stack.last().filter(|_| self.narrator == Narrator::Rust) else {
            return;
        };
        let own = self.recording.steps.get(running.step).and_then(|step| step.event.work());
        let (before, now) = (self.last_queues(), self.read_queues(lp));
        let arrivals = arrivals(&before, &now);
        let has_left = |work: &WorkId| Some(*work) != own && !holds(&now, *work);
        for work in entries(&before).map(|(_, it)| it.work).filter(has_left) {
            self.add_here(lp, Event::Withdraws(work), None, without(&now, &arrivals));
        }
        for (at, &(queue, waiting)) in arrivals.iter().enumerate() {
            // What was there before is being restarted or woken, by code at some other line.
            let place = self.recording.works[waiting.work].place.clone();
            let place = place.filter(|_| !holds(&before, waiting.work));
            let queues = without(&now, &arrivals[at + 1..]);
            self.add_here(lp, Event::Schedules(queue, waiting), place, queues);
        }
        self.amend(now);
    }

    /// What the loop did between two callbacks shows as part of the last step.
    pub(crate) fn phase_begins(&mut self, lp: &Loop) {
        self.stack.clear();
        let queues = self.read_queues(lp);
        self.amend(queues);
    }

    fn amend(&mut self, queues: Queues) {
        if let Some(last) = self.recording.steps.last_mut().filter(|_| !self.recording.is_cut_short)
        {
            last.queues = queues;
        }
    }

    fn last_queues(&self) -> Queues {
        self.recording.steps.last().map(|step| step.queues.clone()).unwrap_or_default()
    }

    /// Adds a step of Rust code. It is at `place` if that is known, and else where its callback began.
    fn add_here(&mut self, lp: &Loop, event: Event, place: Option<StackFrame>, queues: Queues) {
        if let Some((level, place)) = self.stack.last_mut().zip(place) {
            (level.frame.file, level.frame.line) = (place.file, place.line);
        }
        let frames = self.stack.iter().rev().map(|level| level.frame.clone());
        let stack = frames.filter(|_| self.narrator == Narrator::Rust).collect();
        self.push(lp, event, stack, queues);
    }

    fn add(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>) {
        let queues = self.read_queues(lp);
        self.push(lp, event, stack, queues);
    }

    fn push(&mut self, lp: &Loop, event: Event, stack: Vec<StackFrame>, queues: Queues) {
        if self.recording.steps.len() == self.capacity {
            self.recording.is_cut_short = true;
            return;
        }
        let (turn, time) = (lp.turn(), lp.read_clock() - self.began);
        let phase = lp.phase().filter(|_| !matches!(event, Event::Returns { .. }));
        self.recording.steps.push(Step { turn, phase, time, event, stack, queues });
    }

    fn read_queues(&mut self, lp: &Loop) -> Queues {
        Queue::ALL.map(|queue| {
            let mut contents = Contents::default();
            for sighting in survey(lp, queue) {
                if contents.listed.len() == MOST_LISTED {
                    contents.unlisted += 1;
                } else if let Some(work) = self.identify(&sighting) {
                    let Sighting { due, is_referenced, .. } = sighting;
                    let due = due.map(|due| due - self.began);
                    contents.listed.push(Waiting { work, due, is_referenced });
                }
            }
            match self.recording.steps.last().map(|last| &last.queues[queue as usize]) {
                Some(same) if **same == contents => Arc::clone(same),
                _ => Arc::new(contents),
            }
        })
    }

    /// `None` for what is not to be shown.
    fn identify(&mut self, sighting: &Sighting) -> Option<WorkId> {
        let known = match sighting.key {
            Key::Job(ticket) => ticket.and_then(|ticket| self.by_ticket.get(&ticket).copied()),
            Key::Entry(id) => self.by_slot.get(&id.slot).filter(|it| it.0 == id).map(|it| it.1),
        };
        let work = match (known, sighting.key) {
            (Some(work), _) => work,
            _ if self.narrator == Narrator::Interpreter => return None,
            // These are older than the recording.
            (None, Key::Entry(id)) => {
                let work = self.add_work();
                self.by_slot.insert(id.slot, (id, work));
                work
            }
            (None, Key::Job(_)) => {
                let place = Some(StackFrame::at("", sighting.site));
                let is_alike = |it: &Work| it.kind == sighting.kind && it.place == place;
                self.recording.works.iter().position(is_alike).unwrap_or_else(|| self.add_work())
            }
        };
        self.describe(work, sighting.kind, sighting.site);
        self.recording.works[work].place.is_some().then_some(work)
    }

    fn describe(&mut self, work: WorkId, kind: &'static str, site: Site) {
        let work = &mut self.recording.works[work];
        if work.kind.is_empty() {
            work.kind = kind;
            if self.narrator == Narrator::Rust {
                work.place = Some(match self.stack.last().filter(|_| !is_users(&site)) {
                    // Its own line is no use to the reader, so it goes under the code that caused it.
                    Some(level) => StackFrame { name: OURS.into(), ..level.frame.clone() },
                    None => StackFrame::at("", site),
                });
            }
        }
    }

    fn add_work(&mut self) -> WorkId {
        self.recording.works.push(Work::default());
        self.recording.works.len() - 1
    }
}
