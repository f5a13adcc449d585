//! What waits for the worker: hints from the system, and orders from the loop.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::hint::{Hint, Key};
use super::outbox::Outbox;
use super::view::Subject;
use crate::locking::lock;

/// Past this many, hints count as lost.
const HINT_LIMIT: usize = 65_536;

pub(super) enum Order {
    /// The sender is told the key, once all later changes are sure to be seen.
    Start(Subject, Arc<Outbox>, SyncSender<Key>),
    Close(Key),
    Quit,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) hints: Vec<Hint>,
    pub(super) has_lost_hints: bool,
    /// At most one for each watcher, and a last one.
    pub(super) orders: Vec<Order>,
}

#[derive(Default)]
pub(super) struct Inbox {
    mail: Mutex<Option<Mail>>,
    arrival: Condvar,
}

impl Inbox {
    pub(super) fn order(&self, order: Order) {
        self.post(|mail| mail.orders.push(order));
    }

    pub(super) fn hear(&self, event: notify::Result<notify::Event>) {
        match Hint::all_in(event) {
            Some(hints) if hints.is_empty() => {}
            hints => self.post(|mail| match hints {
                Some(hints) if mail.hints.ends_with(&hints) => {}
                Some(hints) if mail.hints.len() < HINT_LIMIT => mail.hints.extend(hints),
                _ => mail.has_lost_hints = true,
            }),
        }
    }

    /// Waits for mail, and gives none if the deadline comes first.
    pub(super) fn take(&self, deadline: Option<Instant>) -> Mail {
        let limit = deadline.map_or(Duration::MAX, |it| it.duration_since(Instant::now()));
        let mail = lock(&self.mail);
        let waited = self.arrival.wait_timeout_while(mail, limit, |mail| mail.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.take().unwrap_or_default()
    }

    fn post(&self, add: impl FnOnce(&mut Mail)) {
        let mut mail = lock(&self.mail);
        let was_empty = mail.is_none();
        add(mail.get_or_insert_default());
        drop(mail);
        if was_empty {
            self.arrival.notify_one();
        }
    }
}
