//! Scope rules 1 to 5: ownership, where callbacks run, ending, failing and exiting.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use phaseloop::{Callback, Exit, Loop, Scope, State, TcpListener, Timer};

use crate::helpers::*;

/// Starts one handle and one operation of each queue, each of which logs if it runs.
fn start_work(lp: &mut Loop) {
    lp.set_timeout(ms(1), |_| log("timeout"));
    lp.next_tick(|_| log("tick"));
    Callback::new(lp, |_, ()| log("called")).call(lp, ());
    lp.set_immediate(|_| log("immediate"));
}

mod ownership {
    use super::*;

    #[test]
    fn what_is_created_belongs_to_the_current_scope() {
        let lp = &mut virtual_loop();
        let owner = Scope::new(lp);
        owner.enter(lp, |lp| {
            lp.set_immediate(move |lp| {
                assert_eq!(State::new(lp, 0).scope(lp), Some(owner));
                assert_eq!(Scope::new(lp).parent(lp), Some(owner));
                assert_eq!(lp.detached(|lp| lp.scope().parent(lp)), Some(lp.root_scope()));
                log("checked");
                owner.end(lp);
            })
        });
        finish(lp, &["checked"]);
    }

    #[test]
    fn enter_restores_the_outer_scope_on_unwinding() {
        let lp = &mut virtual_loop();
        let inner = scope(lp, "inner", |_| {});
        panic_message(|| inner.enter(lp, |_| panic!("boom")));
        assert_eq!(lp.scope(), lp.root_scope());
        inner.end(lp);
        finish(lp, &["inner Ended"]);
    }

    #[test]
    fn what_is_moved_shares_the_fate_of_its_new_owner() {
        let lp = &mut virtual_loop();
        let (doomed, root) = (Scope::new(lp), lp.root_scope());
        lp.set_timeout(ms(1), |_| log("checked out")).move_to(lp, doomed);
        lp.set_immediate(|_| log("checked out")).move_to(lp, doomed);
        doomed.enter(lp, |lp| {
            lp.set_timeout(ms(1), |_| log("timeout")).move_to(lp, root);
            lp.set_immediate(|_| log("immediate")).move_to(lp, root);
        });
        doomed.cancel(lp);
        lp.set_timeout(ms(1), |_| log("too late")).move_to(lp, doomed);
        finish(lp, &["immediate", "timeout"]);
    }

    #[test]
    fn detached_work_outlives_its_maker_and_ends_when_it_is_done() {
        let lp = &mut virtual_loop();
        let maker = scope(lp, "maker", |lp| {
            lp.detached(|lp| {
                lp.scope().on_exit(lp, |lp, exit| log_at(lp, &format!("{exit:?}")));
                lp.set_timeout(ms(2), |lp| lp.set_timeout(ms(3), |_| log("done")));
            });
        });
        maker.cancel(lp);
        finish(lp, &["maker Cancelled", "done", "Ended@5ms"]);
    }
}

mod where_callbacks_run {
    use super::*;

    #[test]
    fn a_handles_run_in_its_owner_and_an_operations_in_its_maker() {
        let lp = &mut virtual_loop();
        let (owner, guest) = (Scope::new(lp), Scope::new(lp));
        let (stream, mut peer) = owner.enter(lp, stream_and_peer).unwrap();
        let stored = guest.enter(lp, |lp| {
            stream.on_data(lp, move |lp, _| {
                log(format!("data {}", lp.scope() == owner));
                stream.abort(lp);
                guest.enter(lp, |lp| {
                    stream.close_then(lp, move |lp| log(format!("close {}", lp.scope() == owner)));
                });
            });
            stream.write_then(lp, "x", move |lp, _| log(format!("write {}", lp.scope() == guest)));
            Callback::new(lp, move |lp, ()| log(format!("stored {}", lp.scope() == guest)))
        });
        owner.enter(lp, |lp| stored.unwrap().call(lp, ()));
        peer.write_all(b"x").unwrap();
        lp.run().unwrap();
        assert_log(&["stored true", "write true", "data true", "close true"]);
    }

    #[test]
    fn the_accept_callback_runs_in_the_new_connections_scope() {
        let lp = &mut forgiving_loop();
        let listener = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
            log(conn.scope(lp) == Some(lp.scope()) && lp.scope() != lp.root_scope());
            lp.stop();
            fail("refused")
        });
        let listener = listener.unwrap();
        let _client = TcpStream::connect(listener.local_addr(lp).unwrap()).unwrap();
        lp.run().unwrap();
        assert!(listener.is_active(lp));
        listener.close(lp);
        finish(lp, &["true", "report refused"]);
    }
}

mod ending {
    use super::*;

    #[test]
    fn handles_close_and_operations_run_to_their_end_in_children_too() {
        let lp = &mut virtual_loop();
        scope(lp, "parent", |lp| _ = scope(lp, "child", start_work)).end(lp);
        finish(lp, &["tick", "called", "immediate", "child Ended", "parent Ended"]);
    }

    #[test]
    fn an_uncalled_callback_is_cancelled() {
        let lp = &mut virtual_loop();
        let ended = Scope::new(lp);
        let waiter = ended.enter(lp, |lp| Callback::new(lp, |_, ()| log("called"))).unwrap();
        ended.end(lp);
        assert!(!waiter.is_waiting(lp));
        waiter.call(lp, ());
        finish(lp, &[]);
    }

