//! Knowing each handle and queued callback again, from step to step.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::record::{Contents, Queue, Queues, StackFrame, Waiting, Work, WorkId};
use super::survey::{Key, Sighting, made_at, survey};
use crate::failure::Site;
use crate::inspect::site::is_users;
use crate::runtime::{Id, Loop, Ticket};
use crate::time::Instant;

/// Of each queue, in each step. The rest are counted.
const MOST_LISTED: usize = 100;

pub(super) const OURS: &str = "phaseloop's own work";

/// Whose source the steps are about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Narrator {
    Rust,
    /// It reports its own steps, and work that it has not named is its private affair.
    Interpreter,
}

#[derive(Clone)]
pub(super) struct Catalogue {
    pub(super) narrator: Narrator,
    pub(super) began: Instant,
    pub(super) works: Vec<Work>,
    /// The line that the running Rust code was last seen at.
    pub(super) here: Option<StackFrame>,
    /// As in `Causes`, a slot's work outlasts its entry.
    by_slot: FxHashMap<u32, (Id, WorkId)>,
    by_ticket: FxHashMap<Ticket, WorkId>,
}

impl Catalogue {
    pub(super) fn new(narrator: Narrator, began: Instant) -> Self {
        let (by_slot, by_ticket) = Default::default();
        Self { narrator, began, works: Vec::new(), here: None, by_slot, by_ticket }
    }

    pub(super) fn add(&mut self) -> WorkId {
        self.works.push(Work::default());
        self.works.len() - 1
    }

    pub(super) fn add_entry(&mut self, id: Id) -> WorkId {
        let work = self.add();
        self.by_slot.insert(id.slot, (id, work));
        work
    }

    /// A job that stands for the entry in `slot`, such as its answer, is the same work.
    pub(super) fn add_job(&mut self, ticket: Ticket, slot: Option<u32>) {
        let work = slot.and_then(|slot| self.in_slot(slot)).unwrap_or_else(|| self.add());
        self.by_ticket.insert(ticket, work);
    }

    pub(super) fn take_job(
        &mut self,
        ticket: Option<Ticket>,
        kind: &str,
        site: Site,
    ) -> Option<WorkId> {
        match ticket {
            Some(ticket) => self.by_ticket.remove(&ticket),
            None => self.alike(kind, site),
        }
    }

    /// The handle that the loop is working for.
    pub(super) fn served(&self, lp: &Loop) -> Option<WorkId> {
        self.in_slot(lp.dispatch.served()?.slot)
    }

    fn in_slot(&self, slot: u32) -> Option<WorkId> {
        self.by_slot.get(&slot).map(|&(_, work)| work)
    }

    /// A job from before the recording has no ticket to tell it by.
    fn alike(&self, kind: &str, site: Site) -> Option<WorkId> {
        let place = Some(StackFrame::at("", site));
        self.works.iter().position(|it| it.kind == kind && it.place == place)
    }

    /// Whose callback is the one from `site`, while the loop works for `served`. One handle may run
    /// another's, as a window does for its tasks.
    pub(super) fn owner(
        &mut self,
        lp: &Loop,
        served: Option<WorkId>,
        site: Site,
    ) -> Option<WorkId> {
        let place = served.and_then(|work| self.works[work].place.as_ref());
        if self.narrator == Narrator::Interpreter || place == Some(&StackFrame::at("", site)) {
            return served;
        }
        made_at(lp, site).and_then(|it| self.identify(&it)).or(served)
    }

    /// Shares with `last` the queues that are as they were.
    pub(super) fn read_queues(&mut self, lp: &Loop, last: &Queues) -> Queues {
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
            let last = &last[queue as usize];
            if **last == contents { Arc::clone(last) } else { Arc::new(contents) }
        })
    }

    /// `None` for what is not to be shown.
    fn identify(&mut self, sighting: &Sighting) -> Option<WorkId> {
        let known = match sighting.key {
            Key::Job(Some(ticket)) => self.by_ticket.get(&ticket).copied(),
            Key::Job(None) => self.alike(sighting.kind, sighting.site),
            Key::Entry(id) => self.by_slot.get(&id.slot).filter(|it| it.0 == id).map(|it| it.1),
        };
        let work = match (known, sighting.key) {
            (Some(work), _) => work,
            _ if self.narrator == Narrator::Interpreter => return None,
            // These are older than the recording.
            (None, Key::Entry(id)) => self.add_entry(id),
            (None, Key::Job(_)) => self.add(),
        };
        self.describe(work, sighting.kind, sighting.site);
        self.works[work].peer = self.works[work].peer.or(sighting.peer);
        self.works[work].place.is_some().then_some(work)
    }

    /// The first description counts.
    pub(super) fn describe(&mut self, work: WorkId, kind: &'static str, site: Site) {
        let work = &mut self.works[work];
        if !work.kind.is_empty() {
            return;
        }
        work.kind = kind;
        if self.narrator == Narrator::Rust {
            work.place = Some(match self.here.clone().filter(|_| !is_users(&site)) {
                // Its own line is no use to the reader, so it goes under the code that caused it.
                Some(here) => StackFrame { name: OURS.into(), ..here },
                None => StackFrame::at("", site),
            });
        }
    }
}
