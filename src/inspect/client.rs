//! Whom a callback works for.
//!
//! A client is known by its connection's scope, not by the connection. The scope's operations run on
//! after a hang-up, and a client must not shed its name or its bill by leaving.

use std::net::SocketAddr;

use rustc_hash::FxHashMap;

use crate::runtime::{Id, Loop, Scope};

/// The other end of an accepted connection, which may have closed.
#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub(super) connection: Id,
    /// The connection's own scope.
    pub(super) scope: Scope,
    pub(super) peer: Option<SocketAddr>,
}

impl Loop {
    pub(super) fn peer_of(&self, id: Id) -> Option<SocketAddr> {
        (self.registry.get(id)?.kind.peer)(self, id)
    }
}

impl Client {
    pub(super) fn of(
        lp: &Loop,
        scope: Scope,
        peers: &mut PerClient<Option<SocketAddr>>,
    ) -> Option<Self> {
        let (connection, scope) = lp.client_of(scope)?;
        let peer = peers.entry(scope);
        *peer = peer.or_else(|| lp.peer_of(connection));
        Some(Self { connection, scope, peer: *peer })
    }
}

/// A value for each client, by the slot of its scope, so the most scopes at once bounds it.
#[derive(Default)]
pub(super) struct PerClient<T>(FxHashMap<u32, (Scope, T)>);

impl<T: Default> PerClient<T> {
    pub(super) fn get(&self, scope: Scope) -> Option<&T> {
        self.0.get(&scope.key.0).filter(|(holder, _)| *holder == scope).map(|(_, value)| value)
    }

    pub(super) fn entry(&mut self, scope: Scope) -> &mut T {
        let entry = self.0.entry(scope.key.0).or_insert_with(|| (scope, T::default()));
        if entry.0 != scope {
            *entry = (scope, T::default());
        }
        &mut entry.1
    }

    /// Those whose scopes have not exited, in no promised order.
    pub(super) fn remaining(&self, lp: &Loop) -> impl Iterator<Item = (Scope, &T)> {
        let all = self.0.values().map(|(scope, value)| (*scope, value));
        all.filter(|&(scope, _)| lp.client_of(scope).is_some())
    }
}
