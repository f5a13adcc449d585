//! A bounded queue to a sink that may be slow, or stuck for good, and so has a thread of its own.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};

use crate::locking::lock;

/// Enough for every connection of a busy loop to fail at once.
const LIMIT: usize = 8192;

pub(crate) enum Post<T> {
    Item(T),
    /// This many were dropped here, for want of room.
    Gap(u64),
}

pub(crate) struct Outbox<T>(Arc<Shared<T>>);

type Sink<T> = Box<dyn Fn(Post<T>) + Send + Sync>;

struct Shared<T> {
    name: &'static str,
    tray: Mutex<Tray<T>>,
    emptied: Condvar,
    sink: Sink<T>,
}

struct Tray<T> {
    posts: VecDeque<Post<T>>,
    /// While there is a thread: when it last took a post.
    busy_since: Option<Instant>,
    /// A forked child has neither the thread nor any business with the posts.
    process: u32,
}

impl<T> Default for Tray<T> {
    fn default() -> Self {
        Self { posts: VecDeque::new(), busy_since: None, process: process::id() }
    }
}

impl<T: Send + 'static> Outbox<T> {
    pub(crate) fn new(name: &'static str, sink: impl Fn(Post<T>) + Send + Sync + 'static) -> Self {
        let tray = Mutex::default();
        let sink: Sink<T> = Box::new(sink);
        Self(Arc::new(Shared { name, tray, emptied: Condvar::new(), sink }))
    }

    /// Returns whether there was room.
    pub(crate) fn post(&self, item: T) -> bool {
        let mut tray = self.tray();
        let has_room = tray.posts.len() < LIMIT;
        match tray.posts.back_mut() {
            _ if has_room => tray.posts.push_back(Post::Item(item)),
            Some(Post::Gap(count)) => *count += 1,
            _ => tray.posts.push_back(Post::Gap(1)),
        }
        self.hire(&mut tray);
        has_room
    }

    /// Waits until all has been delivered. It waits for `longest` at
    /// most, and not at all for a sink that has spent that long on one post.
    pub(crate) fn await_delivery(&self, longest: Duration) {
        let (began, mut tray) = (Instant::now(), self.tray());
        self.hire(&mut tray);
        while let Some(since) = tray.busy_since {
            let Some(left) = longest.checked_sub(since.min(began).elapsed()) else { break };
            tray =
                self.0.emptied.wait_timeout(tray, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn tray(&self) -> MutexGuard<'_, Tray<T>> {
        let mut tray = lock(&self.0.tray);
        if tray.process != process::id() {
            *tray = Tray::default();
        }
        tray
    }

    /// If the system refuses a thread, the next call tries again.
    fn hire(&self, tray: &mut Tray<T>) {
        if tray.busy_since.is_none() && !tray.posts.is_empty() {
            let (shared, thread) = (Arc::clone(&self.0), thread::Builder::new());
            let hired = thread.name(self.0.name.into()).spawn(move || shared.deliver());
            tray.busy_since = hired.ok().map(|_| Instant::now());
        }
    }
}

impl<T> Shared<T> {
    fn deliver(&self) {
        while let Some(post) = self.next() {
            // The panic has been printed, and the next post may fare better.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| (self.sink)(post)));
        }
        self.emptied.notify_all();
    }

    fn next(&self) -> Option<Post<T>> {
        let mut tray = lock(&self.tray);
        let post = tray.posts.pop_front();
        tray.busy_since = post.is_some().then(Instant::now);
        if post.is_none() {
            tray.posts.shrink_to_fit();
        }
        post
    }
}
