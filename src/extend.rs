//! What a library needs to add a protocol or a handle type of its own to the loop.
//!
//! This crate's `http`, `tls` and `web` modules are built on the public API alone.
//!
//! | To | Use |
//! |---|---|
//! | Define a handle type, with a close hook and a name in listings | [`HandleKind`], [`Custom`] and [`handle_verbs!`](crate::handle_verbs) |
//! | Give a handle a timeout | [`Custom::set_alarm`] and [`HandleKind::on_alarm`]; [`Custom::set_active`] keeps the loop alive until then |
//! | Do a little work in every turn | [`Custom::set_ready`] and [`HandleKind::on_ready`] |
//! | Run code soon, after the current callback | [`Custom::wake`] and [`HandleKind::on_wake`] |
//! | Call a user's handler so that a panic fails only one request | [`Scope::run`](crate::Scope::run) |
//! | Give each request a scope, and reply if it fails or is dropped, without a handle for each request | [`Custom::open_request`], [`HandleKind::on_request_failure`] and [`HandleKind::on_request_lost`] |
//! | Act when a user drops a value without replying | [`DropToken`] |
//! | Check whether a handler has left work running | [`Scope::has_work`](crate::Scope::has_work) |
//! | Check a pooled connection before reusing it | [`Stream::has_news`](crate::Stream::has_news) |
//! | Close an idle connection when its listener is full | [`Stream::offer_place`](crate::Stream::offer_place) |
//! | Reset a connection in the middle of a message | [`Stream::break_off`](crate::Stream::break_off) |
//! | Create an error like the loop's own | [`Error::new`](crate::Error::new) and [`Error::detail`](crate::Error::detail), or [`Error::io`](crate::Error::io) |
//! | Report an error that has no callback to receive it | [`Loop::report`](crate::Loop::report) |
//! | Split a stream's input into messages | [`Decoder`](crate::Decoder) |
//! | Encrypt, compress or tunnel a stream's bytes | [`Layer`] and [`Stream::add_layer`](crate::Stream::add_layer) |
//! | Send one large buffer many times without any copy | [`freeze`] and [`Stream::write_shared`](crate::Stream::write_shared) |
//! | Learn that a stream has closed, without replacing your user's `on_close` | [`Stream::add_close_hook`](crate::Stream::add_close_hook) |

pub use crate::handles::{Closing, Custom, HandleKind, Role};
pub use crate::runtime::DropToken;
pub use crate::stream::{Layer, Wire, freeze};
