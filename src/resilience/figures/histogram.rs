//! Response times in constant memory.
//!
//! hdrhistogram sets its precision in decimal digits: one gives an error of 6%, and two take 13 kB
//! where this takes 3.5 kB. It would also add three crates and a build script to every build.

use std::time::Duration;

use crate::time::Span;

/// Each doubling of the time is split in 2⁵ buckets, which keeps the error near 3%.
const PRECISION_BITS: u32 = 5;
/// Times are in microseconds, and those past 2³² (71 minutes) share the last bucket.
const BUCKETS: usize = ((u32::BITS - PRECISION_BITS + 1) << PRECISION_BITS) as usize;

#[derive(Clone)]
pub(super) struct Histogram {
    buckets: Box<[u32; BUCKETS]>,
    longest: Span,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { buckets: Box::new([0; BUCKETS]), longest: Span(0) }
    }
}

impl Histogram {
    #[inline]
    pub(super) fn record(&mut self, time: Span) {
        let micros = u32::try_from(time.0 / 1000).unwrap_or(u32::MAX);
        let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
        let bucket = &mut self.buckets[((shift << PRECISION_BITS) + (micros >> shift)) as usize];
        *bucket = bucket.saturating_add(1);
        self.longest = self.longest.max(time);
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (bucket, more) in self.buckets.iter_mut().zip(other.buckets.iter()) {
            *bucket = bucket.saturating_add(*more);
        }
        self.longest = self.longest.max(other.longest);
    }

    pub(super) fn longest(&self) -> Duration {
        self.longest.into()
    }

    /// A time that `percent` of the samples did not exceed. It errs upwards.
    pub(super) fn percentile(&self, percent: u64) -> Duration {
        let counts = || self.buckets.iter().map(|&count| u64::from(count));
        let rank = (counts().sum::<u64>() * percent).div_ceil(100);
        let mut seen = 0;
        let reaches_rank = |count| {
            seen += count;
            seen >= rank
        };
        let Some(bucket) = counts().position(reaches_rank).filter(|&at| at < BUCKETS - 1) else {
            return self.longest();
        };
        let shift = (bucket as u64 >> PRECISION_BITS).saturating_sub(1);
        let upper_edge = (bucket as u64 - (shift << PRECISION_BITS) + 1) << shift;
        Duration::from_micros(upper_edge).min(self.longest())
    }
}
