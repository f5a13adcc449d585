//! What an attempt holds to report its result.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use derive_where::derive_where;

use crate::runtime::{Id, Loop, Notice, Notices, Scope};

/// Attempts end in bursts, which overflow the allocator's own short lists.
const SPARE_CLAIMS: usize = 256;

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
    pub(super) claim: Rc<Claim>,
    types: PhantomData<fn(T, E)>,
}

/// The right to finish an attempt. If it is dropped unused, the call hears of that.
pub(super) struct Claim {
    pub(super) call: Id,
    pub(super) scope: Scope,
    pub(super) is_used: Cell<bool>,
    notices: Notices,
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_used.get() {
            self.notices.post(Notice::Abandoned(self.scope));
        }
    }
}

/// Claims that have been used, for later attempts.
#[derive(Default)]
pub(crate) struct SpareClaims(RefCell<Vec<Rc<Claim>>>);

impl SpareClaims {
    #[inline]
    pub(super) fn take(&self) -> Option<Rc<Claim>> {
        self.0.borrow_mut().pop()
    }

    #[inline]
    pub(super) fn put(&self, claim: &Rc<Claim>) {
        let spares = &mut *self.0.borrow_mut();
        if spares.len() < SPARE_CLAIMS {
            spares.push(Rc::clone(claim));
        }
    }
}

impl<T: 'static, E: 'static> Done<T, E> {
    /// `spare` is a used claim of the same loop, which somebody may still hold.
    #[inline(always)]
    pub(super) fn new(lp: &Loop, call: Id, scope: Scope, spare: Option<Rc<Claim>>) -> Self {
        let is_used = Cell::new(false);
        if let Some(mut claim) = spare
            && let Some(it) = Rc::get_mut(&mut claim)
        {
            (it.call, it.scope, it.is_used) = (call, scope, is_used);
            return Self { claim, types: PhantomData };
        }
        let notices = lp.reactor.notices().clone();
        Self { claim: Rc::new(Claim { call, scope, is_used, notices }), types: PhantomData }
    }

    /// Whether [`finish`](Self::finish) would still count.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        let Claim { scope, is_used, .. } = &*self.claim;
        let node = lp.registry.scopes.find(*scope).map(|key| &lp.registry.scopes[key]);
        !is_used.get() && node.is_some_and(|it| it.keeper.is_some() && !it.status.is_cancelled())
    }
}

impl<T, E> fmt::Debug for Done<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Done").field("scope", &self.claim.scope).finish()
    }
}
