use std::os::unix::process::ExitStatusExt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

use phaseloop::{ErrorKind, Loop, Phase, Scope, Signal, SignalWatcher};

use crate::kit::*;
use crate::os::{self, raise};

fn watch(lp: &mut Loop, signal: Signal, trace: &Trace) -> SignalWatcher {
    let trace = trace.clone();
    let heard = move |lp: &mut Loop, _| {
        assert_eq!(lp.phase(), Some(Phase::Poll));
        trace.push(signal);
    };
    SignalWatcher::start(lp, signal, heard).unwrap()
}

#[test]
fn the_callback_runs_later_on_the_loop_once_for_each_arrival() {
    in_own_process(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        let watcher = watch(lp, Signal::USR1, &trace);
        for _ in 0..3 {
            raise(Signal::USR1);
            assert!(trace.take().is_empty());
            turns(lp, 3);
            assert_eq!(trace.take(), ["SIGUSR1"]);
        }
        assert_eq!((lp.is_alive(), lp.next_timeout()), (true, None));
        watcher.unref(lp);
        assert!(!lp.is_alive());
    });
}

#[test]
fn the_handler_restarts_calls_keeps_errno_and_blocks_no_signal() {
    in_own_process(|| {
        watch(&mut real_loop(), Signal::USR2, &Trace::default());
        let lp = &mut real_loop();
        watch(lp, Signal::USR1, &Trace::default());
        assert_ne!(os::action_flags(Signal::USR1) & libc::SA_RESTART, 0);
        assert!(!os::is_open(-1));
        // Enough that the handler's own write fails.
        (0..20_000).for_each(|_| raise(Signal::USR1));
        assert_eq!(io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
        assert!(!os::block(Signal::USR1) && !os::block(Signal::USR2));
    });
}

#[test]
fn a_flood_of_one_signal_loses_no_other() {
    in_own_process(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        for signal in [Signal::USR1, Signal::HUP] {
            watch(lp, signal, &trace);
        }
        (0..70_000).for_each(|_| raise(Signal::USR1));
        raise(Signal::HUP);
        run_until(lp, |lp| lp.turn() > 1 && lp.next_timeout().is_none());
        let mut heard = trace.take();
        heard.sort();
        heard.dedup();
        assert_eq!(heard, ["SIGHUP", "SIGUSR1"]);
    });
}

#[test]
fn every_watcher_on_every_loop_hears_it() {
    in_own_process(|| {
        let watching = Barrier::new(4);
        thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| {
                    let lp = &mut real_loop();
                    for _ in 0..2 {
                        SignalWatcher::start(lp, Signal::HUP, |lp, me| me.close(lp)).unwrap();
                    }
                    watching.wait();
                    finish(lp);
                    assert_nothing_left(lp);
                });
            }
            watching.wait();
            raise(Signal::HUP);
        });
    });
}

#[test]
fn other_handlers_keep_working_during_and_after_a_watch() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        CALLS.fetch_add(1, Ordering::Relaxed);
    }
    in_own_process(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        os::set_handler(Signal::USR1, count as *const () as libc::sighandler_t);
        let watcher = watch(lp, Signal::USR1, &trace);
        #[allow(unsafe_code, reason = "this is how other crates register")]
        // SAFETY: the action only adds to an atomic.
        unsafe { signal_hook_registry::register(libc::SIGUSR1, || count(0)) }.unwrap();
        raise(Signal::USR1);
        turns(lp, 1);
        watcher.close(lp);
        raise(Signal::USR1);
        assert_eq!((trace.take().len(), CALLS.load(Ordering::Relaxed)), (1, 4));
    });
}

