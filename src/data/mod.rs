//! Data structures that do no I/O and know nothing of the loop.

pub(crate) mod batches;
pub(crate) mod bounded;
pub(crate) mod contained;
#[allow(unsafe_code)]
pub(crate) mod inline;
pub(crate) mod list;
pub(crate) mod mailbox;
pub(crate) mod outbox;
pub(crate) mod scattered;
pub(crate) mod serials;
pub(crate) mod slots;
pub(crate) mod sparse;
pub(crate) mod tree;
pub(crate) mod wheel;
