//! Drains the root while its requests finish one by one, among many detached timers.

use std::cell::Cell;
use std::time::Duration;

use peers::arguments::argument;
use peers::cost::{CpuClock, report};
use phaseloop::{Loop, RunMode};

const TIMERS_PER_REQUEST: u32 = 15;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(1);

thread_local! {
    static FINISHED: Cell<u64> = const { Cell::new(0) };
    static DETACHED_EXITS: Cell<u64> = const { Cell::new(0) };
}

/// They fall due one by one, over `span`.
fn detach_timers(lp: &mut Loop, count: u32, span: Duration) {
    for number in 1..=count {
        lp.detached(|lp| {
            lp.set_timeout(span * number / count, |_| ());
            lp.scope().on_exit(lp, |_, _| DETACHED_EXITS.set(DETACHED_EXITS.get() + 1));
        });
    }
}

fn main() {
    let requests: u32 = argument(1, "the number of requests");
    let timers = requests * TIMERS_PER_REQUEST;
    let last_request = BETWEEN_REQUESTS * requests;
    let grace = 2 * last_request;
    // On the real clock, a slow drain would find several requests due at once, and hide its cost.
    let lp = &mut Loop::builder().virtual_clock(true).propagate_panics(true).build().unwrap();
    let began = lp.now();

    // Timers lie on both sides of the requests, so that no order of search is lucky. Most fire
    // during the drain, and it must not wait for the rest.
    detach_timers(lp, timers / 10, 2 * grace);
    for number in 1..=requests {
        lp.spawn(async move |task| {
            task.sleep(BETWEEN_REQUESTS * number).await;
            FINISHED.set(FINISHED.get() + 1);
        });
    }
    detach_timers(lp, timers - timers / 10, last_request);
    lp.run_with(RunMode::NoWait).unwrap();
    assert_eq!((FINISHED.get(), DETACHED_EXITS.get()), (0, 0), "work that ended before the drain");

    let (cpu, ()) = CpuClock::OWN.measure(|| {
        lp.root_scope().drain(lp, grace);
        lp.run().unwrap();
    });
    assert!(lp.now() - began < grace, "the drain outlasted its requests");
    assert_eq!(DETACHED_EXITS.get(), u64::from(timers), "detached scopes that exited");
    report(cpu, FINISHED.get(), DETACHED_EXITS.get());
}
