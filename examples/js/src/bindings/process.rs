//! Output, the clock, exit, and what JavaScript cannot find out by itself.

use std::io::{self, Write};
use std::mem;

use boa_engine::builtins::promise::PromiseState;
use boa_engine::object::builtins::{JsArray, JsPromise, JsUint8Array};
use boa_engine::{Context, JsArgs, JsNativeError, JsResult, JsString, JsValue, js_string};
use phaseloop::inspect::Interpreter;

use super::handles::text;
use crate::endings::Ending;
use crate::host::{self, with_host, with_loop};
use crate::sources;
use crate::trace::{MOST_TRACED, Printed};
use crate::{failures, labels};

/// Of a printed line, for the trace and the recording.
const LONGEST_KEPT: usize = 10_000;

pub(super) fn print(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let mut text = text(args, 1, context)?;
    let (has_ended, prints, is_kept) = with_host(|host| {
        (host.ending.is_some(), host.prints, host.trace.printed.len() < MOST_TRACED)
    });
    if has_ended {
        return Err(failures::unwind());
    }
    let written = match args.get_or_undefined(0).as_number() {
        _ if !prints => Ok(()),
        Some(2.0) => io::stdout().flush().and_then(|()| io::stderr().write_all(text.as_bytes())),
        _ => io::stdout().write_all(text.as_bytes()),
    };
    if written.is_err() {
        // Its reader has gone, as `head` does.
        with_loop(|lp| failures::end(lp, Ending { is_cut_short: true, ..Ending::exit(1) }));
        return Err(failures::unwind());
    }
    if is_kept {
        if text.len() > LONGEST_KEPT {
            text = format!("{}…", &text[..text.floor_char_boundary(LONGEST_KEPT)]);
        }
        let stack = labels::stack(context);
        with_loop(|lp| {
            Interpreter::prints(lp, stack.clone(), text.strip_suffix('\n').unwrap_or(&text));
            lp.block_for(with_host(|host| mem::take(&mut host.pace.first_print)));
        });
        with_host(|host| {
            host.trace.printed.push(Printed { text, stack, origin: host.origin.clone() })
        });
    }
    Ok(JsValue::undefined())
}

pub(super) fn now(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    host::catch_up(context);
    if args.get_or_undefined(0).to_boolean() {
        host::look_at_clock();
    }
    Ok((host::elapsed().as_nanos() as f64 / 1e6).into())
}

pub(super) fn emitting(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let event = text(args, 0, context)?;
    let why = match &*event {
        "unhandledRejection" => {
            "The ticks and microtasks have drained, and a promise has no handler."
        }
        "uncaughtException" => "Nothing else has caught the error.",
        "beforeExit" => {
            "The loop has run out of work, and this is the last chance to give it more."
        }
        _ => "The process is ending, so no timer or I/O can follow.",
    };
    let what = format!("Node calls the listeners for '{event}'.");
    with_loop(|lp| Interpreter::does(lp, Vec::new(), what, why));
    Ok(JsValue::undefined())
}

pub(super) fn random(_: &JsValue, _: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    Ok(with_loop(|lp| lp.random()).into())
}

pub(super) fn exit(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let status = args.get_or_undefined(0).to_uint8(context)?;
    with_loop(|lp| failures::end(lp, Ending::exit(status)));
    Err(failures::unwind())
}

pub(super) fn bytes(array: &JsValue, context: &mut Context) -> JsResult<Vec<u8>> {
    let array = array.as_object().ok_or_else(|| JsNativeError::typ().with_message("not bytes"))?;
    Ok(JsUint8Array::from_object(array)?.iter(context).collect())
}

pub(super) fn encode(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    Ok(JsUint8Array::from_iter(text(args, 0, context)?.into_bytes(), context)?.into())
}

pub(super) fn decode(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let bytes = bytes(args.get_or_undefined(0), context)?;
    Ok(JsString::from(&*String::from_utf8_lossy(&bytes)).into())
}

pub(super) fn frames(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let backtrace = text(args, 0, context)?;
    let frames = with_host(|host| host.sources.frames(&backtrace));
    Ok(JsString::from(sources::stack_lines(&frames)).into())
}

pub(super) fn promise_state(
    _: &JsValue,
    args: &[JsValue],
    context: &mut Context,
) -> JsResult<JsValue> {
    let promise =
        args.get_or_undefined(0).as_object().and_then(|it| JsPromise::from_object(it).ok());
    let (state, value) = match promise.map(|promise| promise.state()) {
        None => return Ok(JsValue::undefined()),
        Some(PromiseState::Pending) => (js_string!("pending"), JsValue::undefined()),
        Some(PromiseState::Fulfilled(value)) => (js_string!("fulfilled"), value),
        Some(PromiseState::Rejected(reason)) => (js_string!("rejected"), reason),
    };
    Ok(JsArray::from_iter([state.into(), value], context).into())
}
