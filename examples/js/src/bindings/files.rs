//! Files, and results that arrive in the poll phase.
//!
//! The virtual clock does not wait for a thread pool. So a file is read at once, and each of Node's
//! trips to its pool is a message to the loop, which arrives in the next poll phase.

use std::{fs, io};

use boa_engine::object::builtins::JsUint8Array;
use boa_engine::{Context, JsArgs, JsError, JsNativeError, JsResult, JsString, JsValue, js_object};
use phaseloop::Channel;

use super::handles::{Callback, text};
use crate::host::with_host;
use crate::trace::Cause;

/// A script has no use for more, and a device such as `/dev/zero` has no end.
const LARGEST_FILE: u64 = 64 << 20;

pub(super) fn poll(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let is_file = args.get_or_undefined(2).to_boolean();
    let callback = Callback::new(if is_file { Cause::File } else { Cause::Socket }, args, context)?;
    let delay = with_host(|host| {
        let delay = if is_file { host.pace.disk } else { Default::default() };
        host.pace.disk -= delay * 3 / 4;
        delay
    });
    callback.schedule(|lp, callback| {
        let (_, sender) =
            Channel::open(lp, 1, move |lp, ()| callback.call(lp)).map_err(JsError::from_rust)?;
        let send = move || sender.try_send(()).expect("it is open and empty");
        if delay.is_zero() {
            send();
        } else {
            lp.set_timeout(delay, move |_| send());
        }
        Ok(JsValue::undefined())
    })
}

pub(super) fn read_file(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let mut bytes = Vec::new();
    let read = fs::File::open(text(args, 0, context)?)
        .and_then(|file| io::copy(&mut io::Read::take(file, LARGEST_FILE + 1), &mut bytes));
    match read {
        Ok(..=LARGEST_FILE) => Ok(JsUint8Array::from_iter(bytes, context)?.into()),
        Ok(_) => Err(JsNativeError::range().with_message("the file is over 64 MiB").into()),
        Err(error) => Ok(code(&error)),
    }
}

pub(super) fn stat(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    Ok(match fs::metadata(text(args, 0, context)?) {
        Ok(it) => {
            js_object!({ size: it.len(), file: it.is_file(), folder: it.is_dir() }, context).into()
        }
        Err(error) => code(&error),
    })
}

/// The start of Node's message for it.
fn code(error: &io::Error) -> JsValue {
    JsValue::from(JsString::from(match error.kind() {
        io::ErrorKind::NotFound => "ENOENT: no such file or directory",
        io::ErrorKind::PermissionDenied => "EACCES: permission denied",
        io::ErrorKind::IsADirectory => "EISDIR: illegal operation on a directory",
        io::ErrorKind::NotADirectory => "ENOTDIR: not a directory",
        _ => "EIO: i/o error",
    }))
}
