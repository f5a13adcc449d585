//! A WebSocket's id.

use std::ops::Deref;

use super::driver::{Handle, Socket};
use crate::{Loop, Scope};

/// The handle, with the verbs that its stream must follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tandem {
    pub(super) handle: Handle,
    /// It is known after the handle has closed too.
    pub(super) is_served: bool,
}

impl Tandem {
    pub(super) fn move_to(self, lp: &mut Loop, scope: Scope) {
        Socket::with(lp, self.handle, |lp, it| it.stream.move_to(lp, scope));
        self.handle.move_to(lp, scope);
    }

    pub(super) fn unref(self, lp: &mut Loop) {
        Socket::with(lp, self.handle, |lp, it| it.stream.unref(lp));
        self.handle.unref(lp);
    }

    pub(super) fn reref(self, lp: &mut Loop) {
        Socket::with(lp, self.handle, |lp, it| it.stream.reref(lp));
        self.handle.reref(lp);
    }
}

impl Deref for Tandem {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}
