//! Finding out whether a script's order depends on the machine, by running it at other paces.

use std::error::Error;

use crate::clock::Pace;
use crate::host::{Cause, Origin, Printed};
use crate::run::{Outcome, Plan, run};

/// Describes the first race that shows in the output.
pub(crate) fn find(plan: Plan<'_>, usual: &Outcome) -> Result<Option<String>, Box<dyn Error>> {
    if usual.ending.is_cut_short || !usual.has_left_script {
        return Ok(None);
    }
    for pace in Pace::OTHERS {
        let other = run(Plan { pace, prints: false, records: false, ..plan })?;
        if let Some(at) = first_difference(&usual.printed, &other.printed) {
            return Ok(Some(describe(usual.printed.get(at), other.printed.get(at))));
        }
    }
    Ok(None)
}

fn first_difference(usual: &[Printed], other: &[Printed]) -> Option<usize> {
    fn sorted(printed: &[Printed]) -> Vec<&str> {
        let mut texts = Vec::from_iter(printed.iter().map(|it| it.text.as_str()));
        texts.sort_unstable();
        texts
    }
    // Otherwise the same code may just print another number, such as a time.
    let is_only_reordered = sorted(usual) == sorted(other);
    (0..usual.len().max(other.len())).find(|&at| {
        usual.get(at).zip(other.get(at)).is_none_or(|(here, there)| {
            let is_same_code = (&here.stack, &here.origin) == (&there.stack, &there.origin);
            here.text != there.text && (is_only_reordered || !is_same_code)
        })
    })
}

fn describe(here: Option<&Printed>, there: Option<&Printed>) -> String {
    let quote = |printed: Option<&Printed>| match printed {
        Some(Printed { text, origin, .. }) => {
            let text = String::from_iter(text.trim_end().chars().take(60));
            format!("{text:?}, from {}", source_of(origin))
        }
        None => "the end of the output".into(),
    };
    let causes = Vec::from_iter([here, there].into_iter().flatten().map(|it| it.origin.cause));
    let reason = if causes.contains(&Cause::File) {
        "A file operation runs on another thread, and takes as long as the disk and the system do."
    } else if causes.contains(&Cause::Timer) && causes.contains(&Cause::Immediate) {
        "A timer waits at least 1 ms, even with a delay of 0, while an immediate waits only for the \
         check phase.\nWhether the timer is due before that phase depends on how fast the code \
         before it ran."
    } else if causes.contains(&Cause::Socket) {
        "How soon a socket is ready depends on the system, and on how fast the code before it ran."
    } else {
        "A timer counts from the moment that it is set, so what is due when depends on how long the \
         code in between takes."
    };
    format!(
        "Race: in Node this script can print in another order.\n  Where this run has {},\n  \
         another can have {}.\n{reason}",
        quote(here),
        quote(there),
    )
}

fn source_of(Origin { cause, place }: &Origin) -> String {
    let what = match cause {
        Cause::File => "the file operation",
        Cause::Socket => "the socket",
        Cause::Timer => "the timer",
        Cause::Immediate => "the immediate",
        Cause::Script => return "the main script".into(),
    };
    place.as_ref().map_or(what.into(), |place| format!("{what} at line {}", place.line))
}
