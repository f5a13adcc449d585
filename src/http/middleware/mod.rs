//! Middleware for [`Router::wrap`](super::Router::wrap) and [`with`](super::Router::with). It needs the
//! `router` feature.
//!
//! Middleware is a handler with one more argument, the [`Next`](super::Next) step. To see the response,
//! it calls [`on_response`](super::Responder::on_response) before it passes the request on.
//!
//! ```
//! use phaseloop::http::middleware::deadline;
//! use phaseloop::http::{Router, StatusCode};
//! use std::time::Duration;
//!
//! let router = Router::new()
//!     .wrap(|lp, request, mut responder, next| {
//!         let line = format!("{} {}", request.method(), request.uri());
//!         responder.on_response(lp, move |_, response| println!("{line} {}", response.status()));
//!         next.run(lp, request, responder);
//!     })
//!     .get("/", |lp, _, responder| responder.text(lp, StatusCode::OK, "hello"))
//!     .with(deadline(Duration::from_secs(2)));
//! ```

#[cfg(feature = "gzip")]
mod compression;
mod guards;

#[cfg(feature = "gzip")]
pub use compression::gzip;
pub use guards::{deadline, policy};
