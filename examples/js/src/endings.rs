//! How a run ends, the limits that stop an endless one, and what the user is told.

use std::time::Duration;

use phaseloop::inspect::StackFrame;

use crate::sources::{Sources, stack_lines};

/// For the whole script. Boa takes some seconds over them.
pub(crate) const MOST_INSTRUCTIONS: usize = 200_000_000;
/// About what Node allows.
pub(crate) const MOST_CALL_DEPTH: usize = 11_000;
/// Ticks and microtasks in a row.
pub(crate) const MOST_MICROTASKS: usize = 1_000_000;
pub(crate) const MOST_TURNS: u64 = 200_000;
/// Of one timer.
pub(crate) const MOST_REPEATS: u32 = 10_000;
/// Only the script can talk to its own sockets, so after this long nothing will.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub(crate) const STACK_OVERFLOW: &str = "Uncaught RangeError: Maximum call stack size exceeded";

pub(crate) struct Ending {
    pub(crate) status: u8,
    /// For standard error.
    pub(crate) message: Option<String>,
    /// It would have gone on, so there is no final order to compare with another run's.
    pub(crate) is_cut_short: bool,
    /// Unless the run was recorded, the line in the message may be only that of the function.
    pub(crate) has_rough_line: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Endless {
    Instructions,
    Microtasks,
    Turns,
    Timer,
    Silence,
}

impl Ending {
    pub(crate) fn exit(status: u8) -> Self {
        Self { status, message: None, is_cut_short: false, has_rough_line: false }
    }

    /// `stack` is innermost first.
    pub(crate) fn failure(sources: &Sources, headline: &str, stack: &[StackFrame]) -> Self {
        let quote = stack.first().map(|place| sources.quote(place) + "\n").unwrap_or_default();
        let calls = if stack.len() > 1 { stack_lines(stack) } else { String::new() };
        let message = format!("{quote}{headline}{calls}");
        Self { message: Some(message), has_rough_line: true, ..Self::exit(1) }
    }

    pub(crate) fn endless(sources: &Sources, cause: Endless, place: Option<StackFrame>) -> Self {
        let why = match cause {
            Endless::Instructions => format!(
                "the script has run over {MOST_INSTRUCTIONS} instructions, and was last here.\nLook \
                 for a loop that never ends. Nothing else can run while it does, so no timer, \
                 promise or I/O callback can end it.\nIf the loop is only meant to take a long \
                 time, spin on Date.now() instead."
            ),
            Endless::Microtasks => format!(
                "{MOST_MICROTASKS} ticks and microtasks have run in a row, and each queues \
                 another.\nThey all drain before the loop goes on, so this endless chain starves \
                 every timer and all I/O.\nsetImmediate would let those in between."
            ),
            Endless::Turns => format!(
                "the loop has made {MOST_TURNS} turns, and the script keeps scheduling more.\nNode \
                 would go on until you interrupted it."
            ),
            Endless::Timer => format!(
                "this timer has fired {MOST_REPEATS} times, and was never cleared.\nNode would go \
                 on until you interrupted it. clearInterval or unref lets the script end."
            ),
            Endless::Silence => "a server or socket is still open, and nothing is left that could \
                use it.\nNode would wait until you interrupted it. close, end or unref lets the \
                script end."
                .into(),
        };
        let failure = Self::failure(sources, &format!("Stopped: {why}"), place.as_slice());
        Self {
            is_cut_short: true,
            has_rough_line: matches!(cause, Endless::Instructions),
            ..failure
        }
    }
}
