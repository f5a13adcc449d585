//! A list that any thread can add to, and whose owner can see without the lock that it is empty.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use derive_where::derive_where;

use crate::locking::lock;

#[derive_where(Default)]
pub(crate) struct Mailbox<T> {
    has_mail: AtomicBool,
    letters: Mutex<Vec<T>>,
}

impl<T> Mailbox<T> {
    /// Returns whether it is the first since the last [`take`](Self::take).
    pub(crate) fn post(&self, letter: T) -> bool {
        let mut letters = self.lock();
        letters.push(letter);
        self.has_mail.store(true, Ordering::Relaxed);
        letters.len() == 1
    }

    /// It may miss a letter from another thread, which must wake the owner in some other way.
    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Ordering::Relaxed)
    }

    pub(crate) fn take(&self) -> Vec<T> {
        let mut letters = self.lock();
        self.has_mail.store(false, Ordering::Relaxed);
        mem::take(&mut letters)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        lock(&self.letters)
    }
}
