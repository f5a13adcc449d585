//! The time that callbacks take, by source line and by connection.

use std::net::SocketAddr;
use std::panic::Location;
use std::time::Duration;

use crate::runtime::Scope;

/// Where the loop's time has gone, by source line and by connection.
///
/// A callback is charged its own time, without that of the callbacks that run inside it. A drop
/// that takes a millisecond or more, or panics, counts as a call at the line that made the value.
///
/// ```
/// use phaseloop::{Loop, inspect::Accounts};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Accounts::start(lp);
/// lp.set_immediate(|_| {});
/// lp.set_immediate(|lp| lp.block_for(Duration::from_millis(30)));
/// lp.run()?;
/// let worst = Accounts::read(lp).unwrap().sites[0];
/// assert_eq!(worst.usage.total, Duration::from_millis(30));
/// println!("look at {}", worst.location);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Accounts {
    /// Every line whose callback has run, costliest first.
    pub sites: Vec<SiteUsage>,
    /// The accepted connections that are still there and have had a callback, costliest first.
    pub connections: Vec<ConnectionUsage>,
}

/// What some callbacks took.
///
/// ```
/// use phaseloop::{Loop, inspect::Accounts};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Accounts::start(lp);
/// for millis in [10, 30] {
///     lp.set_immediate(move |lp| lp.block_for(Duration::from_millis(millis)));
/// }
/// lp.run()?;
/// let usage = Accounts::read(lp).unwrap().sites[0].usage;
/// assert_eq!((usage.calls, usage.total.as_millis(), usage.longest.as_millis()), (2, 40, 30));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// How many ran.
    pub calls: u64,
    /// Their time together.
    pub total: Duration,
    /// The longest of them.
    pub longest: Duration,
}

/// The callbacks that were registered at one line.
///
/// ```
/// use phaseloop::{Loop, inspect::Accounts};
///
/// let lp = &mut Loop::new()?;
/// Accounts::start(lp);
/// let (_, line) = (lp.set_immediate(|_| {}), line!());
/// lp.run()?;
/// let site = Accounts::read(lp).unwrap().sites[0];
/// assert_eq!((site.location.line(), site.usage.calls), (line, 1));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SiteUsage {
    /// The line.
    pub location: &'static Location<'static>,
    /// What they took.
    pub usage: Usage,
}

/// The callbacks that ran in an accepted connection's scope, or in one below it.
///
/// ```
/// use phaseloop::{Loop, RunMode, TcpListener, inspect::Accounts};
///
/// let lp = &mut Loop::new()?;
/// Accounts::start(lp);
/// let listener = TcpListener::bind(lp, "127.0.0.1:0", |_, _| {})?;
/// let client = std::net::TcpStream::connect(listener.local_addr(lp).unwrap())?;
/// lp.run_with(RunMode::Once)?;
///
/// let costliest = Accounts::read(lp).unwrap().connections[0];
/// assert_eq!(costliest.peer, Some(client.local_addr()?));
/// costliest.scope.cancel(lp);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionUsage {
    /// The connection's scope. Cancelling it resets the connection.
    pub scope: Scope,
    /// The client, if it came over TCP.
    pub peer: Option<SocketAddr>,
    /// What they took.
    pub usage: Usage,
}
