//! Ending a run: by an exception, a limit or `process.exit`.

use std::panic::{self, AssertUnwindSafe};

use boa_engine::error::{EngineError, PanicError};
use boa_engine::{Context, JsError, JsResult, JsValue};
use phaseloop::Loop;
use phaseloop::inspect::{Interpreter, StackFrame, Timeline};

use crate::endings::{Ending, Endless, STACK_OVERFLOW};
use crate::host::{call_runtime, with_host, with_loop};

/// The first ending counts. The recording ends with it, since nothing of the script's runs later.
pub(crate) fn end(lp: &mut Loop, ending: Ending) {
    with_host(|host| _ = host.ending.get_or_insert_with(|| (ending, Timeline::stop(lp))));
}

pub(crate) fn stop(lp: &mut Loop, cause: Endless, place: Option<StackFrame>) {
    Interpreter::does(
        lp,
        Vec::from_iter(place.clone()),
        "The script is stopped.",
        "It has reached one of the runner's limits.",
    );
    end(lp, with_host(|host| Ending::endless(&host.sources, cause, place)));
}

/// An error that no `catch` or `finally` sees.
pub(crate) fn unwind() -> JsError {
    EngineError::from(PanicError::new("the script has ended")).into()
}

/// Runs `code` unless the script has ended, and deals with whatever it throws.
pub(crate) fn guard(context: &mut Context, code: impl FnOnce(&mut Context) -> JsResult<JsValue>) {
    if let Some((error, stack)) = attempt(context, code) {
        attempt(context, |context| report("uncaught", error, stack, context));
    }
}

/// Gives an exception that a script could have caught, and where it was thrown.
fn attempt(
    context: &mut Context,
    code: impl FnOnce(&mut Context) -> JsResult<JsValue>,
) -> Option<(JsValue, Vec<StackFrame>)> {
    if with_host(|host| host.ending.is_some()) {
        return None;
    }
    // Boa asserts that an async generator does not fail, which it does at a limit.
    let result = panic::catch_unwind(AssertUnwindSafe(|| code(context)));
    let running = || Vec::from_iter(with_host(|host| host.running.clone()));
    let error = match result {
        _ if context.instructions_remaining() == 0 => EngineError::NoInstructionsRemain.into(),
        Ok(result) => result.err()?,
        Err(_) => EngineError::from(PanicError::new("Boa cannot go on with this code")).into(),
    };
    let stack = with_host(|host| host.sources.frames(&error.to_string()));
    let stack = if stack.is_empty() { running() } else { stack };
    match error.as_engine() {
        None => {
            let value = error.into_opaque(context).ok()?;
            let stack = locate(&value, stack);
            return Some((value, stack));
        }
        Some(EngineError::NoInstructionsRemain) => {
            let place = with_host(|host| host.last_mark()).or(stack.into_iter().next());
            with_loop(|lp| stop(lp, Endless::Instructions, place));
        }
        Some(EngineError::RuntimeLimit(_)) => {
            fail(STACK_OVERFLOW, stack);
        }
        Some(EngineError::Panic(error)) => fail(&format!("Stopped: {error}"), stack),
    }
    None
}

/// Where `value`, which has just been thrown, comes from. `otherwise` is the last resort.
pub(crate) fn locate(value: &JsValue, otherwise: Vec<StackFrame>) -> Vec<StackFrame> {
    let text = JsError::from_opaque(value.clone()).to_string();
    // Boa gives these the line where their function starts. They come just after a mark.
    let is_pattern = ["Cannot destructure", "is not iterable"].iter().any(|it| text.contains(it));
    let (made_at, mark) = with_host(|host| {
        (
            host.sources.frames(&text),
            host.throw_of(value).or(host.last_mark().filter(|_| is_pattern)),
        )
    });
    match (mark, made_at.first()) {
        (Some(mark), top) if top.is_none_or(|top| top.line != mark.line) => vec![mark],
        (_, Some(_)) => made_at,
        (_, None) => otherwise,
    }
}

/// Offers an exception or a rejected promise to the script's listeners. If none takes it, the
/// runtime answers with a headline, and the script fails.
pub(crate) fn report(
    kind: &str,
    value: JsValue,
    stack: Vec<StackFrame>,
    context: &mut Context,
) -> JsResult<JsValue> {
    let verdict = call_runtime(kind, &[value], context)?;
    if let Some(headline) = verdict.as_string() {
        fail(&headline.to_std_string_lossy(), stack);
    }
    Ok(JsValue::undefined())
}

pub(crate) fn fail(headline: &str, stack: Vec<StackFrame>) {
    let ending = with_host(|host| Ending::failure(&host.sources, headline, &stack));
    with_loop(|lp| {
        let why = match headline.starts_with("Unhandled") {
            true => "The ticks and microtasks have drained, and the promise still has no handler.",
            false => "Nothing catches the error, so the process ends with whatever is waiting.",
        };
        Interpreter::does(lp, stack, headline, why);
        end(lp, ending);
    });
}
