//! The ids inside handles and scopes.

use std::fmt;

pub(crate) use crate::data::serials::Serial;
/// A scope that is known to exist, because something in it is being worked on.
pub(crate) use crate::data::tree::Key as ScopeKey;

/// A slot, and the serial of the occupant that is meant.
///
/// Packed to twelve bytes, so that a closure with two handles is stored inline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Id {
    pub(crate) serial: Serial,
    /// Its place in the table, which a later occupant will share.
    pub(crate) slot: u32,
}

/// Leaves out the serial, which differs from run to run.
impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", { self.slot })
    }
}

impl ScopeKey {
    pub(crate) const SHARED: Self = Self(0);
}

/// The owner of handles and operations. Every callback runs in a scope, which owns what the callback
/// creates.
///
/// A handle's callbacks run in the scope that owns the handle. The callback of an operation (a file
/// read, a job, a write with a callback, a guarded call) runs in the scope that started it. Ticks
/// and immediates count as operations.
///
/// A scope stops in one of four ways. It **finishes** when its purpose is over, as when its
/// connection closes. It is **ended** by [`end`](Self::end), and **cancelled** by
/// [`cancel`](Self::cancel). It **fails** when a callback panics or returns `Err`, or when its
/// deadline passes. It then **exits** once its remaining work is done.
///
/// | | Finished | Ended | Cancelled or failed |
/// |---|---|---|---|
/// | Streams | flush, then close | flush, then close | are reset |
/// | Intervals, timers, watchers, listeners | close | close | close |
/// | Clients, policies, pools, files | stay until the exit | close | close |
/// | Timeouts and futures | continue if referenced | are dropped | are dropped |
/// | Uncalled [`Callback`](crate::Callback)s | can be called until the exit | are dropped | are dropped |
/// | Operations | continue | continue | never call back |
/// | Child processes | continue | continue | are killed and reaped |
/// | Child scopes | finish, except futures and guarded attempts | end, except guarded attempts | are cancelled |
/// | Anything created afterwards | follows this column | follows this column | never runs |
///
/// Bytes that are already queued on another scope's stream stay queued.
///
/// However a scope stops, its close callbacks and its [`on_stop`](Self::on_stop) and
/// [`on_exit`](Self::on_exit) hooks run exactly once, in the close phase. Its
/// [`State`](crate::State) is dropped after them. A failure in one of these callbacks is only
/// reported. Work that they start follows the table, so a cancelled client does not reconnect by
/// accident; to start work regardless, use [`Loop::detached`](crate::Loop::detached).
///
/// Each call to `on_stop`, `on_exit`, `on_shutdown` or `on_drained` adds a hook. This differs from
/// the `on_*` methods of handles, which replace the earlier callback.
///
/// ```
/// use phaseloop::{Exit, Loop, Scope};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
/// let job = Scope::new(lp);
/// job.enter(lp, |lp| lp.set_interval(Duration::from_secs(1), |_, _| println!("working")));
/// job.on_exit(lp, |_, exit| assert_eq!(exit, Exit::Cancelled));
/// lp.set_timeout(Duration::from_secs(3), move |lp| job.cancel(lp));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
pub struct Scope {
    pub(super) serial: Serial,
    /// Its place among the scopes, which a later one will share.
    pub(crate) key: ScopeKey,
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scope {{ id: #{} }}", { self.key }.0)
    }
}

/// Why a [`Scope`] stopped.
///
/// ```
/// use phaseloop::{Exit, Loop, Scope};
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let job = Scope::new(lp);
/// job.on_exit(lp, |_, exit| assert_eq!(exit, Exit::Ended));
/// job.end(lp);
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// It finished or was ended, or its parent was.
    Ended,
    /// It was cancelled, or an ancestor failed or was cancelled.
    Cancelled,
    /// Its deadline passed, or that of an ancestor.
    TimedOut,
    /// One of its callbacks panicked or returned `Err`.
    Failed,
}
