//! An HTTP/2 server on hyper, on one thread.

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use peers::hello::hyper_hello;
use peers::tokio_server::serve;

fn main() -> std::io::Result<()> {
    let http = http2::Builder::new(TokioExecutor::new());
    serve(|stream| http.serve_connection(TokioIo::new(stream), service_fn(hyper_hello)))
}
