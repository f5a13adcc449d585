//! Which callback made each handle, and queued each job.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::chain::Chain;
use crate::inspect::records::Running;
use crate::runtime::{Id, Ticket};

thread_local! {
    /// It goes on across inspectors, so that none takes an earlier one's ticket for its own.
    static LAST_TICKET: Cell<Ticket> = const { Cell::new(Ticket::MAX) };
}

#[derive(Clone)]
pub(crate) struct Cause {
    pub(crate) number: u64,
    pub(crate) chain: Option<Chain>,
}

impl From<&Running> for Cause {
    fn from(running: &Running) -> Self {
        Self { number: running.number, chain: running.chain.clone() }
    }
}

/// It holds one cause for each slot of the handle table and each queued job, and so shares their limit.
#[derive(Default)]
pub(crate) struct Causes {
    /// A cause outlasts its entry, which a one-shot leaves just before its callback.
    by_slot: Vec<Option<Cause>>,
    by_ticket: FxHashMap<Ticket, Cause>,
    /// The latest entry that no callback made.
    orphan: Option<Id>,
}

impl Causes {
    pub(crate) fn of_entry(&self, slot: u32) -> Option<Cause> {
        self.by_slot.get(slot as usize)?.clone()
    }

    pub(crate) fn note_entry(&mut self, id: Id, cause: Option<Cause>, is_orphan: bool) {
        let slot = id.slot as usize;
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, None);
        }
        self.by_slot[slot] = cause;
        self.orphan = is_orphan.then_some(id);
    }

    /// A connection is made just before its accept callback, which is where its handlers come from.
    pub(crate) fn adopt_connection(&mut self, running: &Running) {
        let connection = running.client.map(|client| client.connection);
        if let Some(id) = self.orphan.take().filter(|&id| connection == Some(id)) {
            self.note_entry(id, Some(running.into()), false);
        }
    }

    pub(crate) fn keep(&mut self, cause: Option<Cause>) -> Ticket {
        let ticket = LAST_TICKET.get().checked_add(1).unwrap_or(Ticket::MIN);
        LAST_TICKET.set(ticket);
        self.by_ticket.extend(cause.map(|cause| (ticket, cause)));
        ticket
    }

    pub(crate) fn redeem(&mut self, ticket: Option<Ticket>) -> Option<Cause> {
        self.by_ticket.remove(&ticket?)
    }
}
