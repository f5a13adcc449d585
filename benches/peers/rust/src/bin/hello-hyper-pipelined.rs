//! An HTTP server on hyper, on one thread, which writes pipelined responses together.

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use peers::hello::hyper_hello;
use peers::tokio_server::serve;

fn main() -> std::io::Result<()> {
    let mut http = http1::Builder::new();
    http.writev(false).pipeline_flush(true);
    serve(|stream| http.serve_connection(TokioIo::new(stream), service_fn(hyper_hello)))
}
