//! How long things take. The loop runs on its virtual clock, so a script has the same order on every
//! machine and a long timeout costs no waiting. Time passes only as this model says.

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// About what V8 takes for one round of a simple loop.
pub(crate) const ROUND: Duration = Duration::from_nanos(1);
/// Boa takes about ten instructions for that.
const INSTRUCTIONS_PER_NANOSECOND: usize = 10;

/// One machine that Node might run on.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// From the end of the script until the loop starts.
    pub(crate) start_up: Duration,
    /// Node loads its streams at the first `console.log`.
    pub(crate) first_print: Duration,
    /// What each timer, immediate or I/O callback takes besides its instructions.
    pub(crate) callback: Duration,
    /// What the first file operation waits for the thread pool. Later ones wait less.
    pub(crate) disk: Duration,
    /// A millisecond ends between each two of this many first timers.
    split_timers: usize,
}

impl Pace {
    const FAST: Self =
        Self { start_up: ms(0), first_print: ms(0), callback: ms(0), disk: ms(0), split_timers: 0 };
    /// A `setTimeout(0)` from the script is due by the time the loop starts, as it mostly is in Node.
    pub(crate) const USUAL: Self = Self { start_up: ms(1), ..Self::FAST };
    /// A script whose order differs on one of these is a race.
    pub(crate) const OTHERS: [Self; 4] = [
        Self::FAST,
        Self { start_up: ms(2), first_print: ms(8), callback: ms(1), ..Self::FAST },
        Self { disk: ms(8), ..Self::USUAL },
        Self { split_timers: 4, ..Self::FAST },
    ];

    /// The time that passes just before a timer is set, after `earlier` others.
    pub(crate) fn before_timer(self, earlier: usize) -> Duration {
        ms(u64::from((1..self.split_timers).contains(&earlier)))
    }
}

/// Turns what a script does into time.
pub(crate) struct Meter {
    instructions_left: usize,
    /// How long the script has run since the loop last waited.
    busy: Duration,
    idle: Duration,
}

impl Meter {
    pub(crate) fn new(instructions_left: usize) -> Self {
        Self { instructions_left, busy: Duration::ZERO, idle: Duration::ZERO }
    }

    /// The time for the instructions that have run since the last call.
    pub(crate) fn charge(&mut self, instructions_left: usize) -> Duration {
        let nanos = (self.instructions_left - instructions_left) / INSTRUCTIONS_PER_NANOSECOND;
        self.instructions_left -= nanos * INSTRUCTIONS_PER_NANOSECOND;
        Duration::from_nanos(nanos as u64)
    }

    /// The time for one look at the clock, or one callback. A script that spins until some time has
    /// come takes ever longer strides, so that it gets there in a few thousand rounds.
    pub(crate) fn stride(&mut self, loops_idle_time: Duration) -> Duration {
        if self.idle != loops_idle_time {
            (self.idle, self.busy) = (loops_idle_time, Duration::ZERO);
        }
        let stride = (self.busy / 1000).clamp(Duration::from_micros(1), ms(1));
        self.busy += stride;
        stride
    }
}
