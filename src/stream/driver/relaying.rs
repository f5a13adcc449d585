//! Passing bulk from one TCP socket to another inside the kernel.
//!
//! Only bytes go this way. The end of input, an error and any doubt are left to an ordinary read.

use std::io;

use crate::runtime::{Loop, Piece, WORTH_SHARING};
use crate::stream::connection::{Connection, Stream};
use crate::stream::machine::Consumer;
use crate::sys::{Conduit, Ready};

/// More at once saves nothing, and would wait in the destination's queue.
const RELAYED_BYTES: usize = 256 * 1024;
/// What that counts for in a stream's share of a turn.
const READS_PER_RELAY: usize = 4;

impl Connection {
    pub(in crate::stream) fn can_splice(&self) -> bool {
        self.machine.is_open() && self.transport.as_ref().is_some_and(|it| it.can_splice())
    }
}

impl Stream {
    /// On the source of a pipe. Tells whether its turn is over; if not, it is no longer in bulk, and
    /// has a read left.
    #[inline(never)]
    pub(super) fn relay(self, lp: &mut Loop, reads: &mut usize) -> bool {
        while *reads > 0 {
            match self.relay_once(lp) {
                Some(WORTH_SHARING..) => *reads = reads.saturating_sub(READS_PER_RELAY),
                Some(0) => return true,
                _ => {
                    self.get_mut(lp).into_iter().for_each(|it| it.machine.is_in_bulk = false);
                    return false;
                }
            }
        }
        true
    }

    /// Gives how many bytes were waiting, or `None` if they cannot go this way.
    fn relay_once(self, lp: &mut Loop) -> Option<usize> {
        let sink = self.get(lp).filter(|_| !lp.is_leaving())?.hooks.sink?;
        let room = sink.get(lp).filter(|it| it.can_splice())?.machine.room_for_bulk()?;
        let (it, mut port, _) = self.parts(lp)?;
        // A splice stops for good at urgent data.
        let is_plain = it.can_splice() && !port.readiness().intersects(Ready::IRREGULAR);
        let is_next = it.machine.should_read() && !it.machine.has_unread();
        if !(is_plain && is_next && it.machine.consumer() == Consumer::Pipe) {
            return None;
        }
        let transport = it.transport.as_mut()?;
        let mut conduit = Conduit::open()?;
        let outcome = transport.read_into(&mut conduit, room.min(RELAYED_BYTES));
        if conduit.len() == 0 {
            let error = outcome.err()?;
            if error.kind() == io::ErrorKind::WouldBlock {
                port.clear_ready(Ready::READ);
                return Some(0);
            }
            // The socket gives its error only once.
            return it.machine.on_read(Err(error), &it.peer);
        }
        let count = it.machine.on_read(outcome, &it.peer);
        sink.enqueue_for_conduit(lp, Piece::InKernel(conduit));
        self.follow_sink(lp, sink);
        lp.follow_up();
        count
    }
}
