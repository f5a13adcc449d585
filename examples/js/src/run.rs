//! One run of a script, on a new loop and a new engine.

use std::cell::RefCell;
use std::error::Error;
use std::mem;
use std::rc::Rc;
use std::time::{SystemTime, UNIX_EPOCH};

use boa_engine::context::time::{Clock, JsInstant};
use boa_engine::{Context, JsObject, JsResult, JsString, JsValue};
use phaseloop::inspect::{Explanation, Interpreter, StackFrame};
use phaseloop::{ErrorKind, Failure, Loop, Timer};

use crate::bindings;
use crate::clock::{Meter, Pace};
use crate::endings::{Ending, Endless, MOST_MICROTASKS};
use crate::host::{self, CONTEXT, HOST, Host, call_runtime, with_host};
use crate::promises::Promises;
use crate::sources::{Source, Sources};
use crate::trace::{Cause, Origin, Trace};
use crate::{entry, failures};

/// More than anyone steps through, and few enough for the page to open at once.
const MOST_STEPS: usize = 5000;

#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub(crate) main: &'a Source,
    pub(crate) pace: Pace,
    /// For `Math.random`, so that two runs differ in their pace alone.
    pub(crate) seed: u64,
    pub(crate) instructions: usize,
    pub(crate) call_depth: usize,
    pub(crate) prints: bool,
    pub(crate) records: bool,
}

pub(crate) struct Outcome {
    pub(crate) ending: Ending,
    pub(crate) trace: Trace,
    pub(crate) sources: Sources,
    pub(crate) explanation: Option<Explanation>,
}

/// `Date` runs on the loop's clock, from the real time at which the run began.
struct Calendar(SystemTime);

impl Clock for Calendar {
    fn now(&self) -> JsInstant {
        host::look_at_clock();
        let elapsed = host::elapsed();
        JsInstant::new(elapsed.as_secs(), elapsed.subsec_nanos())
    }

    fn system_time_millis(&self) -> i64 {
        let began = self.0.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        (began + self.now().millis_since_epoch()) as i64
    }
}

pub(crate) fn run(plan: Plan<'_>) -> Result<Outcome, Box<dyn Error>> {
    let settings = Loop::builder().virtual_clock(true).seed(plan.seed);
    let lp = &mut settings.microtask_budget(MOST_MICROTASKS).build()?;
    // The rest are about bytes for a socket that the script has destroyed.
    lp.on_error(|lp, failure| {
        if failure
            .downcast_ref::<phaseloop::Error>()
            .is_some_and(|it| it.kind() == ErrorKind::MicrotaskBudget)
        {
            failures::stop(lp, Endless::Microtasks, with_host(|host| host.running.clone()));
        }
    });
    let silence = Timer::new(lp, |lp, _| {
        let place = bindings::first_open_socket(lp);
        if let Some(StackFrame { file, line, .. }) = &place {
            Interpreter::enters(lp, StackFrame::new("the runner gives up waiting", file, *line));
        }
        failures::stop(lp, Endless::Silence, place);
        lp.stop();
    });
    silence.unref(lp);
    let host = RefCell::new(Host {
        sources: Sources(vec![plan.main.clone()]),
        pace: plan.pace,
        meter: Meter::new(plan.instructions),
        began: lp.now(),
        prints: plan.prints,
        records: plan.records,
        runtime: JsObject::with_null_proto(),
        origin: Origin { cause: Cause::Script, place: None },
        handles: Vec::new(),
        running: None,
        undrained: 0,
        drained: 0,
        rejections: [].into(),
        silence,
        last_due: lp.now(),
        timers_set: 0,
        mark: None,
        thrown: None,
        returned_at: usize::MAX,
        paused: Vec::new(),
        trace: Trace::default(),
        ending: None,
    });
    let context = RefCell::new(new_context(plan).map_err(|error| error.to_string())?);
    if plan.records {
        Interpreter::start(lp, MOST_STEPS)?;
    }
    let result = HOST.set(&host, || CONTEXT.set(&context, || drive(lp, plan)));

    let Host { sources, trace, ending, .. } = host.into_inner();
    let Some((ending, timeline)) = ending else {
        return Err(result.expect_err("`exit` gives an ending").into_error());
    };
    let explanation = timeline.map(|timeline| timeline.explain()).transpose()?;
    let explanation = explanation.map(|it| {
        let titled = it.title(&plan.main.name);
        sources.0.iter().fold(titled, |it, source| it.source(&source.name, &source.text))
    });
    Ok(Outcome { ending, trace, sources, explanation })
}

fn new_context(Plan { call_depth, instructions, .. }: Plan<'_>) -> JsResult<Context> {
    let mut context = Context::builder()
        .job_executor(Rc::new(Promises::default()))
        .host_hooks(Rc::new(Promises::default()))
        .clock(Rc::new(Calendar(SystemTime::now())))
        .instructions_remaining(instructions)
        .build()?;
    context.runtime_limits_mut().set_recursion_limit(call_depth);
    context.runtime_limits_mut().set_stack_size_limit(call_depth * 100);
    Ok(context)
}

/// The life of a Node process: the script, the loop for as long as `beforeExit` revives it, and `exit`.
fn drive(lp: &mut Loop, plan: Plan<'_>) -> Result<(), Failure> {
    entry::enter(lp, Some(StackFrame::new("main script", &plan.main.name, 1)), |context| {
        let runtime = bindings::start_runtime(context)?;
        with_host(|host| host.runtime = runtime);
        let path = JsString::from(&*plan.main.path.to_string_lossy());
        call_runtime("main", &[JsValue::from(path)], context)
    })?;
    lp.block_for(plan.pace.start_up);
    lp.run()?;
    loop {
        let turn = lp.turn();
        entry::enter(lp, None, |context| call_runtime("beforeExit", &[], context))?;
        // Ticks and microtasks take no turn, and do not count as reviving the loop.
        if lp.is_alive() {
            lp.run()?;
        }
        if lp.turn() == turn {
            break;
        }
    }
    for place in with_host(|host| mem::take(&mut host.paused)) {
        let why = "Its promise was never settled, and a promise does not keep the loop alive.";
        Interpreter::does(lp, vec![place], "This await is still waiting, and never resumes.", why);
    }
    entry::enter(lp, None, |context| call_runtime("exit", &[], context))
}
