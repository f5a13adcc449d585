//! Records a client and a failing server, and writes a trace for Perfetto or DevTools.

use std::fs::File;
use std::net::SocketAddr;
use std::time::Duration;

use bpaf::{Parser, positional};
use phaseloop::inspect::Timeline;
use phaseloop::resilience::{BreakerConfig, Done, Policy};
use phaseloop::{Failure, Loop, Stream, TcpListener};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn ask(lp: &mut Loop, policy: Policy, server: SocketAddr) {
    let attempt = policy.attempt(move |lp, done: Done<usize, String>| {
        let conn = Stream::connect(lp, server, |_, _| {});
        conn.write(lp, "price?\n");
        conn.on_line(lp, 80, move |lp, line| done.finish(lp, Ok(line.len())));
    });
    attempt.start(lp, |lp, _| lp.queue_microtask(|lp| lp.block_for(ms(1))));
}

fn main() -> Result<(), Failure> {
    let path = positional::<String>("FILE").run();
    let lp = &mut Loop::new()?;
    // The calls that time out reset their connections, which is no news here.
    lp.on_error(|_, _| {});
    Timeline::start(lp, 100_000)?;

    let mut clients = 0;
    let listener = TcpListener::bind(lp, "127.0.0.1:0", move |lp, conn| {
        clients += 1;
        let answers = clients <= 3;
        conn.on_line(lp, 80, move |lp, _| {
            lp.block_for(ms(2));
            if answers {
                lp.set_timeout(ms(2), move |lp| conn.write(lp, "42\n"));
            }
        });
    })?;
    let server = listener.local_addr(lp).ok_or("the listener has no address")?;
    let breaker = BreakerConfig::new().consecutive_failures(2);
    let prices = Policy::builder("prices").timeout(ms(15)).breaker(breaker).build(lp)?;
    for call in 0..8 {
        lp.set_timeout(ms(10 * call), move |lp| ask(lp, prices, server));
    }
    lp.set_timeout(ms(90), move |lp| listener.close(lp));
    lp.run()?;

    Timeline::stop(lp).ok_or("nothing was recorded")?.write_json(File::create(&path)?)?;
    println!("wrote {path}");
    Ok(())
}
