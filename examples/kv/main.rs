//! `kv [ADDRESS]`: a small Redis-compatible server. Try it with `redis-cli -p 7379`.
//!
//! `request` cuts the input into commands, `commands` carries them out on the `store`, and `reply`
//! writes the answers. On SIGTERM it sends the replies that it owes, and exits.

mod commands;
mod reply;
mod request;
mod store;

use std::time::Duration;

use bpaf::{Parser, positional};
use phaseloop::{Failure, ListenOptions, Loop, State, Stream, StreamTimeout, TcpListener};

use commands::Client;
use reply::Reply;
use request::Requests;
use store::Store;

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:7379".to_owned()).run();
    let lp = &mut Loop::new()?;
    lp.drain_on_signal(Duration::from_secs(10))?;
    let store = State::new(lp, Store::default());
    // As in Redis, a client that stops sending has gone, even while it is blocked in BLPOP.
    let options = ListenOptions::new().half_close(false);
    let listener = TcpListener::bind_with(lp, address, options, move |lp, conn| {
        serve(lp, conn, store);
    })?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

fn serve(lp: &mut Loop, conn: Stream, store: State<Store>) {
    let client = Client { conn, store };
    conn.on_message(lp, Requests::default(), move |lp, request| match request {
        Ok(words) => client.execute(lp, &words),
        Err(flaw) => {
            Reply::Error(format!("ERR Protocol error: {flaw}")).send(lp, conn);
            conn.close(lp);
        }
    });
    lp.scope().on_stop(lp, move |lp, _| store.with(lp, |lp, store| store.forget(lp, conn)));
    lp.scope().on_shutdown(lp, move |lp| {
        // An idle client would not notice the close until it next speaks.
        conn.set_timeout(lp, StreamTimeout::Linger, Duration::from_millis(100));
        conn.close(lp);
    });
}
