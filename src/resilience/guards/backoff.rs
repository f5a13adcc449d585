//! Waits that grow.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct Backoff {
    pub(super) first: Duration,
    pub(super) multiplier: f64,
    pub(super) longest: Duration,
}

impl Backoff {
    pub(super) fn has_valid_multiplier(&self) -> bool {
        self.multiplier.is_finite() && self.multiplier >= 1.0
    }

    /// The wait after `earlier` others. It is rounded down once, to whole milliseconds if the
    /// first wait is in those, so that rounding never builds up.
    pub(super) fn wait(&self, earlier: u32) -> Duration {
        const MILLISECOND: u128 = 1_000_000;
        let first = self.first.as_nanos();
        let unit = if first.is_multiple_of(MILLISECOND) { MILLISECOND } else { 1 };
        // The cast saturates, and makes 0 of the NaN from a zero wait times an infinite factor.
        let units = ((first / unit) as f64 * self.multiplier.powf(f64::from(earlier))) as u128;
        Duration::from_nanos_u128(units.saturating_mul(unit).min(self.longest.as_nanos()))
    }
}
