//! A chain of scopes, each inside the last and each with a guarded call.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use peers::arguments::argument;
use peers::cost::{CpuClock, report};
use phaseloop::resilience::{Done, Policy};
use phaseloop::{Loop, Scope};

const LONGER_THAN_THE_RUN: Duration = Duration::from_secs(600);

thread_local! {
    static ANSWERED: Cell<u64> = const { Cell::new(0) };
    static EXITS: Cell<u64> = const { Cell::new(0) };
}

fn call(lp: &mut Loop, policy: Policy, number: u64) {
    let operation = move |lp: &mut Loop, done: Done<u64, Infallible>| {
        lp.set_immediate(move |lp| done.finish(lp, Ok(number)));
    };
    policy.attempt(operation).start(lp, move |_, answer| {
        assert_eq!(answer.unwrap(), number);
        ANSWERED.set(ANSWERED.get() + 1);
    });
}

fn main() {
    let depth: u64 = argument(1, "the number of scopes");
    let lp = &mut Loop::builder().propagate_panics(true).build().unwrap();
    let policy = Policy::builder("dependency").timeout(LONGER_THAN_THE_RUN).build(lp).unwrap();
    let (cpu, ()) = CpuClock::OWN.measure(|| {
        let outermost = Scope::new(lp);
        (0..depth).fold(outermost, |scope, number| {
            scope.on_exit(lp, |_, _| EXITS.set(EXITS.get() + 1));
            let inner = scope.enter(lp, |lp| {
                call(lp, policy, number);
                Scope::new(lp)
            });
            inner.expect("the scope is open")
        });
        lp.run().unwrap();
        outermost.end(lp);
        lp.run().unwrap();
    });
    assert_eq!(EXITS.get(), depth, "scopes that exited");
    report(cpu, ANSWERED.get(), EXITS.get());
}
