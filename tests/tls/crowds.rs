//! Many handshakes at once.

use phaseloop::tls::rustls::{self, NamedGroup};
use phaseloop::{State, Stream};

use crate::identity::{Identity, assert_connects};
use crate::support::{ms, virtual_loop};

#[test]
fn a_crowd_of_handshakes_takes_turns_with_an_established_client_and_none_times_out() {
    let (lp, identity) = (&mut virtual_loop(), Identity::of("a.test"));
    let (acceptor, connector) = (identity.acceptor(), identity.connector());
    let (done, longest) = (State::new(lp, 0), State::new(lp, ms(0)));
    for _ in 0..200 {
        let (client, server) = Stream::pair(lp).unwrap();
        connector.upgrade(lp, client, "a.test", assert_connects);
        // All together, they take twice the limit on a handshake.
        acceptor.accept(lp, server, move |lp, conn| {
            conn.unwrap();
            lp.block_for(ms(100));
            lp[done] += 1;
        });
    }
    let ((near, far), mut asked) = (Stream::pair(lp).unwrap(), lp.now());
    far.on_data(lp, move |lp, bytes| far.write(lp, bytes));
    near.on_data(lp, move |lp, bytes| {
        lp[longest] = lp[longest].max(lp.read_clock() - asked);
        asked = lp.read_clock();
        if lp[done] < 200 { near.write(lp, bytes) } else { near.close(lp) }
    });
    near.write(lp, "ping");
    lp.run().unwrap();
    assert!(lp[longest] <= ms(100) * 32, "it waited for {:?}", lp[longest]);
}

#[test]
fn a_client_offers_x25519_first() {
    let (lp, identity) = (&mut virtual_loop(), Identity::of("a.test"));
    let (ours, mut theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let client = Stream::from_std(lp, ours).unwrap();
    identity.connector().upgrade(lp, client, "a.test", |_, _| {});
    lp.run_for(ms(1)).unwrap();
    let mut server = rustls::server::Acceptor::default();
    server.read_tls(&mut theirs).unwrap();
    let hello = server.accept().map_err(|(error, _)| error).unwrap().unwrap();
    assert_eq!(hello.client_hello().named_groups().unwrap()[0], NamedGroup::X25519);
}
