//! Each promise job is one microtask of the loop's.

use std::cell::Cell;
use std::rc::Rc;

use boa_engine::builtins::promise::{OperationType, Promise};
use boa_engine::context::HostHooks;
use boa_engine::job::{Job, JobCallback, JobExecutor};
use boa_engine::native_function::NativeFunctionObject;
use boa_engine::object::builtins::{JsFunction, JsPromise};
use boa_engine::{
    Context, Finalize, JsData, JsNativeError, JsObject, JsResult, JsValue, Trace, js_string,
};
use phaseloop::inspect::{Interpreter, StackFrame};

use crate::bindings::{Lane, queue};
use crate::endings::MOST_CALL_DEPTH;
use crate::host::{with_host, with_loop};
use crate::labels::{code_of, name_of};
use crate::sources::Call;
use crate::{failures, labels};

#[derive(Default)]
pub(crate) struct Promises {
    /// An `await` attaches two handlers in a row, and is one step.
    is_amid_await: Cell<bool>,
}

/// What a job will do, noted when its handler is attached. A job itself is opaque.
#[derive(Trace, Finalize, JsData)]
struct Reaction {
    #[unsafe_ignore_trace]
    name: Option<StackFrame>,
}

impl JobExecutor for Promises {
    fn enqueue_job(self: Rc<Self>, job: Job, context: &mut Context) {
        match job {
            Job::PromiseJob(job) => {
                // A job with a handler gets a better name when it runs.
                queue(Lane::Microtasks, &js_string!("pass the result on").into(), context, |it| {
                    job.call(it)
                });
            }
            // When these run is up to the garbage collector, and may be never.
            Job::FinalizationRegistryCleanupJob(_) => {}
            _ => {
                let message = "import() and Atomics.waitAsync are not supported here; use require";
                let refuse =
                    move |_: &mut _| Err(JsNativeError::error().with_message(message).into());
                queue(Lane::Microtasks, &js_string!("import()").into(), context, refuse);
            }
        }
    }

    fn run_jobs(self: Rc<Self>, _: &mut Context) -> JsResult<()> {
        unreachable!("the loop runs them")
    }
}

impl HostHooks for Promises {
    fn make_job_callback(&self, callback: JsFunction, context: &mut Context) -> JobCallback {
        let name = labels::wants_names().then(|| self.describe(&callback, context)).flatten();
        JobCallback::new(callback, Reaction { name })
    }

    fn call_job_callback(
        &self,
        job: &JobCallback,
        this: &JsValue,
        args: &[JsValue],
        context: &mut Context,
    ) -> JsResult<JsValue> {
        if let Some(Reaction { name: Some(name) }) = job.host_defined().downcast_ref() {
            labels::rename_running(name.clone());
            with_host(|host| {
                if let Some(at) = host.paused.iter().position(|it| it == name) {
                    host.paused.remove(at);
                }
            });
        }
        let before = context.instructions_remaining();
        let result = job.callback().call(this, args, context);
        // The rest of an async function is a native handler, in which a stack overflow is hidden.
        let spent = before - context.instructions_remaining();
        if job.callback().is::<NativeFunctionObject>() && spent > MOST_CALL_DEPTH {
            with_host(|host| host.trace.long_jobs.push((spent, host.running.clone())));
        }
        result
    }

    fn promise_rejection_tracker(
        &self,
        promise: &JsObject<Promise>,
        operation: OperationType,
        context: &mut Context,
    ) {
        let state = JsPromise::from(promise.clone()).state();
        let promise = promise.clone().upcast();
        match operation {
            OperationType::Reject => {
                let reason = state.as_rejected().cloned().unwrap_or_default();
                let stack = failures::locate(&reason, labels::stack(context));
                with_host(|host| host.rejections.push_back((promise, stack)));
            }
            OperationType::Handle => with_host(|host| {
                let at = host.rejections.iter().rposition(|(rejected, _)| *rejected == promise);
                if let Some(at) = at {
                    host.rejections.remove(at);
                }
            }),
        }
    }
}

impl Promises {
    /// Works out from the call stack what `callback` is being attached for.
    fn describe(&self, callback: &JsFunction, context: &mut Context) -> Option<StackFrame> {
        let returned = just_returned(context);
        let calls = labels::calls(context);
        let natives = Vec::from_iter(calls.iter().map_while(|call| match call {
            Call::Native(name) => Some(name.as_str()),
            _ => None,
        }));
        let frame = calls.iter().cloned().find_map(Call::into_frame);
        let place = frame.or_else(|| with_host(|host| host.running.clone()))?;
        let is_from_then = natives.first() == Some(&"then");
        if let Some(label) = labels::label(callback, &place, context) {
            let name = if is_from_then { label.name } else { "call the thenable's then".into() };
            return Some(StackFrame::new(name, label.file, label.line));
        }
        let own_name = name_of(callback, context);
        if own_name == "then" {
            return Some(follow(
                returned.map_or(place.clone(), |it| StackFrame::new(place.name, it.file, it.line)),
            ));
        }
        let name = match (calls.first(), natives.iter().rfind(|name| !name.is_empty())) {
            _ if !own_name.is_empty() || code_of(callback, context).is_some() => own_name,
            (Some(Call::Script(_)), _) => return Some(self.pause(place, context)),
            (_, Some(&"finally")) => "finally callback".into(),
            (_, Some(&name @ ("all" | "allSettled" | "any" | "race"))) => {
                format!("tell Promise.{name}")
            }
            _ => "pass the result on".into(),
        };
        Some(StackFrame::new(name, place.file, place.line))
    }

    /// Makes a step of an `await`, and names the rest of its function.
    fn pause(&self, mut place: StackFrame, context: &mut Context) -> StackFrame {
        // `for await` and `yield` have no mark, and Boa gives the start of their function.
        let waits = |(at, line): (usize, &str)| {
            line.contains(if at == 0 { "await" } else { "for await" }) || line.contains("yield")
        };
        let below = with_host(|host| host.sources.lines_from(&place).enumerate().position(waits));
        place.line += below.unwrap_or(0) as u32;
        let function = match &*place.name {
            "anonymous" => "the async function".into(),
            name => format!("{name}()"),
        };
        let rest =
            StackFrame::new(format!("resume {function} after await"), place.file, place.line);
        if !self.is_amid_await.replace(!self.is_amid_await.get()) {
            let why =
                "An await always pauses, even for a value that is ready, and the caller goes on.";
            let mut stack = labels::stack(context);
            stack.iter_mut().take(1).for_each(|top| top.line = rest.line);
            with_loop(|lp| {
                Interpreter::does(lp, stack, format!("Pause {function} at await."), why)
            });
            with_host(|host| host.paused.push(rest.clone()));
        }
        rest
    }
}

/// The `return` that the script has just passed, if it has.
fn just_returned(context: &Context) -> Option<StackFrame> {
    /// Between a `return` and the resolving of its function's promise.
    const MOST_INSTRUCTIONS: usize = 12;
    let now = context.instructions_remaining();
    with_host(|host| host.last_mark().filter(|_| host.returned_at - now <= MOST_INSTRUCTIONS))
}

/// Makes a step of one promise being resolved with another, and names the job that follows it.
fn follow(place: StackFrame) -> StackFrame {
    let why = "That takes two more microtasks than a plain value: one calls the inner promise's \
               then, and one passes its result on.";
    let what = "Resolve a promise with another promise.";
    with_loop(|lp| Interpreter::does(lp, vec![place.clone()], what, why));
    StackFrame::new("call the inner promise's then", place.file, place.line)
}
