//! The bytes that all of a server's clients make it hold.

use std::cell::Cell;
use std::rc::Rc;

use http::StatusCode;

use crate::http::proto::wire::Flaw;

pub(super) const OVERLOADED: Flaw =
    Flaw::new(StatusCode::SERVICE_UNAVAILABLE, "the server's buffers are full");

#[derive(Clone, Default)]
pub(super) struct Total(Rc<Cell<usize>>);

impl Total {
    #[inline]
    pub(super) fn get(&self) -> usize {
        self.0.get()
    }

    #[inline]
    pub(super) fn charge(&self, bytes: usize) -> Charge {
        self.0.set(self.get() + bytes);
        Charge { total: self.clone(), bytes: bytes.into() }
    }
}

/// For what a request came with, and for a streamed body, which grows afterwards.
pub(super) type Charges = (Charge, Option<Rc<Charge>>);

/// A part of the total, until it is dropped.
pub(super) struct Charge {
    total: Total,
    bytes: Cell<usize>,
}

impl Charge {
    #[inline]
    pub(super) fn set(&self, bytes: usize) {
        self.total.0.set(self.total.get() - self.bytes.replace(bytes) + bytes);
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}
