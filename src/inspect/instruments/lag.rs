//! How long an event would have waited, worked out from the stretches between polls.
//!
//! An event that comes during a stretch waits for the rest of it. So the time in which one would
//! have waited longer than `x` is the sum of what each stretch has beyond `x`. That needs no
//! probing timer, and a single long stall among many short turns gets its true weight.

use std::time::Duration;

use crate::inspect::records::Lag;
use crate::time::Instant;

/// The figures are those of the current span and the one before.
const SPAN: Duration = Duration::from_secs(30);
/// Each doubling of the length is split in 2³ buckets, which bounds the error at an eighth.
const PRECISION_BITS: u32 = 3;
const BUCKETS: usize = (u64::BITS << PRECISION_BITS) as usize;

#[derive(Clone, Copy, Default)]
struct Bucket {
    stretches: u64,
    nanos: u64,
}

#[derive(Clone)]
struct Span {
    began: Instant,
    buckets: Box<[Bucket; BUCKETS]>,
    longest: u64,
}

impl Span {
    fn new(began: Instant) -> Self {
        Self { began, buckets: Box::new([Bucket::default(); BUCKETS]), longest: 0 }
    }
}

#[derive(Clone)]
pub(super) struct LagWindow {
    previous: Span,
    current: Span,
}

impl LagWindow {
    pub(super) fn new(now: Instant) -> Self {
        Self { previous: Span::new(now), current: Span::new(now) }
    }

    fn roll(&mut self, now: Instant) {
        if now >= self.current.began + 2 * SPAN {
            *self = Self { previous: Span::new(now - SPAN), current: Span::new(now) };
        } else if now >= self.current.began + SPAN {
            let next = Span::new(self.current.began + SPAN);
            self.previous = std::mem::replace(&mut self.current, next);
        }
    }

    pub(super) fn record(&mut self, began: Instant, ended: Instant) {
        self.roll(ended);
        // The window grows to hold a stall that is longer than itself.
        self.previous.began = self.previous.began.min(began);
        let nanos = ended.as_nanos().saturating_sub(began.as_nanos());
        let shift = (nanos | 1).ilog2().saturating_sub(PRECISION_BITS);
        let index = (u64::from(shift) << PRECISION_BITS) + (nanos >> shift);
        let bucket = &mut self.current.buckets[index as usize];
        bucket.stretches += 1;
        bucket.nanos += nanos;
        self.current.longest = self.current.longest.max(nanos);
    }

    /// The lag, and the share of the window that the loop was busy.
    pub(super) fn summarise(mut self, now: Instant) -> (Lag, f64) {
        self.roll(now);
        let window = now.as_nanos().saturating_sub(self.previous.began.as_nanos());
        let longest = self.previous.longest.max(self.current.longest);
        let buckets = self.previous.buckets.iter().chain(self.current.buckets.iter());
        let buckets: Vec<_> = buckets.filter(|bucket| bucket.stretches > 0).collect();
        let time_beyond = |wait: u64| -> u64 {
            buckets
                .iter()
                .map(|it| it.nanos.saturating_sub(it.stretches.saturating_mul(wait)))
                .sum()
        };
        let percentile = |percent: u64| {
            let (mut low, mut high) = (0, longest);
            while low < high {
                let middle = low.midpoint(high);
                if time_beyond(middle) <= window / 100 * (100 - percent) {
                    high = middle;
                } else {
                    low = middle + 1;
                }
            }
            Duration::from_nanos(low)
        };
        let [p50, p90, p99] = [50, 90, 99].map(percentile);
        let lag = Lag { p50, p90, p99, max: Duration::from_nanos(longest) };
        (lag, time_beyond(0) as f64 / window.max(1) as f64)
    }
}
