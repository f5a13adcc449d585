//! Work that is repeated a million times must leave memory flat.

#[path = "support/heap.rs"]
mod heap;
mod support;

use std::time::Duration;

use heap::{live_bytes, peak_growth};
use phaseloop::inspect::{Accounts, Chain, Health, Timeline};
use phaseloop::{Callback, Idle, Loop, RunMode, Scope, State, Stream, StreamTimeout, Timer};
use support::{assert_nothing_left, ms, virtual_loop};

const ROUNDS: u64 = 1_000_000;
/// Room for the wheel's buckets and the queues, and under a byte for each round.
const ALLOWANCE: isize = 512 * 1024;

/// Calls `round` a million times, and lets a millisecond pass after each `batch` of them.
#[track_caller]
fn assert_flat(lp: &mut Loop, batch: u64, mut round: impl FnMut(&mut Loop, u64)) {
    let growth = peak_growth(|| {
        for n in 1..=ROUNDS {
            round(lp, n);
            if n % batch == 0 {
                lp.run_for(ms(1)).unwrap();
            }
        }
    });
    assert!(growth < ALLOWANCE, "memory grew by {growth} bytes");
}

#[test]
fn the_allocator_sees_growth() {
    let lp = &mut virtual_loop();
    let growth = peak_growth(|| (0..20_000).for_each(|_| _ = lp.set_timeout(ms(1), |_| {})));
    assert!(growth > ALLOWANCE, "{growth}");
}

#[test]
fn small_closures_are_queued_without_allocating() {
    let lp = &mut virtual_loop();
    let [from, to] = [1, 0].map(|n| State::new(lp, n));
    let mut queue_and_run = || {
        lp.next_tick(move |lp| lp[to] += lp[from]);
        lp.set_immediate(move |lp| lp[to] += lp[from]);
        lp.run().unwrap();
    };
    // Immediates have two buffers, which take turns.
    (0..2).for_each(|_| queue_and_run());
    assert_eq!(peak_growth(|| (0..10).for_each(|_| queue_and_run())), 0);
    assert_eq!(lp[to], 24);
}

#[test]
fn resetting_a_timer_later_or_earlier() {
    let lp = &mut virtual_loop();
    let timer = Timer::new(lp, |_, _| panic!("it was reset"));
    assert_flat(lp, 1000, |lp, _| timer.start(lp, ms(50)));
    timer.close(lp);
    let lp = &mut virtual_loop();
    let timer = Timer::new(lp, |_, _| panic!("it was reset"));
    assert_flat(lp, ROUNDS, |lp, n| timer.start(lp, ms(2 * ROUNDS - n)));
}

#[test]
fn bursts_of_timers_leave_nothing_in_the_buckets_that_they_passed() {
    let lp = &mut virtual_loop();
    let mut after_bursts = |bursts| {
        for _ in 0..bursts {
            (0..200).for_each(|_| _ = lp.set_timeout(ms(1234), |_| {}));
            lp.run().unwrap();
        }
        live_bytes()
    };
    let (warm, later) = (after_bursts(2), after_bursts(500));
    assert!(later - warm < 16 * 1024, "memory grew by {} bytes", later - warm);
}

#[test]
fn resetting_an_idle_timeout() {
    let lp = &mut virtual_loop();
    let (stream, _peer) = Stream::pair(lp).unwrap();
    assert_flat(lp, 1000, |lp, n| stream.set_timeout(lp, StreamTimeout::Idle, ms(2 * ROUNDS - n)));
    assert!(!stream.is_closed(lp));
}

#[test]
fn cancelling_timeouts_and_immediates() {
    let lp = &mut virtual_loop();
    assert_flat(lp, ROUNDS, |lp, n| {
        lp.set_timeout(Duration::from_secs(ROUNDS + 1 - n), |_| panic!("cancelled")).close(lp);
        lp.set_immediate(|_| panic!("withdrawn")).close(lp);
    });
    assert_nothing_left(lp);
}

