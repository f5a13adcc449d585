//! What a library needs to add a protocol or a handle type of its own to the loop.
//!
//! This crate's `http`, `tls` and `web` modules are built on the public API alone.
//!
//! | To | Use |
//! |---|---|
//! | Define a handle type, with a close hook, an alarm and a name in listings | [`HandleKind`], [`Custom`] and [`handle_verbs!`](crate::handle_verbs) |
//! | Call a user's handler so that its panic costs one request | [`Scope::run`](crate::Scope::run) |
//! | Give each request a scope, and answer for one that fails | [`Custom::open_request`] |
//! | Keep a pool of connections, or close idle ones for new clients | [`Stream::has_news`](crate::Stream::has_news), [`Stream::offer_place`](crate::Stream::offer_place) |
//! | Act when a user drops something unanswered | [`DropToken`] |
//! | Make an error, and report it without failing | [`Error::new`](crate::Error::new), [`Loop::report`](crate::Loop::report) |
//! | Cut a stream's input into messages | [`Decoder`](crate::Decoder) |
//! | Transform a stream's bytes | [`Layer`] |
//! | Hear of a stream's close, beside its user | [`Stream::add_close_hook`](crate::Stream::add_close_hook) |

pub use crate::handles::{Closing, Custom, HandleKind, Role};
pub use crate::runtime::DropToken;
pub use crate::stream::{Layer, Wire};
