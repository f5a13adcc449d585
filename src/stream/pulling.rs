//! Reading for a future, which takes its messages out of the stream itself.
//!
//! Input leaves the stream only in the poll that gives it to the future, so a read can be dropped
//! at any time.

use super::connection::{Connection, Pulled, Stream};
use super::decoder::{Decoder, next_message};
use super::machine::{Consumer, End, Stage};
use crate::error::ErrorKind;
use crate::runtime::{Exit, Loop, Scope};
use crate::sys::Ready;

impl Stream {
    /// Reads until there is input that the future of `scope` has not seen. That future must call
    /// [`Self::withdraw_pull`] when it stops, and [`Self::release_pulled`] after that.
    pub(crate) fn pull(self, lp: &mut Loop, scope: Scope, answer: impl FnOnce(Pulled) + 'static) {
        let Some(it) = self.get(lp).filter(|it| it.machine.stage() != Stage::Finalizing) else {
            return answer(Err(Self::closed("read")));
        };
        if it.hooks.answer_pull.is_some() {
            let error = it.error(ErrorKind::Busy, "read");
            return answer(Err(error.detail("another read is waiting")));
        } else if it.machine.has_reported_end() && it.machine.error().is_none() {
            return answer(Ok(None));
        }
        self.start_reading(lp, Consumer::Pull, None);
        if let Some(hooks) = self.get_mut(lp).map(|it| it.hooks.edit()) {
            hooks.puller = Some(scope);
            hooks.answer_pull = Some(Box::new(answer));
        }
    }

    /// A new read may have another decoder, for which the input at hand is enough.
    pub(crate) fn offer_again(self, lp: &mut Loop) {
        if self.get_mut(lp).is_some_and(|it| it.machine.forget_shortfall()) {
            lp.mark_ready(self.id, Ready::READ);
        }
    }

    /// After a pull. Without a message, the next pull waits for more input or gives the error.
    pub(crate) fn take_message<D: Decoder, T>(
        self,
        lp: &mut Loop,
        decoder: &mut D,
        convert: impl FnOnce(D::Message<'_>) -> T,
    ) -> Option<T> {
        let it = self.get_mut(lp)?;
        let is_last = it.machine.has_whole_input();
        let input = it.machine.offered()?;
        let decoded = next_message(decoder, input, is_last);
        match decoded.map(|found| found.map(|(message, length)| (convert(message), length))) {
            Ok(found) => {
                it.machine.on_taken(found.as_ref().map(|&(_, length)| length));
                found.map(|(message, _)| message)
            }
            Err(error) => {
                self.reject(lp, error);
                None
            }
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
