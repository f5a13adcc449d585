//! `hello_http [ADDRESS] [--cert FILE --key FILE]`: the smallest web server.
//!
//! `GET /` says hello, and `POST /echo` answers with the body, of up to 16 MiB. With a certificate
//! and a key in PEM, and the `tls` feature, it speaks HTTPS.

use std::time::Duration;

use bpaf::{Parser, construct, long, positional};
use phaseloop::http::{Method, Response, Server, StatusCode};
use phaseloop::{Failure, Loop};

fn main() -> Result<(), Failure> {
    let (chain, key) =
        (long("cert").argument::<String>("FILE"), long("key").argument::<String>("FILE"));
    let tls = construct!(chain, key).optional();
    let address = positional("ADDRESS").fallback("127.0.0.1:8080".to_owned());
    let (tls, address) = construct!(tls, address).run();
    let server =
        Server::new(|lp, request, responder| match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/") => {
                responder.text(lp, StatusCode::OK, "Hello, World!")
            }
            (&Method::POST, "/echo") => responder.send(lp, Response::new(request.body())),
            _ => responder.text(lp, StatusCode::NOT_FOUND, "Not Found"),
        });
    let server = match tls {
        Some((chain, key)) => secure(server, &chain, &key)?,
        None => server,
    };
    let lp = &mut Loop::new()?;
    lp.drain_on_signal(Duration::from_secs(5))?;
    let listener = server.bind(lp, address)?;
    println!("listening on {}", listener.local_addr(lp).ok_or("no address")?);
    Ok(lp.run()?)
}

#[cfg(feature = "tls")]
fn secure(server: Server, chain: &str, key: &str) -> Result<Server, Failure> {
    let read = |path| std::fs::read(path).map_err(|error| format!("read {path}: {error}"));
    Ok(server.tls(phaseloop::tls::Acceptor::from_pem(read(chain)?, read(key)?)?))
}

#[cfg(not(feature = "tls"))]
fn secure(_: Server, _: &str, _: &str) -> Result<Server, Failure> {
    Err("HTTPS needs --features http,tls".into())
}
