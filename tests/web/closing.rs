//! What goes when a node or a window is closed.

use phaseloop::Scope;
use phaseloop::web::{Event, MutationObserver, Node, Reach};

use crate::stage;
use crate::support::assert_nothing_left;

struct Click;

#[test]
fn closed_rows_leave_no_cells_listeners_or_observers() {
    let (ref mut lp, window, _) = stage();
    let table = window.create_node(lp);
    let before = lp.handles().count();
    for _ in 0..20_000 {
        let row = table.create_child(lp);
        let observer = MutationObserver::new(lp, |_, _| {});
        for _ in 0..5 {
            let cell = row.create_child(lp);
            cell.listen(lp, |_, _: &Event<Click>| {});
            observer.observe(lp, cell, Reach::Node);
        }
        row.close(lp);
    }
    lp.run().unwrap();
    assert_eq!(lp.handles().count(), before);
}

#[test]
fn a_very_deep_or_wide_tree_closes() {
    let (ref mut lp, window, _) = stage();
    let root = window.create_node(lp);
    (0..100_000).fold(root, |node, _| node.create_child(lp));
    let rows: Vec<Node> = (0..100_000).map(|_| root.create_child(lp)).collect();
    rows[..50_000].iter().for_each(|row| row.close(lp));
    root.close(lp);
    assert_eq!(lp.handles().count(), 1);
}

#[test]
fn a_node_that_its_scope_closes_takes_what_others_put_below_it_and_nothing_else() {
    let (ref mut lp, window, trace) = stage();
    let (root, widget) = (window.create_node(lp), Scope::new(lp));
    let middle = widget.enter(lp, |lp| root.create_child(lp)).unwrap();
    let (leaf, sibling) = (middle.create_child(lp), root.create_child(lp));
    let listener = leaf.listen(lp, |_, _: &Event<Click>| panic!("closed"));
    let heard = trace.note("heard");
    root.listen(lp, move |lp, _: &Event<Click>| heard(lp));
    widget.cancel(lp);
    lp.run().unwrap();
    assert!(leaf.is_closed(lp) && listener.is_closed(lp) && middle.create_child(lp).is_closed(lp));
    assert_eq!((leaf.parent(lp), sibling.parent(lp)), (None, Some(root)));
    leaf.dispatch(lp, Event::new(Click));
    sibling.dispatch(lp, Event::new(Click));
    assert_eq!(trace.take(), ["heard"]);
}

#[test]
fn an_event_whose_row_closes_under_it_still_reaches_the_table() {
    let (ref mut lp, window, trace) = stage();
    let table = window.create_node(lp);
    let row = table.create_child(lp);
    let (button, heard) = (row.create_child(lp), trace.note("table"));
    button.listen(lp, move |lp, _: &Event<Click>| row.close(lp));
    button.listen(lp, |_, _: &Event<Click>| panic!("closed"));
    table.listen(lp, move |lp, _: &Event<Click>| heard(lp));
    button.input(lp, Event::new(Click));
    lp.run().unwrap();
    assert_eq!(trace.take(), ["table"]);
}

#[test]
fn an_observer_gets_its_last_records_and_closes_unless_it_has_another_use() {
    let (ref mut lp, window, trace) = stage();
    let (old, new) = (window.create_node(lp), window.create_node(lp));
    let observers = ["last", "shared", "moved", "disconnected"].map(|name| {
        let trace = trace.clone();
        let observer = MutationObserver::new(lp, move |_, _| trace.push(name));
        observer.observe(lp, old, Reach::Node);
        observer
    });
    let [_, shared, moved, disconnected] = observers;
    shared.observe(lp, new, Reach::Node);
    disconnected.disconnect(lp);
    old.mutate(lp, "text");
    old.close(lp);
    moved.observe(lp, new, Reach::Node);
    lp.run().unwrap();
    assert_eq!(trace.take(), ["last", "shared", "moved"]);
    assert_eq!(observers.map(|observer| observer.is_closed(lp)), [true, false, false, false]);
}

#[test]
fn a_closed_window_delivers_its_queued_input_and_then_closes_its_nodes() {
    let (ref mut lp, window, trace) = stage();
    let (button, heard) = (window.create_node(lp).create_child(lp), trace.note("heard"));
    button.listen(lp, move |lp, _: &Event<Click>| heard(lp));
    button.input(lp, Event::new(Click));
    window.close(lp);
    lp.run().unwrap();
    assert_eq!(trace.take(), ["heard"]);
    assert_nothing_left(lp);
}
