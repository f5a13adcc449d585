//! Several values whose `Drop` panics, in one place. A second panic while the first unwinds would
//! abort the process.

use std::thread;

use phaseloop::{Channel, Loop, Stream};

use crate::helpers::*;

type Close = Box<dyn FnOnce(&mut Loop)>;

/// Each makes one handle hold two bombs, and gives a way to close it.
const HOLDERS: [fn(&mut Loop) -> Close; 3] = [stream, channel, remote];

fn stream(lp: &mut Loop) -> Close {
    let ((near, far), [first, second]) = (Stream::pair(lp).unwrap(), [Bomb, Bomb]);
    near.on_data(lp, move |_, _| _ = &first);
    near.on_drain(lp, move |_| _ = &second);
    Box::new(move |lp| [near, far].into_iter().for_each(|end| end.abort(lp)))
}

fn channel(lp: &mut Loop) -> Close {
    let (channel, sender) = Channel::open(lp, 2, |_, _: Bomb| log("delivered")).unwrap();
    (0..2).for_each(|_| sender.send(Bomb).unwrap());
    Box::new(move |lp| (channel.close(lp), drop(sender)).0)
}

fn remote(lp: &mut Loop) -> Close {
    let remote = lp.remote();
    for bomb in [Bomb, Bomb] {
        remote.post(move |_| drop(bomb)).unwrap();
    }
    Box::new(move |lp| remote.channel().close(lp))
}

#[test]
fn closing_their_holder_reports_both() {
    for hold in HOLDERS {
        let lp = &mut forgiving_loop();
        lp.detached(hold)(lp);
        lp.run().unwrap();
        let log = take_log();
        assert_eq!(log.iter().filter(|it| *it == "report panic: dropped").count(), 2, "{log:?}");
        assert_nothing_left(lp);
    }
}

#[test]
fn dropping_the_loop_reports_both_even_on_a_thread_that_is_unwinding() {
    let Some(stderr) = stderr_of(|| {
        for hold in HOLDERS {
            let _close = hold(&mut Loop::new().unwrap());
            let unwinding = thread::spawn(move || {
                let lp = &mut Loop::new().unwrap();
                let _close = hold(lp);
                panic!("the thread's own");
            });
            assert!(unwinding.join().is_err());
        }
    }) else {
        return;
    };
    assert_eq!(stderr.matches("phaseloop: panic: dropped").count(), 3 * 2 * 2, "{stderr}");
}

#[test]
fn a_sender_on_another_thread_that_outlives_the_loop_drops_none_of_them() {
    let mut lp = Loop::new().unwrap();
    let (_, sender) = Channel::open(&mut lp, 2, |_, _: Bomb| {}).unwrap();
    (0..2).for_each(|_| sender.send(Bomb).unwrap());
    drop(lp);
    thread::spawn(move || drop(sender)).join().unwrap();
}
