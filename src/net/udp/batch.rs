//! The room for datagrams that come or go together. The sockets of a loop share it, since they
//! are served one at a time.

use std::io;
use std::net::SocketAddr;

use crate::sys::{DATAGRAMS_PER_CALL, DatagramSocket, Received};

/// It holds any datagram.
const LARGEST_SLOT: usize = 64 * 1024;
/// Copying a longer one would cost about what sharing a system call saves.
const LARGEST_REPLY: usize = 2048;

/// What one call has received: at most 1 MiB, of which only the pages in use take memory.
#[derive(Default)]
pub(super) struct Arrivals {
    slots: Vec<u8>,
    slot_size: usize,
    received: Vec<Received>,
}

impl Arrivals {
    /// Replaces them with up to `most` new ones, each cut to `size`, and tells how many came.
    pub(super) fn fill(
        &mut self,
        os: &mut dyn DatagramSocket,
        most: usize,
        size: usize,
    ) -> io::Result<usize> {
        self.slot_size = size.min(LARGEST_SLOT);
        let length = most * self.slot_size;
        if self.slots.len() < length {
            // `resize` would touch every page.
            self.slots = vec![0; length];
        }
        self.received.clear();
        os.receive_many(&mut self.slots[..length], most, &mut self.received)?;
        Ok(self.received.len())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], Received)> {
        let received = self.received.iter().enumerate();
        received.map(|(index, it)| (&self.slots[index * self.slot_size..][..it.length], *it))
    }
}

/// What has been sent while a batch is delivered: at most 32 KiB.
#[derive(Default)]
pub(super) struct Replies {
    bytes: Vec<u8>,
    /// Where each ends, and its destination.
    ends: Vec<(usize, SocketAddr)>,
}

impl Replies {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() == DATAGRAMS_PER_CALL
    }

    pub(super) fn takes(&self, bytes: &[u8]) -> bool {
        bytes.len() <= LARGEST_REPLY
    }

    pub(super) fn push(&mut self, bytes: &[u8], to: SocketAddr) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push((self.bytes.len(), to));
    }

    pub(super) fn get(&self, index: usize) -> (&[u8], SocketAddr) {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
        let (end, to) = self.ends[index];
        (&self.bytes[start..end], to)
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) arrivals: Arrivals,
    pub(super) replies: Option<Box<Replies>>,
}
