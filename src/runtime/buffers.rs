//! Byte buffers that a loop lends to its streams, so that an idle stream holds none.

use std::ops::Range;

use bytes::Bytes;

use super::write_queue::WriteQueue;

/// What one read asks for: large enough that the system call's fixed cost does not show.
const READ_BYTES: usize = 64 * 1024;
/// Fewer bytes are cheaper to copy than to send by a call of their own. It is half a read, so a part
/// of one that waits in a queue holds at most twice its size.
pub(crate) const WORTH_SHARING: usize = READ_BYTES / 2;
/// A callback seldom writes to more streams than this.
const SPARE_QUEUES: usize = 16;
/// A queue that a burst grew past this is given back to the allocator.
const SPARE_QUEUE_BYTES: usize = 256 * 1024;
const PAGE_BYTES: usize = 4096;

/// Only its [window](read_window) is used.
pub(crate) type ReadBuffer = Box<[u8; READ_BYTES + PAGE_BYTES]>;

/// The part that begins on a page, which the kernel copies to and from about 4% faster.
#[inline(always)]
pub(crate) fn read_window(buffer: &[u8]) -> Range<usize> {
    let start = buffer.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
    start..start + READ_BYTES
}

#[derive(Default)]
pub(crate) struct Buffers {
    read: Option<ReadBuffer>,
    /// The read buffer, while a large read is being delivered from it.
    shared_input: Bytes,
    #[expect(clippy::vec_box, reason = "a stream without a queue spends a single word on it")]
    spare_queues: Vec<Box<WriteQueue>>,
}

impl Buffers {
    #[inline]
    pub(crate) fn lend_read_buffer(&mut self) -> ReadBuffer {
        let allocate = || vec![0; READ_BYTES + PAGE_BYTES].try_into().expect("it has that length");
        self.read.take().unwrap_or_else(allocate)
    }

    #[inline]
    pub(crate) fn return_read_buffer(&mut self, buffer: ReadBuffer) {
        self.read = Some(buffer);
    }

    /// Lets write queues [point into](Self::find_input) the buffer, until it is
    /// [taken back](Self::unshare_input).
    pub(crate) fn share_input(&mut self, buffer: ReadBuffer) -> Bytes {
        self.shared_input = Bytes::from(buffer as Box<[u8]>);
        self.shared_input.clone()
    }

    /// If a queue still points into it, that keeps it, and another takes its place.
    pub(crate) fn unshare_input(&mut self, input: Bytes) -> ReadBuffer {
        self.shared_input = Bytes::new();
        let own = input.try_into_mut().ok().and_then(|it| Vec::from(it).try_into().ok());
        own.unwrap_or_else(|| self.lend_read_buffer())
    }

    /// The same bytes without a copy, if they are a part of the input that is being delivered.
    pub(crate) fn find_input(&self, bytes: &[u8]) -> Option<Bytes> {
        let is_inside = self.shared_input.as_ptr_range().contains(&bytes.as_ptr());
        is_inside.then(|| self.shared_input.slice_ref(bytes))
    }

    #[inline]
    pub(crate) fn lend_queue(&mut self) -> Box<WriteQueue> {
        self.spare_queues.pop().unwrap_or_default()
    }

    /// It must be empty.
    #[inline(always)]
    pub(crate) fn return_queue(&mut self, queue: Box<WriteQueue>) {
        debug_assert_eq!(queue.len(), 0);
        if queue.capacity() <= SPARE_QUEUE_BYTES && self.spare_queues.len() < SPARE_QUEUES {
            self.spare_queues.push(queue);
        }
    }
}
