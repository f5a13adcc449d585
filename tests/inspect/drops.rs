//! The drops of users' values.

use std::net::TcpStream;
use std::time::Duration;

use phaseloop::inspect::StallStage::{Returned, Running};
use phaseloop::inspect::{Accounts, Budget, Chain, Health, Timeline};
use phaseloop::{Loop, Scope, State, TcpListener};

use crate::kit::{outline, stages, usage_at, watch};
use crate::support::{PATIENCE, ms, real_loop, record_reports, virtual_loop};

const SLOW: Duration = Duration::from_millis(400);

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Has the loop drop a state, which is made at the caller's line.
#[track_caller]
fn abandon(lp: &mut Loop, on_drop: impl FnMut() + 'static) {
    let (scope, state) = (Scope::new(lp), State::new(lp, OnDrop(on_drop)));
    state.move_to(lp, scope);
    scope.cancel(lp);
}

#[test]
fn a_slow_drop_of_a_state_is_watched_charged_and_recorded() {
    let lp = &mut real_loop();
    let (stalls, gate) = watch(lp, SLOW);
    Accounts::start(lp);
    Timeline::start(lp, 100).unwrap();
    let line = line!() + 1;
    abandon(lp, move || gate.wait());
    lp.run().unwrap();
    let stalls: Vec<_> = stalls.try_iter().collect();
    assert_eq!(stalls.iter().map(|it| it.stage).collect::<Vec<_>>(), [Running, Returned]);
    let (site, usage) = (format!("at {}:{line}:", file!()), usage_at(lp, line));
    for text in stalls.iter().map(ToString::to_string) {
        assert!(text.starts_with(&format!("the drop of the value made {site}")), "{text}");
    }
    assert!(usage.calls == 1 && usage.total >= SLOW, "{usage:?}");
    let text = Timeline::stop(lp).unwrap().to_string();
    assert!(text.contains(&format!("#1 drop {site}")), "{text}");
}

#[test]
fn a_slow_drop_inside_a_callback_is_not_held_against_the_callback() {
    let lp = &mut real_loop();
    let (stalls, gate) = watch(lp, SLOW);
    Accounts::start(lp);
    Timeline::start(lp, 100).unwrap();
    let capture = OnDrop(move || gate.wait());
    let line = line!() + 1;
    let timeout = lp.set_timeout(PATIENCE, move |_| drop(capture));
    lp.set_immediate(move |lp| timeout.close(lp));
    lp.run().unwrap();
    assert_eq!(stages(&stalls), [(line, Running), (line, Returned)]);
    assert!(usage_at(lp, line).total >= SLOW && usage_at(lp, line + 1).total < SLOW);
    let lines = outline(&Timeline::stop(lp).unwrap());
    assert!(
        lines.windows(2).any(|it| it == ["  #1 immediate", "    #2 drop, from #1"]),
        "{lines:?}"
    );
}

#[test]
fn a_slow_drop_overruns_its_connections_budget() {
    let lp = &mut real_loop();
    Budget::new(SLOW, PATIENCE).start(lp).unwrap();
    let report = State::new(lp, None);
    lp.on_error(move |lp, failure| {
        lp[report] = Some((failure.location().line(), failure.to_string()));
        lp.stop();
    });
    let line = line!() + 2;
    let listener = TcpListener::bind(lp, "127.0.0.1:0", |lp, _| {
        abandon(lp, || std::thread::sleep(SLOW + ms(1)));
    });
    let _client = TcpStream::connect(listener.unwrap().local_addr(lp).unwrap()).unwrap();
    lp.run_for(PATIENCE).unwrap();
    let (blamed, text) = lp[report].take().unwrap();
    assert!(blamed == line && text.contains("over its time budget"), "{text}");
}

#[test]
fn quick_drops_leave_no_trace() {
    let lp = &mut virtual_loop();
    Accounts::start(lp);
    Health::start(lp);
    Chain::start(lp, 8).unwrap();
    Timeline::start(lp, 100).unwrap();
    let steps = State::new(lp, 0);
    abandon(lp, || {});
    lp.set_immediate(move |lp| {
        abandon(lp, || {});
        let capture = OnDrop(|| {});
        lp.set_timeout(PATIENCE, move |_| drop(capture)).close(lp);
        lp.next_tick(move |lp| lp[steps] = Chain::read(lp).unwrap().steps().count());
    });
    lp.run().unwrap();
    let (accounts, health) = (Accounts::read(lp).unwrap(), Health::read(lp).unwrap());
    assert_eq!((accounts.sites.len(), health.callbacks, lp[steps]), (2, 2, 2));
    let expected =
        ["poll phase of turn 1", "check phase of turn 1", "  #1 immediate", "  #2 tick, from #1"];
    assert_eq!(outline(&Timeline::stop(lp).unwrap()), expected);
}

#[test]
fn a_quick_drop_that_panics_is_recorded() {
    let lp = &mut Loop::builder().virtual_clock(true).build().unwrap();
    let reports = record_reports(lp);
    Timeline::start(lp, 100).unwrap();
    abandon(lp, || panic!("planted"));
    lp.run().unwrap();
    assert_eq!(reports.take().len(), 1);
    let lines = outline(&Timeline::stop(lp).unwrap());
    assert!(lines.iter().any(|line| line == "  #1 drop, failed"), "{lines:?}");
}
