//! The functions that the JavaScript in `node` gets as `host`. `node/host.d.ts` describes each.

mod files;
mod handles;
mod modules;
mod process;
mod scheduling;
mod sockets;

use boa_engine::object::ObjectInitializer;
use boa_engine::{Context, JsObject, JsResult, JsString, JsValue, NativeFunction};

pub(crate) use handles::first_open_socket;
pub(crate) use scheduling::{Lane, queue};

type Binding = fn(&JsValue, &[JsValue], &mut Context) -> JsResult<JsValue>;

const BINDINGS: &[(&str, Binding)] = &[
    ("tick", scheduling::tick),
    ("microtask", scheduling::microtask),
    ("immediate", scheduling::immediate),
    ("timer", scheduling::timer),
    ("restart", scheduling::restart),
    ("close", handles::close),
    ("setRef", handles::set_ref),
    ("enters", handles::enters),
    ("poll", files::poll),
    ("readFile", files::read_file),
    ("stat", files::stat),
    ("listen", sockets::listen),
    ("pair", sockets::pair),
    ("read", sockets::read),
    ("write", sockets::write),
    ("whenSent", sockets::when_sent),
    ("shutDown", sockets::shut_down),
    ("release", sockets::release),
    ("closePhase", sockets::close_phase),
    ("print", process::print),
    ("now", process::now),
    ("random", process::random),
    ("exit", process::exit),
    ("encode", process::encode),
    ("decode", process::decode),
    ("frames", process::frames),
    ("promiseState", process::promise_state),
    ("emitting", process::emitting),
    ("unmark", modules::unmark),
    ("builtIn", modules::built_in),
    ("resolve", modules::resolve),
    ("compile", modules::compile),
];

/// Sets up Node's globals, and gives the functions that `node/main.js` exports.
pub(crate) fn start_runtime(context: &mut Context) -> JsResult<JsObject> {
    let mut host = ObjectInitializer::new(context);
    for &(name, binding) in BINDINGS {
        host.function(NativeFunction::from_fn_ptr(binding), JsString::from(name), 0);
    }
    let host = host.build();
    modules::start(host, context)
}
