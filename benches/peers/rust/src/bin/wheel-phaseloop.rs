//! Timers on the virtual clock, where the turns that fire them do not depend on the machine's speed.

use std::cell::Cell;
use std::time::Duration;

use peers::arguments::argument;
use peers::cost::{CpuClock, report};
use peers::random::Random;
use phaseloop::{Loop, RunMode, Timer};

/// As long as the real loop rests between passes over dense timers.
const TURN: Duration = Duration::from_micros(500);
/// Less than the wheel's narrowest bucket.
const CROWDED_SPAN: Duration = Duration::from_micros(200);

thread_local! {
    static FIRED: Cell<u64> = const { Cell::new(0) };
    static LAST_DELAY: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

fn start(lp: &mut Loop, delay: Duration) {
    let deadline = lp.now() + delay;
    let timer = Timer::new(lp, move |lp, _| {
        assert!(deadline <= lp.now(), "a timer of {delay:?} fired early");
        assert!(LAST_DELAY.replace(delay) <= delay, "a timer of {delay:?} fired out of order");
        FIRED.set(FIRED.get() + 1);
    });
    timer.start(lp, delay);
}

/// The delays of `timers-fire`, which fire in batches.
fn spread(lp: &mut Loop, count: u32) {
    let mut random = Random::default();
    (0..count).for_each(|_| start(lp, Duration::from_micros(random.below(count))));
    while lp.run_with(RunMode::NoWait).unwrap() {
        lp.block_for(TURN);
    }
}

/// Each has an instant of its own, and so a turn.
fn crowded(lp: &mut Loop, count: u32) {
    (1..=count).for_each(|number| start(lp, CROWDED_SPAN * number / count));
    lp.run().unwrap();
}

fn main() {
    let fire = match argument::<String>(1, "spread or crowded").as_str() {
        "spread" => spread,
        "crowded" => crowded,
        _ => panic!("argument 1 must be spread or crowded"),
    };
    let count = argument(2, "the number of timers");
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let (cpu, ()) = CpuClock::OWN.measure(|| fire(lp, count));
    report(cpu, FIRED.get(), LAST_DELAY.get().as_nanos() as u64);
}
