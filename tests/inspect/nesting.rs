//! Callbacks inside callbacks.

use std::net::TcpStream;

use phaseloop::inspect::StallStage::{Returned, Running};
use phaseloop::inspect::{Accounts, Budget, Chain, Health, Timeline};
use phaseloop::web::{Event, Node, Window};
use phaseloop::{Loop, State, TcpListener};

use crate::kit::{outline, stages, usage_at, watch};
use crate::support::{PATIENCE, ms, real_loop, record_reports, spin_until, virtual_loop};

struct Click;

#[track_caller]
fn button(lp: &mut Loop, listener: impl Fn(&mut Loop) + 'static) -> Node {
    let node = Window::new(lp).create_node(lp);
    node.listen(lp, move |lp, _: &Event<Click>| listener(lp));
    node
}

fn click(lp: &mut Loop, button: Node) {
    button.dispatch(lp, Event::new(Click));
}

#[test]
fn a_caller_that_blocks_after_its_listener_is_named() {
    let lp = &mut real_loop();
    let (stalls, gate) = watch(lp, ms(400));
    let button = button(lp, |_| {});
    let line = line!() + 1;
    lp.set_immediate(move |lp| {
        click(lp, button);
        gate.wait();
        // Being watched again must not get it a second report.
        click(lp, button);
        lp.block_for(ms(20));
    });
    lp.run().unwrap();
    assert_eq!(stages(&stalls), [(line, Running), (line, Returned)]);
}

#[test]
fn a_listener_that_stalls_is_named_and_its_caller_is_not() {
    for lp in [&mut real_loop(), &mut virtual_loop()] {
        let (stalls, gate) = watch(lp, ms(400));
        let (button, line) = (button(lp, move |_| gate.wait()), line!());
        lp.set_immediate(move |lp| {
            click(lp, button);
            // Long enough for the thread to look at the caller.
            std::thread::sleep(ms(20));
        });
        lp.run().unwrap();
        assert_eq!(stages(&stalls), [(line, Running), (line, Returned)]);
    }
}

#[test]
fn a_caller_answers_for_its_short_listeners_but_not_for_a_stall_below_them() {
    let lp = &mut virtual_loop();
    let (stalls, _) = watch(lp, PATIENCE);
    let first = line!() + 1;
    let slow = button(lp, |lp| lp.block_for(5 * PATIENCE));
    let relay = button(lp, move |lp| click(lp, slow));
    let short = button(lp, |lp| lp.block_for(PATIENCE / 2));
    lp.set_immediate(move |lp| {
        [short, relay, short, short].into_iter().for_each(|it| click(lp, it))
    });
    lp.run().unwrap();
    let seen: Vec<_> =
        stalls.try_iter().map(|it| (it.location.line() - first, it.duration)).collect();
    assert_eq!(seen, [(0, 5 * PATIENCE), (3, PATIENCE * 3 / 2)]);
}

#[test]
fn each_is_charged_its_own_time() {
    let lp = &mut virtual_loop();
    Accounts::start(lp);
    Health::start(lp);
    let first = line!() + 1;
    let button = button(lp, |lp| lp.block_for(ms(30)));
    lp.set_immediate(move |lp| {
        lp.block_for(ms(1));
        click(lp, button);
        click(lp, button);
        lp.block_for(ms(4));
    });
    lp.run().unwrap();
    let usage = [first, first + 1].map(|line| usage_at(lp, line)).map(|it| (it.calls, it.total));
    assert_eq!(usage, [(2, ms(60)), (1, ms(5))]);
    let health = Health::read(lp).unwrap();
    let in_phases = health.phases.iter().map(|usage| usage.time).sum();
    assert_eq!((health.callbacks, health.busy, in_phases), (3, ms(65), ms(65)));
}

#[test]
fn a_budget_counts_a_connections_own_listeners_once_and_no_others() {
    for (own_time, overruns) in [(20, 0), (21, 1)] {
        let lp = &mut virtual_loop();
        let reports = record_reports(lp);
        Budget::new(ms(50), PATIENCE).start(lp).unwrap();
        let (foreign, is_served) = (button(lp, |lp| lp.block_for(ms(500))), State::new(lp, false));
        let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, _| {
            let own = button(lp, |lp| lp.block_for(ms(30)));
            click(lp, foreign);
            click(lp, own);
            lp.block_for(ms(own_time));
            lp[is_served] = true;
        });
        let _client = TcpStream::connect(listener.unwrap().local_addr(lp).unwrap()).unwrap();
        spin_until(lp, |lp| lp[is_served]);
        assert_eq!(reports.take().len(), overruns);
    }
}

#[test]
fn a_listener_descends_from_its_caller_and_is_shown_inside_it() {
    let lp = &mut virtual_loop();
    Chain::start(lp, 8).unwrap();
    Timeline::start(lp, 100).unwrap();
    let (chains, first) = (State::new(lp, Vec::new()), line!());
    let note = move |lp: &mut Loop| {
        let chain = Chain::read(lp).unwrap();
        lp[chains].push(chain.steps().map(|it| it.location.line() - first).collect::<Vec<_>>());
    };
    let button = button(lp, note);
    lp.set_timeout(ms(0), move |lp| {
        click(lp, button);
        click(lp, button);
        lp.next_tick(note);
    });
    lp.run().unwrap();
    assert_eq!(lp[chains], [[5, 6], [5, 6], [9, 6]]);
    let mut lines = outline(&Timeline::stop(lp).unwrap());
    lines.retain(|line| line.contains('#'));
    let expected = [
        "  #1 timeout",
        "    #2 callback, from #1",
        "    #3 callback, from #1",
        "  #4 tick, from #1",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn instruments_that_start_or_restart_in_a_listener_go_on_working() {
    let lp = &mut virtual_loop();
    let stalls = State::new(lp, None);
    let restart = button(lp, move |lp| {
        Accounts::start(lp);
        Budget::new(ms(50), ms(1000)).start(lp).unwrap();
        lp[stalls] = Some(watch(lp, PATIENCE).0);
    });
    for _ in 0..2 {
        lp.set_immediate(move |lp| click(lp, restart));
    }
    let (_, line) = (lp.set_immediate(|lp| lp.block_for(PATIENCE)), line!());
    lp.run().unwrap();
    assert_eq!(stages(&lp[stalls].take().unwrap()), [(line, Returned)]);
    assert_eq!(usage_at(lp, line).total, PATIENCE);
}