    #[test]
    fn streams_flush_first() {
        let lp = &mut real_loop();
        let ended = scope(lp, "scope", |_| {});
        let (stream, mut peer) = ended.enter(lp, stream_and_peer).unwrap();
        stream.write(lp, "last words");
        peer.shutdown(Shutdown::Write).unwrap();
        ended.end(lp);
        finish(lp, &["scope Ended"]);
        assert_eq!(std::io::read_to_string(&mut peer).unwrap(), "last words");
    }

    #[test]
    fn a_handle_created_afterwards_closes_at_once() {
        let lp = &mut virtual_loop();
        let ended = scope(lp, "scope", |lp| {
            lp.set_immediate(|lp| {
                log(lp.set_interval(ms(1), |_, _| log("heartbeat")).is_closed(lp));
                log(Scope::new(lp).is_open(lp));
            });
        });
        ended.end(lp);
        finish(lp, &["true", "false", "scope Ended"]);
    }

    #[test]
    fn an_end_can_become_a_cancellation_but_not_the_reverse() {
        let lp = &mut virtual_loop();
        let stopped = scope(lp, "scope", start_work);
        stopped.end(lp);
        stopped.cancel(lp);
        stopped.end(lp);
        finish(lp, &["scope Cancelled"]);
    }
}

mod failing {
    use super::*;

    #[test]
    fn operations_and_children_are_cancelled_and_the_parent_goes_on() {
        let lp = &mut forgiving_loop();
        let parent = scope(lp, "parent", |lp| {
            scope(lp, "failed", |lp| {
                lp.set_immediate(|lp| {
                    start_work(lp);
                    scope(lp, "child", start_work);
                    fail("no")
                });
            });
        });
        lp.run().unwrap();
        assert_log(&["report no", "child Cancelled", "failed Failed"]);
        assert!(parent.is_open(lp));
    }

    #[test]
    fn its_streams_are_reset() {
        let lp = &mut forgiving_loop();
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let (mut peer, _) = server.accept().unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        scope(lp, "scope", |lp| {
            phaseloop::Stream::from_std(lp, ours).unwrap();
            lp.next_tick(|_| panic!("boom"));
        });
        finish(lp, &["report panic: boom", "scope Failed"]);
        assert_eq!(peer.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }

    #[test]
    fn bytes_queued_on_another_scopes_stream_stay() {
        let lp = &mut forgiving_loop();
        let (stream, mut peer) = stream_and_peer(lp);
        scope(lp, "scope", |lp| {
            lp.next_tick(move |lp| {
                stream.write_then(lp, "x", |_, _| log("written"));
                fail("no")
            });
        });
        lp.run().unwrap();
        assert_log(&["report no", "scope Failed"]);
        peer.read_exact(&mut [0]).unwrap();
    }
}

mod exiting {
    use super::*;

    #[test]
    fn hooks_run_in_the_close_phase_after_close_callbacks_and_before_state_is_freed() {
        for stop in [Scope::end, Scope::cancel] {
            let lp = &mut virtual_loop();
            let stopped = Scope::new(lp);
            stopped.enter(lp, |lp| {
                let state = State::new(lp, LogsDrop("freed"));
                for _ in 0..2 {
                    stopped.on_exit(lp, move |lp, _| {
                        log(format!("{} before {}", lp.phase().unwrap(), lp[state].0));
                    });
                }
                Timer::new(lp, |_, _| {}).close_then(lp, |_| log("timer"));
            });
            stop(stopped, lp);
            stop(stopped, lp);
            finish(lp, &["timer", "close before freed", "close before freed", "freed"]);
        }
    }

    #[test]
    fn hooks_wait_for_the_close_callback_of_state() {
        let lp = &mut virtual_loop();
        let ended = scope(lp, "scope", |lp| {
            let state = State::new(lp, 0);
            Timer::new(lp, |_, _| {})
                .close_then(lp, move |lp| state.close_then(lp, |_| log("state")));
        });
        ended.end(lp);
        finish(lp, &["state", "scope Ended"]);
    }

    #[test]
    fn state_outlives_an_operation_that_a_hook_starts() {
        let lp = &mut virtual_loop();
        let ended = Scope::new(lp);
        let state = ended.enter(lp, |lp| State::new(lp, "still here")).unwrap();
        ended.on_exit(lp, move |lp, _| lp.set_immediate(move |lp| log(lp[state])));
        ended.end(lp);
        finish(lp, &["still here"]);
        assert_eq!(state.get(lp), None);
    }

    #[test]
    fn a_failure_in_clean_up_is_reported_and_fails_no_ancestor() {
        let lp = &mut forgiving_loop();
        let parent = scope(lp, "parent", |lp| {
            let child = Scope::new(lp);
            child.enter(lp, |lp| Timer::new(lp, |_, _| {}).close_then(lp, |_| panic!("close")));
            child.on_exit(lp, |_, _| fail("hook"));
            child.on_exit(lp, |_, exit| log(exit == Exit::Ended));
            child.end(lp);
        });
        lp.run().unwrap();
        assert_log(&["report panic: close", "report hook", "true"]);
        assert!(parent.is_open(lp));
    }

    #[test]
    fn after_a_cancellation_only_detached_work_goes_on() {
        fn clean_up(lp: &mut Loop) {
            log(format!("{:?}", lp.scope().stop_reason(lp).unwrap()));
            start_work(lp);
            lp.detached(|lp| lp.set_timeout(ms(1), |_| log("detached")));
        }
        let lp = &mut virtual_loop();
        let cancelled = Scope::new(lp);
        cancelled.enter(lp, |lp| Timer::new(lp, |_, _| {}).close_then(lp, clean_up));
        cancelled.on_exit(lp, |lp, _| clean_up(lp));
        cancelled.cancel(lp);
        finish(lp, &["Cancelled", "Cancelled", "detached", "detached"]);
    }
}
