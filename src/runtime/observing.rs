//! Telling the observer. Without one, each place costs a branch, and the telling is out of line.

use std::net::SocketAddr;

use super::{Admission, Loop, Mark, Observer, Ticket};
use crate::chain::Chain;

type Observing = dyn Observer<Loop>;

impl Loop {
    #[inline]
    pub(super) fn observe<T>(
        &mut self,
        tell: impl FnOnce(&mut Observing, &mut Self) -> T,
    ) -> Option<T> {
        #[cold]
        #[inline(never)]
        fn lend<T>(lp: &mut Loop, tell: impl FnOnce(&mut Observing, &mut Loop) -> T) -> Option<T> {
            let mut observer = lp.dispatch.swap_observer(None)?;
            let answer = tell(&mut *observer, lp);
            lp.dispatch.swap_observer(Some(observer));
            Some(answer)
        }
        if self.dispatch.is_observed() { lend(self, tell) } else { None }
    }

    pub(super) fn ask_admission<T>(
        &mut self,
        ask: impl FnOnce(&mut dyn Admission<Self>, &mut Self) -> T,
    ) -> Option<T> {
        let mut admission = self.dispatch.swap_admission(None)?;
        let answer = ask(&mut *admission, self);
        self.dispatch.swap_admission(Some(admission));
        Some(answer)
    }

    /// A ticket for the cause of the entry in `slot` or, without one, of whatever is made now.
    #[inline]
    pub(super) fn ticket(&mut self, slot: Option<u32>) -> Option<Ticket> {
        self.observe(move |observer, lp| observer.keep_cause(lp, slot))?
    }

    pub(super) fn void_ticket(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.observe(|observer, _| observer.drop_cause(ticket));
        }
    }

    /// What led here, if that is being kept.
    pub(crate) fn chain(&self) -> Option<Chain> {
        self.dispatch.observer()?.chain(self)
    }

    /// Whether a listener should reset this client without a word to its callback.
    pub(crate) fn turns_away(&mut self, peer: Option<SocketAddr>) -> bool {
        peer.and_then(|peer| self.ask_admission(|it, lp| it.turns_away(lp, peer))) == Some(true)
    }

    /// `mark` is called only if a timeline is being recorded.
    pub(crate) fn mark(&mut self, mark: impl Fn(&Loop) -> Option<Mark>) {
        self.observe(move |observer, lp| observer.mark(lp, &mark));
    }
}
