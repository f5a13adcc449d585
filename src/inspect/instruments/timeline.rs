//! A bounded record of what the loop did.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use crate::failure::Site;
use crate::inspect::records::{Running, Stretch};
use crate::inspect::steps::Recorder;
use crate::runtime::{Mark, Phase};
use crate::time::Instant;

/// A record of a loop's phases, waits, callbacks, slow drops, guarded calls and breaker changes.
///
/// With the `trace-json` feature, `write_json` writes it for Perfetto or Chrome's DevTools. It also
/// prints as text, a line for each event. On a virtual clock, both are the same in every run.
/// One that was [started with steps](Self::start_with_steps) can also [explain](Self::explain) the
/// order of the callbacks.
///
/// ```
/// use phaseloop::{Loop, inspect::Timeline};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Timeline::start(lp, 100_000)?;
/// lp.set_timeout(Duration::from_millis(5), |lp| lp.queue_microtask(|_| {}));
/// lp.run()?;
/// let timeline = Timeline::stop(lp).unwrap();
/// assert!(timeline.to_string().contains("microtask"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone)]
pub struct Timeline {
    began: Instant,
    capacity: usize,
    /// In the order that they ended.
    events: VecDeque<Event>,
    dropped: u64,
    pub(crate) recorder: Option<Box<Recorder>>,
}

#[derive(Clone)]
pub(super) struct Event {
    /// Since the recording began.
    pub(super) began: Duration,
    pub(super) ended: Duration,
    pub(super) what: What,
}

#[derive(Clone)]
pub(super) enum What {
    SetUp,
    Phase { phase: Phase, turn: u64 },
    Wait { events: usize },
    Callback(Called),
    Mark(Box<Mark>),
}

#[derive(Clone)]
pub(super) struct Called {
    pub(super) number: u64,
    pub(super) caused_by: Option<u64>,
    pub(super) kind: &'static str,
    pub(super) site: Site,
    pub(super) peer: Option<SocketAddr>,
    pub(super) failed: bool,
    depth: usize,
}

impl Event {
    fn number(&self) -> Option<u64> {
        if let What::Callback(called) = &self.what { Some(called.number) } else { None }
    }
}

impl Timeline {
    pub(crate) fn new(began: Instant, capacity: usize) -> Self {
        Self { began, capacity, events: VecDeque::new(), dropped: 0, recorder: None }
    }

    /// How many early events made way for later ones.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// In the order that they began, with each stretch and callback before what it holds.
    pub(super) fn events(&self) -> Vec<&Event> {
        let mut events: Vec<_> = self.events.iter().collect();
        // On a virtual clock many share an instant, so the times alone cannot tell.
        let mut first_inside = 0;
        for position in 0..events.len() {
            match &events[position].what {
                What::SetUp | What::Phase { .. } => {
                    events[first_inside..=position].rotate_right(1);
                    first_inside = position + 1;
                }
                What::Callback(outer) => {
                    // Those that ended before it, and have higher numbers, ran inside it.
                    let earlier = (first_inside..position).rev();
                    let numbered = earlier.filter_map(|at| Some((at, events[at].number()?)));
                    let inside = numbered.take_while(|&(_, number)| number > outer.number);
                    if let Some((first, _)) = inside.last() {
                        events[first..=position].rotate_right(1);
                    }
                }
                What::Wait { .. } | What::Mark(_) => {}
            }
        }
        events.sort_by_key(|event| event.began);
        events
    }

    fn record(&mut self, began: Instant, ended: Instant, what: What) {
        if self.events.len() == self.capacity {
            self.events.pop_front();
            self.dropped += 1;
        }
        self.events.push_back(Event { began: began - self.began, ended: ended - self.began, what });
    }

    pub(crate) fn record_stretch(&mut self, stretch: Stretch, now: Instant) {
        let Stretch { phase, turn, began, .. } = stretch;
        self.record(began, now, phase.map_or(What::SetUp, |phase| What::Phase { phase, turn }));
    }

    pub(crate) fn record_wait(&mut self, began: Instant, now: Instant, events: usize) {
        self.record(began, now, What::Wait { events });
    }

    pub(crate) fn record_callback(
        &mut self,
        running: &Running,
        began: Instant,
        now: Instant,
        failed: bool,
    ) {
        let Running { number, caused_by, kind, site, peer, depth, .. } = *running;
        let called = Called { number, caused_by, kind, site, peer, failed, depth };
        self.record(began, now, What::Callback(called));
    }

    pub(crate) fn record_mark(&mut self, mark: Mark, now: Instant) {
        self.record(mark.began.unwrap_or(now), now, What::Mark(Box::new(mark)));
    }
}

/// Each line has the event's start in seconds, its length, and what it was.
impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dropped > 0 {
            writeln!(f, "{} earlier events were dropped", self.dropped)?;
        }
        for Event { began, ended, what } in self.events() {
            write!(f, "{:.6} {:>9.1?} ", began.as_secs_f64(), ended.saturating_sub(*began))?;
            match what {
                What::SetUp => f.write_str("set-up")?,
                What::Phase { phase, turn } => write!(f, "{phase} phase of turn {turn}")?,
                What::Wait { events } => write!(f, "  wait, events: {events}")?,
                What::Callback(Called { number, caused_by, kind, site, peer, failed, depth }) => {
                    write!(f, "  {:1$}#{number} {kind} at {site}", "", 2 * depth)?;
                    caused_by.map_or(Ok(()), |cause| write!(f, ", from #{cause}"))?;
                    peer.map_or(Ok(()), |peer| write!(f, ", peer {peer}"))?;
                    f.write_str(if *failed { ", failed" } else { "" })?;
                }
                What::Mark(mark) => {
                    let Mark { category, name, outcome, site, .. } = &**mark;
                    write!(f, "  {category} {name:?} at {site}: {outcome}")?;
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeline")
            .field("events", &self.events.len())
            .field("dropped", &self.dropped)
            .finish_non_exhaustive()
    }
}
