//! Server-sent events, as browsers read them with `EventSource`.

mod event;
mod stream;

pub use event::Event;
pub use stream::EventStream;
