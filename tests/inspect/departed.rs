//! A client can hang up before the callback that it poisoned runs.

use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;

use phaseloop::inspect::{self, Budget, HandleGroup, Health, StallStage, Watchdog};
use phaseloop::{Loop, State, TcpListener};

use crate::support::{PATIENCE, ms, record_reports, spin_until, virtual_loop};

/// Has each client ask for a job with a slow callback, and leave before the job ends. Returns the
/// server's address, the clients', and how many of those callbacks ran.
fn poison_and_leave(lp: &mut Loop, clients: usize) -> (SocketAddr, Vec<SocketAddr>, usize) {
    let (gates, stalls) = (State::new(lp, Vec::new()), State::new(lp, 0));
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        let (gate, opened) = mpsc::channel::<()>();
        lp[gates].push(gate);
        let slow = move |lp: &mut Loop, _| {
            lp[stalls] += 1;
            lp.block_for(2 * PATIENCE);
        };
        lp.offload(move |_| opened.recv(), slow);
        conn.on_end(lp, move |lp| conn.close(lp));
        conn.on_data(lp, |_, _| {});
    });
    let server = listener.unwrap().local_addr(lp).unwrap();
    let visit = |_| TcpStream::connect(server).unwrap().local_addr().unwrap();
    let peers = (0..clients).map(visit).collect();
    spin_until(lp, |lp| lp[gates].len() == clients && lp.handles().all(|it| it.kind != "stream"));
    lp[gates].clear();
    spin_until(lp, |lp| lp.scope_count() == 0);
    (server, peers, lp[stalls])
}

#[test]
fn it_is_still_charged_and_banned_with_its_siblings() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    Budget::new(ms(50), ms(1000)).ban_for(ms(u64::MAX)).start(lp).unwrap();
    Health::start(lp);
    let (server, _, stalls) = poison_and_leave(lp, 3);
    assert_eq!((stalls, Health::read(lp).unwrap().budget_overruns), (1, 1));
    assert!(reports.take()[0].contains("127.0.0.1 is turned away"));
    let _repeat = TcpStream::connect(server).unwrap();
    spin_until(lp, |lp| Health::read(lp).unwrap().turned_away == 1);
}

#[test]
fn a_stall_still_names_it() {
    let lp = &mut virtual_loop();
    let (tell, told) = mpsc::channel();
    Watchdog::new(PATIENCE).on_stall(move |stall| _ = tell.send(stall.clone())).start(lp).unwrap();
    let (_, peers, _) = poison_and_leave(lp, 1);
    let stall = told.recv_timeout(PATIENCE).unwrap();
    assert_eq!((stall.stage, stall.peer), (StallStage::Returned, Some(peers[0])));
}

#[test]
fn the_work_that_it_left_is_listed_apart() {
    let lp = &mut virtual_loop();
    let gates = State::new(lp, Vec::new());
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        let (gate, opened) = mpsc::channel::<()>();
        lp[gates].push(gate);
        lp.offload(move |_| opened.recv(), |_, _| {});
        conn.on_end(lp, move |lp| conn.close(lp));
        conn.on_data(lp, |_, _| {});
    });
    let server = listener.unwrap().local_addr(lp).unwrap();
    let [_stays, leaves] = [(); 2].map(|()| TcpStream::connect(server).unwrap());
    drop(leaves);
    spin_until(lp, |lp| {
        lp[gates].len() == 2 && lp.handles().any(|it| it.kind == "job" && it.is_left_over)
    });
    let groups = inspect::why_running(lp).groups;
    let jobs = groups.iter().filter(|group| group.oldest.kind == "job");
    let says_so =
        |group: &HandleGroup| group.to_string().ends_with("has finished and waits for it");
    let jobs: Vec<_> = jobs.map(|it| (it.count, it.oldest.is_left_over, says_so(it))).collect();
    assert_eq!(jobs, [(1, false, false), (1, true, true)]);
}
