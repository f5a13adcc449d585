//! Choosing who reads a stream, and when.

use super::connection::{Connection, Pulled, Reader, Stream};
use super::machine::{Consumer, End, Framing, Stage};
use crate::error::ErrorKind;
use crate::runtime::{CallResult, Exit, Handler, Loop, Outcome, Scope};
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
    ///
    /// An accepted connection then first waits for its scope's requests and futures, for referenced
    /// timeouts that are due within the [`Reply`](crate::StreamTimeout::Reply) limit, and for a pipe
    /// or a producer that waits for [`on_drain`](Self::on_drain). It does not wait for a `Timer`,
    /// or for a timeout that a finished future has left.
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
    /// never reads cannot grow the write queue. It starts on for accepted connections only. If
    /// both ends send without waiting for each other, at least one must leave it off.
    pub fn set_auto_pause(self, lp: &mut Loop, on: bool) {
        self.change(lp, |machine| machine.auto_pause = on);
    }

    fn read_text(
        self,
        mut callback: impl FnMut(&mut Loop, &str) -> CallResult + 'static,
    ) -> Reader {
        Box::new(move |lp, line| match str::from_utf8(line) {
            Ok(line) => callback(lp, line),
            Err(error) => {
                let why = format!("a line is not UTF-8: {error}");
                self.cut_as(lp, ErrorKind::InvalidData, "read", &why);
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

    /// Reads one piece, and no more, for a future. The current scope must call
    /// [`Self::withdraw_pull`] when it stops, and [`Self::release_pulled`] after that.
    pub(crate) fn pull(self, lp: &mut Loop, cut: Framing, answer: impl FnOnce(Pulled) + 'static) {
        let scope = lp.scope();
        let Some(it) = self.get(lp).filter(|it| it.machine.stage() != Stage::Finalizing) else {
            return answer(Err(Self::closed("read")));
        };
        if it.hooks.answer_pull.is_some() {
            let error = it.error(ErrorKind::Busy, "read");
            return answer(Err(error.detail("another read is waiting")));
        } else if it.machine.has_reported_end() && it.machine.error().is_none() {
            return answer(Ok(None));
        }
        let give = move |lp: &mut Loop, bytes: &[u8]| {
            self.answer_pull(lp, Ok(Some(bytes.into())));
            Ok(())
        };
        let reader: Reader = match cut {
            Framing::Lines { .. } => self.read_text(move |lp, line| give(lp, line.as_bytes())),
            Framing::Bytes | Framing::Frames { .. } => Box::new(give),
        };
        self.start_reading(lp, Consumer::Pull, cut, reader);
        if let Some(hooks) = self.get_mut(lp).map(|it| it.hooks.edit()) {
            hooks.puller = Some(scope);
            hooks.answer_pull = Some(Box::new(answer));
        }
    }

    /// Stops reading for `scope`, so that the next piece stays for the next reader.
    pub(crate) fn withdraw_pull(self, lp: &mut Loop, scope: Scope) {
        if self.pulled_last_by(lp, scope).is_some() {
            self.answer_pull(lp, Ok(None));
        }
    }

    pub(crate) fn is_accepted(self, lp: &Loop) -> bool {
        self.get(lp).is_some_and(|connection| connection.origin.is_some())
    }

    /// Closes a stream that would otherwise stay open for ever, since its last reader has gone:
    /// an accepted connection, or one whose input has ended.
    pub(crate) fn release_pulled(self, lp: &mut Loop, scope: Scope, exit: Exit) {
        let Some(it) = self.pulled_last_by(lp, scope) else { return };
        it.hooks.edit().puller = None;
        let is_attended = it.machine.consumer() != Consumer::None || it.hooks.on_end.is_some();
        if is_attended || !it.machine.is_usable() {
            return;
        } else if let Some(error) = it.machine.error().cloned() {
            return self.cut(lp, error);
        }
        match (it.origin, exit) {
            (Some(_), Exit::Failed) => self.break_off(lp, ErrorKind::Aborted),
            (Some(_), Exit::TimedOut) => self.abort(lp),
            (Some(_), Exit::Ended) => {
                it.machine.end = End::AwaitingReply;
                self.close_if_replied(lp);
            }
            (_, Exit::Ended) if it.machine.has_reported_end() => self.close(lp),
            _ if it.machine.has_reported_end() => self.abort(lp),
            _ => {}
        }
    }

    fn pulled_last_by(self, lp: &mut Loop, scope: Scope) -> Option<&mut Connection> {
        self.get_mut(lp).filter(|connection| connection.hooks.puller == Some(scope))
    }
}
