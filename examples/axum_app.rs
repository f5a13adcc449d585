//! `axum_app [ADDRESS]`: an axum `Router`, served by hyper on the loop with no tokio runtime.
//!
//! It speaks HTTP/1.1 and cleartext HTTP/2 on one port. On SIGTERM it finishes the requests that it
//! has, and exits.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use bpaf::{Parser, positional};
use futures_util::future::{Either, select};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use phaseloop::compat::{HyperTimer, Io};
use phaseloop::{Failure, Loop, Stream, TcpListener};

fn app() -> Router {
    Router::new().route("/", get(async || "Hello from axum!\n"))
}

fn main() -> Result<(), Failure> {
    let address = positional("ADDRESS").fallback("127.0.0.1:8081".to_owned()).run();
    let lp = &mut Loop::new()?;
    lp.drain_on_signal(Duration::from_secs(10))?;
    let app = app();
    let listener = TcpListener::bind(lp, address, move |lp, conn| serve(lp, conn, app.clone()))?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

pub(crate) fn serve(lp: &mut Loop, conn: Stream, app: Router) {
    // The spawner is this connection's, so the futures of its HTTP/2 requests are in its scope.
    let mut http = Builder::new(lp.spawner());
    http.http1().timer(HyperTimer::new(lp)).http2().timer(HyperTimer::new(lp));
    let io = Io::new(lp, conn);
    lp.spawn(async move |task| {
        let mut serving = pin!(http.serve_connection(io, TowerToHyperService::new(app)));
        // An error here is the client's: it has left, or has sent something that is not HTTP.
        if let Either::Right(_) = select(serving.as_mut(), pin!(task.draining())).await {
            serving.as_mut().graceful_shutdown();
            let _ = serving.await;
        }
    });
}
