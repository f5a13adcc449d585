//! An explanation for a terminal.

use std::fmt::{self, Write};

use super::story::{Explanation, millis};
use super::why::reasons;
use crate::inspect::steps::{Event, Queue, Step, Waiting};

/// As wide as the columns of turn, phase and time.
const MARGIN: &str = "                        ";
/// Of each queue. The page lists more.
const MOST_SHOWN: usize = 8;

/// Each callback has a paragraph: where the loop is, why it runs, and what it does. The paragraph
/// ends with the queues as the callback leaves them.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = &self.recording.steps;
        let is_inner = |step: &Step| {
            use Event::*;
            !matches!(step.event, Starts | LoopStarts | Runs(_) | Waits(_) | Returns { .. })
        };
        writeln!(f, "turn  phase         ms  step")?;
        for (at, (step, why)) in steps.iter().zip(reasons(&self.recording)).enumerate() {
            let what = Plain(self.what(step));
            if !is_inner(step) {
                let phase = step.phase.map_or("main".into(), |phase| phase.to_string());
                let gap = if at == 0 { "" } else { "\n" };
                writeln!(f, "{gap}{:>4}  {phase:<7} {:>8}  {what}", step.turn, millis(step.time))?;
                writeln!(f, "{MARGIN}why: {why}")?;
            } else if let Some(frame) = step.stack.first() {
                writeln!(f, "{MARGIN}  {}: {what}", Plain(self.place(frame)))?;
            } else {
                writeln!(f, "{MARGIN}  {what}")?;
            }
            if let Event::Does { .. } = step.event {
                writeln!(f, "{MARGIN}    why: {why}")?;
            }
            let is_quiet = matches!(step.event, Event::LoopStarts | Event::Waits(_));
            if !is_quiet && !steps.get(at + 1).is_some_and(is_inner) {
                self.write_queues(f, step)?;
            }
        }
        self.closing_notes().try_for_each(|note| {
            writeln!(f)?;
            note.lines().try_for_each(|line| writeln!(f, "{}", Plain(line.into())))
        })
    }
}

impl Explanation {
    fn write_queues(&self, f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
        for (queue, contents) in Queue::ALL.iter().zip(&step.queues) {
            let mut items =
                Vec::from_iter(contents.listed.iter().take(MOST_SHOWN).map(|it| self.item(it)));
            match contents.listed.len() - items.len() + contents.unlisted {
                0 => {}
                more => items.push(format!("and {more} more")),
            }
            for (position, item) in items.into_iter().enumerate() {
                let head = if position == 0 { format!("{}:", queue.name()) } else { String::new() };
                writeln!(f, "{MARGIN}| {head:>11} {}", Plain(item))?;
            }
        }
        Ok(())
    }

    fn item(&self, waiting: &Waiting) -> String {
        let due = waiting.due.map(|due| format!(", due at {} ms", millis(due))).unwrap_or_default();
        let unref = if waiting.is_referenced { "" } else { ", unreferenced" };
        format!("{}{due}{unref}", self.entry(waiting.work))
    }
}

/// The program's own text, which must neither break a line nor steer the terminal.
struct Plain(String);

impl fmt::Display for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|it| match it.is_control() {
            true => write!(f, "{}", it.escape_default()),
            false => f.write_char(it),
        })
    }
}
