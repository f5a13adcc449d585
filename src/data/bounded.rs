//! A bounded queue from many threads to one reader, who takes all that waits in one go.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

pub(crate) enum Refused {
    Full,
    Closed,
}

pub(crate) struct Bounded<T> {
    inner: Mutex<Inner<T>>,
    room: Condvar,
    capacity: usize,
    reader: ThreadId,
}

struct Inner<T> {
    items: VecDeque<T>,
    writers: usize,
    blocked_writers: usize,
    is_closed: bool,
}

impl<T> Bounded<T> {
    /// It has one writer, and this thread reads it.
    pub(crate) fn new(capacity: usize) -> Self {
        let inner = Inner { items: [].into(), writers: 1, blocked_writers: 0, is_closed: false };
        let reader = thread::current().id();
        Self { inner: Mutex::new(inner), room: Condvar::new(), capacity, reader }
    }

    fn lock(&self) -> MutexGuard<'_, Inner<T>> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Tells whether the reader must be woken. The reader's own thread never waits for room.
    #[inline]
    pub(crate) fn push(&self, item: T, may_wait: bool) -> Result<bool, (Refused, T)> {
        let mut inner = self.lock();
        while inner.items.len() >= self.capacity {
            if !may_wait || thread::current().id() == self.reader {
                return Err((Refused::Full, item));
            }
            inner.blocked_writers += 1;
            inner = self.room.wait(inner).unwrap_or_else(PoisonError::into_inner);
            inner.blocked_writers -= 1;
        }
        if inner.is_closed {
            return Err((Refused::Closed, item));
        }
        inner.items.push_back(item);
        Ok(inner.items.len() == 1)
    }

    pub(crate) fn add_writer(&self) {
        self.lock().writers += 1;
    }

    /// Tells whether the reader must be woken.
    pub(crate) fn drop_writer(&self) -> bool {
        let mut inner = self.lock();
        inner.writers -= 1;
        inner.writers == 0 && !inner.is_closed
    }

    /// Exchanges what waits for an empty list.
    pub(crate) fn take_into(&self, empty: &mut VecDeque<T>) {
        let mut inner = self.lock();
        mem::swap(&mut inner.items, empty);
        if inner.blocked_writers > 0 {
            self.room.notify_all();
        }
    }

    /// If nothing waits, how many writers there are.
    pub(crate) fn writers_if_empty(&self) -> Option<usize> {
        let inner = self.lock();
        inner.items.is_empty().then_some(inner.writers)
    }

    /// Gives back what waits, to be dropped without the lock.
    pub(crate) fn close(&self) -> VecDeque<T> {
        let mut inner = self.lock();
        inner.is_closed = true;
        self.room.notify_all();
        mem::take(&mut inner.items)
    }
}
