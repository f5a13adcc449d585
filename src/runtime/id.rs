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

/// The owner of handles and operations. Every callback runs in one, and what it creates belongs there.
///
/// Each accepted connection has a scope, which **finishes** when the connection closes: its
/// streams and intervals close, and its timeouts, futures and operations go on. [`end`](Self::end)
/// drops the timeouts and futures too. When a scope **fails** or is **cancelled**, its streams are
/// reset and its callbacks never run. Each time, the same happens to its children.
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
