//! A single-threaded event loop with libuv's phases, Node's microtasks and scoped callbacks.
//!
//! ```
//! use phaseloop::{Loop, Stream, TcpListener};
//!
//! let lp = &mut Loop::new()?;
//! let server = TcpListener::bind(lp, "127.0.0.1:0", |lp, conn| {
//!     conn.on_data(lp, move |lp, bytes| conn.write(lp, bytes));
//! })?;
//!
//! let client = Stream::connect(lp, server.local_addr(lp).unwrap(), |_, conn| Ok(conn.map(drop)?));
//! client.write(lp, "hello\n");
//! client.on_line(lp, 80, move |lp, line| {
//!     assert_eq!(line, "hello");
//!     client.close(lp);
//!     server.close(lp);
//! });
//! lp.run()?;
//! # Ok::<(), phaseloop::Failure>(())
//! ```
//!
//! - **The [`Loop`] owns everything**, and every callback receives it. Handles such as [`Stream`],
//!   [`Timer`] and [`State`] are small `Copy` ids, which closures capture with `move`.
//! - **The order is libuv's**: each turn goes through the [`Phase`]s, and after every callback
//!   the tick and microtask queues drain as in Node.
//! - **Every callback runs in a [`Scope`]**, which owns what the callback creates. A panic, an
//!   `Err` or a deadline costs that scope and nothing else. When a client leaves, its streams and
//!   intervals close, and its timeouts and futures go on. [`resilience`] builds timeouts, circuit
//!   breakers and bulkheads on this.
//!
//! # Conventions
//!
//! - The loop is the first argument and the callback the last. A callback never runs inside the
//!   call that registers it, and may return any [`Outcome`].
//! - Set-up that can fail at once returns a `Result`. Everything else reports through its
//!   callback, exactly once unless its scope fails or is cancelled.
//! - A handle that is closed, or belongs to another loop, reaches nothing: commands do nothing,
//!   queries answer `None`, and operations get [`ErrorKind::Closed`]. Only `lp[state]` and
//!   [`State::with`] panic.
//!
//! # Features
//!
//! None is on by default, and each only adds.
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` | The `http` module: an HTTP/1.1 server and client, on the types of `http` 1 |
//! | `router`, `json`, `static-files`, `gzip`, `sse`, `websocket`, `http2`, `redirects` | The parts of a web service, in `http` |
//! | `http-full` | All of those, and `tls` |
//! | `tls` | The `tls` module, on the types of rustls 0.23; with `http`, HTTPS |
//! | `watch` | The `watch` module: changes to files |
//! | `web` | The `web` module: the browser's task queues, events and frames |
//! | `sim` | The `sim` module: a faulty network, replayed from a seed |
//! | `log` | Reports go to the `log` facade, if the program has a logger |
//! | `prometheus` | `inspect::prometheus`: a metrics page |
//! | `trace-json` | `inspect::Timeline::write_json`: a trace for Perfetto |
//! | `explorer` | `inspect::Explanation::write_html`: a page that steps through a run |
//! | `futures-io`, `hyper`, `tokio-io`, `tokio-util`, `tower`, `tracing` | The adapters in [`compat`] |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod chain;
pub mod compat;
mod cores;
mod data;
mod dial;
mod error;
pub mod extend;
mod failure;
pub mod fs;
mod handles;
#[cfg(feature = "http")]
pub mod http;
pub mod inspect;
mod locking;
#[cfg(doctest)]
mod manual;
mod net;
pub mod process;
mod report;
pub mod resilience;
mod runtime;
mod signal;
#[cfg(feature = "sim")]
pub mod sim;
mod stream;
#[allow(unsafe_code)]
mod sys;
pub mod task;
mod time;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "tls")]
mod tls_methods;
#[cfg(feature = "watch")]
pub mod watch;
#[cfg(feature = "web")]
pub mod web;
pub mod work;

pub use bytes::Bytes;
pub use data::bounded::SendError;
pub use error::{Error, ErrorKind};
pub use failure::Failure;
pub use handles::{
    Callback, Channel, Check, Direction, FdWatcher, Idle, Join, Prepare, Remote, Repeat, Sender,
    State, Timeout, Timer, TryJoin,
};
pub use inspect::listing::HandleInfo;
pub use net::{
    Datagram, Inherited, InheritedSocket, ListenOptions, StdStream, TcpListener, ToAddress,
    UdpBindOptions, UdpSocket, UnixListener,
};
pub use runtime::{Exit, Handle, Immediate, Loop, LoopBuilder, Outcome, Phase, RunMode, Scope};
pub use signal::SignalWatcher;
pub use stream::{Decoded, Decoder, Frames, Lines, Stream, StreamTimeout};
pub use sys::{Membership, Signal, UdpOption, WindowSize};
pub use time::Instant;
