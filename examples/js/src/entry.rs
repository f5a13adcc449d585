//! The way from the loop into JavaScript.
//!
//! The loop calls [`enter`], which lends it to the bindings for as long as the script's code runs.
//! So a binding schedules straight into the loop, and the host keeps no queue of callbacks.

use std::time::Duration;

use boa_engine::{Context, JsResult, JsValue};
use phaseloop::inspect::{Interpreter, StackFrame};
use phaseloop::{Failure, Loop};

use crate::endings::{Endless, LONGEST_SILENCE, MOST_TURNS};
use crate::failures::{guard, report, stop};
use crate::host::{CONTEXT, LOOP, catch_up, take_stride, with_host, with_loop};
use crate::trace::{MOST_TRACED, Origin};

const NOTICEABLE: Duration = Duration::from_millis(2);

/// Runs JavaScript as a callback of the loop's. It fails when the script has ended, which makes
/// the loop stop at once.
pub(crate) fn enter(
    lp: &mut Loop,
    name: Option<StackFrame>,
    code: impl FnOnce(&mut Context) -> JsResult<JsValue>,
) -> Result<(), Failure> {
    if let Some(name) = name.clone() {
        Interpreter::enters(lp, name);
    }
    with_host(|host| host.running = name.or(host.running.take()));
    let began = lp.read_clock();
    CONTEXT.with(|context| {
        let context = &mut *context.borrow_mut();
        LOOP.set(lp, || {
            guard(context, code);
            catch_up(context);
            let busy = with_loop(|lp| lp.read_clock()) - began;
            if busy >= NOTICEABLE {
                let what = format!("This code has kept the loop busy for {} ms.", busy.as_millis());
                let why = "A timer cannot interrupt it, so any that came due is late.";
                with_loop(|lp| Interpreter::does(lp, Vec::new(), what, why));
            }
            // Node looks at rejections once the ticks and microtasks have drained.
            if with_host(|host| host.undrained == 0) {
                while let Some((promise, stack)) = with_host(|host| host.rejections.pop_front()) {
                    guard(context, |context| report("unhandled", promise.into(), stack, context));
                }
            }
        });
    });
    with_host(|host| {
        host.silence.start_at(lp, lp.read_clock().max(host.last_due) + LONGEST_SILENCE);
        host.ending.is_none().then_some(()).ok_or_else(|| "the script has ended".into())
    })
}

/// Like [`enter`], for a callback that a phase runs.
pub(crate) fn enter_from_phase(
    lp: &mut Loop,
    origin: Origin,
    name: Option<StackFrame>,
    code: impl FnOnce(&mut Context) -> JsResult<JsValue>,
) -> Result<(), Failure> {
    if lp.turn() > MOST_TURNS {
        stop(lp, Endless::Turns, origin.place.clone());
    }
    with_host(|host| {
        if host.trace.callbacks.len() < MOST_TRACED {
            host.trace.callbacks.push((lp.turn(), origin.clone()));
        }
        (host.drained, host.running, host.origin) = (0, origin.place.clone(), origin);
    });
    enter(lp, name, |context| {
        let result = code(context);
        let pause = with_host(|host| host.pace.callback);
        with_loop(|lp| lp.block_for(pause));
        take_stride();
        result
    })
}
