//! Byte buffers that a loop lends to its streams, so that an idle stream holds none.

/// What one read asks for: large enough that the system call's fixed cost does not show.
const READ_BYTES: usize = 64 * 1024;
/// A callback seldom writes to more streams than this.
const SPARE_QUEUES: usize = 16;
/// A queue that a burst grew past this is given back to the allocator.
const SPARE_QUEUE_BYTES: usize = 256 * 1024;

pub(crate) type ReadBuffer = Box<[u8; READ_BYTES]>;

/// Bytes that wait to be sent, in one piece, so that one call can send them.
#[derive(Default)]
pub(crate) struct Queue {
    bytes: Vec<u8>,
    start: usize,
    /// Where the bytes end that [`cut_back`](Self::cut_back) spares.
    sealed: usize,
}

impl Queue {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn seal(&mut self) {
        self.sealed = self.bytes.len();
    }

    /// Drops what was pushed since the last [`seal`](Self::seal), and tells how much that was.
    pub(crate) fn cut_back(&mut self) -> usize {
        let before = self.len();
        self.bytes.truncate(self.sealed.max(self.start));
        before - self.len()
    }

    /// The rest moves up only when it is no longer than what has gone, so each byte pays for one move.
    #[inline]
    pub(crate) fn consume(&mut self, count: usize) {
        self.start += count;
        if self.len() == 0 {
            self.bytes.clear();
            (self.start, self.sealed) = (0, 0);
        } else if self.len() <= self.start {
            self.sealed = self.sealed.saturating_sub(self.start);
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
    }
}

#[derive(Default)]
pub(crate) struct Buffers {
    read: Option<ReadBuffer>,
    #[expect(clippy::vec_box, reason = "a stream without a queue spends a single word on it")]
    spare_queues: Vec<Box<Queue>>,
}

impl Buffers {
    #[inline]
    pub(crate) fn lend_read_buffer(&mut self) -> ReadBuffer {
        let allocate = || vec![0; READ_BYTES].try_into().expect("it has that length");
        self.read.take().unwrap_or_else(allocate)
    }

    #[inline]
    pub(crate) fn return_read_buffer(&mut self, buffer: ReadBuffer) {
        self.read = Some(buffer);
    }

    #[inline]
    pub(crate) fn lend_queue(&mut self) -> Box<Queue> {
        self.spare_queues.pop().unwrap_or_default()
    }

    /// It must be empty.
    #[inline]
    pub(crate) fn return_queue(&mut self, queue: Box<Queue>) {
        debug_assert_eq!(queue.len(), 0);
        if queue.bytes.capacity() <= SPARE_QUEUE_BYTES && self.spare_queues.len() < SPARE_QUEUES {
            self.spare_queues.push(queue);
        }
    }
}
