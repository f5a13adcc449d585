//! Taking a lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison, so that a panic on one thread does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
