//! Where the script is, and what to call its callbacks.

use boa_engine::{Context, JsError, JsObject, js_string};
use phaseloop::inspect::{Interpreter, StackFrame};

use crate::endings::MOST_MICROTASKS;
use crate::host::{call_runtime, with_host, with_loop};
use crate::marks;
use crate::sources::{Call, Sources};

/// Finding a name for every microtask is slow, so it is done only for the recording, and near the
/// end of a chain that will have to be explained.
pub(crate) fn wants_names() -> bool {
    with_loop(|lp| Interpreter::is_recording(lp))
        || with_host(|host| host.drained > MOST_MICROTASKS - 100)
}

/// The call stack, innermost first.
pub(crate) fn calls(context: &mut Context) -> Vec<Call> {
    // Only an error's backtrace has the exact line of each call.
    let constructor = context.intrinsics().constructors().error().constructor();
    let error = constructor.construct(&[], None, context).map(|it| JsError::from_opaque(it.into()));
    with_host(|host| host.sources.calls(&error.unwrap_or_else(|error| error).to_string()))
}

/// The script's own part of the call stack or, with none, the callback that has just returned.
pub(crate) fn stack(context: &mut Context) -> Vec<StackFrame> {
    let frames = Vec::from_iter(calls(context).into_iter().filter_map(Call::into_frame));
    if frames.is_empty() { Vec::from_iter(with_host(|host| host.running.clone())) } else { frames }
}

/// The name and first line of a function that the line `scheduled` has passed on.
pub(crate) fn label(
    function: &JsObject,
    scheduled: &StackFrame,
    context: &mut Context,
) -> Option<StackFrame> {
    let (name, code) = (name_of(function, context), code_of(function, context)?);
    with_host(|host| locate(&host.sources, name, &code, scheduled))
}

/// The text of a function, or `None` if it is built in.
pub(crate) fn code_of(function: &JsObject, context: &mut Context) -> Option<String> {
    let code = call_runtime("codeOf", &[function.clone().into()], context).ok()?.as_string()?;
    Some(code.to_std_string_lossy()).filter(|code| !code.ends_with("{ [native code] }"))
}

pub(crate) fn name_of(function: &JsObject, context: &mut Context) -> String {
    let name = function.get(js_string!("name"), context).ok().and_then(|name| name.as_string());
    name.map(|name| name.to_std_string_lossy()).unwrap_or_default()
}

/// Finds a function in the script. Of several with the same code, it takes the one that is nearest
/// to the line that `scheduled` it. A function without a name goes by its code.
fn locate(
    sources: &Sources,
    name: String,
    code: &str,
    scheduled: &StackFrame,
) -> Option<StackFrame> {
    let places = sources.0.iter().flat_map(|source| {
        let (mut line, mut counted) = (1, 0);
        source.compiled.match_indices(code).map(move |(at, _)| {
            line += source.compiled[counted..at].matches('\n').count() as u32;
            counted = at;
            (&source.name, line)
        })
    });
    let distance =
        |&(file, line): &(_, u32)| (file != &scheduled.file, line.abs_diff(scheduled.line));
    let (file, line) = places.min_by_key(distance)?;
    let on_one_line = || Vec::from_iter(marks::unmark(code).split_whitespace()).join(" ");
    Some(StackFrame::new(if name.is_empty() { on_one_line() } else { name }, file, line))
}

pub(crate) fn rename_running(name: StackFrame) {
    with_loop(|lp| Interpreter::enters(lp, name.clone()));
    with_host(|host| host.running = Some(name));
}

/// Adds a step to the recording, at the running line.
pub(crate) fn remark(what: &str, why: &'static str, context: &mut Context) {
    if with_loop(|lp| Interpreter::is_recording(lp)) {
        let stack = stack(context);
        with_loop(|lp| Interpreter::does(lp, stack, what, why));
    }
}
