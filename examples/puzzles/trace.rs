//! Running a puzzle, and noting where the loop was at each of its callbacks.

use std::cell::RefCell;
use std::time::Duration;

use phaseloop::inspect::{Explanation, Timeline};
use phaseloop::{Failure, Instant, Loop, Phase};

use crate::cases::Puzzle;

/// Many times what the longest puzzle takes.
const MOST_STEPS: usize = 10_000;

pub(crate) struct Line {
    turn: u64,
    phase: Option<Phase>,
    time: Duration,
    pub(crate) label: &'static str,
}

thread_local! {
    // Kept here so that a puzzle's code has nothing in it but the puzzle.
    static TRACE: RefCell<Option<(Instant, Vec<Line>)>> = const { RefCell::new(None) };
}

/// The puzzles' `console.log`.
#[track_caller]
pub(crate) fn say(lp: &mut Loop, label: &'static str) {
    Timeline::add_output(lp, label);
    TRACE.with_borrow_mut(|trace| {
        let (start, lines) = trace.as_mut().expect("`record` runs every puzzle");
        let time = lp.read_clock() - *start;
        lines.push(Line { turn: lp.turn(), phase: lp.phase(), time, label });
    });
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Runs it on the virtual clock, so that a busy machine gives the same answer.
pub(crate) fn record(puzzle: &Puzzle) -> Result<(Vec<Line>, Explanation), Failure> {
    let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build()?;
    TRACE.set(Some((lp.now(), Vec::new())));
    Timeline::start_with_steps(lp, MOST_STEPS)?;
    puzzle.set_up.ok_or("it needs the `web` feature")?(lp)?;
    lp.run()?;
    let explanation = (Timeline::stop(lp).ok_or("nothing was recorded")?.explain()?)
        .title(format!("{}: {}", puzzle.name, puzzle.question()))
        .source(puzzle.file(), &puzzle.source_without_rule())
        .note(puzzle.rule().replace('\n', " "));
    Ok((TRACE.take().map(|(_, lines)| lines).unwrap_or_default(), explanation))
}

pub(crate) const HEADER: &str = "turn  phase     ms  callback";

impl Line {
    pub(crate) fn to_row(&self) -> String {
        let phase = self.phase.map_or("main".to_owned(), |phase| phase.to_string());
        format!("{:>4}  {phase:<7} {:>4}  {}", self.turn, self.time.as_millis(), self.label)
    }
}

pub(crate) fn print(lines: &[Line]) {
    println!("{HEADER}");
    lines.iter().for_each(|line| println!("{}", line.to_row()));
}
