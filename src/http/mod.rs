//! An HTTP/1.1 [`Server`] and [`Client`]. It needs the `http` feature.
//!
//! ```
//! use phaseloop::Loop;
//! use phaseloop::http::{Client, Server, StatusCode};
//!
//! let lp = &mut Loop::new()?;
//! let listener = Server::new(|lp, request, responder| {
//!     responder.text(lp, StatusCode::OK, format!("You asked for {}", request.uri()));
//! })
//! .bind(lp, "127.0.0.1:0")?;
//!
//! let url = format!("http://{}/tea", listener.local_addr(lp).unwrap());
//! Client::new(lp).get(lp, &url, move |lp, response| {
//!     assert_eq!(response?.body(), b"You asked for /tea");
//!     lp.stop();
//!     Ok(())
//! });
//! lp.run()?;
//! # Ok::<(), phaseloop::Error>(())
//! ```
//!
//! A body is either whole (buffered in a `Vec<u8>`) or streamed (a [`Body`]). Both are a
//! [`Payload`], so both can be sent. A message's head is its first line and its headers. With the
//! `tls` feature, the server and the client also support HTTPS.
//!
//! Further features add the parts of a web service: a `Router` with `middleware`, JSON through
//! `RequestExt`, `Files`, an `EventStream`, a `WebSocket`, and HTTP/2 in the server. `http-full`
//! enables them all.
//!
//! [`Request`], [`Response`] and their parts come from version 1 of the `http` crate. They are
//! re-exported so that a program need not depend on that crate.

// From the bottom up: the protocol without I/O, bodies, and the two sides that make the calls.
mod body;
mod client;
mod error;
mod payload;
mod proto;
mod server;

// The layers of a web service, on top of those.
#[cfg(feature = "sse")]
mod events;
#[cfg(any(feature = "json", feature = "router"))]
mod extract;
#[cfg(feature = "static-files")]
mod files;
#[cfg(feature = "json")]
mod json;
#[cfg(any(feature = "gzip", feature = "json"))]
mod media;
#[cfg(feature = "router")]
pub mod middleware;
#[cfg(feature = "router")]
mod router;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use ::http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version,
    header, request, response, uri,
};
pub use body::{Body, BodyWriter};
pub use client::{AttemptError, Client, ClientBuilder, Upgraded, on_interim};
pub(crate) use client::{Message as Outgoing, Waiter};
pub use error::StatusError;
#[cfg(feature = "sse")]
pub use events::{Event, EventStream};
#[cfg(any(feature = "json", feature = "router"))]
pub use extract::RequestExt;
#[cfg(feature = "static-files")]
pub use files::Files;
#[cfg(feature = "json")]
pub use json::json;
pub use payload::{AnyBody, Payload, Trailers};
#[cfg(feature = "router")]
pub use router::{Next, Router};
pub use server::{Interim, Responder, Server};
#[cfg(feature = "websocket")]
#[doc(inline)]
pub use websocket::{Message, WebSocket};

/// The header that carries a caller's remaining time, in whole milliseconds: `x-timeout-ms`. See
/// [`ClientBuilder::send_deadline`] and [`Server::adopt_deadline`].
pub const DEADLINE_HEADER: HeaderName = HeaderName::from_static("x-timeout-ms");

type Site = &'static std::panic::Location<'static>;

const DEFAULT_MAX_HEAD: usize = 64 * 1024;
/// How many bytes may wait for their reader before the connection that brings them is paused.
const HIGH_WATER: usize = 64 * 1024;
/// How many may wait at all, as on a stream.
const WRITE_LIMIT: usize = 64 * 1024 * 1024;
