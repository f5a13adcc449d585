//! The idle connections of a listener that would make way for a new client.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::mem;

use crate::data::inline::InlineOnce;
use crate::failure::Site;
use crate::runtime::{CallResult, Loop};
use crate::stream::Stream;
use crate::time::Instant;

/// Every idle HTTP connection has one, so its callback is stored inline.
pub(super) struct Offer {
    pub(super) since: Instant,
    pub(super) stream: Stream,
    pub(super) site: Site,
    pub(super) call: InlineOnce<Loop, (), CallResult>,
}

/// The oldest is the greatest.
impl Ord for Offer {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.since, other.stream.id).cmp(&(self.since, self.stream.id))
    }
}

impl PartialOrd for Offer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Offer {}

#[derive(Default)]
pub(super) struct Offers(BinaryHeap<Offer>);

impl Offers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, offer: Offer) {
        self.0.push(offer);
    }

    pub(super) fn take_oldest(&mut self) -> Option<Offer> {
        self.0.pop()
    }

    /// Whether so many connections have gone that their offers are worth a sweep.
    pub(super) fn is_stale(&self, connections: usize) -> bool {
        self.0.len() > 2 * connections
    }

    /// Gives the offers of the connections that have closed.
    pub(super) fn sweep(&mut self, lp: &Loop) -> Vec<Offer> {
        let mut all = mem::take(&mut self.0).into_vec();
        self.0 = all.extract_if(.., |it| lp.is_open(it.stream.id)).collect();
        all
    }
}
