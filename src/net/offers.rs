//! The idle connections of a listener that would make way for a new client.

use std::collections::BTreeMap;

use crate::runtime::{CallResult, Handler, Id, Loop};
use crate::stream::Stream;
use crate::time::Instant;

pub(super) type Offer = Handler<Box<dyn FnOnce(&mut Loop) -> CallResult>>;

#[derive(Default)]
pub(super) struct Offers {
    by_age: BTreeMap<(Instant, Id), Offer>,
}

impl Offers {
    pub(super) fn is_empty(&self) -> bool {
        self.by_age.is_empty()
    }

    pub(super) fn add(&mut self, stream: Stream, since: Instant, offer: Offer) {
        self.by_age.insert((since, stream.id), offer);
    }

    pub(super) fn take_oldest(&mut self) -> Option<(Stream, Offer)> {
        self.by_age.pop_first().map(|((_, id), offer)| (Stream { id }, offer))
    }

    /// Whether so many connections have gone that their offers are worth a sweep.
    pub(super) fn is_stale(&self, connections: usize) -> bool {
        self.by_age.len() > 2 * connections
    }

    /// Gives the offers of the connections that have closed.
    pub(super) fn sweep(&mut self, lp: &Loop) -> Vec<Offer> {
        let gone = self.by_age.extract_if(.., |&(_, id), _| !lp.is_open(id));
        gone.map(|(_, offer)| offer).collect()
    }
}
