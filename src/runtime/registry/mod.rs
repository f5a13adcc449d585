//! The owner of the handle table, the scope tree and the serials, since membership is one invariant.

mod entry;
mod kind;
mod node;
mod rules;
mod scopes;
mod table;

pub(crate) use entry::{Activity, Entry, Host, Life, Object, Rhythm};
pub use kind::Details;
pub(crate) use kind::{Hook, Kind, Manner, Role};
pub(crate) use node::{Bond, Catch, Node, Status, Wait};
pub(super) use rules::{Doomed, Due};
pub(super) use table::Registry;
