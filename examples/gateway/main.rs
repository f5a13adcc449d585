//! `gateway LISTEN UPSTREAM [FLAGS]`: a reverse proxy that shields its upstream and its clients.
//!
//! A failed upstream gives 502, a rejection 503 and a timeout 504. The gateway itself answers
//! `/healthz` and `/metrics`, and drains on SIGTERM. `--help` lists the flags.

mod fields;
mod metrics;
mod proxy;
mod settings;
mod tunnel;

use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use phaseloop::http::{Client, Response, Server, StatusCode};
use phaseloop::inspect::{Health, Watchdog};
use phaseloop::resilience::{BreakerConfig, BreakerState, Policy, RetryConfig};
use phaseloop::{Failure, ListenOptions, Loop};

use metrics::Board;
use proxy::Proxy;
use settings::Settings;

fn main() -> Result<(), Failure> {
    let settings = Settings::from_args();
    let metrics = Board::new(settings.loops);
    // With port 0, the first loop's port is the one that the others share.
    let bound = OnceLock::<String>::new();
    Loop::builder().run_on_threads(settings.loops, |lp, number| {
        lp.drain_on_signal(settings.grace)?;
        Watchdog::new(settings.watchdog).start(lp)?;
        Health::start(lp);
        let metrics = metrics.join(lp, number);
        let server = server(lp, &settings, metrics)?;
        let options = ListenOptions::new().reuse_port(settings.loops > 1);
        let listener = server.bind_with(lp, bound.get().unwrap_or(&settings.listen), options)?;
        let address = listener.local_addr(lp).ok_or("no address")?;
        bound.get_or_init(|| address.to_string());
        if number == settings.loops - 1 {
            println!("listening on {address}");
        }
        Ok(())
    })?;
    Ok(())
}

fn server(lp: &mut Loop, settings: &Settings, metrics: Board) -> Result<Server, Failure> {
    // The budget keeps retries from multiplying the load on an upstream that is in trouble.
    let retry = RetryConfig::new(settings.retries.saturating_add(1))
        .backoff(Duration::from_millis(25), Duration::from_millis(250))
        .budget(20.0, 10);
    let config = BreakerConfig::new().last_calls(20).open_for(settings.breaker_open);
    let guarded = |name| Policy::builder(name).retry(retry.clone()).breaker(config.clone());
    let policy =
        guarded("upstream").bulkhead(settings.bulkhead).deadline(settings.timeout).build(lp)?;
    let breaker = policy.breaker(lp).ok_or("the policy has no breaker")?;
    breaker.on_change(lp, |_, it| eprintln!("breaker: {:?} to {:?}", it.from, it.to));
    // An upload takes as long as its client likes, so it must hold nothing that others need. It has
    // no deadline and no slot, and its breaker closes again without probes.
    let uploads = guarded("uploads").build(lp)?;
    let breaker = uploads.breaker(lp).ok_or("the policy has no breaker")?;
    breaker.on_change(lp, move |lp, it| match it.to {
        BreakerState::HalfOpen => breaker.reset(lp),
        state => eprintln!("breaker for uploads: {state:?}"),
    });
    // The policies limit the calls. A connection that streams a response has left its bulkhead.
    let client = Client::builder()
        .timeout(Duration::MAX)
        .connect_timeout(settings.timeout)
        .head_timeout(settings.timeout)
        .read_timeout(settings.timeout.max(Duration::from_secs(60)))
        .max_connections(usize::MAX)
        .send_deadline(true)
        .build(lp)?;
    let proxy = Rc::new(Proxy {
        client,
        policy,
        uploads,
        upstream: settings.upstream.clone(),
        abandoned: 0.into(),
    });
    Ok(Server::streaming(move |lp, request, responder| {
        match request.uri().path() {
            "/healthz" => responder.text(lp, StatusCode::OK, "ok\n"),
            "/metrics" => {
                let head = Response::builder().header("content-type", "text/plain; version=0.0.4");
                responder.send(lp, head.body(metrics.page(lp))?);
            }
            _ => proxy.forward(lp, request, responder)?,
        }
        Ok(())
    }))
}
