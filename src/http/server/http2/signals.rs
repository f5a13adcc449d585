//! How h2 tells of progress: by waking, and by using up the bytes that it was given.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

use bytes::Buf;

use crate::http::server::budget::Charge;

/// About what h2 spends on a queued frame, beyond its data.
const BYTES_PER_CHUNK: usize = 256;

/// The keys of the lanes that have been woken. The lock is there only because a waker needs it.
#[derive(Clone, Default)]
pub(super) struct News(Arc<Mutex<Vec<usize>>>);

struct Bell(News, usize);

impl News {
    pub(super) fn waker(&self, key: usize) -> Waker {
        Arc::new(Bell(self.clone(), key)).into()
    }

    /// Puts the keys into `keys`, each once.
    pub(super) fn take(&self, keys: &mut Vec<usize>) {
        keys.clear();
        keys.append(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
        keys.sort_unstable();
        keys.dedup();
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut keys = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        if keys.last() != Some(&self.1) {
            keys.push(self.1);
        }
    }
}

/// The bytes of one reply that wait for the client's window or for the socket.
pub(super) struct Backlog {
    pub(super) waker: Waker,
    pub(super) has_moved: Cell<bool>,
    bytes: Cell<usize>,
    charge: Charge,
}

impl Backlog {
    pub(super) fn new(waker: Waker, charge: Charge) -> Rc<Self> {
        Rc::new(Self { waker, has_moved: false.into(), bytes: 0.into(), charge })
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub(super) fn add(self: &Rc<Self>, data: &[u8]) -> Chunk {
        self.set(self.bytes() + data.len() + BYTES_PER_CHUNK);
        Chunk { data: data.to_vec(), sent: 0, backlog: Rc::clone(self) }
    }

    fn set(&self, bytes: usize) {
        self.bytes.set(bytes);
        self.charge.set(bytes);
    }

    fn note_progress(&self) {
        if !self.has_moved.replace(true) {
            self.waker.wake_by_ref();
        }
    }
}

/// A part of a backlog, until h2 drops it.
pub(super) struct Chunk {
    data: Vec<u8>,
    sent: usize,
    backlog: Rc<Backlog>,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.data.len() - self.sent
    }

    fn chunk(&self) -> &[u8] {
        &self.data[self.sent..]
    }

    fn advance(&mut self, count: usize) {
        self.sent += count;
        self.backlog.note_progress();
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.backlog.set(self.backlog.bytes() - self.data.len() - BYTES_PER_CHUNK);
        self.backlog.note_progress();
    }
}
