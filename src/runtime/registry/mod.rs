//! The owner of the handle table, the scope tree and the serials, since membership is one invariant.

mod entry;
mod node;
mod rules;
mod scopes;
mod table;

pub use entry::Details;
pub(crate) use entry::{Activity, Entry, Host, Kind, Life, Manner, Object, Rhythm, Role};
pub(crate) use node::{Bond, Catch, Node, Status, Wait};
pub(super) use rules::{Doomed, Due};
pub(super) use table::Registry;
