//! The owner of the handle table, the scope tree and the serials, since membership is one invariant.

mod entry;
mod kind;
mod node;
mod rules;
mod serials;
mod table;
mod tree;

pub(crate) use entry::{Activity, Entry, Life, Object, Rhythm};
pub use kind::Details;
pub(crate) use kind::{Hook, Kind, Manner, Role};
pub(crate) use node::{Bond, Catch, Status, Wait};
pub(super) use rules::{Due, Stopping};
pub(crate) use table::Registry;
