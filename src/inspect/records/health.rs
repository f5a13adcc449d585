//! The loop's vital signs.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::runtime::Phase;

/// How a loop is doing. Counts and times run from [`Health::start`].
///
/// ```
/// use phaseloop::{Loop, inspect::Health};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Health::start(lp);
/// lp.set_timeout(Duration::from_millis(750), |lp| lp.block_for(Duration::from_millis(250)));
/// lp.run()?;
/// let health = Health::read(lp).unwrap();
/// assert_eq!(health.utilisation, 0.25);
/// assert_eq!(health.lag.max, Duration::from_millis(250));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Health {
    /// Over the last 30 to 60 seconds.
    pub lag: Lag,
    /// The share of the last 30 to 60 seconds that the loop was at work, from 0 to 1.
    pub utilisation: f64,
    /// The time at work: running, and not waiting in a poll.
    pub busy: Duration,
    /// The time waiting in polls.
    pub waiting: Duration,
    /// The turns that have begun.
    pub turns: u64,
    /// The events that polls have returned.
    pub events: u64,
    /// The callbacks that have run, ticks and microtasks included.
    pub callbacks: u64,
    /// Each phase, in the order of [`Phase`].
    pub phases: Vec<PhaseUsage>,
    /// How many handles and operations there are now, by kind.
    pub handles: BTreeMap<&'static str, usize>,
    /// How many scopes there are now, besides the root.
    pub scopes: usize,
    /// The connections that have overrun the [`Budget`](crate::inspect::Budget), since that was started.
    pub budget_overruns: u64,
    /// The new connections that its bans have reset.
    pub turned_away: u64,
}

/// The work of one phase.
///
/// ```
/// use phaseloop::{Loop, Phase, inspect::Health};
///
/// let lp = &mut Loop::new()?;
/// Health::start(lp);
/// lp.set_immediate(|lp| lp.next_tick(|_| {}));
/// lp.run()?;
/// let phases = Health::read(lp).unwrap().phases;
/// let check = phases.iter().find(|usage| usage.phase == Phase::Check).unwrap();
/// assert_eq!(check.callbacks, 2);
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PhaseUsage {
    /// Which phase.
    pub phase: Phase,
    /// Its callbacks, and the ticks and microtasks that followed them.
    pub callbacks: u64,
    /// Its time, without the poll's wait. A pass that runs no callback is counted with the next
    /// one that does, or with the poll.
    pub time: Duration,
}

/// How long an event that came at a random moment would have waited for the loop to poll again.
///
/// It is zero while the loop waits. A percentile is right to within an eighth.
///
/// ```
/// use phaseloop::{Loop, inspect::Health};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Health::start(lp);
/// lp.set_timeout(Duration::from_secs(9), |lp| lp.block_for(Duration::from_secs(1)));
/// lp.run()?;
/// let lag = Health::read(lp).unwrap().lag;
/// assert_eq!((lag.p50, lag.max), (Duration::ZERO, Duration::from_secs(1)));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest time between two polls, exactly.
    pub max: Duration,
}
