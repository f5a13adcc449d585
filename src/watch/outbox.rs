//! What waits for the loop to deliver it to one watcher.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, Once};

use super::Change;
use crate::locking::lock;
use crate::runtime::Bell;

/// Past this many undelivered changes, they are replaced by one [`Change::Rescan`].
const QUEUE_LIMIT: usize = 16_384;

#[derive(PartialEq)]
pub(super) enum News {
    Change(Change),
    OutOfWatches,
}

pub(super) struct Outbox {
    bell: Bell,
    queue: Mutex<VecDeque<News>>,
    shortage: Once,
}

impl Outbox {
    pub(super) fn new(bell: Bell) -> Self {
        Self { bell, queue: Mutex::default(), shortage: Once::new() }
    }

    pub(super) fn post(&self, change: Change) {
        self.push(News::Change(change));
    }

    /// Only the first call has an effect, since each poll asks for the watches again.
    pub(super) fn post_shortage(&self) {
        self.shortage.call_once(|| self.push(News::OutOfWatches));
    }

    pub(super) fn next(&self) -> Option<News> {
        self.lock().pop_front()
    }

    fn push(&self, news: News) {
        let mut queue = self.lock();
        let was_empty = queue.is_empty();
        if queue.len() >= QUEUE_LIMIT {
            queue.retain(|news| *news == News::OutOfWatches);
            queue.push_back(News::Change(Change::Rescan));
        }
        if queue.back() != Some(&news) {
            queue.push_back(news);
        }
        if was_empty {
            self.bell.ring();
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<News>> {
        lock(&self.queue)
    }
}
