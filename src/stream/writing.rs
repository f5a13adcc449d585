//! Writing to a stream, and back-pressure.

use std::panic::Location;

use bytes::Bytes;

use super::connection::{Completion, Connection, Stream, notice};
use super::machine::Stage;
use crate::error::{Error, ErrorKind};
use crate::runtime::{Front, Kind, Loop, Operation, Outcome, Piece, Role, Scope, WORTH_SHARING};
use crate::sys;

static WRITE: Kind = Kind::new("write", Role::Operation);

impl Stream {
    /// Queues a copy of `bytes`. All that one callback writes leaves together when it ends, or
    /// with the replies to the other messages that arrived in the same read.
    ///
    /// Going past the [write limit](Self::set_write_limit) fails the stream. Bytes that cannot be
    /// sent, such as those written after a shutdown, are counted in the error that the stream
    /// closes with. Once it has closed, this does nothing; if the end of input closed it, or it is
    /// a file or a standard stream that closed with its scope, the [error hook](Loop::on_error) is
    /// told, once for each line.
    #[track_caller]
    pub fn write(self, lp: &mut Loop, bytes: impl AsRef<[u8]>) {
        self.enqueue(lp, bytes.as_ref());
    }

    /// Like [`write`](Self::write), but it takes the bytes, so a socket sends 32 KiB or more without
    /// copying them. Pass a `Vec<u8>`, a `String`, a static, or a clone of a [`Bytes`] that many
    /// streams share. The bytes count towards the queue's limits like any others.
    ///
    /// ```
    /// use phaseloop::{Bytes, Loop, Stream};
    ///
    /// let lp = &mut Loop::new()?;
    /// let picture = Bytes::from(vec![7; 1 << 20]);
    /// for _ in 0..3 {
    ///     let (ours, viewer) = Stream::pair(lp)?;
    ///     ours.write_shared(lp, picture.clone());
    ///     ours.close(lp);
    ///     viewer.on_data(lp, |_, bytes| assert!(bytes.iter().all(|&byte| byte == 7)));
    /// }
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn write_shared(self, lp: &mut Loop, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        let may_splice =
            bytes.len() >= WORTH_SHARING && self.get(lp).is_some_and(Connection::can_splice);
        if may_splice && sys::is_frozen(&bytes) {
            self.enqueue_for_conduit(lp, Piece::frozen(bytes, Location::caller()));
        } else {
            self.enqueue_shared(lp, bytes);
        }
    }

    /// Like [`write`](Self::write), and calls `callback` when the bytes have been handed to the
    /// system, or cannot be.
    #[track_caller]
    pub fn write_then<R: Outcome>(
        self,
        lp: &mut Loop,
        bytes: impl AsRef<[u8]>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        self.write_for(lp, lp.scope(), bytes, callback);
    }

    /// `writer` is the scope of the future, if one is writing.
    #[track_caller]
    pub(crate) fn write_for<R: Outcome>(
        self,
        lp: &mut Loop,
        writer: Scope,
        bytes: impl AsRef<[u8]>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        let operation = Operation::new(lp, &WRITE, callback);
        let was_taken = self.get(lp).is_some_and(|it| it.machine.takes_writes())
            && self.enqueue(lp, bytes.as_ref());
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.stage() != Stage::Finalizing) else {
            return operation.answer_later(lp, Err(Self::closed("write")));
        };
        let mark = it.machine.mark();
        it.hooks.edit().completions.push_back(Completion { mark, was_taken, writer, operation });
        lp.queue_flush(self.id);
    }

    /// Writes `bytes` after their length, for [`on_frame`](Self::on_frame) at the other end.
    #[track_caller]
    pub fn write_frame(self, lp: &mut Loop, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        let Ok(length) = u32::try_from(bytes.len()) else {
            let why = "its length does not fit in 32 bits";
            return self.fail_as(lp, ErrorKind::FrameTooLong, "write", why);
        };
        self.write(lp, length.to_be_bytes());
        self.write(lp, bytes);
    }

    /// Sends what is queued without waiting for the callback to end.
    #[cfg(any(feature = "futures-io", feature = "hyper", feature = "tokio-io"))]
    pub(crate) fn send_now(self, lp: &mut Loop) {
        self.flush(lp, false);
    }

    /// Puts all that is queued for a file ahead of the calls on that file that are still to be made.
    pub(crate) fn write_ahead(self, lp: &mut Loop) {
        if let Some(Connection { machine, transport: Some(transport), .. }) = self.get_mut(lp)
            && machine.queued() > 0
        {
            machine.seal();
            if let Front::Bytes(all) = machine.unsent() {
                transport.write_ahead(all);
            }
        }
    }

    /// Whether the write queue has reached the high-water mark, or the stream takes no more
    /// writes. Stop writing then, until [`on_drain`](Self::on_drain).
    pub fn is_full(self, lp: &Loop) -> bool {
        self.has_no_room(lp)
    }

    /// The [write limit](Self::set_write_limit), unless the stream has closed.
    pub fn write_limit(self, lp: &Loop) -> Option<usize> {
        self.get(lp).map(|connection| connection.machine.write_limit())
    }

    /// How many bytes have been written and not yet handed to the system.
    pub fn queued_bytes(self, lp: &Loop) -> Option<usize> {
        self.get(lp).map(|connection| connection.machine.queued())
    }

    /// Calls `callback` each time that the write queue empties after the stream was
    /// [full](Self::is_full).
    #[track_caller]
    pub fn on_drain<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnMut(&mut Loop) -> R + 'static,
    ) {
        let Some(it) = self.get_mut(lp) else { return };
        it.hooks.edit().on_drain = Some(notice(callback));
    }

    /// Sets how many queued bytes make the stream [full](Self::is_full); 64 KiB by default.
    pub fn set_high_water(self, lp: &mut Loop, bytes: usize) {
        self.change(lp, |machine| machine.set_high_water(bytes));
    }

    /// Sets how many bytes may be queued; 64 MiB by default. A write past that fails the stream
    /// with [`ErrorKind::WriteQueueFull`].
    ///
    /// Between files, pipes and terminals it does not come to that: a stream whose read callback has
    /// filled half of another's limit is not read until those bytes have been sent.
    pub fn set_write_limit(self, lp: &mut Loop, bytes: usize) {
        self.change(lp, |machine| machine.set_write_limit(bytes));
    }
}
