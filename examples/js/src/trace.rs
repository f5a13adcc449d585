//! What a run did, for comparing it with another.

use phaseloop::inspect::StackFrame;

/// Of lines and of callbacks. A race that shows only later is not found.
pub(crate) const MOST_TRACED: usize = 10_000;

/// What the loop called, apart from the ticks and microtasks that follow it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    File,
    Socket,
    Timer { delay: u32 },
    Immediate,
    Script,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Origin {
    pub(crate) cause: Cause,
    /// The line that scheduled it.
    pub(crate) place: Option<StackFrame>,
}

pub(crate) struct Printed {
    pub(crate) text: String,
    pub(crate) stack: Vec<StackFrame>,
    pub(crate) origin: Origin,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) printed: Vec<Printed>,
    /// What the phases ran, each with its turn.
    pub(crate) callbacks: Vec<(u64, Origin)>,
    pub(crate) has_read_clock: bool,
    /// The instructions and the place of each long stretch of code after an `await`.
    pub(crate) long_jobs: Vec<(usize, Option<StackFrame>)>,
}
