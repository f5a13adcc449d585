//! Closing a handle from a `Drop`, where there is no loop at hand.

use std::fmt;

use super::{Id, Loop, Notice, Notices, Scope};

/// Aborts a [`Custom`](crate::extend::Custom) handle when it is dropped, unless it was
/// [disarmed](Self::disarm). Put one in whatever your users must not forget to answer.
///
/// The handle's close hook runs when the current callback has ended. The token of a
/// [request](crate::extend::Custom::open_request) leaves the handle open, and calls another hook.
///
/// ```
/// use phaseloop::extend::{DropToken, HandleKind};
/// use phaseloop::{Loop, Stream};
///
/// static QUESTION: HandleKind<Stream> = HandleKind::<Stream>::new("question").on_close(|lp, it, _| {
///     it.get(lp).copied().into_iter().for_each(|conn| conn.write(lp, "no answer\n"));
/// });
///
/// let lp = &mut Loop::new()?;
/// let (client, server) = Stream::pair(lp)?;
/// let token: DropToken = QUESTION.open(lp, server).drop_token(lp);
/// lp.set_immediate(move |_| drop(token));
/// client.on_line(lp, 80, move |lp, line| {
///     assert_eq!(line, "no answer");
///     client.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "dropping it aborts its handle"]
pub struct DropToken {
    armed: Option<Notice>,
    notices: Notices,
}

impl DropToken {
    #[inline]
    pub(crate) fn new(lp: &Loop, id: Id) -> Self {
        Self { armed: Some(Notice::Dropped(id)), notices: lp.reactor.notices().clone() }
    }

    /// Its drop is told to the keeper of `scope`.
    #[inline]
    pub(crate) fn of_scope(lp: &Loop, scope: Scope) -> Self {
        Self { armed: Some(Notice::Abandoned(scope)), notices: lp.reactor.notices().clone() }
    }

    /// Makes its drop do nothing.
    #[inline]
    pub fn disarm(&mut self) {
        self.armed = None;
    }

    /// Its handle, while it is armed.
    pub(crate) fn id(&self) -> Option<Id> {
        if let Some(Notice::Dropped(id)) = self.armed { Some(id) } else { None }
    }

    /// Aborts another handle of the same loop.
    pub(crate) fn abort(&self, other: Id) {
        self.notices.post(Notice::Dropped(other));
    }
}

impl Drop for DropToken {
    #[inline]
    fn drop(&mut self) {
        if let Some(notice) = self.armed {
            self.notices.post(notice);
        }
    }
}

impl fmt::Debug for DropToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DropToken").field(&self.armed).finish()
    }
}
