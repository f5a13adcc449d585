//! Choosing who reads a stream, and when.

use std::mem;
use std::panic::Location;

use super::connection::{Stream, notice};
use super::decoder::{Chunks, Decoder, Frames, Lines};
use super::machine::{Consumer, End, HangUp};
use super::reader::{Messages, Reader};
use crate::data::contained::Contained;
use crate::error::ErrorKind;
use crate::runtime::{Handler, Loop, Outcome};
use crate::sys::Ready;

impl Stream {
    /// Starts reading, and calls `callback` with the bytes as they come, cut anywhere.
    #[track_caller]
    pub fn on_data<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        self.on_message(lp, Chunks, callback);
    }

    /// Starts reading, and calls `callback` with each message that `decoder` finds.
    ///
    /// A [`pause`](Self::pause), a full write queue or a switch to another reader takes effect
    /// between any two messages, and loses no input. A message that arrives whole in one read is
    /// decoded where it lies. The decoder's error, or a message over its
    /// [limit](Decoder::limit), fails the stream after its earlier replies have been delivered.
    #[track_caller]
    pub fn on_message<D: Decoder + 'static, R: Outcome>(
        self,
        lp: &mut Loop,
        decoder: D,
        mut callback: impl FnMut(&mut Loop, D::Message<'_>) -> R + 'static,
    ) {
        let call = move |lp: &mut Loop, it: D::Message<'_>| callback(lp, it).into_result();
        self.start_reading(lp, Consumer::Callback, Some(Box::new(Messages(decoder, call))));
    }

    /// Starts reading, and calls `callback` with each line, without its LF or CRLF. The last line
    /// needs no ending.
    ///
    /// A line of more than `limit` bytes fails the stream with [`ErrorKind::LineTooLong`], and one
    /// that is not UTF-8 with [`ErrorKind::InvalidData`].
    #[track_caller]
    pub fn on_line<R: Outcome>(
        self,
        lp: &mut Loop,
        limit: usize,
        callback: impl FnMut(&mut Loop, &str) -> R + 'static,
    ) {
        self.on_message(lp, Lines::new(limit), callback);
    }

    /// Starts reading, and calls `callback` with each frame: a big-endian `u32` length, then that
    /// many bytes, as [`write_frame`](Self::write_frame) sends them.
    ///
    /// A length over `limit` fails the stream with [`ErrorKind::FrameTooLong`], and input that ends
    /// inside a frame with [`ErrorKind::UnexpectedEof`].
    #[track_caller]
    pub fn on_frame<R: Outcome>(
        self,
        lp: &mut Loop,
        limit: usize,
        callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        self.on_message(lp, Frames::new(limit), callback);
    }

    /// Calls `callback` when reading reaches the end of input, and keeps the stream open for writing.
    /// Without this, the end of input closes the stream.
    ///
    /// Before an accepted connection closes in that way, it waits for anything in its scope that may
    /// still reply: operations, futures, referenced timeouts that are due within the
    /// [`Reply`](crate::StreamTimeout::Reply) limit, a pipe, or a producer that is waiting for
    /// [`on_drain`](Self::on_drain). It does not wait for a `Timer`, or for a timeout that was set by
    /// a future that has finished.
    ///
    /// Set this callback if the reply comes from elsewhere, such as a [`Channel`](crate::Channel) or
    /// another stream. Otherwise the reply may find the stream closed, and the
    /// [error hook](Loop::on_error) then gets a report with the line that wrote it.
    #[track_caller]
    pub fn on_end<R: Outcome>(self, lp: &mut Loop, callback: impl FnMut(&mut Loop) -> R + 'static) {
        let Some(it) = self.stored_mut(lp) else { return };
        **it.on_end.get_or_insert_default() = Some(notice(callback));
        if it.connection.machine.end == End::AwaitingReply {
            lp.mark_ready(self.id, Ready::READ);
            self.change(lp, |machine| machine.end = End::Unreported);
        }
    }

    /// Calls `callback` once when the peer has finished sending or has reset the connection, even
    /// if the stream is paused or has no reader. A stream that is reading first delivers its input.
    ///
    /// Nothing tells a peer that has gone from one that has only [shut down](Self::shutdown), and
    /// its FIN cannot pass input for which the system has no room. While it waits for this, the
    /// stream keeps the loop alive.
    #[track_caller]
    pub fn on_hang_up<R: Outcome>(
        self,
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        let Some(it) = self.get_mut(lp) else { return };
        it.hooks.edit().on_hang_up = Some(Handler::new(Box::new(|lp| callback(lp).into_result())));
        self.change(lp, |machine| machine.hang_up = machine.hang_up.max(HangUp::Watched));
    }

    /// Makes the peer's hang-up close it.
    pub(crate) fn refuse_half_close(self, lp: &mut Loop) {
        self.change(lp, |machine| machine.hang_up = HangUp::Final);
    }

    /// Stops reading until [`resume`](Self::resume). Input waits, and in time holds the peer back.
    pub fn pause(self, lp: &mut Loop) {
        self.change(lp, |machine| machine.paused = true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(self, lp: &mut Loop) {
        self.change(lp, |machine| machine.paused = false);
    }

    /// Sets whether reading stops while the stream [is full](Self::is_full), so that a peer that
    /// never reads cannot grow the write queue. It starts on for accepted connections only. If
    /// both ends send without waiting for each other, at least one must leave it off.
    pub fn set_auto_pause(self, lp: &mut Loop, on: bool) {
        self.change(lp, |machine| machine.auto_pause = on);
    }

    #[track_caller]
    pub(crate) fn start_reading(
        self,
        lp: &mut Loop,
        by: Consumer,
        reader: Option<Box<dyn Reader>>,
    ) {
        self.leave_sink(lp, ErrorKind::Cancelled);
        self.fail_pull(lp, ErrorKind::Cancelled);
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.is_usable()) else { return };
        let site = Location::caller();
        let reader = reader.map(|reader| Handler { site, call: Contained::new(reader) });
        let _replaced = mem::replace(&mut it.reader, reader);
        if it.machine.start_reading(by) {
            lp.mark_ready(self.id, Ready::READ);
        }
        self.sync(lp);
    }
}
