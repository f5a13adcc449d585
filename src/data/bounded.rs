//! A bounded queue from many threads to one reader, who takes all that waits in one go.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::{fmt, mem};

use crate::locking::lock;

/// A message that was not sent, and why.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let (_, sender) = phaseloop::Channel::open(lp, 1, |_, word: &str| println!("{word}"))?;
/// assert_eq!(sender.try_send("one"), Ok(()));
/// assert_eq!(sender.try_send("two"), Err(phaseloop::SendError::Full("two")));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(PartialEq, Eq, thiserror::Error)]
pub enum SendError<T> {
    /// The channel holds as many messages as its capacity.
    #[error("the channel is full")]
    Full(T),
    /// The channel is closed, or its loop is gone.
    #[error("the channel is closed")]
    Closed(T),
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Full(_) = self { "Full(..)" } else { "Closed(..)" })
    }
}

pub(crate) struct Bounded<T> {
    inner: Mutex<Inner<T>>,
    room: Condvar,
    capacity: usize,
    reader: ThreadId,
}

struct Inner<T> {
    items: VecDeque<T>,
    has_writer: bool,
    blocked_writers: usize,
    is_closed: bool,
}

impl<T> Bounded<T> {
    /// This thread reads it.
    pub(crate) fn new(capacity: usize) -> Self {
        let inner =
            Inner { items: [].into(), has_writer: true, blocked_writers: 0, is_closed: false };
        let reader = thread::current().id();
        Self { inner: Mutex::new(inner), room: Condvar::new(), capacity, reader }
    }

    fn lock(&self) -> MutexGuard<'_, Inner<T>> {
        lock(&self.inner)
    }

    /// Tells whether the reader must be woken. The reader's own thread never waits for room.
    #[inline]
    pub(crate) fn push(&self, item: T, may_wait: bool) -> Result<bool, SendError<T>> {
        let mut inner = self.lock();
        while inner.items.len() >= self.capacity {
            if !may_wait || thread::current().id() == self.reader {
                return Err(SendError::Full(item));
            }
            inner.blocked_writers += 1;
            inner = self.room.wait(inner).unwrap_or_else(PoisonError::into_inner);
            inner.blocked_writers -= 1;
        }
        if inner.is_closed {
            return Err(SendError::Closed(item));
        }
        inner.items.push_back(item);
        Ok(inner.items.len() == 1)
    }

    /// Tells whether the reader must be woken.
    pub(crate) fn drop_writer(&self) -> bool {
        let mut inner = self.lock();
        inner.has_writer = false;
        !inner.is_closed
    }

    /// Exchanges what waits for an empty list.
    pub(crate) fn take_into(&self, empty: &mut VecDeque<T>) {
        let mut inner = self.lock();
        mem::swap(&mut inner.items, empty);
        if inner.blocked_writers > 0 {
            self.room.notify_all();
        }
    }

    /// If nothing waits, whether more can come.
    pub(crate) fn has_writer_if_empty(&self) -> Option<bool> {
        let inner = self.lock();
        inner.items.is_empty().then_some(inner.has_writer)
    }

    /// Gives back what waits, to be dropped without the lock.
    pub(crate) fn close(&self) -> VecDeque<T> {
        let mut inner = self.lock();
        inner.is_closed = true;
        self.room.notify_all();
        mem::take(&mut inner.items)
    }
}
