//! What may look on while the loop `L` works. Each is lifted out of the loop while it is told
//! something, so it must run no callback.

use std::any::Any;
use std::net::SocketAddr;
use std::time::Duration;

use crate::chain::Chain;
use crate::failure::Site;
use crate::runtime::id::{Id, Scope};
use crate::runtime::job::Ticket;
use crate::runtime::phase::Phase;
use crate::time::Instant;

/// Why the loop runs users' code.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// It belongs to the entry that is [served](Served), if there is one.
    Served,
    /// It waited in the queue of this name.
    Queue(&'static str, Option<Ticket>),
    Drop,
}

/// The entry on whose behalf the loop is working. It may have left the table already.
#[derive(Clone, Copy)]
pub(crate) struct Served {
    pub(crate) slot: u32,
    pub(crate) name: &'static str,
}

/// Something that a higher floor wants on a timeline.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) category: &'static str,
    pub(crate) name: String,
    pub(crate) outcome: String,
    pub(crate) site: Site,
    /// If it is a span, which ends now, and not a moment.
    pub(crate) began: Option<Instant>,
}

/// Callbacks nest, and the one that starts or replaces an observer may end without having begun.
pub(crate) trait Observer<L>: Any {
    fn callback_begins(&mut self, lp: &L, scope: Scope, site: Site, trigger: Trigger);
    fn callback_ends(&mut self, lp: &mut L, failed: bool);
    fn run_begins(&mut self, lp: &L);
    fn phase_begins(&mut self, lp: &L, phase: Phase);
    fn run_ends(&mut self, lp: &L);
    /// A poll has returned, at the loop's cached time.
    fn polled(&mut self, lp: &L, waited: Duration, events: usize);
    fn entry_made(&mut self, lp: &L, id: Id);
    /// Keeps the cause of the entry in `slot` or, without one, that of whatever is made now.
    /// Returns whether there was one to keep.
    fn keep_cause(&mut self, lp: &L, ticket: Ticket, slot: Option<u32>) -> bool;
    fn drop_cause(&mut self, ticket: Ticket);
    /// What led to the running callback or, between callbacks, to the entry that is served.
    fn chain(&self, lp: &L) -> Option<Chain>;
    fn mark(&mut self, lp: &L, mark: &dyn Fn(&L) -> Option<Mark>);
}

/// Decides which clients are served. It hears of a callback's end just before the observer does.
pub(crate) trait Admission<L>: Any {
    fn callback_begins(&mut self, lp: &L, scope: Scope, site: Site);
    fn callback_ends(&mut self, lp: &mut L);
    fn turns_away(&mut self, lp: &L, peer: SocketAddr) -> bool;
}
