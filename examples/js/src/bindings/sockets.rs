//! Connections between a script's own servers and clients.
//!
//! Each is a real pair of sockets, with no address. So a script reaches no network, needs no free
//! port, and can be run again to look for races.

use boa_engine::object::builtins::{JsArray, JsUint8Array};
use boa_engine::{Context, JsArgs, JsError, JsNativeError, JsResult, JsValue};
use phaseloop::inspect::Interpreter;
use phaseloop::{Channel, Stream, Timer};

use super::handles::{self, Callback};
use super::process::bytes;
use crate::host::{Handle, with_loop};
use crate::labels;
use crate::trace::Cause;

fn stream(args: &[JsValue]) -> JsResult<Stream> {
    match handles::get(args)? {
        Handle::Socket(stream) => Ok(stream),
        _ => Err(JsNativeError::typ().with_message("not a socket").into()),
    }
}

/// Opens handles, and names them for the recording after the first argument.
fn open<const N: usize>(
    args: &[JsValue],
    context: &mut Context,
    open: impl FnOnce(&mut phaseloop::Loop) -> Result<[Handle; N], phaseloop::Error>,
) -> JsResult<[JsValue; N]> {
    let stack = labels::stack(context);
    let (name, place) =
        (handles::name(args.get_or_undefined(0), &stack, context), stack.first().cloned());
    with_loop(|lp| {
        let opened = open(lp).map_err(JsError::from_rust)?;
        if let Some(name) = name {
            Interpreter::schedules_as(lp, "socket", stack, name);
        }
        Ok(opened.map(|handle| handles::add(handle, place.clone())))
    })
}

pub(super) fn listen(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let [server] = open(args, context, |lp| {
        Channel::open(lp, 1, |_, ()| {}).map(|(channel, sender)| [Handle::Server(channel, sender)])
    })?;
    Ok(server)
}

pub(super) fn pair(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let ends = open(args, context, |lp| {
        let ends = <[Stream; 2]>::from(Stream::pair(lp)?);
        for end in ends {
            // As in Node, a writer is neither slowed nor cut off by a slow reader.
            end.set_auto_pause(lp, false);
            end.set_write_limit(lp, 1 << 30);
        }
        Ok(ends.map(Handle::Socket))
    })?;
    Ok(JsArray::from_iter(ends, context).into())
}

pub(super) fn read(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let stream = stream(args)?;
    let on_data = Callback::new(Cause::Socket, &args[1..2], context)?;
    let on_end = Callback::new(Cause::Socket, &args[2..], context)?;
    with_loop(|lp| {
        stream.on_data(lp, move |lp, bytes| {
            let bytes = bytes.to_vec();
            on_data.call_with(lp, |context| Ok(JsUint8Array::from_iter(bytes, context)?.into()))
        });
        stream.on_end(lp, move |lp| on_end.call(lp));
    });
    Ok(JsValue::undefined())
}

pub(super) fn write(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (stream, bytes) = (stream(args)?, bytes(args.get_or_undefined(1), context)?);
    Ok(with_loop(|lp| {
        stream.write(lp, bytes);
        stream.queued_bytes(lp).unwrap_or(0).into()
    }))
}

pub(super) fn when_sent(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (stream, callback) = (stream(args)?, Callback::new(Cause::Socket, &args[1..], context)?);
    callback.schedule(|lp, callback| {
        stream.write_then(lp, "", move |lp, _| callback.call(lp));
    });
    Ok(JsValue::undefined())
}

pub(super) fn shut_down(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let (stream, callback) = (stream(args)?, Callback::new(Cause::Socket, &args[1..], context)?);
    callback.schedule(|lp, callback| {
        stream.shutdown(lp);
        phaseloop::Callback::new(lp, move |lp, ()| callback.call(lp)).call(lp, ());
    });
    Ok(JsValue::undefined())
}

/// The peer sees a clean end, after all that was written. Closing would reset it, or linger.
pub(super) fn release(_: &JsValue, args: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    let stream = stream(args)?;
    with_loop(|lp| {
        stream.shutdown(lp);
        stream.pause(lp);
    });
    Ok(JsValue::undefined())
}

pub(super) fn close_phase(
    _: &JsValue,
    args: &[JsValue],
    context: &mut Context,
) -> JsResult<JsValue> {
    let callback = Callback::new(Cause::Socket, args, context)?;
    callback.schedule(|lp, callback| {
        // Only closing a handle leads to that phase, and the stream has to stay open for its peer.
        Timer::new(lp, |_, _| {}).close_then(lp, move |lp| callback.call(lp));
    });
    Ok(JsValue::undefined())
}
