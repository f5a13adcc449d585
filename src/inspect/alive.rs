//! What the loop owns, and what keeps it alive.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::panic::Location;
use std::time::Duration;

use super::listing::HandleInfo;
use super::site::users_site;
use crate::error::Error;
use crate::report::{self, Severity};
use crate::runtime::{Details, Loop, Scope, ScopeKey};
use crate::signal::SignalWatcher;
use crate::sys::Signal;

/// A handle, an operation or a queued callback, as [`handles`] lists it.
///
/// ```
/// use phaseloop::{Loop, inspect};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// lp.set_timeout(Duration::from_secs(60), |_| {});
/// lp.run_for(Duration::from_secs(10))?;
/// let report = &inspect::handles(lp)[0];
/// assert_eq!((report.kind, report.age), ("timeout", Some(Duration::from_secs(10))));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandleReport {
    /// What it is, such as `timer`, `stream` or `immediate`.
    pub kind: &'static str,
    /// The line that made it. For an accepted connection, that is its listener's.
    pub location: &'static Location<'static>,
    /// The scope that owns it.
    pub scope: Scope,
    /// Whether it keeps [`Loop::run`] from returning.
    pub keeps_alive: bool,
    /// Whether it is still pending after its scope has finished, for example after its client has
    /// disconnected. The printed report marks it with "its scope has finished and waits for it".
    pub is_left_over: bool,
    /// The time since the loop's [cached time](Loop::now) when it was made. A queued callback has none.
    pub age: Option<Duration>,
    /// Its name, addresses, queued bytes and time left.
    pub details: Details,
}

/// Every handle, operation and queued callback, oldest first.
///
/// ```
/// use phaseloop::{Loop, TcpListener, inspect};
///
/// let lp = &mut Loop::new()?;
/// let listener = TcpListener::bind(lp, "127.0.0.1:0", |_, _| {})?;
/// let address = listener.local_addr(lp).map(|address| address.to_string());
/// assert_eq!(inspect::handles(lp)[0].details.local, address);
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub fn handles(lp: &Loop) -> Vec<HandleReport> {
    let report = |HandleInfo { kind, location, scope, keeps_alive, is_left_over }, age, details| {
        let location = users_site(lp, location, scope);
        HandleReport { kind, location, scope, keeps_alive, is_left_over, age, details }
    };
    let entries =
        lp.described_handles().map(|(info, age, details)| report(info, Some(age), details));
    let queued = lp.queued_callbacks().map(|info| report(info, None, Details::default()));
    let mut all: Vec<_> = entries.chain(queued).collect();
    all.sort_by_key(|handle| Reverse(handle.age));
    all
}

/// What keeps a loop alive. It prints a line for each group.
///
/// ```
/// use phaseloop::{Loop, inspect};
/// use std::time::Duration;
///
/// let lp = &mut Loop::new()?;
/// let forgotten = lp.set_interval(Duration::from_secs(1), |_, _| {});
/// assert!(inspect::why_running(lp).to_string().contains("timer"));
/// forgotten.unref(lp);
/// assert!(inspect::why_running(lp).groups.is_empty());
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WhyRunning {
    /// Largest first.
    pub groups: Vec<HandleGroup>,
}

/// The handles of one kind that were created at one line. Handles [whose scope has
/// finished](HandleReport::is_left_over) form a separate group.
///
/// ```
/// use phaseloop::{Loop, inspect};
/// use std::time::Duration;
///
/// let lp = &mut Loop::new()?;
/// for seconds in 1..=3 {
///     lp.set_timeout(Duration::from_secs(seconds), |_| {});
/// }
/// let group = &inspect::why_running(lp).groups[0];
/// assert_eq!((group.count, group.oldest.kind), (3, "timeout"));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandleGroup {
    /// How many there are.
    pub count: usize,
    /// The oldest of them.
    pub oldest: HandleReport,
    /// The bytes that they have queued, together.
    pub queued_bytes: usize,
}

/// What keeps [`Loop::run`] from returning, grouped by the line that made it.
///
/// ```
/// use phaseloop::{Loop, inspect};
/// use std::time::Duration;
///
/// let lp = &mut Loop::new()?;
/// for _ in 0..10_000 {
///     lp.set_timeout(Duration::from_secs(60), |_| {});
/// }
/// let why = inspect::why_running(lp);
/// assert_eq!((why.groups.len(), why.groups[0].count), (1, 10_000));
/// println!("{why}");
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub fn why_running(lp: &Loop) -> WhyRunning {
    WhyRunning { groups: group(handles(lp).into_iter().filter(|handle| handle.keeps_alive)) }
}

