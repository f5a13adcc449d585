//! A watchdog's report.

use std::fmt;
use std::net::SocketAddr;
use std::panic::Location;
use std::time::Duration;

use super::work::DROP;
use crate::chain::Chain;
use crate::runtime::{Phase, Scope};

/// A callback, or the drop of a value, that has run for longer than a
/// [`Watchdog`](crate::inspect::Watchdog) allows.
///
/// ```
/// use phaseloop::{Loop, Phase, inspect::Watchdog};
/// use std::{sync::mpsc, time::Duration};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (tell, told) = mpsc::channel();
/// Watchdog::new(Duration::from_secs(1)).on_stall(move |it| _ = tell.send(it.clone())).start(lp)?;
/// lp.set_immediate(|lp| lp.block_for(Duration::from_secs(3)));
/// lp.run()?;
/// let stall = told.try_iter().last().unwrap();
/// assert_eq!((stall.phase, stall.duration.as_secs()), (Some(Phase::Check), 3));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stall {
    /// Whether it is still running.
    pub stage: StallStage,
    /// How long it has run, without the stalls inside it, which have reports of their own.
    pub duration: Duration,
    /// The line that registered the callback, or made the value.
    pub location: &'static Location<'static>,
    /// The phase that called it, or `None` before the first of a run.
    pub phase: Option<Phase>,
    /// The scope that it runs in.
    pub scope: Scope,
    /// The line that made that scope.
    pub scope_location: &'static Location<'static>,
    /// The client that its scope works for, or else the other end of its TCP stream.
    pub peer: Option<SocketAddr>,
    /// What led to it, if the loop [keeps chains](Chain::start).
    pub chain: Option<Chain>,
    pub(crate) kind: &'static str,
}

/// Which of the two reports a [`Stall`] is.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::inspect::{StallStage, Watchdog};
/// use std::{sync::mpsc, time::Duration};
///
/// let lp = &mut Loop::new()?;
/// let (tell, told) = mpsc::channel();
/// Watchdog::new(Duration::from_millis(10)).on_stall(move |it| _ = tell.send(it.stage)).start(lp)?;
/// lp.set_immediate(move |_| assert_eq!(told.recv(), Ok(StallStage::Running)));
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StallStage {
    /// The callback is still running. One that returns just after the threshold may miss this.
    Running,
    /// It has returned, and the duration is its total.
    Returned,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { location, duration, scope_location, .. } = self;
        let subject = if self.kind == DROP { "the drop of the value made" } else { "the callback" };
        write!(f, "{subject} at {location} ")?;
        match self.stage {
            StallStage::Running => write!(f, "is still blocking the loop after {duration:.1?} (")?,
            StallStage::Returned => write!(f, "blocked the loop for {duration:.1?} (")?,
        }
        self.phase.map_or(Ok(()), |phase| write!(f, "{phase} phase, "))?;
        self.peer.map_or(Ok(()), |peer| write!(f, "peer {peer}, "))?;
        write!(f, "scope made at {scope_location})")?;
        self.chain.as_ref().map_or(Ok(()), |chain| write!(f, "\n{chain}"))
    }
}
