//! The server behind the HTTP proxies. It refuses a request that lacks a forwarding field.

use std::convert::Infallible;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use peers::hello::hyper_hello;
use peers::tokio_server::serve;

const FORWARDING_FIELDS: [(&str, &str); 3] =
    [("via", "1.1 gateway"), ("x-forwarded-for", "127.0.0.1"), ("x-forwarded-host", "localhost")];

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let has =
        |&(name, value): &(&str, &str)| request.headers().get(name).is_some_and(|it| it == value);
    let is_forwarded = request.version() == Version::HTTP_11 && FORWARDING_FIELDS.iter().all(has);
    let mut response = hyper_hello(request).await?;
    if !is_forwarded {
        *response.status_mut() = StatusCode::BAD_REQUEST;
    }
    Ok(response)
}

fn main() -> std::io::Result<()> {
    let mut http = http1::Builder::new();
    http.writev(false);
    serve(|stream| http.serve_connection(TokioIo::new(stream), service_fn(answer)))
}
