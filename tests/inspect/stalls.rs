use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use phaseloop::inspect::{Accounts, Budget, Chain, Health, StallStage, Watchdog};
use phaseloop::{Phase, State, TcpListener};

use crate::support::{PATIENCE, ms, real_loop, record_reports, spin_until, virtual_loop};

#[test]
fn a_stall_is_reported_while_it_runs_and_when_it_returns() {
    let lp = &mut real_loop();
    let ((tell, told), (release, released)) = (mpsc::channel(), mpsc::channel());
    Chain::start(lp, 4).unwrap();
    let hook =
        Watchdog::new(ms(5)).on_stall(move |it| _ = (tell.send(it.clone()), release.send(())));
    hook.start(lp).unwrap();
    lp.set_immediate(move |_| released.recv_timeout(PATIENCE).unwrap());
    let line = line!() - 1;
    lp.run().unwrap();
    let stalls: Vec<_> = told.try_iter().collect();
    let [running, returned] = &stalls[..] else { panic!("{stalls:?}") };
    assert_eq!((running.stage, returned.stage), (StallStage::Running, StallStage::Returned));
    assert_eq!((running.location.line(), running.phase), (line, Some(Phase::Check)));
    assert!(running.chain.is_some() && returned.duration >= running.duration);
}

#[test]
fn an_idle_loop_is_neither_reported_nor_woken() {
    let lp = &mut real_loop();
    let (tell, told) = mpsc::channel();
    Watchdog::new(ms(1)).on_stall(move |stall| _ = tell.send(stall.clone())).start(lp).unwrap();
    lp.run_for(ms(50)).unwrap();
    assert!(lp.turn() <= 1 && told.try_recv().is_err());
}

#[test]
fn an_overrun_resets_the_peer_and_bans_it_for_a_while() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    Budget::new(ms(50), ms(1000)).ban_for(ms(9000)).start(lp).unwrap();
    Health::start(lp);
    Accounts::start(lp);
    let [accepted, lines] = [0, 0].map(|count| State::new(lp, count));
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        lp[accepted] += 1;
        conn.on_line(lp, 9, move |lp, _| {
            lp[lines] += 1;
            lp.block_for(ms(30));
        });
    });
    let address = listener.unwrap().local_addr(lp).unwrap();
    let [mut bad, sibling] = [(); 2].map(|()| TcpStream::connect(address).unwrap());
    bad.write_all(b"1\n").unwrap();
    spin_until(lp, |lp| lp[lines] == 1 && lp[accepted] == 2);
    let costliest = Accounts::read(lp).unwrap().connections[0];
    assert_eq!((costliest.peer, costliest.usage.total), (bad.local_addr().ok(), ms(30)));

    bad.write_all(b"2\n3\n").unwrap();
    spin_until(lp, |lp| lp.scope_count() == 0);
    assert_eq!(lp[lines], 2);
    assert!(reports.take()[0].contains("over its time budget"));
    let repeat = TcpStream::connect(address).unwrap();
    spin_until(lp, |lp| Health::read(lp).unwrap().turned_away == 1);
    for mut client in [bad, sibling, repeat] {
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
    lp.block_for(ms(9000));
    let _forgiven = TcpStream::connect(address).unwrap();
    spin_until(lp, |lp| lp[accepted] == 3);
}

#[test]
fn a_hook_that_is_stuck_holds_nothing_up_and_misses_nothing() {
    let lp = &mut virtual_loop();
    let ((tell, told), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let hook =
        move |stall: &phaseloop::inspect::Stall| _ = (released.recv(), tell.send(stall.duration));
    Watchdog::new(PATIENCE).on_stall(hook).start(lp).unwrap();
    (1..=3).for_each(|times| _ = lp.set_immediate(move |lp| lp.block_for(PATIENCE * times)));
    lp.run().unwrap();
    drop(release);
    assert_eq!(Vec::from_iter(told.iter().take(3)), [1, 2, 3].map(|times| PATIENCE * times));
}

#[test]
fn a_panic_in_the_hook_goes_to_the_error_hook() {
    let lp = &mut virtual_loop();
    let reports = record_reports(lp);
    Watchdog::new(PATIENCE).on_stall(|_| panic!("planted")).start(lp).unwrap();
    let mut heard = Vec::new();
    while heard.is_empty() {
        lp.set_immediate(|lp| lp.block_for(PATIENCE));
        lp.run().unwrap();
        heard = reports.take();
    }
    assert!(heard[0].contains("the watchdog's hook: panicked (planted)"), "{heard:?}");
}
