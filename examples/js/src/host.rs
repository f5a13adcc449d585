//! The state of a run, and the way to it and to the loop from inside JavaScript.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use boa_engine::{Context, JsObject, JsResult, JsString, JsValue};
use phaseloop::inspect::{StackFrame, Timeline};
use phaseloop::{Channel, Immediate, Instant, Loop, Sender, Stream, Timer};
use scoped_tls_hkt::scoped_thread_local;

use crate::clock::{Meter, Pace};
use crate::endings::Ending;
use crate::sources::Sources;
use crate::trace::{Origin, Trace};

scoped_thread_local!(pub(crate) static CONTEXT: RefCell<Context>);
scoped_thread_local!(pub(crate) static HOST: RefCell<Host>);
scoped_thread_local!(pub(crate) static mut LOOP: Loop);

#[derive(Clone)]
pub(crate) enum Handle {
    Timer(Timer),
    Immediate(Immediate),
    /// It keeps the loop alive for as long as its sender exists.
    Server(Channel, #[expect(dead_code)] Sender<()>),
    Socket(Stream),
}

pub(crate) struct Host {
    pub(crate) sources: Sources,
    pub(crate) pace: Pace,
    pub(crate) meter: Meter,
    pub(crate) began: Instant,
    pub(crate) prints: bool,
    pub(crate) records: bool,
    /// The functions of `node/main.js` that we call.
    pub(crate) runtime: JsObject,
    /// JavaScript knows them by number. Each has the line that made it, and the script's limit of
    /// instructions bounds them.
    pub(crate) handles: Vec<(Handle, Option<StackFrame>)>,
    pub(crate) origin: Origin,
    /// The running callback, as far as it is known.
    pub(crate) running: Option<StackFrame>,
    /// How many ticks and microtasks the loop holds.
    pub(crate) undrained: usize,
    /// How many have run since the last callback of a phase.
    pub(crate) drained: usize,
    /// The promises that were rejected with no handler, and where.
    pub(crate) rejections: VecDeque<(JsObject, Vec<StackFrame>)>,
    /// Fires when only sockets are left, which would make the loop wait for ever.
    pub(crate) silence: Timer,
    pub(crate) last_due: Instant,
    pub(crate) timers_set: usize,
    /// The file and line of the last mark that was passed.
    pub(crate) mark: Option<(usize, u32)>,
    /// What the last marked `throw` threw, and where.
    pub(crate) thrown: Option<(JsValue, StackFrame)>,
    /// How many instructions were left when the last marked `return` was passed.
    pub(crate) returned_at: usize,
    /// The async functions that wait at an `await`, oldest first.
    pub(crate) paused: Vec<StackFrame>,
    pub(crate) trace: Trace,
    pub(crate) ending: Option<(Ending, Option<Timeline>)>,
}

impl Host {
    pub(crate) fn last_mark(&self) -> Option<StackFrame> {
        let (file, line) = self.mark?;
        Some(StackFrame::new("script", &self.sources.0.get(file)?.name, line))
    }

    pub(crate) fn throw_of(&self, value: &JsValue) -> Option<StackFrame> {
        self.thrown.as_ref().filter(|it| it.0.strict_equals(value)).map(|it| it.1.clone())
    }
}

pub(crate) fn with_host<T>(work: impl FnOnce(&mut Host) -> T) -> T {
    HOST.with(|host| work(&mut host.borrow_mut()))
}

/// Only for code that `entry::enter` has called. `work` must run no JavaScript.
pub(crate) fn with_loop<T>(work: impl FnOnce(&mut Loop) -> T) -> T {
    LOOP.with(work)
}

/// Moves the clock on by the instructions that have run.
pub(crate) fn catch_up(context: &Context) {
    let time = with_host(|host| host.meter.charge(context.instructions_remaining()));
    with_loop(|lp| lp.block_for(time));
}

pub(crate) fn elapsed() -> Duration {
    with_loop(|lp| lp.read_clock()) - with_host(|host| host.began)
}

pub(crate) fn look_at_clock() {
    with_host(|host| host.trace.has_read_clock = true);
    take_stride();
}

pub(crate) fn take_stride() {
    with_loop(|lp| lp.block_for(with_host(|host| host.meter.stride(lp.idle_time()))));
}

/// Calls a function that `node/main.js` returned.
pub(crate) fn call_runtime(
    name: &str,
    args: &[JsValue],
    context: &mut Context,
) -> JsResult<JsValue> {
    let function = with_host(|host| host.runtime.clone()).get(JsString::from(name), context)?;
    function.as_callable().expect("the runtime has it").call(&JsValue::undefined(), args, context)
}
