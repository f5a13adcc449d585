//! Running a script again, to learn what Boa does not say about a failure.

use std::error::Error;

use crate::endings::{Ending, STACK_OVERFLOW};
use crate::run::{Outcome, Plan, run};

/// Gives a better ending than `usual` has, if there is one.
pub(crate) fn find(plan: Plan<'_>, usual: &Outcome) -> Result<Option<Ending>, Box<dyn Error>> {
    // Only a recorded run has the line of every statement.
    let recorded = Plan { prints: false, records: true, ..plan };
    // After an `await`, Boa drops a function that overflows the stack without a word. It shows all
    // the same: with a higher limit, that code runs for longer.
    if !usual.trace.long_jobs.is_empty() && !usual.ending.is_cut_short {
        let deeper = run(Plan { call_depth: plan.call_depth + 100, ..recorded })?;
        let mut pairs = run(recorded)?.trace.long_jobs.into_iter().zip(deeper.trace.long_jobs);
        if let Some(((_, place), _)) = pairs.find(|(same, deeper)| same.0 != deeper.0) {
            return Ok(Some(Ending::failure(&usual.sources, STACK_OVERFLOW, place.as_slice())));
        }
    }
    if plan.records || !usual.ending.has_rough_line {
        return Ok(None);
    }
    let is_the_same =
        |it: &Ending| it.has_rough_line && it.is_cut_short == usual.ending.is_cut_short;
    Ok(Some(run(recorded)?.ending).filter(is_the_same))
}