#[test]
fn short_scopes() {
    let lp = &mut virtual_loop();
    let exits = State::new(lp, 0);
    assert_flat(lp, 100, |lp, n| {
        let scope = Scope::with_timeout(lp, Duration::from_secs(3600));
        scope.on_exit(lp, move |lp, _| lp[exits] += 1);
        scope.enter(lp, |lp| match n % 4 {
            0 => _ = State::new(lp, n),
            1 => _ = lp.set_timeout(ms(500), |_| panic!("its scope has stopped")),
            2 => _ = lp.set_immediate(|_| {}),
            _ => _ = Callback::new(lp, |_, ()| panic!("it was dropped")),
        });
        if n % 3 == 0 { scope.cancel(lp) } else { scope.end(lp) }
    });
    assert_eq!(lp[exits], ROUNDS);
    assert_nothing_left(lp);
}

#[test]
fn an_idle_loop_gives_back_the_room_of_a_burst_even_if_its_newest_handles_stay() {
    let (lp, before) = (&mut virtual_loop(), live_bytes());
    for _ in 0..100_000 {
        lp.spawn(async |task| task.sleep(ms(1)).await);
    }
    lp.run_with(RunMode::NoWait).unwrap();
    let (ticks, interval) = lp.detached(|lp| {
        let ticks = State::new(lp, 0);
        (ticks, lp.set_interval(ms(100), move |lp, _| lp[ticks] += 1))
    });
    assert!(live_bytes() - before > 50 * ALLOWANCE);
    lp.run_for(ms(250)).unwrap();
    assert!(live_bytes() - before < 2 * ALLOWANCE, "{} bytes are kept", live_bytes() - before);
    interval.stop(lp);
    lp.run_for(ms(250)).unwrap();
    interval.start(lp, ms(1));
    lp.run_for(ms(1)).unwrap();
    assert_eq!(lp[ticks], 3);
}

/// Instruments make a round dearer, and at this count a leak of six bytes in each still shows.
const OBSERVED_ROUNDS: u64 = ROUNDS / 10;

fn observed_loop() -> Loop {
    let mut lp = virtual_loop();
    Chain::start(&mut lp, 64).unwrap();
    Timeline::start(&mut lp, 100).unwrap();
    Accounts::start(&mut lp);
    Health::start(&mut lp);
    lp
}

#[test]
fn an_endless_chain_of_causes() {
    fn step(lp: &mut Loop, left: State<u64>) {
        lp[left] -= 1;
        let next = move |lp: &mut Loop| step(lp, left);
        match lp[left] {
            0 => assert_eq!(Chain::read(lp).unwrap().steps().count(), 64),
            n if n % 5 == 0 => lp.next_tick(next),
            n if n % 5 == 1 => lp.queue_microtask(next),
            n if n % 5 == 2 => _ = lp.set_immediate(next),
            n if n % 5 == 3 => _ = lp.set_timeout(ms(1), next),
            _ => Callback::new(lp, move |lp, ()| next(lp)).call(lp, ()),
        }
    }
    let lp = &mut observed_loop();
    let left = State::new(lp, OBSERVED_ROUNDS);
    step(lp, left);
    let growth = peak_growth(|| lp.run().unwrap());
    assert!(lp[left] == 0 && growth < ALLOWANCE, "memory grew by {growth} bytes");
}

#[test]
fn causes_of_callbacks_that_never_run() {
    let lp = &mut observed_loop();
    let left = State::new(lp, OBSERVED_ROUNDS);
    Idle::start(lp, move |lp, idle| {
        lp.set_immediate(|_| panic!("withdrawn")).close(lp);
        let scope = Scope::new(lp);
        scope.on_exit(lp, |_, _| {});
        scope.on_shutdown(lp, |_| panic!("it is not drained"));
        scope.enter(lp, |lp| {
            lp.next_tick(|_| panic!("cancelled"));
            lp.set_immediate(|_| panic!("cancelled"));
            lp.set_timeout(ms(1), |_| panic!("cancelled")).close_then(lp, |_| {});
            Callback::new(lp, |_, ()| panic!("cancelled")).call(lp, ());
        });
        scope.cancel(lp);
        lp[left] -= 1;
        if lp[left] == 0 {
            idle.close(lp);
        }
    });
    let growth = peak_growth(|| lp.run().unwrap());
    assert!(growth < ALLOWANCE, "memory grew by {growth} bytes");
}
