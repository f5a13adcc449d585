//! Scope rule 6: deadlines.

use std::io::Write;
use std::time::Duration;

use phaseloop::{ErrorKind, Loop, Prepare, Scope, StreamTimeout};

use crate::helpers::*;

fn limit(lp: &mut Loop, timeout: Duration) {
    lp.scope().set_deadline(lp, lp.read_clock() + timeout);
}

#[test]
fn a_childs_deadline_is_the_earlier_of_its_own_and_its_parents() {
    let lp = &mut forgiving_loop();
    let start = lp.now();
    scope(lp, "parent", |lp| {
        limit(lp, ms(10));
        assert_eq!(lp.detached(|lp| lp.deadline()), None);
        for (name, own, expected) in [("short", 4, 4), ("long", 40, 10)] {
            scope(lp, name, |lp| {
                limit(lp, ms(own));
                assert_eq!(lp.deadline(), Some(start + ms(expected)));
                lp.set_timeout(ms(20), |_| log("too late"));
            });
        }
    });
    let report = "report TimedOut";
    finish(lp, &[report, "short TimedOut", report, "long TimedOut", "parent TimedOut"]);
    assert_eq!(lp.now(), start + ms(10));
}

#[test]
fn a_deadline_can_be_moved_and_cleared() {
    let lp = &mut forgiving_loop();
    let [moved, cleared] = ["moved", "cleared"].map(|n| scope(lp, n, |lp| limit(lp, ms(5))));
    moved.set_deadline(lp, lp.now() + ms(8));
    cleared.set_deadline(lp, None);
    lp.run_for(ms(7)).unwrap();
    assert_log(&[]);
    lp.run_for(ms(1)).unwrap();
    assert_log(&["report TimedOut", "moved TimedOut"]);
}

#[test]
fn a_stalled_loop_does_not_time_out_a_reply_that_has_arrived() {
    type Stall = fn(&mut Loop, Box<dyn FnOnce(&mut Loop)>);
    let stalls: [Stall; 3] = [
        |lp, stall| _ = lp.set_immediate(stall),
        |lp, stall| _ = lp.set_timeout(ms(1), stall),
        |lp, stall| {
            let mut stall = Some(stall);
            Prepare::start(lp, move |lp, prepare| {
                prepare.close(lp);
                stall.take().unwrap()(lp);
            });
        },
    ];
    for stall in stalls {
        let lp = &mut virtual_loop();
        let call = scope(lp, "call", |lp| limit(lp, ms(5)));
        let (stream, peer) = call.enter(lp, stream_and_peer).unwrap();
        stream.set_timeout(lp, StreamTimeout::Read, ms(5));
        stream.on_data(lp, move |lp, _| {
            log("reply");
            stream.abort(lp);
            call.end(lp);
        });
        let mut writer = peer.try_clone().unwrap();
        let reply_and_stall = move |lp: &mut Loop| {
            writer.write_all(b"x").unwrap();
            lp.block_for(ms(50));
        };
        stall(lp, Box::new(reply_and_stall));
        finish(lp, &["reply", "call Ended"]);
    }
}

#[test]
fn a_scope_that_finished_in_time_is_not_timed_out_while_it_cleans_up() {
    let lp = &mut virtual_loop();
    scope(lp, "call", |lp| {
        limit(lp, ms(5));
        scope(lp, "child", |lp| _ = Scope::new(lp));
        lp.set_timeout(ms(5), |lp| {
            lp.set_interval(ms(1), |_, _| {}).close_then(lp, |_| log("closed"));
            lp.scope().end(lp);
        });
    });
    finish(lp, &["closed", "child Ended", "call Ended"]);
}

#[test]
fn a_deadline_still_bounds_the_operations_of_a_scope_that_has_ended() {
    fn endless(lp: &mut Loop) {
        lp.block_for(ms(1));
        lp.set_immediate(endless);
    }
    let lp = &mut forgiving_loop();
    let ended = scope(lp, "parent", |lp| {
        limit(lp, ms(5));
        scope(lp, "child", endless);
    });
    ended.end(lp);
    finish(lp, &["report TimedOut", "child TimedOut", "parent TimedOut"]);
}

#[test]
fn the_roots_deadline_leaves_run_once_and_cancels_nothing() {
    let lp = &mut virtual_loop();
    limit(lp, ms(5));
    lp.set_timeout(ms(9), |_| log("later"));
    assert_eq!(lp.run().unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(lp.deadline(), None);
    finish(lp, &["later"]);
}
