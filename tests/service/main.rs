//! The layers of a web service, and HTTP/2, over loopback and on the virtual clock.

mod changing_files;
mod compression;
mod events;
mod extracting;
mod files;
mod following;
mod guards;
#[allow(dead_code, unused_imports, reason = "some of it is for the tests of HTTP/1")]
#[path = "../http/kit.rs"]
mod http1;
mod http2;
#[allow(dead_code, reason = "its server is for the tests of bare TLS")]
#[path = "../tls/identity.rs"]
mod identity;
mod kit;
mod routing;
mod simulated;
#[path = "../support/mod.rs"]
mod support;
mod websocket_client;
mod websocket_server;
