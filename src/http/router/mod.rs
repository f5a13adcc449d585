//! Choosing a handler by method and path.

mod chain;
mod paths;
mod routes;
mod table;

pub use chain::Next;
pub(super) use paths::Params;
pub use routes::Router;
