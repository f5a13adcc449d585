//! What every HTTP server answers. `harness/http1.py` checks it.

use std::convert::Infallible;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response};

pub const BODY: &str = "Hello, World!";
pub const CONTENT_TYPE: &str = "text/plain; charset=utf-8";

#[inline]
pub async fn hyper_hello(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let mut response = Response::new(Full::new(Bytes::from_static(BODY.as_bytes())));
    let content_type = const { HeaderValue::from_static(CONTENT_TYPE) };
    response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    Ok(response)
}
