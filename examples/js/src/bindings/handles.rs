//! The loop's handles, which JavaScript knows by number, and the arguments that bindings share.

use std::mem;

use boa_engine::{Context, JsArgs, JsNativeError, JsObject, JsResult, JsValue};
use phaseloop::inspect::{Interpreter, StackFrame};
use phaseloop::{Failure, Loop};

use crate::host::{Handle, with_host, with_loop};
use crate::trace::{Cause, Origin};
use crate::{entry, labels};

pub(super) fn add(handle: Handle, place: Option<StackFrame>) -> JsValue {
    with_host(|host| {
        host.handles.push((handle, place));
        JsValue::from(host.handles.len() - 1)
    })
}

/// The handle that the first argument stands for.
pub(super) fn get(args: &[JsValue]) -> JsResult<Handle> {
    let number = args.get_or_undefined(0).as_number();
    let handle = with_host(|host| Some(host.handles.get(number? as usize)?.0.clone()));
    handle.ok_or_else(|| JsNativeError::typ().with_message("not a handle").into())
}

pub(crate) fn first_open_socket(lp: &Loop) -> Option<StackFrame> {
    let is_open = |handle: &Handle| match handle {
        Handle::Server(channel, _) => !channel.is_closed(lp),
        Handle::Socket(stream) => !stream.is_closed(lp),
        Handle::Timer(_) | Handle::Immediate(_) => false,
    };
    with_host(|host| host.handles.iter().find(|it| is_open(&it.0))?.1.clone())
}

pub(super) fn text(args: &[JsValue], at: usize, context: &mut Context) -> JsResult<String> {
    Ok(args.get_or_undefined(at).to_string(context)?.to_std_string_lossy())
}

pub(super) fn function(args: &[JsValue], at: usize) -> JsResult<JsObject> {
    let function = args.get_or_undefined(at).as_callable();
    function.ok_or_else(|| JsNativeError::typ().with_message("not a function").into())
}

/// What the recording calls a callback. `node/host.d.ts` says what a `Subject` is.
pub(super) fn name(
    subject: &JsValue,
    stack: &[StackFrame],
    context: &mut Context,
) -> Option<StackFrame> {
    let place = stack.first()?;
    if let Some(pair) = subject.as_object().filter(|it| it.is_array()) {
        let words = pair.get(0, context).ok()?.as_string()?.to_std_string_lossy();
        let listener = pair.get(1, context).ok()?.as_callable();
        let found = listener.and_then(|it| labels::label(&it, place, context));
        let place = found.as_ref().unwrap_or(place);
        return Some(StackFrame::new(words, &place.file, place.line));
    }
    let words = match subject.as_callable() {
        Some(function) => match labels::label(&function, place, context) {
            Some(label) => return Some(label),
            None => labels::name_of(&function, context),
        },
        None => subject.as_string()?.to_std_string_lossy(),
    };
    if !words.is_empty() {
        return Some(StackFrame::new(words, &place.file, place.line));
    }
    // A promise's own `resolve` has no name. It is mostly passed on by a one-line helper such as
    // `sleep`, whose caller tells more.
    let is_inline = with_host(|host| {
        host.sources.lines_from(place).next().is_some_and(|it| it.contains("await"))
    });
    let caller = stack.iter().find(|it| it.line != place.line && !is_inline).unwrap_or(place);
    Some(StackFrame::new("settle a promise", &caller.file, caller.line))
}

pub(super) fn enters(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    if labels::wants_names()
        && let Some(name) = name(args.get_or_undefined(0), &labels::stack(context), context)
    {
        labels::rename_running(name);
    }
    Ok(JsValue::undefined())
}

/// A function for a phase to call.
pub(super) struct Callback {
    function: JsObject,
    origin: Origin,
    name: Option<StackFrame>,
    stack: Vec<StackFrame>,
}

impl Callback {
    /// Takes a function and its subject from the front of `args`.
    pub(super) fn new(cause: Cause, args: &[JsValue], context: &mut Context) -> JsResult<Self> {
        let stack = labels::stack(context);
        let name = labels::wants_names().then(|| name(args.get_or_undefined(1), &stack, context));
        let origin = Origin { cause, place: stack.first().cloned() };
        Ok(Self { function: function(args, 0)?, origin, name: name.flatten(), stack })
    }

    pub(super) fn place(&self) -> Option<StackFrame> {
        self.origin.place.clone()
    }

    /// Has `hand_over` give it to the loop, and makes a step of that.
    pub(super) fn schedule<T>(mut self, hand_over: impl FnOnce(&mut Loop, Self) -> T) -> T {
        let (cause, name, stack) =
            (self.origin.cause, self.name.clone(), mem::take(&mut self.stack));
        with_loop(|lp| {
            let made = hand_over(lp, self);
            match (name, cause) {
                (None, _) => {}
                (Some(name), Cause::File) => {
                    Interpreter::schedules_as(lp, "file operation", stack, name)
                }
                (Some(name), Cause::Socket) => Interpreter::schedules_as(lp, "socket", stack, name),
                (Some(name), _) => Interpreter::schedules(lp, stack, name),
            }
            made
        })
    }

    pub(super) fn call(&self, lp: &mut Loop) -> Result<(), Failure> {
        self.call_with(lp, |_| Ok(JsValue::undefined()))
    }

    pub(super) fn call_with(
        &self,
        lp: &mut Loop,
        argument: impl FnOnce(&mut Context) -> JsResult<JsValue>,
    ) -> Result<(), Failure> {
        entry::enter_from_phase(lp, self.origin.clone(), self.name.clone(), |context| {
            self.function.call(&JsValue::undefined(), &[argument(context)?], context)
        })
    }
}

pub(super) fn close(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let handle = get(args)?;
    with_loop(|lp| match handle {
        Handle::Timer(timer) => timer.close(lp),
        Handle::Immediate(immediate) => immediate.close(lp),
        Handle::Server(channel, _) => channel.close(lp),
        Handle::Socket(stream) => stream.abort(lp),
    });
    if args.len() > 1 {
        let why = "What is cleared or closed leaves its queue at once.";
        labels::remark(&text(args, 1, context)?, why, context);
    }
    Ok(JsValue::undefined())
}

pub(super) fn set_ref(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (handle, is_referenced) = (get(args)?, args.get_or_undefined(1).to_boolean());
    with_loop(|lp| match (handle, is_referenced) {
        (Handle::Timer(it), true) => it.reref(lp),
        (Handle::Timer(it), false) => it.unref(lp),
        (Handle::Immediate(it), true) => it.reref(lp),
        (Handle::Immediate(it), false) => it.unref(lp),
        (Handle::Server(it, _), true) => it.reref(lp),
        (Handle::Server(it, _), false) => it.unref(lp),
        (Handle::Socket(it), true) => it.reref(lp),
        (Handle::Socket(it), false) => it.unref(lp),
    });
    let sentence = match is_referenced {
        true => "ref: it keeps the loop alive again.",
        false => "unref: it no longer keeps the loop alive.",
    };
    labels::remark(sentence, "The loop ends when nothing that is referenced is left.", context);
    Ok(JsValue::undefined())
}
