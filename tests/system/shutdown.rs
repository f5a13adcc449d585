//! Signals that ask for a shutdown.

use std::sync::mpsc;

use phaseloop::{Exit, Loop, Signal, TcpListener};

use crate::kit::*;
use crate::os::raise;

#[test]
fn one_ctrl_c_that_comes_twice_lets_a_request_finish() {
    in_own_process(|| {
        let lp = &mut virtual_loop();
        lp.drain_on_signal(secs(5)).unwrap();
        let exit = exit_of(lp, lp.root_scope());
        lp.spawn(async |task| task.sleep(ms(400)).await);
        raise(Signal::INT);
        lp.root_scope().on_shutdown(lp, |_| raise(Signal::INT));
        lp.run().unwrap();
        assert_eq!(exit.take(), Exit::Ended);
    });
}

#[test]
fn a_loop_that_is_set_up_after_the_signal_drains_too() {
    in_own_process(|| {
        let (drained, has_drained) = mpsc::channel();
        let has_drained = std::sync::Mutex::new(has_drained);
        let set_up = |lp: &mut Loop, number| {
            if number > 0 {
                has_drained.lock().unwrap().recv_timeout(PATIENCE).unwrap();
            }
            lp.drain_on_signal(secs(5)).unwrap();
            TcpListener::bind(lp, "127.0.0.1:0", |_, _| {}).unwrap();
            lp.set_timeout(PATIENCE, |_| panic!("it keeps serving"));
            let drained = drained.clone();
            lp.root_scope().on_exit(lp, move |_, _| drained.send(()).unwrap());
            if number == 0 {
                raise(Signal::TERM);
            }
        };
        Loop::builder().run_on_threads(3, set_up).unwrap();

        let lp = &mut virtual_loop();
        lp.drain_on_signal(secs(5)).unwrap();
        lp.root_scope().on_shutdown(lp, |_| panic!("that shutdown is over"));
        lp.run_for(secs(1)).unwrap();
    });
}

#[test]
fn the_echo_of_a_ctrl_c_spares_what_runs_after_the_loop_and_a_later_one_does_not() {
    use std::os::unix::process::ExitStatusExt;
    let mut process = subject(|| {
        crate::os::set_handler(Signal::INT, libc::SIG_DFL);
        let mut lp = virtual_loop();
        lp.drain_on_signal(secs(5)).unwrap();
        raise(Signal::INT);
        drop(lp);
        raise(Signal::INT);
        eprint!("cleaning up");
        let began = std::time::Instant::now();
        while began.elapsed() < PATIENCE {
            raise(Signal::INT);
        }
    });
    let output = process.output().unwrap();
    assert_eq!(
        (output.status.signal(), &*output.stderr),
        (Some(libc::SIGINT), &b"cleaning up"[..])
    );
}
