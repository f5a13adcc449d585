//! Telling how the cost of one pattern grows, in spite of a noisy clock.

use std::time::Duration;

use super::findings::{Growth, Poison};
use super::patterns::Pattern;

/// An input is lengthened until it costs this much, or `OVER_BASE` times its shortest form.
const COSTLY: Duration = Duration::from_millis(1);
const OVER_BASE: u32 = 16;
/// A suspect is lengthened until it costs this many times more, where lesser terms no longer show.
const FURTHER: u32 = 10;
/// Below this, the clock and the caches say more than the handler does.
const MEASURABLE: Duration = Duration::from_micros(20);
/// Between `n log n` and quadratic.
const SUSPECT_DEGREE: f64 = 1.5;
const ABOVE_LINEAR: f64 = 1.2;
const EXPONENTIAL_DEGREE: f64 = 5.0;
/// Noise only ever adds time, so the least of several readings is the true one.
const READINGS: usize = 5;

pub(super) struct Probe<'a> {
    pub(super) pattern: &'a Pattern,
    pub(super) max_length: usize,
    pub(super) cost: &'a mut dyn FnMut(&[u8]) -> Duration,
}

#[derive(Clone, Copy)]
struct Reading {
    length: usize,
    cost: Duration,
}

impl Probe<'_> {
    pub(super) fn examine(mut self) -> Option<Poison> {
        let [base] = self.read([1], 2);
        let costly = COSTLY.max(base.cost * OVER_BASE);
        let repeats = self.lengthen(1, costly, 4);
        self.steep_readings(repeats, 1)?;
        let [.., witness] = self.steep_readings(repeats, READINGS)?;

        let most = self.lengthen(repeats, costly * FURTHER, 8);
        let [quarter, _, _] = self.steep_readings(most, READINGS)?;
        let [near, whole] = self.read([most - most.div_ceil(4), most], READINGS);
        let growth = if degree(near, whole) > EXPONENTIAL_DEGREE {
            Growth::Exponential
        } else {
            Growth::Polynomial { degree: degree(quarter, whole) }
        };
        let Pattern { prefix, repeated, suffix } = self.pattern.clone();
        Some(Poison { growth, prefix, repeated, suffix, repeats, cost: witness.cost })
    }

    /// Adds one part in `parts` at a time, so that an exponential cost overshoots by little.
    fn lengthen(&mut self, mut repeats: usize, target: Duration, parts: usize) -> usize {
        loop {
            let next = repeats + (repeats / parts).max(1);
            let mut is_there = || self.read([repeats], 1)[0].cost >= target;
            // Twice, since one reading may be a hiccup.
            if (is_there() && is_there()) || self.pattern.length(next) > self.max_length {
                return repeats;
            }
            repeats = next;
        }
    }

    /// The costs at a quarter, a half and all of `repeats`, if they rise too steeply.
    fn steep_readings(&mut self, repeats: usize, rounds: usize) -> Option<[Reading; 3]> {
        let readings = self.read([repeats / 4, repeats / 2, repeats], rounds);
        let [quarter, half, whole] = readings;
        let is_steep = whole.cost >= MEASURABLE
            && degree(half, whole) > SUSPECT_DEGREE
            && degree(quarter, whole) > SUSPECT_DEGREE
            // A single jump, as when a slow path takes over, is not growth.
            && degree(quarter, half) > ABOVE_LINEAR;
        is_steep.then_some(readings)
    }

    /// The sizes take turns, so that a slow spell touches them all.
    fn read<const N: usize>(&mut self, repeats: [usize; N], rounds: usize) -> [Reading; N] {
        let inputs = repeats.map(|repeats| self.pattern.input(repeats));
        let mut readings =
            inputs.each_ref().map(|it| Reading { length: it.len(), cost: Duration::MAX });
        for _ in 0..rounds {
            for (input, reading) in inputs.iter().zip(&mut readings) {
                reading.cost = reading.cost.min((self.cost)(input));
            }
        }
        readings
    }
}

/// The power of the length that would explain the rise in cost.
fn degree(short: Reading, long: Reading) -> f64 {
    if short.length == 0 || short.length == long.length || short.cost.is_zero() {
        return 0.0;
    }
    long.cost.div_duration_f64(short.cost).ln() / (long.length as f64 / short.length as f64).ln()
}
