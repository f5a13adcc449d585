//! Recording the steps of a script in another language.

use super::inspector::Inspector;
use super::instruments::Timeline;
use super::steps::{Event, Narrator, StackFrame, Work};
use crate::error::Error;
use crate::runtime::Loop;

/// Lets a program that runs scripts on the loop get an [`Explanation`](super::Explanation) of the
/// script, and not of its own Rust code. `examples/js` does this for JavaScript.
///
/// The queues, phases and times still come from the loop. The interpreter adds what only it knows:
/// names, lines and call stacks. A stack lists the innermost frame first. With no recording under
/// way, these calls do nothing.
///
/// ```
/// use phaseloop::inspect::{Interpreter, StackFrame, Timeline};
///
/// let lp = &mut phaseloop::Loop::new()?;
/// let at = |name, line| StackFrame::new(name, "hello.txt", line);
/// Interpreter::start(lp, 1000)?;
/// Interpreter::enters(lp, at("script", 1));
/// lp.set_immediate(move |lp| {
///     Interpreter::enters(lp, at("greeting", 2));
///     Interpreter::prints(lp, vec![at("greeting", 2)], "hello");
/// });
/// Interpreter::schedules(lp, vec![at("script", 1)], at("greeting", 2));
/// lp.run()?;
/// let explanation = Timeline::stop(lp).unwrap().explain()?.source("hello.txt", "later:\n  say hello");
/// assert!(explanation.to_string().contains("immediates: greeting (line 2)"));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Interpreter;

impl Interpreter {
    /// Starts a timeline as [`Timeline::start_with_steps`] does. Its steps show only the handles
    /// and callbacks that [`schedules`](Self::schedules) has named.
    ///
    /// # Errors
    /// If `capacity` is zero.
    #[track_caller]
    pub fn start(lp: &mut Loop, capacity: usize) -> Result<(), Error> {
        Timeline::start_narrated(lp, capacity, Narrator::Interpreter)
    }

    /// Whether more steps are being kept, so that a call stack is worth building.
    pub fn is_recording(lp: &Loop) -> bool {
        Inspector::of(lp).is_some_and(Inspector::records_steps)
    }

    /// Says which function the running callback, or the set-up code, stands for. Earlier steps
    /// then show the callback under this name too.
    pub fn enters(lp: &mut Loop, function: StackFrame) {
        Inspector::tell_recorder(lp, |recorder, _| recorder.name_running(function));
    }

    /// Adds a step in which the script has just scheduled `callback`. Every handle and queued
    /// callback that was made since the last step gets that name.
    pub fn schedules(lp: &mut Loop, stack: Vec<StackFrame>, callback: StackFrame) {
        Self::schedules_as(lp, "", stack, callback);
    }

    /// Like [`schedules`](Self::schedules), where the loop's word for the handle would mean nothing
    /// to the script's author. A channel might be a `"file operation"`.
    pub fn schedules_as(
        lp: &mut Loop,
        kind: &'static str,
        stack: Vec<StackFrame>,
        callback: StackFrame,
    ) {
        let work = Work { kind, place: Some(callback), peer: None };
        Inspector::tell_recorder(lp, |recorder, lp| recorder.name_newest(lp, work, stack));
    }

    /// Adds a step in which the script prints a line.
    pub fn prints(lp: &mut Loop, stack: Vec<StackFrame>, line: impl Into<String>) {
        let event = Event::Prints(line.into());
        Inspector::tell_recorder(lp, |recorder, lp| recorder.report(lp, event, stack));
    }

    /// Adds a step for anything else that the script has just done, such as clearing a timer.
    /// `what` and `why` are a sentence each.
    pub fn does(lp: &mut Loop, stack: Vec<StackFrame>, what: impl Into<String>, why: &'static str) {
        let event = Event::Does { what: what.into(), why };
        Inspector::tell_recorder(lp, |recorder, lp| recorder.report(lp, event, stack));
    }
}
