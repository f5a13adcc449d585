//! The loop's hold on a worker, and one watcher's share of it.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use super::hint::Key;
use super::inbox::{Inbox, Order};
use super::outbox::{News, Outbox};
use super::system::{Open, System};
use super::view::Subject;
use super::worker::Worker;
use crate::runtime::Bell;

/// A walk recurses for each level of a tree, and the longest path allows about 2,000.
const STACK_BYTES: usize = 16 << 20;

/// Dropping it ends the worker and the system's watches, without waiting for that.
pub(super) struct Backend(Arc<Inbox>);

impl Backend {
    pub(super) fn new(open: Open, poll_every: Option<Duration>) -> io::Result<Rc<Self>> {
        let inbox = Arc::<Inbox>::default();
        let (for_system, for_worker) = (Arc::clone(&inbox), Arc::clone(&inbox));
        let system = match poll_every {
            Some(Duration::ZERO) => {
                return Err(io::Error::new(io::ErrorKind::InvalidInput, "poll_every is zero"));
            }
            Some(_) => System::Nothing,
            None => open(Arc::new(move |event| for_system.hear(event)))?,
        };
        let worker = Worker::new(system, poll_every);
        thread::Builder::new()
            .name("phaseloop-watch".into())
            .stack_size(STACK_BYTES)
            .spawn(move || worker.run(&for_worker))?;
        Ok(Rc::new(Self(inbox)))
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.0.order(Order::Quit);
    }
}

pub(super) struct Subscription {
    backend: Rc<Backend>,
    key: Key,
    shown: PathBuf,
    outbox: Arc<Outbox>,
}

impl Subscription {
    /// Waits for the worker's first look, which later ones are compared with.
    pub(super) fn new(backend: Rc<Backend>, subject: Subject, bell: Bell) -> io::Result<Self> {
        let (shown, outbox) = (subject.shown.clone(), Arc::new(Outbox::new(bell)));
        let (reply, replied) = mpsc::sync_channel(1);
        backend.0.order(Order::Start(subject, Arc::clone(&outbox), reply));
        Ok(Self { key: replied.recv().map_err(io::Error::other)?, backend, shown, outbox })
    }

    pub(super) fn path(&self) -> &Path {
        &self.shown
    }

    pub(super) fn next(&self) -> Option<News> {
        self.outbox.next()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.backend.0.order(Order::Close(self.key));
    }
}
