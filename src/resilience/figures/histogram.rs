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

/// A time with its bucket, which is worked out once for all who record it.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(super) time: Span,
    bucket: usize,
}

impl Sample {
    #[inline]
    pub(crate) fn of(time: Span) -> Self {
        let micros = (time.0 / 1000).min(u32::MAX.into());
        let shift = (micros | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
        Self { time, bucket: (shift << PRECISION_BITS) as usize + (micros >> shift) as usize }
    }
}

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
    pub(super) fn record(&mut self, Sample { time, bucket }: Sample) {
        self.buckets[bucket] = self.buckets[bucket].saturating_add(1);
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
