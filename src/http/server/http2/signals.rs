//! How h2 tells of progress: by waking, and by using up the bytes that it was given.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Wake, Waker};

use bytes::Buf;

use crate::http::server::budget::Charge;

const WORDS: usize = 4;
const BITS: usize = WORDS * u64::BITS as usize;

/// Which lanes have been woken: a bit for each key, shared by the keys that are [`BITS`] apart. Only the
/// loop's thread touches it, and it is atomic because a waker must be.
#[derive(Clone, Default)]
pub(super) struct News(Arc<[AtomicU64; WORDS]>);

struct Bell(News, usize);

impl News {
    pub(super) fn waker(&self, key: usize) -> Waker {
        Arc::new(Bell(self.clone(), key % BITS)).into()
    }

    /// Fills `keys` with those under `end` that have been woken.
    pub(super) fn take(&self, keys: &mut Vec<usize>, end: usize) {
        keys.clear();
        for (index, word) in self.0.iter().enumerate() {
            let mut bits = word.load(Relaxed);
            word.store(0, Relaxed);
            while bits != 0 {
                let first = 64 * index + bits.trailing_zeros() as usize;
                keys.extend((first..end).step_by(BITS));
                bits &= bits - 1;
            }
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let word = &self.0.0[self.1 / 64];
        word.store(word.load(Relaxed) | 1 << (self.1 % 64), Relaxed);
    }
}

/// Whether the engine has been woken.
#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    pub(super) fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(super) fn lower(&self) {
        self.0.store(false, Relaxed);
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// The bytes of one reply that wait for the client's window or for the socket.
pub(super) struct Backlog {
    pub(super) waker: Waker,
    /// How many bytes h2 has used up since this was taken, if it has done anything.
    pub(super) moved: Cell<Option<usize>>,
    /// What h2 has yet to be given.
    gathered: RefCell<Vec<u8>>,
    bytes: Cell<usize>,
    charge: Charge,
}

impl Backlog {
    pub(super) fn new(waker: Waker, charge: Charge) -> Rc<Self> {
        Rc::new(Self {
            waker,
            moved: None.into(),
            gathered: RefCell::default(),
            bytes: 0.into(),
            charge,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub(super) fn gather(&self, data: &[u8]) {
        self.gathered.borrow_mut().extend_from_slice(data);
        self.set(self.bytes() + data.len());
    }

    /// Whether it has bytes, and h2 has none of them.
    pub(super) fn is_all_gathered(&self) -> bool {
        self.bytes() > 0 && self.bytes() == self.gathered.borrow().len()
    }

    pub(super) fn take_chunk(self: &Rc<Self>) -> Chunk {
        Chunk { data: self.gathered.take(), sent: 0, backlog: Rc::clone(self) }
    }

    fn set(&self, bytes: usize) {
        self.bytes.set(bytes);
        self.charge.set(bytes);
    }

    fn note_progress(&self, bytes: usize) {
        self.moved.update(|before| Some(before.unwrap_or(0) + bytes));
        self.waker.wake_by_ref();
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
        self.backlog.note_progress(count);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.backlog.set(self.backlog.bytes() - self.data.len());
        self.backlog.note_progress(0);
    }
}
