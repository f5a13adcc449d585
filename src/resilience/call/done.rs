//! How an attempt reports its result.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use derive_where::derive_where;

use super::attempt::{Attempt, Attempts, Handover};
use super::course::Course;
use crate::runtime::{DropToken, Handle, Id, Loop, Scope};

/// How the call behind a [`Done`] is reached.
pub(super) struct Way<T, E> {
    pub(super) call: Id,
    pub(super) finish: fn(&mut Loop, Id, Scope, Result<T, E>),
    pub(super) parts: fn(&mut Loop, Id) -> Option<(&mut Course, &mut Attempts)>,
}

/// Completes one attempt. Clone it for each callback that may have the result.
///
/// If every clone is dropped unfinished, the attempt fails with
/// [`CallError::Abandoned`](crate::resilience::CallError::Abandoned).
///
/// ```
/// use phaseloop::resilience::Policy;
/// use phaseloop::{Loop, Stream, TcpListener};
/// use std::time::Duration;
///
/// let lp = &mut Loop::new()?;
/// let server = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| conn.close(lp))?;
/// let address = server.local_addr(lp).unwrap();
/// let dial = Policy::builder("dial").timeout(Duration::from_secs(5)).build(lp)?;
/// dial.attempt(move |lp, done| {
///     let finish = done.clone();
///     let conn = Stream::connect(lp, address, move |lp, result| finish.finish(lp, result));
///     done.keep(lp, conn);
/// })
/// .start(lp, move |lp, conn| {
///     assert!(!conn.as_ref().unwrap().is_closed(lp));
///     conn?.close(lp);
///     server.close(lp);
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive_where(Clone)]
pub struct Done<T, E> {
    /// One word, so that a closure with it and two more is stored inline.
    shared: Rc<Shared<T, E>>,
}

struct Shared<T, E> {
    way: Way<T, E>,
    scope: Scope,
    /// `None` once it has finished.
    token: Cell<Option<DropToken>>,
}

impl<T: 'static, E: 'static> Done<T, E> {
    #[inline]
    pub(super) fn new(lp: &Loop, way: Way<T, E>, scope: Scope) -> Self {
        let token = Cell::new(Some(DropToken::of_scope(lp, scope)));
        Self { shared: Rc::new(Shared { way, scope, token }) }
    }

    fn parts<'a>(&self, lp: &'a mut Loop) -> Option<(&'a mut Course, &'a mut Attempt)> {
        let Shared { way, scope, .. } = &*self.shared;
        let (course, attempts) = (way.parts)(lp, way.call)?;
        Some((course, attempts.find(|it| it.scope == Some(*scope))?))
    }

    /// Reports the attempt's result. This does nothing if the attempt is already over.
    ///
    /// After the current callback returns, the attempt's scope finishes and its streams close. Its
    /// pending operations continue, but only until the attempt's timeout or the call's deadline. If
    /// the attempt also leaves a `set_timeout` callback or a future pending, those limits are
    /// lifted, and all its work runs to completion or to an inherited deadline.
    pub fn finish(&self, lp: &mut Loop, result: Result<T, E>) {
        let Shared { way, scope, token } = &*self.shared;
        if let Some(mut token) = token.take() {
            token.disarm();
            (way.finish)(lp, way.call, *scope, result);
        }
    }

    /// Moves `handle` to the caller's scope if this attempt's result becomes the call's result. If
    /// the attempt times out or loses to a hedge, the handle is closed with the attempt. After an
    /// error that is retried, the handle is closed when the retry starts.
    ///
    /// Call this before [`finish`](Self::finish), or in the same callback.
    pub fn keep(&self, lp: &mut Loop, handle: impl Handle) {
        self.keep_with(lp, Box::new(move |lp, scope| handle.move_to(lp, scope)));
    }

    pub(crate) fn keep_with(&self, lp: &mut Loop, handover: Handover) {
        let Shared { way, scope, .. } = &*self.shared;
        if let Some((_, attempts)) = (way.parts)(lp, way.call) {
            attempts.more().kept.push((*scope, handover));
        }
    }

    /// Declares that the attempt may have taken effect from this point on, so the call must not be
    /// retried. Use it with [`without_hedges`](crate::resilience::Call::without_hedges) to retry
    /// only the attempts that failed before they sent their request.
    pub fn commit(&self, lp: &mut Loop) {
        self.parts(lp).into_iter().for_each(|(course, _)| course.hold_back());
    }

    /// Declares whether the attempt is waiting for its caller, such as for the source of an upload,
    /// and not for the dependency. If the attempt ends during that wait, the guards count it as
    /// cancelled.
    ///
    /// After the wait, the guards restart their timing of the attempt, and count a timeout against
    /// the dependency only if the result was [overdue](crate::resilience::Breaker). The timeout
    /// itself is not extended.
    pub fn set_waiting_for_caller(&self, lp: &mut Loop, is_waiting: bool) {
        let now = lp.read_clock();
        if let Some((_, attempt)) = self.parts(lp) {
            attempt.passage.set_waiting_for_caller(now, is_waiting);
        }
    }

    /// Whether [`finish`](Self::finish) would still count.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        let Shared { scope, token, .. } = &*self.shared;
        let armed = token.take();
        let is_unfinished = armed.is_some();
        token.set(armed);
        let node = lp.registry.scopes.find(*scope).map(|key| &lp.registry.scopes[key]);
        is_unfinished && node.is_some_and(|it| it.keeper.is_some() && !it.status.is_cancelled())
    }
}

impl<T, E> fmt::Debug for Done<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done").field("scope", &self.shared.scope).finish()
    }
}
