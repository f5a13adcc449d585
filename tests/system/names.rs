use std::io;
use std::net::{IpAddr, Ipv4Addr};

use phaseloop::{ErrorKind, Exit, Loop, Scope, Stream, StreamTimeout, TcpListener};

use crate::kit::*;

const LOCAL: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn resolve_after_ten_seconds(lp: &mut Loop) {
    lp.set_resolver(|lp, _, answer| {
        lp.set_timeout(secs(10), move |lp| answer.call(lp, Ok(vec![LOCAL])));
    });
}

#[test]
fn the_system_resolves_localhost_for_lookups_and_connects() {
    let lp = &mut real_loop();
    let found = ask(lp, |lp, reply| lp.lookup("LocalHost", reply)).unwrap();
    assert!(found.contains(&LOCAL) && found.iter().all(IpAddr::is_loopback), "{found:?}");
    let server = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
        conn.write(lp, "hello");
        conn.close(lp);
    });
    let address = server.unwrap().local_addr(lp).unwrap();
    let client = ask(lp, |lp, reply| Stream::connect(lp, ("localhost", address.port()), reply));
    let client = client.unwrap();
    assert_eq!(client.peer_addr(lp), Some(address));
    assert_eq!(read_to_end(lp, client), b"hello");
}

#[test]
fn a_name_that_the_system_cannot_take_fails_through_the_callback() {
    // The NUL keeps it from reaching any name server.
    let error = ask(&mut real_loop(), |lp, reply| lp.lookup("local\0host", reply)).unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::NotFound, "look up"));
}

#[test]
fn a_resolver_gets_names_in_lower_case_and_no_addresses() {
    let (lp, asked) = (&mut virtual_loop(), Trace::default());
    let names = asked.clone();
    lp.set_resolver(move |lp, host, answer| {
        names.push(host);
        answer.call(lp, Ok(vec![LOCAL, LOCAL]));
    });
    for host in ["DB.test", "127.0.0.1"] {
        assert_eq!(ask(lp, |lp, reply| lp.lookup(host, reply)).unwrap(), [LOCAL]);
    }
    assert_eq!(asked.take(), ["db.test"]);
}

#[test]
fn a_resolver_that_fails_finds_nothing_or_never_answers_fails_the_connect() {
    let lp = &mut virtual_loop();
    lp.set_resolver(|lp, host, answer| match host {
        "empty.test" => answer.call(lp, Ok(Vec::new())),
        "broken.test" => answer.call(lp, Err(io::ErrorKind::TimedOut.into())),
        "later.test" => answer.call(lp, Err(io::ErrorKind::WouldBlock.into())),
        _ => drop(answer),
    });
    for (host, kind) in [
        ("empty.test", ErrorKind::NotFound),
        ("broken.test", ErrorKind::TimedOut),
        ("later.test", ErrorKind::TryAgain),
        ("silent.test", ErrorKind::NotFound),
        ("no spaces.test", ErrorKind::InvalidInput),
        ("127.1", ErrorKind::InvalidInput),
    ] {
        let error = ask(lp, |lp, reply| Stream::connect(lp, (host, 1), reply)).unwrap_err();
        assert!(error.kind() == kind && error.subject().contains(host), "{error:?}");
    }
    finish(lp);
    assert_nothing_left(lp);
}

#[test]
fn the_connect_timeout_covers_the_lookup_and_stops_it() {
    let (lp, dialled) = (&mut virtual_loop(), Slot::new());
    resolve_after_ten_seconds(lp);
    let (client, began) = (Stream::connect(lp, "slow.test:1", dialled.callback()), lp.now());
    client.set_timeout(lp, StreamTimeout::Connect, secs(3));
    lp.run().unwrap();
    assert_eq!((dialled.kind(), lp.now() - began), (ErrorKind::TimedOut, secs(3)));
    assert_nothing_left(lp);
}

#[test]
fn closing_the_stream_or_cancelling_its_scope_stops_the_lookup() {
    let (lp, closed, cancelled) = (&mut virtual_loop(), Slot::new(), Slot::new());
    resolve_after_ten_seconds(lp);
    let (scope, began) = (Scope::new(lp), lp.now());
    let client = Stream::connect(lp, "slow.test:1", closed.callback());
    scope.enter(lp, |lp| Stream::connect(lp, "slow.test:1", cancelled.callback()));
    let exit = exit_of(lp, scope);
    turns(lp, 2);
    client.close(lp);
    scope.cancel(lp);
    lp.run().unwrap();
    assert_eq!((closed.kind(), cancelled.is_set()), (ErrorKind::Cancelled, false));
    assert_eq!((exit.take(), lp.now()), (Exit::Cancelled, began));
    assert_nothing_left(lp);
}

#[test]
fn writes_wait_for_the_lookup_even_after_a_close() {
    let (lp, accepted) = (&mut virtual_loop(), Slot::new());
    resolve_after_ten_seconds(lp);
    let server = TcpListener::bind(lp, "127.0.0.1:0", accepted.callback()).unwrap();
    let port = server.local_addr(lp).unwrap().port();
    let client = Stream::connect(lp, ("slow.test", port), |_, _| {});
    client.write(lp, "early");
    client.close(lp);
    lp.run_for(secs(10)).unwrap();
    let conn = accepted.wait(lp);
    assert_eq!(read_to_end(lp, conn), b"early");
}
