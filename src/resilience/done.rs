//! How an attempt reports its result.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use derive_where::derive_where;

use super::attempt::Attempt;
use crate::data::inline::InlineOnce;
use crate::runtime::{DropToken, Handle, Id, Loop, Scope};

/// Completes one attempt. Clone it for each callback that may have the result.
///
/// If every clone is dropped unfinished, the attempt fails with
/// [`CallError::Abandoned`](super::CallError::Abandoned).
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
    shared: Rc<Shared>,
    types: PhantomData<fn(T, E)>,
}

struct Shared {
    attempt: Id,
    /// `None` once it has finished.
    token: Cell<Option<DropToken>>,
}

impl<T: 'static, E: 'static> Done<T, E> {
    pub(super) fn new(lp: &Loop, Attempt { id, .. }: Attempt<T, E>) -> Self {
        let shared = Shared { attempt: id, token: Cell::new(Some(DropToken::new(lp, id))) };
        Self { shared: Rc::new(shared), types: PhantomData }
    }

    fn attempt(&self) -> Attempt<T, E> {
        Attempt::at(self.shared.attempt)
    }

    /// Reports the result. Late, or a second time, it does nothing.
    ///
    /// When the current callback has returned, the attempt's scope finishes and its streams close.
    /// Requests that it leaves behind go on, but not past the attempt's timeout or deadline.
    /// If it also leaves a timeout or a future, only an inherited deadline limits its work.
    pub fn finish(&self, lp: &mut Loop, result: Result<T, E>) {
        if self.is_waiting(lp) {
            self.shared.token.take().iter_mut().for_each(DropToken::disarm);
            self.attempt().finish(lp, result);
        }
    }

    /// Passes `handle` to the caller's scope if this attempt's result becomes the answer. If the
    /// attempt times out, loses to a hedge or is retried, the handle stays where it is, and so
    /// closes with the attempt.
    ///
    /// Call it before [`finish`](Self::finish), or in the same callback.
    pub fn keep(&self, lp: &mut Loop, handle: impl Handle) {
        self.keep_with(lp, move |lp, scope| handle.move_to(lp, scope));
    }

    pub(crate) fn keep_with(
        &self,
        lp: &mut Loop,
        handover: impl FnOnce(&mut Loop, Scope) + 'static,
    ) {
        self.attempt().keep(lp, InlineOnce::new(handover));
    }

    /// Whether [`finish`](Self::finish) would still count.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        self.attempt().is_running(lp)
    }
}

impl<T, E> fmt::Debug for Done<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done").field("attempt", &self.shared.attempt).finish()
    }
}
