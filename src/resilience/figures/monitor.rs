//! Counting what happens under a name.

use std::cell::{Cell, RefCell};
use std::mem;
use std::time::Duration;

use super::histogram::{Histogram, Sample};
use super::{Counts, GuardKind, Latency, Snapshot};
use crate::resilience::guards::Verdict;
use crate::time::{Instant, Span};

/// The recent figures are those of the current period and the one before.
const PERIOD: Duration = Duration::from_secs(30);

/// How many are in some stage right now.
#[derive(Default)]
pub(crate) struct Gauge(Cell<usize>);

impl Gauge {
    #[inline]
    pub(crate) fn raise(&self) {
        self.0.set(self.0.get() + 1);
    }

    #[inline]
    pub(crate) fn lower(&self) {
        self.0.set(self.0.get() - 1);
    }
}

pub(crate) struct Monitor {
    /// Everything admitted and not yet ended, the queued included.
    pub(crate) admitted: Gauge,
    pub(crate) queued: Gauge,
    history: RefCell<History>,
}

/// What every call adds to is kept in its cheapest form.
#[derive(Default)]
struct Period {
    verdicts: [u64; Verdict::Cancelled as usize + 1],
    nanos: u128,
    /// Retries, hedges and fallbacks.
    others: Counts,
    times: Histogram,
}

impl Period {
    fn counts(&self) -> Counts {
        let count = |verdict| self.verdicts[verdict as usize];
        Counts {
            calls: self.verdicts.iter().sum(),
            successes: count(Verdict::Success),
            failures: count(Verdict::Failure) + count(Verdict::Trip),
            timeouts: count(Verdict::TimedOut),
            ignored: count(Verdict::Ignored),
            rejections: count(Verdict::Rejected),
            circuit_breaks: count(Verdict::CircuitOpen),
            cancelled: count(Verdict::Cancelled),
            response_time: Duration::from_nanos_u128(self.nanos.min(Duration::MAX.as_nanos())),
            ..self.others
        }
    }
}

struct History {
    /// The periods before the current one, together.
    past: Counts,
    previous: Period,
    current: Period,
    current_ends: Instant,
}

impl History {
    #[inline]
    fn period_at(&mut self, now: Instant) -> &mut Period {
        if now >= self.current_ends {
            self.roll(now);
        }
        &mut self.current
    }

    #[cold]
    fn roll(&mut self, now: Instant) {
        self.past = self.past.plus(self.current.counts());
        self.previous = mem::take(&mut self.current);
        self.current_ends += PERIOD;
        if now >= self.current_ends {
            self.previous = Period::default();
            self.current_ends = now + PERIOD;
        }
    }
}

impl Monitor {
    pub(crate) fn new(now: Instant) -> Self {
        let history = History {
            past: Counts::default(),
            previous: Period::default(),
            current: Period::default(),
            current_ends: now + PERIOD,
        };
        Self { admitted: Gauge::default(), queued: Gauge::default(), history: history.into() }
    }

    /// Counts something that was admitted and has now ended.
    #[inline]
    pub(crate) fn end(&self, now: Instant, verdict: Verdict, took: Sample) {
        self.admitted.lower();
        self.record(now, verdict, took);
    }

    /// Counts something that was never admitted.
    pub(crate) fn refuse(&self, now: Instant, verdict: Verdict) {
        self.record(now, verdict, Sample::of(Span(0)));
    }

    #[inline]
    pub(crate) fn record(&self, now: Instant, verdict: Verdict, took: Sample) {
        let mut history = self.history.borrow_mut();
        let period = history.period_at(now);
        period.verdicts[verdict as usize] += 1;
        if verdict.is_timed() {
            period.nanos += u128::from(took.time.0);
            period.times.record(took);
        }
    }

    pub(crate) fn count(&self, now: Instant, counter: fn(&mut Counts) -> &mut u64) {
        *counter(&mut self.history.borrow_mut().period_at(now).others) += 1;
    }

    pub(crate) fn snapshot(&self, name: String, kind: GuardKind, now: Instant) -> Snapshot {
        let mut history = self.history.borrow_mut();
        let mut times = history.period_at(now).times.clone();
        times.add(&history.previous.times);
        let [p50, p90, p99] = [50, 90, 99].map(|percent| times.percentile(percent));
        Snapshot {
            name,
            kind,
            total: history.past.plus(history.current.counts()),
            recent: history.previous.counts().plus(history.current.counts()),
            latency: Latency { p50, p90, p99, max: times.longest() },
            in_flight: self.admitted.0.get() - self.queued.0.get(),
            queued: self.queued.0.get(),
            state: None,
            window: None,
            concurrency_limit: None,
            available_permits: None,
            lag: None,
        }
    }
}
