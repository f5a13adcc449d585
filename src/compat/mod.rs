//! Adapters that let async Rust's libraries run on the loop, each behind a feature.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio-io` | tokio 1's `AsyncRead` and `AsyncWrite` for `Io`, which wraps a [`Stream`](crate::Stream) |
//! | `futures-io` | futures-io 0.3's traits of those names for `Io` |
//! | `hyper` | hyper 1's I/O traits for `Io`, its `Executor` for [`Spawner`](crate::task::Spawner), and `HyperTimer` |
//! | `tokio-util` | `Codec`, which makes a tokio-util 0.7 decoder a [`Decoder`](crate::Decoder) |
//! | `tower` | tower-layer 0.3's `Layer` for a [`Policy`](crate::resilience::Policy), and `AtMostOnce` |
//! | `tracing` | `Scope::instrument` for the spans of tracing 0.1, and reports as events |
//!
//! The adapters are `Send` because libraries require that, but only a future on their own loop may
//! poll them.

#[cfg(feature = "tokio-util")]
mod codec;
#[cfg(feature = "hyper")]
mod hyper;
#[cfg(any(feature = "futures-io", feature = "hyper", feature = "tokio-io"))]
mod io;
#[cfg(any(feature = "futures-io", feature = "hyper", feature = "tokio-io"))]
mod io_traits;
#[cfg(feature = "tracing")]
mod spans;
#[cfg(feature = "tower")]
mod tower;

#[cfg(feature = "tokio-util")]
pub use codec::Codec;
#[cfg(any(feature = "futures-io", feature = "hyper", feature = "tokio-io"))]
pub use io::Io;

#[cfg(feature = "hyper")]
pub use self::hyper::HyperTimer;
#[cfg(feature = "tower")]
pub use self::tower::{AtMostOnce, GuardError, Guarded, ResponseFuture};
