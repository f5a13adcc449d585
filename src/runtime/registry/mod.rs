//! The owner of the handle table, the scope tree and the serials, since membership is one invariant.

mod entry;
mod node;
mod rules;
mod scopes;
mod table;

pub use entry::Details;
pub(crate) use entry::{
    Activity, Entry, Fall, Host, Kind, Life, Loss, Manner, Object, Rhythm, Role,
};
pub(crate) use node::{Bond, Node, Status, Wait};
pub(super) use rules::{Doom, Due};
pub(super) use table::Registry;
