//! Finding out where Node may print in another order, mostly by running the script at other paces.

use std::error::Error;

use crate::clock::Pace;
use crate::run::{Outcome, Plan, run};
use crate::trace::{Cause, Origin, Printed, Trace};

/// Describes the first race that shows in the output.
pub(crate) fn find(plan: Plan<'_>, usual: &Outcome) -> Result<Option<String>, Box<dyn Error>> {
    if usual.ending.is_cut_short || usual.trace.callbacks.is_empty() {
        return Ok(None);
    }
    for pace in Pace::OTHERS {
        let other = run(Plan { pace, prints: false, records: false, ..plan })?;
        if let Some(at) = first_difference(&usual.trace, &other.trace) {
            return Ok(Some(describe(&usual.trace, &other.trace, at)));
        }
    }
    Ok(None)
}

/// Node keeps a list of timers for each delay, and runs all that are due in one list before the
/// next. The loop goes by due time alone.
pub(crate) fn find_split_list(trace: &Trace) -> Option<String> {
    let prints = |origin: &Origin| trace.printed.iter().any(|it| it.origin == *origin);
    let is_timer = |it: &&(u64, Origin)| matches!(it.1.cause, Cause::Timer { .. });
    trace.callbacks.chunk_by(|a, b| a.0 == b.0).find_map(|turn| {
        let timers = Vec::from_iter(turn.iter().filter(is_timer).map(|it| &it.1));
        let lists = Vec::from_iter(timers.chunk_by(|a, b| a.cause == b.cause).map(|it| it[0]));
        let (second, late) = (0..lists.len()).find_map(|first| {
            let late = lists[first + 1..].iter().find(|it| it.cause == lists[first].cause)?;
            Some((lists[first + 1], *late)).filter(|it| prints(it.0) && prints(it.1))
        })?;
        Some(format!(
            "Node differs here: it runs {} before {}.\nWhen several timers are overdue, Node runs \
             those with the same delay together. This loop goes by due time.",
            source_of(late),
            source_of(second),
        ))
    })
}

fn first_difference(usual: &Trace, other: &Trace) -> Option<usize> {
    fn sorted(trace: &Trace) -> Vec<&str> {
        let mut texts = Vec::from_iter(trace.printed.iter().map(|it| it.text.as_str()));
        texts.sort_unstable();
        texts
    }
    // A script that reads the clock may print a time, which differs without any race.
    let may_show_time = usual.has_read_clock && sorted(usual) != sorted(other);
    let has_number = |it: &Printed| it.text.contains(|it: char| it.is_ascii_digit());
    (0..usual.printed.len().max(other.printed.len())).find(|&at| {
        usual.printed.get(at).zip(other.printed.get(at)).is_none_or(|(here, there)| {
            let is_same_code = (&here.stack, &here.origin) == (&there.stack, &there.origin);
            let is_time = may_show_time && is_same_code && has_number(here) && has_number(there);
            here.text != there.text && !is_time
        })
    })
}

fn describe(usual: &Trace, other: &Trace, at: usize) -> String {
    let (here, there) = (usual.printed.get(at), other.printed.get(at));
    let quote = |printed: Option<&Printed>| match printed {
        Some(Printed { text, origin, .. }) => {
            let text = String::from_iter(text.trim_end().chars().take(60));
            format!("{text:?}, from {}", source_of(origin))
        }
        None => "the end of the output".into(),
    };
    // If the two lines are not from the two rivals, the race came before them.
    let printers = here.zip(there).map(|(here, there)| (&here.origin, &there.origin));
    let earlier = usual.callbacks.iter().zip(&other.callbacks).map(|(a, b)| (&a.1, &b.1));
    let rivals = printers.into_iter().chain(earlier).find(|(here, there)| here != there);
    let rivals = rivals.or(printers).map_or(Vec::new(), |(a, b)| vec![a.cause, b.cause]);
    format!(
        "Race: in Node this script can print in another order.\n  Where this run has {},\n  \
         another can have {}.\n{}",
        quote(here),
        quote(there),
        reason(&rivals),
    )
}

fn reason(rivals: &[Cause]) -> &'static str {
    let has_timer = rivals.iter().any(|it| matches!(it, Cause::Timer { .. }));
    if rivals.contains(&Cause::File) {
        "A file operation runs on another thread, and takes as long as the disk and the system do."
    } else if has_timer && rivals.contains(&Cause::Immediate) {
        "A timer waits at least 1 ms, even with a delay of 0, while an immediate waits only for the \
         check phase.\nWhether the timer is due before that phase depends on how fast the code \
         before it ran."
    } else if rivals.contains(&Cause::Socket) {
        "How soon a socket is ready depends on the system, and on how fast the code before it ran."
    } else {
        "A timer counts from the moment that it is set, so what is due when depends on how long the \
         code in between takes.\nThe first console.log alone takes Node several milliseconds."
    }
}

fn source_of(Origin { cause, place }: &Origin) -> String {
    let what = match cause {
        Cause::File => "the file operation",
        Cause::Socket => "the socket",
        Cause::Timer { .. } => "the timer",
        Cause::Immediate => "the immediate",
        Cause::Script => return "the main script".into(),
    };
    place.as_ref().map_or(what.into(), |place| format!("{what} at line {}", place.line))
}
