//! Choosing who reads a stream, and when.

use super::connection::{Reader, Stream};
use super::machine::{Consumer, End, Framing};
use crate::error::ErrorKind;
use crate::runtime::{CallResult, Handler, Loop, Outcome};
use crate::sys::Ready;

impl Stream {
    /// Starts reading, and calls `callback` with the bytes as they come, cut anywhere.
    #[track_caller]
    pub fn on_data<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        let reader: Reader = Box::new(move |lp, bytes| callback(lp, bytes).into_result());
        self.start_reading(lp, Consumer::Callback, Framing::Bytes, reader);
    }

    /// Starts reading, and calls `callback` with each line, without its LF or CRLF. The last line
    /// needs no ending.
    ///
    /// A line of more than `limit` bytes fails the stream with [`ErrorKind::LineTooLong`], and one
    /// that is not UTF-8 with [`ErrorKind::InvalidData`]. No input is lost in a switch between
    /// this, [`on_frame`](Self::on_frame) and [`on_data`](Self::on_data).
    #[track_caller]
    pub fn on_line<R: Outcome>(
        self,
        lp: &mut Loop,
        limit: usize,
        mut callback: impl FnMut(&mut Loop, &str) -> R + 'static,
    ) {
        let reader = self.read_text(move |lp, line| callback(lp, line).into_result());
        self.start_reading(lp, Consumer::Callback, Framing::lines(limit), reader);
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
        mut callback: impl FnMut(&mut Loop, &[u8]) -> R + 'static,
    ) {
        let reader: Reader = Box::new(move |lp, frame| callback(lp, frame).into_result());
        self.start_reading(lp, Consumer::Callback, Framing::frames(limit), reader);
    }

    /// Calls `callback` when reading reaches the end of input, and keeps the stream open for
    /// writing. Without this, the end of input closes the stream.
    #[track_caller]
    pub fn on_end<R: Outcome>(
        self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop) -> R + 'static,
    ) {
        let Some(it) = self.get_mut(lp) else { return };
        it.hooks.edit().on_end = Some(Handler::new(Box::new(move |lp| callback(lp).into_result())));
        if it.machine.end == End::AwaitingReply {
            lp.mark_ready(self.id, Ready::READ);
            self.change(lp, |machine| machine.end = End::Unreported);
        }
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
    /// never reads cannot grow the write queue. It starts on for accepted connections only.
    pub fn set_auto_pause(self, lp: &mut Loop, on: bool) {
        self.change(lp, |machine| machine.auto_pause = on);
    }

    pub(super) fn read_text(
        self,
        mut callback: impl FnMut(&mut Loop, &str) -> CallResult + 'static,
    ) -> Reader {
        Box::new(move |lp, line| match str::from_utf8(line) {
            Ok(line) => callback(lp, line),
            Err(error) => {
                let why = format!("a line is not UTF-8: {error}");
                self.fail_as(lp, ErrorKind::InvalidData, "read", &why);
                Ok(())
            }
        })
    }

    #[track_caller]
    pub(crate) fn start_reading(self, lp: &mut Loop, by: Consumer, cut: Framing, reader: Reader) {
        self.leave_sink(lp, ErrorKind::Cancelled);
        self.fail_pull(lp, ErrorKind::Cancelled);
        let Some(it) = self.get_mut(lp).filter(|it| it.machine.is_usable()) else { return };
        let _replaced = it.reader.replace(Handler::new(reader));
        if it.machine.start_reading(by, cut) {
            lp.mark_ready(self.id, Ready::READ);
        }
        self.sync(lp);
    }
}
