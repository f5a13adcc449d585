//! The results that a breaker judges by.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use crate::time::Span;

/// What a breaker's current window holds. It starts empty in each state but open, which keeps the
/// window that led there.
///
/// ```
/// use phaseloop::resilience::{Breaker, BreakerConfig};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let mail = Breaker::new(lp, "mail", BreakerConfig::new())?;
/// for result in [Ok(()), Err("refused"), Ok(())] {
///     mail.attempt(move |lp, done| done.finish(lp, result)).start(lp, |_, _| {});
/// }
/// lp.run()?;
/// let window = mail.snapshot(lp).unwrap().window.unwrap();
/// assert_eq!((window.calls, window.failed), (3, 1));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WindowCounts {
    /// Results in the window.
    pub calls: u64,
    /// Those that failed or timed out.
    pub failed: u64,
    /// Those that were slow, whether or not they failed.
    pub slow: u64,
    /// Calls turned away since the window began.
    pub rejected: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Extent {
    Calls(u32),
    Period(Duration),
}

/// One second of a time window.
#[derive(Default)]
struct Second {
    number: u64,
    calls: u32,
    failed: u32,
    slow: u32,
}

#[derive(Clone, Copy)]
struct Mark {
    failed: bool,
    slow: bool,
}

enum Results {
    /// A ring, once it is as long as it may be.
    Calls {
        marks: Vec<Mark>,
        length: usize,
        oldest: usize,
    },
    Period {
        seconds: VecDeque<Second>,
        length: u64,
    },
}

/// Times are given as the breaker's age.
pub(super) struct Window {
    results: Results,
    pub(super) counts: WindowCounts,
}

impl Window {
    pub(super) fn new(extent: Extent) -> Self {
        let results = match extent {
            Extent::Calls(calls) => {
                Results::Calls { marks: Vec::new(), length: calls as usize, oldest: 0 }
            }
            Extent::Period(it) => Results::Period { seconds: [].into(), length: it.as_secs() },
        };
        Self { results, counts: WindowCounts::default() }
    }

    #[inline]
    pub(super) fn record(&mut self, age: Span, failed: bool, slow: bool) {
        match &mut self.results {
            Results::Calls { marks, length, oldest } if marks.len() == *length => {
                let old = mem::replace(&mut marks[*oldest], Mark { failed, slow });
                *oldest = if *oldest + 1 == *length { 0 } else { *oldest + 1 };
                self.counts.calls -= 1;
                self.counts.failed -= u64::from(old.failed);
                self.counts.slow -= u64::from(old.slow);
            }
            Results::Calls { marks, .. } => marks.push(Mark { failed, slow }),
            Results::Period { .. } => self.record_in_period(age, failed, slow),
        }
        self.counts.calls += 1;
        self.counts.failed += u64::from(failed);
        self.counts.slow += u64::from(slow);
    }

    fn record_in_period(&mut self, age: Span, failed: bool, slow: bool) {
        self.counts_at(age);
        let Results::Period { seconds, .. } = &mut self.results else { return };
        let number = Duration::from(age).as_secs();
        let mut second = seconds.pop_back_if(|it| it.number == number).unwrap_or_default();
        (second.number, second.calls) = (number, second.calls + 1);
        second.failed += u32::from(failed);
        second.slow += u32::from(slow);
        seconds.push_back(second);
    }

    pub(super) fn counts_at(&mut self, age: Span) -> WindowCounts {
        let now = Duration::from(age).as_secs();
        while let Results::Period { seconds, length } = &mut self.results
            && let Some(old) = seconds.pop_front_if(|old| old.number + *length <= now)
        {
            self.counts.calls -= u64::from(old.calls);
            self.counts.failed -= u64::from(old.failed);
            self.counts.slow -= u64::from(old.slow);
        }
        self.counts
    }
}
