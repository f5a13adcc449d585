//! Trying a scenario on many seeds.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::{env, fmt};

use super::Sim;
use crate::failure::{Failure, panic_message};

const SEED_VARIABLE: &str = "PHASELOOP_SEED";
const LINES_SHOWN: usize = 20;

/// Runs `scenario` on a new [`Sim`] for each seed. This is the form for a `#[test]`.
///
/// If `PHASELOOP_SEED` is set, only that seed runs, and its whole trace goes to standard error.
///
/// # Panics
/// With the [`FailedSeed`], if there is one; and as [`search`] does.
#[track_caller]
pub fn check(seeds: Range<u64>, scenario: impl FnMut(&Sim) -> Result<(), Failure>) {
    if let Err(failed) = search(seeds, scenario) {
        panic!("{failed}");
    }
}

/// Like [`check`], but returns the failure instead of panicking.
///
/// ```
/// use phaseloop::sim;
///
/// let failed = sim::search(0..100, |sim| {
///     Ok(sim.client("gambler", |lp| assert!(lp.random() < 0.9))?)
/// });
/// assert!(failed.unwrap_err().to_string().contains("PHASELOOP_SEED="));
/// ```
///
/// # Errors
/// The first seed on which the scenario panics or returns `Err`, or a host fails.
///
/// # Panics
/// If `seeds` is empty, or `PHASELOOP_SEED` is not a number.
#[track_caller]
pub fn search(
    seeds: Range<u64>,
    mut scenario: impl FnMut(&Sim) -> Result<(), Failure>,
) -> Result<(), FailedSeed> {
    assert!(!seeds.is_empty(), "there are no seeds in {seeds:?}");
    let Some(chosen) = env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty()) else {
        return seeds.into_iter().try_for_each(|seed| try_seed(&Sim::new(seed), &mut scenario));
    };
    let Some(seed) = chosen.to_str().and_then(|text| text.trim().parse().ok()) else {
        panic!("{SEED_VARIABLE} must be a whole number, and is {chosen:?}");
    };
    let sim = Sim::new(seed);
    let outcome = try_seed(&sim, &mut scenario);
    eprint!("{}", sim.trace());
    outcome
}

fn try_seed(
    sim: &Sim,
    scenario: &mut impl FnMut(&Sim) -> Result<(), Failure>,
) -> Result<(), FailedSeed> {
    let reason = match panic::catch_unwind(AssertUnwindSafe(|| scenario(sim))) {
        Ok(Ok(())) => sim.stage.failure.borrow().as_ref().map(ToString::to_string),
        Ok(Err(failure)) => Some(failure.to_string()),
        Err(payload) => Some(format!("panic: {}", panic_message(&*payload))),
    };
    reason.map_or(Ok(()), |reason| Err(FailedSeed { seed: sim.seed(), reason, trace: sim.trace() }))
}

/// A seed on which a scenario failed. It prints the end of the trace, the reason, and how to
/// replay the run.
///
/// ```
/// use phaseloop::sim::{self, FailedSeed};
///
/// let FailedSeed { seed, reason, .. } = sim::search(0..10, |sim| match sim.seed() {
///     7 => Err("unlucky".into()),
///     _ => Ok(()),
/// })
/// .unwrap_err();
/// assert!(seed == 7 && reason.contains("unlucky"));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedSeed {
    /// The seed.
    pub seed: u64,
    /// The error, or the panic's message.
    pub reason: String,
    /// The run's [trace](Sim::trace).
    pub trace: String,
}

impl fmt::Display for FailedSeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, reason, trace } = self;
        writeln!(f, "seed {seed} failed: {reason}\nthe trace ends:")?;
        for line in trace.lines().skip(trace.lines().count().saturating_sub(LINES_SHOWN)) {
            writeln!(f, "{line}")?;
        }
        write!(f, "to replay it with the whole trace, run again with {SEED_VARIABLE}={seed}")
    }
}

/// The same text as `Display`, because `main` and `unwrap` show this one to people.
impl fmt::Debug for FailedSeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for FailedSeed {}
