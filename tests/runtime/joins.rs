//! Waiting for several callbacks, and borrowing two states.

use phaseloop::task::Resume;
use phaseloop::{Callback, Error, ErrorKind, Failure, Loop, Scope, State};

use crate::support::{Slot, assert_nothing_left, record_reports, secs, virtual_loop};

fn after<T: 'static>(
    lp: &mut Loop,
    seconds: u64,
    value: T,
    done: impl FnOnce(&mut Loop, T) + 'static,
) {
    lp.set_timeout(secs(seconds), |lp| done(lp, value));
}

#[test]
fn a_join_gives_values_of_different_types_in_the_order_of_its_parts() {
    let (lp, all, name) = (&mut virtual_loop(), Slot::new(), String::from("borrowed"));
    lp.join()
        .and(|lp, done| after(lp, 3, name.len(), done))
        .and(|lp, done| done(lp, 'x'))
        .and(|lp, done| after(lp, 1, "text", done))
        .then(all.callback());
    assert!(!all.is_set());
    lp.run().unwrap();
    assert_eq!(all.take(), (8, 'x', "text"));
    assert_nothing_left(lp);
}

#[test]
fn a_try_join_gives_all_values_or_the_first_error_at_once() {
    for (second, waited) in [(Ok(2u8), 5), (Err(Error::new(ErrorKind::Busy, "ask", "")), 2)] {
        let (lp, all) = (&mut virtual_loop(), Slot::new());
        let (began, note, is_ok) = (lp.now(), all.callback(), second.is_ok());
        lp.try_join()
            .and(|lp, done| after(lp, 1, Ok::<_, Failure>("first"), done))
            .and(|lp, done| after(lp, 2, second, done))
            .and(|lp, done| after(lp, 5, if is_ok { Ok(()) } else { Err("later") }, done))
            .then(move |lp, all| note(lp, (all, lp.now() - began)));
        lp.run().unwrap();
        let (all, time) = all.take();
        assert_eq!(time, secs(waited));
        match all {
            Ok(all) => assert!(is_ok && all == ("first", 2, ())),
            Err(failure) => {
                assert_eq!(failure.downcast_ref().map(Error::kind), Some(ErrorKind::Busy));
                assert_eq!(failure.location().file(), file!());
            }
        }
        assert_nothing_left(lp);
    }
}

#[test]
fn a_part_that_cannot_start_fails_the_scope_and_starts_no_more() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    Scope::new(lp).enter(lp, |lp| {
        lp.join()
            .and(|_, _: Resume<()>| Err("no such program".into()))
            .and(|_, _: Resume<()>| panic!("started"))
            .then(|_, _| panic!("called"));
    });
    lp.run().unwrap();
    assert!(matches!(&reports.take()[..], [report] if report.contains("no such program")));
    assert_nothing_left(lp);
}

#[test]
fn the_other_parts_of_a_try_join_stop_waiting_at_an_error() {
    let (lp, all) = (&mut virtual_loop(), Slot::new());
    let [first, second, third] = Callback::try_join(lp, 3, all.callback()).try_into().unwrap();
    first.into_fn()(lp, Ok(1));
    assert!(third.is_waiting(lp));
    second.call(lp, Err("refused"));
    assert!(!third.is_waiting(lp));
    lp.run().unwrap();
    assert_eq!(all.take(), Err("refused"));
    assert_nothing_left(lp);
}

#[test]
#[should_panic(expected = "State<u8> was borrowed twice at once")]
fn one_state_cannot_be_borrowed_twice() {
    let lp = &mut virtual_loop();
    let (state, other) = (State::new(lp, 1u8), State::new(lp, 2u8));
    let (first, second) = lp.both(state, other);
    std::mem::swap(first, second);
    assert_eq!((lp[state], lp[other]), (2, 1));
    lp.both(state, state);
}
