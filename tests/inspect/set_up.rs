//! Work that comes before the first phase of a run.

use phaseloop::inspect::Timeline;

use crate::kit::outline;
use crate::support::{ms, virtual_loop};

fn two_runs() -> Timeline {
    let lp = &mut virtual_loop();
    Timeline::start(lp, 100).unwrap();
    for _ in 0..2 {
        lp.next_tick(|_| {});
        lp.set_immediate(|_| {});
        lp.run().unwrap();
    }
    Timeline::stop(lp).unwrap()
}

#[test]
fn each_run_shows_it_as_a_stretch_of_its_own() {
    let expected = [
        ["set-up", "  #1 tick", "poll phase of turn 1", "check phase of turn 1", "  #2 immediate"],
        ["set-up", "  #3 tick", "poll phase of turn 2", "check phase of turn 2", "  #4 immediate"],
    ];
    assert_eq!(outline(&two_runs()), expected.concat());
}

#[test]
fn a_futures_polls_are_microtasks_in_it_and_later() {
    let lp = &mut virtual_loop();
    Timeline::start(lp, 100).unwrap();
    lp.spawn(async |task| task.sleep(ms(1)).await);
    lp.run().unwrap();
    let lines = outline(&Timeline::stop(lp).unwrap());
    assert_eq!(lines[..2], ["set-up", "  #1 microtask"]);
    let calls = lines.iter().filter_map(|line| line.strip_prefix("  #")?.split([' ', ',']).nth(1));
    assert_eq!(calls.collect::<Vec<_>>(), ["microtask", "timeout", "microtask"], "{lines:#?}");
}

#[cfg(feature = "trace-json")]
#[test]
fn a_trace_has_a_slice_for_it() {
    let mut json = Vec::new();
    two_runs().write_json(&mut json).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let stretches = events.iter().filter(|event| event["cat"] == "phase");
    let names: Vec<_> = stretches.map(|event| event["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["set-up", "poll", "check"].repeat(2));
}

#[cfg(feature = "web")]
#[test]
fn it_includes_what_is_called_before_the_run() {
    use phaseloop::web::{Event, Window};

    let lp = &mut virtual_loop();
    Timeline::start(lp, 100).unwrap();
    let node = Window::new(lp).create_node(lp);
    node.listen(lp, |lp, _: &Event<()>| lp.next_tick(|_| {}));
    node.dispatch(lp, Event::new(()));
    lp.run().unwrap();
    let lines = outline(&Timeline::stop(lp).unwrap());
    assert_eq!(lines[..3], ["set-up", "  #1 callback", "  #2 tick, from #1"]);
}
