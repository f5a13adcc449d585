//! What all clients share: the values, who waits for a list, and who listens to a channel.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use phaseloop::{Loop, Stream, Timeout};

pub(crate) type Bytes = Vec<u8>;

pub(crate) enum Value {
    Text(Bytes),
    /// It is never empty.
    List(VecDeque<Bytes>),
}

/// A client in BLPOP. Its stream is paused, so its later commands wait.
struct Blocked {
    ticket: u64,
    keys: Vec<Bytes>,
    timeout: Option<Timeout>,
}

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) values: HashMap<Bytes, Value>,
    pub(crate) expiries: HashMap<Bytes, Timeout>,
    blocked: HashMap<Stream, Blocked>,
    /// By key and then by ticket, so that the longest wait ends first.
    waiting: BTreeMap<(Bytes, u64), Stream>,
    tickets: u64,
    subscribers: HashMap<Bytes, HashSet<Stream>>,
    subscriptions: HashMap<Stream, HashSet<Bytes>>,
}

impl Store {
    pub(crate) fn set(&mut self, lp: &mut Loop, key: &[u8], value: Value) {
        self.cancel_expiry(lp, key);
        match self.values.get_mut(key) {
            Some(earlier) => *earlier = value,
            None => _ = self.values.insert(key.to_vec(), value),
        }
    }

    pub(crate) fn remove(&mut self, lp: &mut Loop, key: &[u8]) -> bool {
        self.cancel_expiry(lp, key);
        self.values.remove(key).is_some()
    }

    fn cancel_expiry(&mut self, lp: &mut Loop, key: &[u8]) {
        if let Some(expiry) = self.expiries.remove(key) {
            expiry.close(lp);
        }
    }

    /// Its timeout cannot fire in the middle of a long pipeline.
    pub(crate) fn remove_if_expired(&mut self, lp: &mut Loop, key: &[u8]) {
        let expiry = self.expiries.get(key).and_then(|expiry| expiry.deadline(lp));
        if expiry.is_some_and(|expiry| expiry <= lp.read_clock()) {
            self.remove(lp, key);
        }
    }

    pub(crate) fn pop(&mut self, lp: &mut Loop, key: &[u8]) -> Option<Bytes> {
        let Value::List(list) = self.values.get_mut(key)? else { return None };
        let item = list.pop_front();
        if list.is_empty() {
            self.remove(lp, key);
        }
        item
    }

    pub(crate) fn block(
        &mut self,
        lp: &mut Loop,
        conn: Stream,
        keys: Vec<Bytes>,
        timeout: Option<Timeout>,
    ) {
        self.tickets += 1;
        let ticket = self.tickets;
        self.waiting.extend(keys.iter().map(|key| ((key.clone(), ticket), conn)));
        self.blocked.insert(conn, Blocked { ticket, keys, timeout });
        conn.pause(lp);
    }

    pub(crate) fn unblock(&mut self, lp: &mut Loop, conn: Stream) {
        let Some(Blocked { ticket, keys, timeout }) = self.blocked.remove(&conn) else { return };
        keys.into_iter().for_each(|key| _ = self.waiting.remove(&(key, ticket)));
        timeout.into_iter().for_each(|timeout| timeout.close(lp));
        conn.resume(lp);
    }

    /// It passes over those that have left in this turn, and have yet to be forgotten.
    pub(crate) fn first_waiting(&self, lp: &Loop, key: &[u8]) -> Option<Stream> {
        let line = self.waiting.range((key.to_vec(), 0)..=(key.to_vec(), u64::MAX));
        line.map(|(_, &conn)| conn).find(|conn| !conn.is_closed(lp))
    }

    /// Gives how many channels the client now listens to.
    pub(crate) fn subscribe(&mut self, conn: Stream, channel: &[u8]) -> usize {
        self.subscribers.entry(channel.to_vec()).or_default().insert(conn);
        let channels = self.subscriptions.entry(conn).or_default();
        channels.insert(channel.to_vec());
        channels.len()
    }

    pub(crate) fn is_subscriber(&self, conn: Stream) -> bool {
        self.subscriptions.contains_key(&conn)
    }

    pub(crate) fn subscribers(&self, channel: &[u8]) -> impl Iterator<Item = Stream> {
        self.subscribers.get(channel).into_iter().flatten().copied()
    }

    /// The client has left.
    pub(crate) fn forget(&mut self, lp: &mut Loop, conn: Stream) {
        self.unblock(lp, conn);
        for channel in self.subscriptions.remove(&conn).unwrap_or_default() {
            let others = self.subscribers.entry(channel.clone()).or_default();
            others.remove(&conn);
            if others.is_empty() {
                self.subscribers.remove(&channel);
            }
        }
    }
}
