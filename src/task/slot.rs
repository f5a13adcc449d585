//! A place where a callback leaves one value for a future, which a library may require to be `Send`.

use std::future::poll_fn;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::locking::lock;

enum Stage<T> {
    Waiting(Option<Waker>),
    Settled(Option<T>),
}

pub(crate) struct Slot<T>(Arc<Mutex<Stage<T>>>);

/// Settles its slot when it is dropped, filled or not.
pub(crate) struct Filler<T>(Option<Arc<Mutex<Stage<T>>>>);

impl<T> Slot<T> {
    pub(crate) fn new() -> (Self, Filler<T>) {
        let stage = Arc::new(Mutex::new(Stage::Waiting(None)));
        (Self(Arc::clone(&stage)), Filler(Some(stage)))
    }

    pub(super) fn is_settled(&self) -> bool {
        matches!(*lock(&self.0), Stage::Settled(_))
    }

    /// `None` if the filler was dropped unused.
    pub(crate) fn poll(&self, context: &Context<'_>) -> Poll<Option<T>> {
        match &mut *lock(&self.0) {
            Stage::Settled(value) => Poll::Ready(value.take()),
            Stage::Waiting(waker) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    /// For a slot that nobody will await again.
    pub(super) fn poll_last(&self) -> Poll<Option<T>> {
        self.poll(&Context::from_waker(Waker::noop()))
    }

    pub(super) async fn take(&self) -> Option<T> {
        poll_fn(|context| self.poll(context)).await
    }
}

impl<T> Filler<T> {
    pub(crate) fn fill(mut self, value: T) {
        self.settle(Some(value));
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.0.as_ref().is_some_and(|stage| Arc::strong_count(stage) > 1)
    }

    fn settle(&mut self, value: Option<T>) {
        let is_awaited = self.is_awaited();
        let Some(stage) = self.0.take() else { return };
        let earlier = mem::replace(&mut *lock(&stage), Stage::Settled(value));
        if let (Stage::Waiting(Some(waker)), true) = (earlier, is_awaited) {
            waker.wake();
        }
    }
}

impl<T> Drop for Filler<T> {
    fn drop(&mut self) {
        self.settle(None);
    }
}
