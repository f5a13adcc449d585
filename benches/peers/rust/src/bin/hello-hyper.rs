//! An HTTP server on hyper, on one thread.

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use peers::hello::hyper_hello;
use peers::tokio_server::serve;

fn main() -> std::io::Result<()> {
    let mut http = http1::Builder::new();
    // Copying so small a body is cheaper than a vectored write.
    http.writev(false);
    serve(|stream| http.serve_connection(TokioIo::new(stream), service_fn(hyper_hello)))
}
