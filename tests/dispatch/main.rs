//! Every place that calls users' code, against every way to queue work or to fail there, with the
//! instruments off and on.

#[allow(dead_code, reason = "its server is for the tests of bare TLS")]
#[path = "../tls/identity.rs"]
mod identity;
mod places;
#[path = "../support/mod.rs"]
mod support;

use std::cell::Cell;
use std::panic::resume_unwind;
use std::rc::Rc;

use phaseloop::inspect::{Accounts, Budget, Chain, Health, Timeline, Watchdog};
use phaseloop::{Callback, Failure, Loop, Scope, State, Stream};
use places::PLACES;
use support::{PATIENCE, Trace, assert_nothing_left, ms, spin_until};

type Verdict = Result<(), Failure>;
type Act = fn(&mut Loop, Trace) -> Verdict;

/// What a place has to call. Only the first call counts.
#[derive(Clone)]
struct Probe {
    act: Rc<Cell<Option<Act>>>,
    trace: Trace,
}

impl Probe {
    fn run(&self, lp: &mut Loop) -> Verdict {
        let Some(act) = self.act.take() else { return Ok(()) };
        act(lp, self.trace.clone())?;
        self.trace.push("returns");
        Ok(())
    }
}

/// Panics when it is dropped, without printing.
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        resume_unwind(Box::new("failed"));
    }
}

/// A callback that notes whether it runs in the phase and the turn in which it was made.
fn promptly(lp: &Loop, trace: Trace) -> impl FnOnce(&mut Loop) + use<> {
    let (when, scope) = ((lp.turn(), lp.phase()), lp.scope());
    move |lp| {
        let is_home = [Some(lp.scope()), lp.scope().parent(lp)].contains(&Some(scope));
        trace.push(if (lp.turn(), lp.phase()) == when && is_home { "work" } else { "astray" });
    }
}

const QUEUED: &[&str] = &["returns", "work"];

/// A way's name, what the callback does, and what must follow.
const WAYS: &[(&str, Act, &[&str])] = &[
    ("tick", tick, QUEUED),
    ("microtask", microtask, QUEUED),
    ("future", future, QUEUED),
    ("immediate", |lp, trace| Ok(_ = lp.set_immediate(trace.note("work"))), QUEUED),
    ("timeout", |lp, trace| Ok(_ = lp.set_timeout(ms(0), trace.note("work"))), QUEUED),
    ("stored callback", stored_callback, QUEUED),
    ("shared tick", |lp, trace| lp.shared(|lp| tick(lp, trace)), QUEUED),
    ("write", write, QUEUED),
    ("listener", listener, &["heard", "returns", "work"]),
    ("error", |_, _| Err("failed".into()), &["failure"]),
    ("panic", |_, _| resume_unwind(Box::new("failed")), &["failure"]),
    ("failing tick", failing_tick, &["returns", "failure"]),
    ("two panicking drops", two_panicking_drops, &["returns", "failure", "failure"]),
];

fn tick(lp: &mut Loop, trace: Trace) -> Verdict {
    lp.next_tick(promptly(lp, trace));
    Ok(())
}

fn microtask(lp: &mut Loop, trace: Trace) -> Verdict {
    lp.queue_microtask(promptly(lp, trace));
    Ok(())
}

fn future(lp: &mut Loop, trace: Trace) -> Verdict {
    let work = promptly(lp, trace);
    lp.spawn(async move |task| task.with(work).await);
    Ok(())
}

fn stored_callback(lp: &mut Loop, trace: Trace) -> Verdict {
    Callback::new(lp, move |_, ()| trace.push("work")).call(lp, ());
    Ok(())
}

fn write(lp: &mut Loop, trace: Trace) -> Verdict {
    let (near, far) = lp.shared(Stream::pair)?;
    far.on_line(lp, 16, move |_, line| trace.push(line));
    near.write(lp, "work\n");
    Ok(())
}

/// A callback inside a callback, whose tick must wait for the outer one.
fn listener(lp: &mut Loop, trace: Trace) -> Verdict {
    let node = lp.shared(|lp| {
        let node = phaseloop::web::Window::new(lp).create_node(lp);
        node.listen(lp, move |lp, _: &phaseloop::web::Event<()>| {
            lp.next_tick(trace.note("work"));
            trace.push("heard");
        });
        node
    });
    node.dispatch(lp, phaseloop::web::Event::new(()));
    Ok(())
}

fn failing_tick(lp: &mut Loop, _: Trace) -> Verdict {
    lp.next_tick(|_| -> Verdict { Err("failed".into()) });
    Ok(())
}

fn two_panicking_drops(lp: &mut Loop, _: Trace) -> Verdict {
    for bomb in [Bomb, Bomb] {
        State::new(lp, bomb).close(lp);
    }
    Ok(())
}

fn start_instruments(lp: &mut Loop) {
    Accounts::start(lp);
    Health::start(lp);
    Chain::start(lp, 8).unwrap();
    Timeline::start(lp, 64).unwrap();
    Watchdog::new(PATIENCE).start(lp).unwrap();
    Budget::new(PATIENCE, PATIENCE).start(lp).unwrap();
}

fn check_table(prepare: fn(&mut Loop)) {
    for (place, arrange) in PLACES {
        for &(way, act, expected) in WAYS {
            println!("{way} in {place}");
            let (lp, trace) = (&mut Loop::new().unwrap(), Trace::default());
            let reports = trace.clone();
            lp.on_error(move |_, failure| match failure.to_string() {
                text if text.contains("failed") => reports.push("failure"),
                text => reports.push(text),
            });
            prepare(lp);
            let probe = Probe { act: Rc::new(Cell::new(Some(act))), trace: trace.clone() };
            Scope::new(lp).enter(lp, |lp| arrange(lp, probe)).unwrap().unwrap();
            let mut seen = Vec::new();
            spin_until(lp, |_| {
                seen.extend(trace.take());
                seen.len() >= expected.len()
            });
            assert_eq!(seen, expected, "{way} in {place}");

            lp.root_scope().cancel(lp);
            lp.run().unwrap();
            let late = trace.take();
            assert!(late.iter().all(|it| it.contains("not sent")), "{way} in {place}: {late:?}");
            assert_nothing_left(lp);
        }
    }
}

#[test]
fn with_the_instruments_off() {
    check_table(|_| {});
}

#[test]
fn with_the_instruments_on() {
    check_table(start_instruments);
}
