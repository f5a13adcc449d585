//! Finding and compiling modules: ours, and the script's.

use std::path::Path;

use boa_engine::{Context, JsError, JsObject, JsResult, JsString, JsValue, Source};
use boa_engine::{JsArgs, NativeFunction};
use phaseloop::inspect::StackFrame;

use super::handles::text;
use crate::clock::ROUND;
use crate::failures;
use crate::host::{with_host, with_loop};
use crate::marks;
use crate::marks::Kind;
use crate::sources::{self, Sources};
use crate::syntax::{self, SyntaxError};

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../node/", $name, ".js")))),*]
    };
}

const OURS: &[(&str, &str)] = &modules![
    "abort",
    "buffer",
    "console",
    "errors",
    "events",
    "fs",
    "inspect",
    "layout",
    "main",
    "modules",
    "net",
    "process",
    "timers",
    "timers-promises",
    "util"
];

/// Each of ours is the body of a function.
fn compile_ours(name: &str, context: &mut Context) -> JsResult<JsValue> {
    let (_, code) = OURS.iter().find(|it| it.0 == name).expect("we require only our own modules");
    let code = format!("(function (host, require, module) {{{code}\n}})");
    context.eval(Source::from_bytes(&code).with_path(Path::new(name)))
}

pub(super) fn start(host: JsObject, context: &mut Context) -> JsResult<JsObject> {
    let mark = NativeFunction::from_fn_ptr(pass_mark);
    context.register_global_builtin_callable(marks::FUNCTION.into(), 4, mark)?;
    context.register_global_builtin_callable(
        marks::SPIN.into(),
        1,
        NativeFunction::from_fn_ptr(spin),
    )?;
    // The least `require` that will do for our own modules.
    let loader = "(host) => {
        const loaded = {};
        const require = (path) => {
            if (!loaded[path]) host.builtIn(path.slice(2))(host, require, (loaded[path] = {}));
            return loaded[path].exports;
        };
        return require('./main');
    }";
    let loader = context.eval(Source::from_bytes(loader))?.as_callable().expect("it is a function");
    loader.call(&JsValue::undefined(), &[host.into()], context)?.to_object(context)
}

pub(super) fn built_in(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    compile_ours(&text(args, 0, context)?, context)
}

pub(super) fn resolve(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let path = Path::new(&text(args, 0, context)?).join(text(args, 1, context)?);
    let candidates =
        ["", ".js", ".json", "/index.js"].map(|end| format!("{}{end}", path.display()));
    let found = candidates.iter().map(Path::new).find(|path| path.is_file());
    let found = found.and_then(|path| path.canonicalize().ok());
    Ok(found.map_or(JsValue::undefined(), |path| JsString::from(&*path.to_string_lossy()).into()))
}

pub(super) fn compile(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let path = text(args, 0, context)?;
    let is_it = |source: &sources::Source| source.path.to_string_lossy() == path;
    let index = match with_host(|host| host.sources.0.iter().position(is_it)) {
        Some(index) => index,
        None => {
            let source = sources::read(Path::new(&path)).map_err(JsError::from_rust)?;
            with_host(|host| {
                host.sources.0.push(source);
                host.sources.0.len() - 1
            })
        }
    };
    let (source, records) = with_host(|host| (host.sources.0[index].clone(), host.records));
    let script = syntax::check(&source.text).map_err(|SyntaxError { message, line }| {
        let place = StackFrame::new("main script", &source.name, line as u32);
        failures::fail(&format!("SyntaxError: {message}"), vec![place]);
        failures::unwind()
    })?;
    let plain = sources::wrap(&source.text);
    let code = marks::mark(&plain, &script, index, records).unwrap_or(plain);
    with_host(|host| host.sources.0[index].compiled.clone_from(&code));
    context.eval(Source::from_bytes(&code).with_path(Path::new(&Sources::tag(index))))
}

fn pass_mark(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let [file, line, kind, value] = args else { return Ok(JsValue::undefined()) };
    let is = |wanted: Kind| kind.as_i32() == Some(wanted as i32);
    with_host(|host| {
        host.mark =
            file.as_i32().zip(line.as_i32()).map(|(file, line)| (file as usize, line as u32));
        host.returned_at =
            if is(Kind::Return) { context.instructions_remaining() } else { usize::MAX };
        if is(Kind::Throw) {
            host.thrown = host.last_mark().map(|place| (value.clone(), place));
        }
    });
    Ok(value.clone())
}

/// Takes the time of most rounds of a long empty loop, and gives the counter after them.
fn spin(_: &JsValue, args: &[JsValue], _: &mut Context) -> JsResult<JsValue> {
    let (counter, bound) = (args.get_or_undefined(0), args.get_or_undefined(1));
    let numbers = counter.as_number().zip(bound.as_number());
    let Some((from, to)) =
        numbers.filter(|&(from, to)| to - from > 100.0 && to.abs().max(from.abs()) < 1e15)
    else {
        return Ok(counter.clone());
    };
    let rounds = (to - from).floor() - 1.0;
    with_loop(|lp| lp.block_for(ROUND.mul_f64(rounds)));
    Ok((from + rounds).into())
}

pub(super) fn unmark(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    Ok(JsString::from(marks::unmark(&text(args, 0, context)?)).into())
}