/// Reports [`why_running`] each time that the process receives `signal`. The report goes to
/// standard error or, with the `log` or `tracing` feature and a logger, is logged as a warning.
///
/// The watcher belongs to the root scope, and does not keep the loop alive.
///
/// # Errors
/// As for [`SignalWatcher::start`].
#[track_caller]
pub fn why_running_on_signal(lp: &mut Loop, signal: Signal) -> Result<SignalWatcher, Error> {
    let print = |lp: &mut Loop, _| report::emit(Severity::Warning, why_running(lp));
    let watcher = SignalWatcher::start(lp, signal, print)?;
    watcher.move_to(lp, lp.root_scope());
    watcher.unref(lp);
    Ok(watcher)
}

/// Checks that no handle, operation, queued callback or scope is left, including those that would
/// not keep the loop alive. Call it at the end of a test.
///
/// A [`State`](crate::State) may remain in the root scope, where tests keep their results, and in
/// the shared scope, which lives as long as the loop.
///
/// # Panics
/// If something is left, with a list of it.
#[track_caller]
pub fn assert_nothing_left(lp: &Loop) {
    let lasting = [lp.root_scope(), lp.registry.scopes.handle(ScopeKey::SHARED)];
    let may_stay =
        |handle: &HandleReport| handle.kind == "state" && lasting.contains(&handle.scope);
    let groups = group(handles(lp).into_iter().filter(|handle| !may_stay(handle)));
    let mut scopes = BTreeMap::<_, usize>::new();
    lp.scopes()
        .filter_map(|scope| scope.location(lp))
        .for_each(|site| *scopes.entry(site).or_default() += 1);
    let lines = groups.iter().map(|group| format!("\n    {group}"));
    let scopes = scopes.iter().map(|(site, count)| format!("\n    {count} × scope at {site}"));
    let left: String = lines.chain(scopes).collect();
    assert!(left.is_empty(), "left in the loop:{left}");
}

fn group(oldest_first: impl Iterator<Item = HandleReport>) -> Vec<HandleGroup> {
    let mut groups = BTreeMap::new();
    for handle in oldest_first {
        let queued_bytes = handle.details.queued_bytes.unwrap_or(0);
        let group = groups.entry((handle.location, handle.kind, handle.is_left_over));
        let group = group.or_insert(HandleGroup { count: 0, oldest: handle, queued_bytes: 0 });
        group.count += 1;
        group.queued_bytes += queued_bytes;
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

impl HandleReport {
    fn particulars(&self) -> String {
        let Details { name, local, peer, queued_bytes, time_left, pid } = &self.details;
        let parts = [
            name.as_ref().map(|name| format!("{name:?}")),
            self.age.map(|age| format!("{age:.1?} old")),
            local.as_ref().map(|local| format!("on {}", OneLine(local))),
            peer.as_ref().map(|peer| format!("peer {}", OneLine(peer))),
            pid.map(|pid| format!("pid {pid}")),
            queued_bytes.filter(|&bytes| bytes > 0).map(|bytes| format!("{bytes} bytes queued")),
            time_left.map(|left| format!("due in {left:.1?}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let text = if parts.is_empty() { "queued".into() } else { parts.join(", ") };
        if self.is_left_over { text + ", its scope has finished and waits for it" } else { text }
    }
}

/// Keeps a path or a name from forging a line, or steering a terminal.
struct OneLine<'a>(&'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '"' | '\'' | '\\' => f.write_char(c),
            _ => write!(f, "{}", c.escape_debug()),
        })
    }
}

impl fmt::Display for HandleReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}: {}", self.kind, self.location, self.particulars())
    }
}

impl fmt::Display for HandleGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, oldest, queued_bytes } = self;
        if *count == 1 {
            return oldest.fmt(f);
        }
        write!(f, "{count} × {} at {}: ", oldest.kind, oldest.location)?;
        if *queued_bytes > 0 {
            write!(f, "{queued_bytes} bytes queued in all; ")?;
        }
        write!(f, "the oldest is {}", oldest.particulars())
    }
}

impl fmt::Display for WhyRunning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.groups.is_empty() {
            return f.write_str("nothing holds the loop open");
        }
        f.write_str("the loop is held open by:")?;
        self.groups.iter().try_for_each(|group| write!(f, "\n    {group}"))
    }
}
