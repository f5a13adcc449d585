//! Reading for a future, which takes its messages out of the stream itself.
//!
//! Input leaves the stream only in the poll that gives it to the future, so a read can be dropped
//! at any time.

use super::connection::{Connection, Pulled, Stream};
use super::decoder::{Decoder, next_message};
use super::machine::{Consumer, End, Stage};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Exit, Loop, Scope};
use crate::sys::Ready;

impl Stream {
    /// Reads until there is input that the future of `scope` has not seen. That future must call
    /// [`Self::withdraw_pull`] when it stops, and [`Self::release_pulled`] after that.
    pub(crate) fn pull(self, lp: &mut Loop, scope: Scope, answer: impl FnOnce(Pulled) + 'static) {
        let Some(it) = self.get(lp).filter(|it| it.machine.stage() != Stage::Finalizing) else {
            return answer(Err(Self::closed("read")));
        };
        if it.hooks.answer_pull.is_some() && !it.hooks.is_pull_abandoned {
            let error = it.error(ErrorKind::Busy, "read");
            return answer(Err(error.detail("another read is waiting")));
        } else if it.machine.has_reported_end() && it.machine.error().is_none() {
            return answer(Ok(None));
        }
        // Taking over a read that is under way keeps its time limit running.
        if it.hooks.answer_pull.is_none() {
            self.start_reading(lp, Consumer::Pull, None);
        }
        if let Some(hooks) = self.get_mut(lp).map(|it| it.hooks.edit()) {
            (hooks.puller, hooks.is_pull_abandoned) = (Some(scope), false);
            hooks.answer_pull = Some(Box::new(answer));
        }
    }

    /// Lets the next pull, by anyone, take over that of `scope`.
    pub(crate) fn abandon_pull(self, lp: &mut Loop, scope: Scope) {
        if let Some(it) = self.pulled_last_by(lp, scope) {
            it.hooks.edit().is_pull_abandoned = true;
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

    /// After a pull that found the end of input, on which the decoder has a say.
    pub(crate) fn take_last_message<D: Decoder, T>(
        self,
        lp: &mut Loop,
        decoder: &mut D,
        convert: impl FnOnce(D::Message<'_>) -> T,
    ) -> Result<Option<T>, Error> {
        let last = next_message(decoder, &[], true).map_err(|error| {
            self.reject(lp, error.clone());
            let Some(it) = self.get_mut(lp) else { return error };
            it.machine.note_told(true);
            error.about("read", &it.peer)
        });
        Ok(last?.map(|(message, _)| convert(message)))
    }

    /// Stops reading for `scope`, so that the next piece stays for the next reader.
    pub(crate) fn withdraw_pull(self, lp: &mut Loop, scope: Scope) {
        if self.pulled_last_by(lp, scope).is_some() {
            self.answer_pull(lp, Ok(None));
        }
    }

    pub(crate) fn is_accepted(self, lp: &Loop) -> bool {
        self.client_scope(lp).is_some()
    }

    /// The scope that was made for it when it was accepted.
    pub(crate) fn client_scope(self, lp: &Loop) -> Option<Scope> {
        Some(self.get(lp)?.origin?.scope)
    }

    /// Closes a stream that would otherwise stay open for ever, since its last reader has gone:
    /// an accepted connection, or one whose input has ended.
    pub(crate) fn release_pulled(self, lp: &mut Loop, scope: Scope, exit: Exit) {
        let Some(it) = self.pulled_last_by(lp, scope) else { return };
        it.hooks.edit().puller = None;
        let Some(it) = self.get(lp).filter(|_| self.is_unattended(lp)) else { return };
        if let Some(error) = it.machine.error().cloned() {
            return self.cut(lp, error);
        }
        match (it.origin, exit) {
            (Some(_), Exit::Failed | Exit::TimedOut | Exit::Ended) => self.end_client(lp, exit),
            (_, Exit::Ended) if it.machine.has_reported_end() => self.close(lp),
            _ if it.machine.has_reported_end() => self.abort(lp),
            _ => {}
        }
    }

    /// Ends an accepted connection that its future never read, unless something else attends to it.
    pub(crate) fn release_unread(self, lp: &mut Loop, exit: Exit) {
        let is_watched = self.stored(lp).is_some_and(|it| it.on_close.is_some());
        let Some(it) = self.get(lp).filter(|_| self.is_unattended(lp)) else { return };
        let Some(origin) = it.origin.filter(|it| lp.is_only_work_in(it.scope, self.id)) else {
            return;
        };
        // Whoever would hear of its close may well be keeping it in a list, to write to.
        let is_kept = is_watched || !it.hooks.close_hooks.is_empty() || lp.has_hooks(origin.scope);
        if exit != Exit::Ended || !is_kept {
            self.end_client(lp, exit);
        }
    }

    /// Whether it is open, and nobody reads it or waits for its end.
    pub(crate) fn is_unattended(self, lp: &Loop) -> bool {
        let is_read =
            |it: &Connection| it.machine.consumer() != Consumer::None || it.hooks.puller.is_some();
        self.get(lp).is_some_and(|it| it.machine.is_usable() && !is_read(it))
            && !self.has_on_end(lp)
    }

    /// Ends an accepted connection in the way that the future which served it has ended.
    fn end_client(self, lp: &mut Loop, exit: Exit) {
        match exit {
            Exit::Failed => self.break_off(lp),
            Exit::TimedOut => self.abort(lp),
            Exit::Ended => {
                self.get_mut(lp).into_iter().for_each(|it| it.machine.end = End::AwaitingReply);
                self.close_if_replied(lp);
            }
            Exit::Cancelled => {}
        }
    }

    fn pulled_last_by(self, lp: &mut Loop, scope: Scope) -> Option<&mut Connection> {
        self.get_mut(lp).filter(|connection| connection.hooks.puller == Some(scope))
    }
}
