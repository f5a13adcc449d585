//! Reading one piece at a time, on request, as a future does. Between requests nothing is read.

use super::connection::{Connection, Pulled, Reader, Stream};
use super::machine::{Consumer, End, Framing, Stage};
use crate::error::ErrorKind;
use crate::runtime::{Exit, Loop, Scope};

impl Stream {
    /// Reads the next piece for the current scope, which must call [`Self::withdraw_pull`] when
    /// it stops and [`Self::release_pulled`] after that.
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
        }
        match (it.origin, exit) {
            (Some(_), Exit::Failed | Exit::TimedOut) => self.abort(lp),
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
