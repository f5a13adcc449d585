//! Ticks, microtasks, immediates and timers.

use std::time::Duration;

use boa_engine::{Context, JsArgs, JsResult, JsValue};
use phaseloop::inspect::Interpreter;
use phaseloop::{Instant, Loop, Timer};

use super::handles::{self, Callback, function};
use crate::endings::{Endless, MOST_REPEATS};
use crate::host::{Handle, with_host, with_loop};
use crate::trace::Cause;
use crate::{entry, failures, labels};

pub(crate) enum Lane {
    Ticks,
    Microtasks,
}

pub(crate) fn queue(
    lane: Lane,
    subject: &JsValue,
    context: &mut Context,
    code: impl FnOnce(&mut Context) -> JsResult<JsValue> + 'static,
) {
    let stack = if labels::wants_names() { labels::stack(context) } else { Vec::new() };
    let name = handles::name(subject, &stack, context);
    let later = name.clone();
    let run = move |lp: &mut Loop| {
        with_host(|host| (host.undrained, host.drained) = (host.undrained - 1, host.drained + 1));
        entry::enter(lp, later, code)
    };
    with_host(|host| host.undrained += 1);
    with_loop(|lp| {
        match lane {
            Lane::Ticks => lp.next_tick(run),
            Lane::Microtasks => lp.queue_microtask(run),
        }
        if let Some(name) = name {
            Interpreter::schedules(lp, stack, name);
        }
    });
}

fn queue_function(lane: Lane, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let function = function(args, 0)?;
    let call = move |context: &mut _| function.call(&JsValue::undefined(), &[], context);
    queue(lane, args.get_or_undefined(1), context, call);
    Ok(JsValue::undefined())
}

pub(super) fn tick(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    queue_function(Lane::Ticks, args, context)
}

pub(super) fn microtask(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    queue_function(Lane::Microtasks, args, context)
}

pub(super) fn immediate(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let callback = Callback::new(Cause::Immediate, args, context)?;
    let immediate = callback.schedule(|lp, callback| lp.set_immediate(move |lp| callback.call(lp)));
    Ok(handles::add(Handle::Immediate(immediate), None))
}

pub(super) fn timer(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let cause = Cause::Timer { delay: args.get_or_undefined(3).to_u32(context)? };
    let (callback, due) = (Callback::new(cause, args, context)?, due(args, 2, context)?);
    let timer = callback.schedule(|lp, callback| {
        let mut repeats = 0;
        let timer = Timer::new(lp, move |lp, _| {
            repeats += 1;
            if repeats > MOST_REPEATS {
                failures::stop(lp, Endless::Timer, callback.place());
            }
            callback.call(lp)
        });
        let pause = with_host(|host| {
            host.timers_set += 1;
            host.pace.before_timer(host.timers_set - 1)
        });
        lp.block_for(pause);
        timer.start_at(lp, due + pause);
        timer
    });
    Ok(handles::add(Handle::Timer(timer), None))
}

pub(super) fn restart(_: &JsValue, args: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    if let (Handle::Timer(timer), due) = (handles::get(args)?, due(args, 1, context)?) {
        with_loop(|lp| timer.start_at(lp, due));
        let what = format!("Set the timer again. It is now due at {} ms.", args[1].display());
        labels::remark(&what, "A repeat or a refresh counts the whole delay again.", context);
    }
    Ok(JsValue::undefined())
}

fn due(args: &[JsValue], at: usize, context: &mut Context) -> JsResult<Instant> {
    let millis = args.get_or_undefined(at).to_number(context)? as u64;
    Ok(with_host(|host| {
        let due = host.began + Duration::from_millis(millis);
        host.last_due = host.last_due.max(due);
        due
    }))
}
