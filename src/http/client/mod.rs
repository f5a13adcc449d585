//! The client. A fetch is one request, a link is one connection, and the dispatcher pairs them.

#[cfg(feature = "gzip")]
mod decoding;
mod dispatch;
mod fetch;
mod guarded;
mod handle;
mod interim;
mod link;
mod message;
#[cfg(feature = "redirects")]
mod redirects;
mod sequel;
mod settings;
mod upgraded;

pub(crate) use fetch::Waiter;
pub use guarded::AttemptError;
pub use handle::Client;
pub use interim::on_interim;
pub(crate) use message::Message;
pub use settings::ClientBuilder;
pub use upgraded::Upgraded;
