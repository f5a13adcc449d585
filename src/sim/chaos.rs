//! Faults that are drawn from the seed.

use std::rc::Rc;
use std::time::Duration;

use super::dice::Dice;
use super::faults::lasting;
use super::host::{Host, Role, Status};
use super::{Link, Sim};
use crate::runtime::CallResult;
use crate::time::Instant;

/// A kind of fault that [`Chaos`] causes.
///
/// ```
/// use phaseloop::sim::{Chaos, Fault, Sim};
/// use std::time::Duration;
///
/// let sim = Sim::new(7);
/// sim.host("db", |lp| lp.set_interval(Duration::from_secs(1), |_, _| {}))?;
/// sim.unleash(Chaos::lasting(Duration::from_secs(60)).only([Fault::Stall]));
/// sim.run_for(Duration::from_secs(60))?;
/// assert!(sim.trace().contains("db stalls") && !sim.trace().contains("db crashes"));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Up to 200 ms more latency between two hosts, and as much jitter.
    Latency,
    /// From 1 kB to 1 MB a second between two hosts.
    Bandwidth,
    /// Up to half of the packets between two hosts are lost.
    Loss,
    /// [`Sim::partition`].
    Partition,
    /// [`Sim::partition_one_way`].
    OneWayPartition,
    /// [`Sim::black_hole`].
    BlackHole,
    /// [`Sim::crash`], then a restart. Clients are spared.
    Crash,
    /// [`Sim::kill`], then a restart. Clients are spared.
    Kill,
    /// [`Sim::stall`].
    Stall,
}

/// A period of random faults, for [`Sim::unleash`]. Every fault is over when the period ends.
///
/// ```
/// use phaseloop::sim::{Chaos, Fault, Sim};
/// use std::time::Duration;
///
/// let sim = Sim::new(7);
/// sim.host("db", |lp| lp.set_interval(Duration::from_secs(1), |_, _| {}))?;
/// sim.unleash(Chaos::lasting(Duration::from_secs(60)).only([Fault::Crash]));
/// sim.run_for(Duration::from_secs(60))?;
/// assert!(sim.trace().contains("db crashes"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Chaos {
    period: Duration,
    mean_gap: Duration,
    longest_fault: Duration,
    faults: Vec<Fault>,
}

impl Chaos {
    /// Faults of every kind for `period`.
    pub fn lasting(period: Duration) -> Self {
        use Fault::*;
        Self {
            period,
            mean_gap: Duration::from_secs(1),
            longest_fault: Duration::from_secs(2),
            faults: vec![
                Latency,
                Bandwidth,
                Loss,
                Partition,
                OneWayPartition,
                BlackHole,
                Crash,
                Kill,
                Stall,
            ],
        }
    }

    /// Causes only these kinds.
    pub fn only(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.faults = faults.into_iter().collect();
        self
    }

    /// The mean time from one fault's start to the next; 1 s by default.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn every(mut self, mean_gap: Duration) -> Self {
        assert!(!mean_gap.is_zero(), "the time between faults must be more than zero");
        self.mean_gap = mean_gap;
        self
    }

    /// The longest that one fault lasts; 2 s by default.
    pub fn longest_fault(mut self, duration: Duration) -> Self {
        self.longest_fault = duration;
        self
    }
}

impl Sim {
    /// Starts a period of random faults. The seed decides their kinds, hosts, times and lengths.
    pub fn unleash(&self, chaos: Chaos) {
        let (dice, ends) = (self.stage.dice.borrow_mut().fork(), self.now() + chaos.period);
        Storm { chaos, dice, ends }.plan_next(self);
    }
}

struct Storm {
    chaos: Chaos,
    dice: Dice,
    ends: Instant,
}

impl Storm {
    fn plan_next(mut self, sim: &Sim) {
        let gap = self.dice.up_to(self.chaos.mean_gap.saturating_mul(2));
        if sim.now() + gap < self.ends {
            sim.after(gap, move |sim| {
                self.strike(sim);
                self.plan_next(sim);
            });
        }
    }

    /// Does nothing if no host suits the fault that is drawn.
    fn strike(&mut self, sim: &Sim) -> Option<()> {
        let dice = &mut self.dice;
        let fault = *dice.pick(&self.chaos.faults)?;
        let duration = dice.up_to(self.chaos.longest_fault).min(self.ends - sim.now());
        let mut hosts = sim.stage.hosts.borrow().clone();
        if matches!(fault, Fault::Crash | Fault::Kill) {
            hosts.retain(|host| {
                matches!(host.role, Role::Server(_)) && host.status.get() == Status::Running
            });
        }
        dice.shuffle(&mut hosts);
        let (host, other) = (hosts.first()?, hosts.get(1));
        match fault {
            Fault::Latency => {
                let more = dice.up_to(Duration::from_millis(200));
                degrade(
                    sim,
                    [host, other?],
                    duration,
                    &format!("{more:.3?} more latency"),
                    |link| {
                        link.latency(link.latency.saturating_add(more))
                            .jitter(link.jitter.max(more))
                    },
                );
            }
            Fault::Bandwidth => {
                let rate = 1000 << dice.number(0..=10);
                degrade(sim, [host, other?], duration, &format!("{rate} B/s"), |link| {
                    link.bandwidth(link.bytes_per_second.unwrap_or(rate).min(rate))
                });
            }
            Fault::Loss => {
                let percent = dice.number(1..=50) as f64;
                degrade(sim, [host, other?], duration, &format!("{percent}% loss"), |link| {
                    link.loss(link.loss_percent.max(percent))
                });
            }
            Fault::Partition => {
                sim.cut(host, other?, duration);
                sim.cut(other?, host, duration);
            }
            Fault::OneWayPartition => sim.cut(host, other?, duration),
            Fault::BlackHole => sim.swallow(host, duration),
            Fault::Stall => sim.stall(&host.name, duration),
            Fault::Crash => take_down(sim, host, duration, Sim::crash),
            Fault::Kill => take_down(sim, host, duration, Sim::kill),
        }
        Some(())
    }
}

fn degrade(
    sim: &Sim,
    [one, other]: [&Host; 2],
    duration: Duration,
    what: &str,
    worsen: impl Fn(Link) -> Link,
) {
    sim.log(one, format_args!("has {what} with {}{}", other.name, lasting(duration)));
    let (until, network) = (sim.now() + duration, &mut *sim.stage.network.borrow_mut());
    for (from, to) in [(one.index, other.index), (other.index, one.index)] {
        let worse = worsen(network.link(from, to));
        network.route(from, to).degraded = Some((worse, until));
    }
}

fn take_down(sim: &Sim, host: &Rc<Host>, duration: Duration, end: fn(&Sim, &str)) {
    end(sim, &host.name);
    let (host, deaths) = (Rc::clone(host), host.deaths.get());
    sim.after(duration, move |sim| -> CallResult {
        // Otherwise a script has taken the host over.
        if host.deaths.get() == deaths {
            sim.restart(&host.name)?;
        }
        Ok(())
    });
}