#[test]
fn after_its_last_watcher_a_signal_has_its_default_action_again() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut process = subject(|| {
            let signal = Signal::from_raw(std::env::var("SIGNAL").unwrap().parse().unwrap());
            os::set_handler(signal, libc::SIG_DFL);
            let (lp, trace) = (&mut real_loop(), Trace::default());
            for _ in 0..2 {
                let watchers = [(); 2].map(|()| watch(lp, signal, &trace));
                watchers[0].close(lp);
                raise(signal);
                turns(lp, 1);
                assert_eq!(trace.take().len(), 1);
                watchers[1].close(lp);
            }
            eprint!("alive");
            raise(signal);
        });
        let output = process.env("SIGNAL", signal.as_raw().to_string()).output().unwrap();
        assert_eq!(
            (output.status.signal(), &*output.stderr),
            (Some(signal.as_raw()), &b"alive"[..])
        );
    }
}

#[test]
fn a_crate_that_began_to_handle_a_signal_during_a_watch_keeps_it() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    in_own_process(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        let watcher = watch(lp, Signal::TERM, &trace);
        let count = || _ = CALLS.fetch_add(1, Ordering::Relaxed);
        #[allow(unsafe_code, reason = "this is how other crates register")]
        // SAFETY: the action only adds to an atomic.
        unsafe { signal_hook_registry::register(libc::SIGTERM, count) }.unwrap();
        watcher.close(lp);
        raise(Signal::TERM);
        watch(lp, Signal::TERM, &trace);
        raise(Signal::TERM);
        turns(lp, 2);
        assert_eq!((trace.take().len(), CALLS.load(Ordering::Relaxed)), (1, 2));
    });
}

#[test]
fn after_its_loop_has_gone_an_ignored_signal_is_so_again_and_writes_to_no_descriptor() {
    in_own_process(|| {
        os::set_handler(Signal::TERM, libc::SIG_IGN);
        let before = os::open_descriptors();
        watch(&mut real_loop(), Signal::TERM, &Trace::default());
        assert_eq!(os::open_descriptors(), before);
        let heirs = [(); 8].map(|()| std::os::unix::net::UnixStream::pair().unwrap());
        raise(Signal::TERM);
        for heir in heirs.iter().flat_map(|(left, right)| [left, right]) {
            assert!(!os::is_readable(std::os::fd::AsRawFd::as_raw_fd(heir), ms(0)));
        }
    });
}

#[test]
fn the_default_action_can_be_taken() {
    let mut process = subject(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        // This one's default is to do nothing, and then the watch goes on.
        watch(lp, Signal::WINCH, &trace);
        Signal::WINCH.take_default_action();
        turns(lp, 1);
        assert!(trace.take().is_empty());
        raise(Signal::WINCH);
        turns(lp, 1);
        assert_eq!(trace.take(), ["SIGWINCH"]);
        SignalWatcher::start(lp, Signal::TERM, |_, _| Signal::TERM.take_default_action()).unwrap();
        raise(Signal::TERM);
        turns(lp, 1);
    });
    assert_eq!(process.status().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn closing_with_a_signal_pending_completes_without_a_late_callback() {
    in_own_process(|| {
        let (lp, trace) = (&mut real_loop(), Trace::default());
        let (watcher, scope) = (watch(lp, Signal::USR1, &trace), Scope::new(lp));
        scope.enter(lp, |lp| watch(lp, Signal::USR1, &trace));
        raise(Signal::USR1);
        watcher.close_then(lp, trace.note("closed"));
        scope.end(lp);
        lp.run().unwrap();
        assert_eq!(trace.take(), ["closed"]);
        assert_nothing_left(lp);
    });
}

#[test]
fn signals_that_cannot_be_handled_are_refused() {
    let lp = &mut real_loop();
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
    let reserved: &[i32] = if cfg!(target_os = "linux") { &[32, 33, 65] } else { &[] };
    let others = [libc::SIGKILL, libc::SIGSTOP, 0, -1, 1000, i32::MAX, i32::MIN];
    for signal in [&faults[..], reserved, &others].concat().into_iter().map(Signal::from_raw) {
        let error = SignalWatcher::start(lp, signal, |_, _| {}).unwrap_err();
        assert_eq!(
            (error.kind(), error.subject()),
            (ErrorKind::InvalidInput, &*signal.to_string())
        );
    }
    assert_nothing_left(lp);
}
