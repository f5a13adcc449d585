//! Events and observers, where scopes, types and limits come in.

use phaseloop::web::{Event, MutationObserver, Priority, Reach};
use phaseloop::{ErrorKind, Scope, State};

use crate::stage;
use crate::support::record_reports;

struct Click;
struct Key(char);

#[test]
fn input_overtakes_tasks_and_its_default_action_comes_last() {
    let (ref mut lp, window, trace) = stage();
    let form = window.create_node(lp);
    let field = form.create_child(lp);
    window.post_task(lp, Priority::UserVisible, trace.note("task"));
    form.listen(lp, |_, _: &Event<Click>| panic!("another type"));
    form.listen(lp, move |_, key: &Event<Key>| {
        assert_eq!((key.target(), key.current_target()), (Some(field), Some(form)));
        if !key.detail().0.is_ascii_digit() {
            key.prevent_default();
        }
    });
    for key in ['1', 'x', '2'] {
        let trace = trace.clone();
        field.input_then(lp, Event::new(Key(key)), move |_, key| {
            if !key.is_default_prevented() {
                trace.push(key.detail().0);
            }
        });
    }
    lp.run().unwrap();
    assert_eq!(trace.take(), ["1", "2", "task"]);
}

#[test]
fn a_failing_listener_costs_its_own_scope_and_the_event_travels_on() {
    let (ref mut lp, window, trace) = stage();
    let reports = record_reports(lp);
    let (button, widget) = (window.create_node(lp), Scope::new(lp));
    widget.enter(lp, |lp| button.listen(lp, |_, _: &Event<Click>| Err("broken".into())));
    let heard = trace.note("heard");
    button.listen(lp, move |lp, _: &Event<Click>| heard(lp));
    button.dispatch(lp, Event::new(Click));
    button.input(lp, Event::new(Click));
    lp.run().unwrap();
    assert_eq!((trace.take().len(), reports.take().len()), (2, 1));
    assert!(!widget.is_open(lp));
}

#[test]
fn endless_nested_dispatch_fails_with_a_named_error() {
    let (ref mut lp, window, _) = stage();
    let (node, calls) = (window.create_node(lp), State::new(lp, 0));
    node.listen(lp, move |lp, _: &Event<Click>| {
        lp[calls] += 1;
        node.dispatch(lp, Event::new(Click));
        node.dispatch(lp, Event::new(Click));
    });
    for round in 1..=2 {
        node.dispatch(lp, Event::new(Click));
        let failure = lp.run().unwrap_err().to_string();
        assert!(failure.contains("nested dispatches") && failure.contains("64"), "{failure}");
        assert_eq!(lp[calls], 64 * round);
    }
}

#[test]
fn an_observer_hears_of_a_change_made_by_a_scope_that_is_then_cancelled() {
    let (ref mut lp, window, trace) = stage();
    let (node, log) = (window.create_node(lp), trace.clone());
    MutationObserver::new(lp, move |_, records| log.push(records[0].attribute)).observe(
        lp,
        node,
        Reach::Node,
    );
    let scope = Scope::new(lp);
    scope.enter(lp, |lp| node.mutate(lp, "title"));
    scope.cancel(lp);
    lp.run().unwrap();
    assert_eq!(trace.take(), ["title"]);
}

#[test]
fn too_many_records_fail_the_scope_that_makes_them() {
    let (ref mut lp, window, trace) = stage();
    let (node, log) = (window.create_node(lp), trace.clone());
    MutationObserver::new(lp, move |_, records| log.push(records.len())).observe(
        lp,
        node,
        Reach::Node,
    );
    (0..(1 << 20) + 5).for_each(|_| node.mutate(lp, "x"));
    assert_eq!(lp.run().unwrap_err().kind(), ErrorKind::CallbackFailed);
    assert!(lp.take_failure().unwrap().to_string().contains("mutation records: queue full"));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["1048576"]);
}

#[test]
fn an_event_that_has_arrived_keeps_its_target_and_has_no_current_target() {
    let (ref mut lp, window, trace) = stage();
    let field = window.create_node(lp).create_child(lp);
    let click = field.dispatch(lp, Event::new(Click));
    assert_eq!((click.target(), click.current_target()), (Some(field), None));
    let done = trace.note("done");
    field.input_then(lp, click, move |lp, click| {
        assert_eq!((click.target(), click.current_target()), (Some(field), None));
        done(lp);
    });
    lp.run().unwrap();
    assert_eq!(trace.take(), ["done"]);
}

#[test]
fn a_failure_in_the_root_ends_an_input() {
    let (ref mut lp, window, _) = stage();
    let node = window.create_node(lp);
    node.listen(lp, |_, _: &Event<Click>| Err("broken".into()));
    node.listen(lp, |_, _: &Event<Click>| panic!("the next listener"));
    node.input_then(lp, Event::new(Click), |_, _| panic!("the default action"));
    assert_eq!(lp.run().unwrap_err().kind(), ErrorKind::CallbackFailed);
    lp.run().unwrap();
}
