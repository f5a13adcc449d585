//! What the table holds for each handle and operation, and how its type plugs into the loop `L`.

use std::any::Any;
use std::net::SocketAddr;
use std::time::Duration;

use crate::data::inline::{InlineMut, InlineOnce};
use crate::data::list::{Linked, Links};
use crate::failure::{Failure, Site};
use crate::runtime::{CallResult, Id, Scope, ScopeKey, Serial, Source};
use crate::time::{Instant, Span};

/// How scopes treat an entry. Order matters: they count up to `Waiter`, in an array.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Role {
    /// Closed when its scope stops.
    Plain,
    /// A plain handle that a drain waits for, if it is referenced.
    Connection,
    /// Goes on when its scope finishes, if it is referenced.
    Timeout,
    /// Goes on when its scope finishes or ends.
    Operation,
    /// An operation that someone else answers. In a finished scope it holds nothing open.
    Waiter,
    /// Counts as an operation while it is referenced, but is dropped when its scope ends.
    Future,
    /// Does nothing by itself, like a client or a policy. It stays for a finished scope's last work.
    Service,
    /// Freed when its scope has exited.
    State,
    /// The loop's own: unlisted, awaited by nothing, and freed when its scope has exited.
    Internal,
}

impl Role {
    pub(super) fn counts_as(self, referenced: bool) -> Self {
        match self {
            Self::Connection | Self::Timeout | Self::Future if !referenced => Self::Plain,
            Self::Future => Self::Operation,
            role => role,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Manner {
    Graceful,
    /// Graceful, but a peer must not take it for the end of what was being sent.
    Cut,
    Abort,
}

type Hook<L> = fn(&mut L, Id);

/// What a handle type does at each point where the loop calls on it.
pub(crate) struct Kind<L> {
    pub(crate) name: &'static str,
    pub(crate) role: Role,
    /// Begins to close, and retires now or later. It runs no callback.
    pub(crate) close: fn(&mut L, Id, Manner),
    /// Sends what the callback that just ended has gathered. It runs no callback.
    pub(crate) flush: Hook<L>,
    /// In the poll phase while readiness meets interest, or in a watcher's own phase.
    pub(crate) ready: Hook<L>,
    /// In the pending phase, after `queue_pending`.
    pub(crate) pending: Hook<L>,
    /// In the timer phase, after `set_alarm`.
    pub(crate) alarm: Hook<L>,
    /// Its scope drains. It runs no callback.
    pub(crate) drain: Hook<L>,
    /// In the close phase. Without it or a close callback, retiring frees the entry at once.
    pub(crate) finalize: Option<Hook<L>>,
    /// A connection that it has accepted has closed. It runs no callback.
    pub(crate) release: Hook<L>,
    /// Hears of a failure just before its scope stops. It runs no callback, and a failure that it
    /// gives back goes on towards the error hook.
    pub(crate) catch: fn(&mut L, Id, Fall, Failure) -> Option<Failure>,
    /// Something has cut short the work of a scope that it keeps. It runs no callback.
    pub(crate) lose: fn(&mut L, Id, Scope, Loss),
    /// The loop is about to be dropped. It runs no callback.
    pub(crate) last_call: Hook<L>,
    /// Fills in what a listing shows of it.
    pub(crate) describe: fn(&L, Id, &mut Details),
    /// Its other end. Apart from `describe`, since an observer asks at every callback.
    pub(crate) peer: fn(&L, Id) -> Option<SocketAddr>,
}

/// Where a failure is, for the keeper of a scope.
#[derive(Clone, Copy)]
pub(crate) enum Fall {
    In(Scope),
    /// In a child or a future of this scope, which does not fail with it.
    Below(Scope),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loss {
    Stopped,
    TokenDropped,
}

/// What a handle says of itself. Each kind fills in what applies to it.
///
/// ```
/// let lp = &mut phaseloop::Loop::builder().virtual_clock(true).build()?;
/// let delay = std::time::Duration::from_secs(5);
/// lp.set_timeout(delay, |_| {});
/// let details = &phaseloop::inspect::handles(lp)[0].details;
/// assert_eq!((details.time_left, details.pid), (Some(delay), None));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Details {
    /// The name of a pool or a resilience handle, the pool of a job, or a watched signal.
    pub name: Option<String>,
    /// A socket's own address or path.
    pub local: Option<String>,
    /// The address, path or name of the other end.
    pub peer: Option<String>,
    /// What a stream has yet to hand to the system.
    pub queued_bytes: Option<usize>,
    /// Until a timer fires, or another handle's next timeout is checked.
    pub time_left: Option<Duration>,
    /// A child's process id.
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    Open,
    /// Still at work, such as a stream that flushes.
    Closing,
    /// Waiting for the close phase.
    Retired,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Idle,
    /// Keeps the loop alive while it is referenced.
    Active,
    /// Owes someone a result, so it keeps the loop alive even when unreferenced.
    Busy,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rhythm {
    Never,
    Every,
    EveryByClock,
    FixedRate,
}

/// Lets the floor above name the type of a stream.
pub(crate) trait Host: 'static {
    type Stream;
}

pub(crate) enum Object<L: Host> {
    /// There is nothing to store, or the value is on loan.
    Empty,
    /// Timers come by the million, so they are spared an allocation.
    Timeout { delay: Span, link: u32, call: InlineOnce<L, (), CallResult> },
    /// Its callback is on loan while it runs.
    Timer { rhythm: Rhythm, period: Span, call: Option<InlineMut<L, Id, CallResult>> },
    /// Under its own type, since it is looked up several times for each message.
    Stream(L::Stream),
    /// Any other.
    Boxed(Box<dyn Any>),
}

impl<L: Host> Object<L> {
    pub(crate) fn downcast<T: Any>(&mut self) -> Option<&mut T> {
        if let Self::Boxed(object) = self { object.downcast_mut() } else { None }
    }
}

/// What scopes count is private. The rest belongs to its kind, the reactor and the queues.
pub(crate) struct Entry<L: Host> {
    pub(super) serial: Serial,
    pub(super) owner: ScopeKey,
    pub(super) links: Links,
    /// A timer's stays idle, since its alarm tells instead.
    pub(super) activity: Activity,
    pub(super) referenced: bool,
    pub(super) counts_as: Role,
    pub(crate) kind: &'static Kind<L>,
    pub(crate) site: Site,
    pub(crate) object: Object<L>,
    pub(crate) made: Instant,
    pub(crate) life: Life,
    pub(crate) source: Source,
    pub(crate) is_pending: bool,
    pub(crate) has_close_callbacks: bool,
}

impl<L: Host> Entry<L> {
    pub(crate) fn id(&self, slot: u32) -> Id {
        Id { serial: self.serial, slot }
    }

    pub(crate) fn owner(&self) -> ScopeKey {
        self.owner
    }

    pub(crate) fn activity(&self) -> Activity {
        self.activity
    }

    pub(crate) fn is_open(&self) -> bool {
        self.life == Life::Open
    }

    pub(crate) fn is_active(&self) -> bool {
        self.activity != Activity::Idle && self.is_open()
    }

    pub(crate) fn is_referenced(&self) -> bool {
        self.referenced
    }

    pub(crate) fn holds_loop(&self) -> bool {
        self.activity == Activity::Busy || (self.activity == Activity::Active && self.referenced)
    }

    /// Whether it is open, is no [work](Self::is_work), and holds a drain up all the same.
    pub(crate) fn is_awaited_by_drain(&self) -> bool {
        self.is_open() && matches!(self.counts_as, Role::Connection | Role::Waiter)
    }

    /// Whether it goes on when its scope finishes.
    pub(crate) fn is_work(&self) -> bool {
        matches!(self.counts_as, Role::Timeout | Role::Operation)
    }
}

impl<L: Host> Linked for Entry<L> {
    fn links(&self) -> Links {
        self.links
    }

    fn links_mut(&mut self) -> &mut Links {
        &mut self.links
    }
}
