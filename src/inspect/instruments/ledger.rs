//! Adding up the accounts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::failure::Site;
use crate::inspect::client::PerClient;
use crate::inspect::records::{Accounts, ConnectionUsage, Running, SiteUsage, Usage};
use crate::runtime::Scope;

#[derive(Default)]
pub(crate) struct Ledger {
    /// By the address of the location, so the size of the program bounds it.
    sites: FxHashMap<usize, SiteUsage>,
    connections: PerClient<Usage>,
}

impl Ledger {
    pub(crate) fn charge(&mut self, running: &Running, took: Duration) {
        let call = Usage { calls: 1, total: took, longest: took };
        let empty = SiteUsage { location: running.site, usage: Usage::default() };
        self.sites.entry(std::ptr::from_ref(running.site).addr()).or_insert(empty).usage.add(call);
        if let Some(client) = running.client {
            self.connections.entry(client.scope).add(call);
        }
    }

    pub(crate) fn accounts(
        &self,
        connected: impl Iterator<Item = (Scope, Option<SocketAddr>)>,
    ) -> Accounts {
        // The compiler may give one line several addresses.
        let mut by_line = BTreeMap::<Site, Usage>::new();
        self.sites.values().for_each(|it| by_line.entry(it.location).or_default().add(it.usage));
        let mut sites: Vec<_> =
            by_line.into_iter().map(|(location, usage)| SiteUsage { location, usage }).collect();
        sites.sort_by_key(|site| Reverse(site.usage.total));
        let connections = connected.filter_map(|(scope, peer)| {
            Some(ConnectionUsage { scope, peer, usage: *self.connections.get(scope)? })
        });
        let mut connections: Vec<_> = connections.collect();
        connections.sort_by_key(|connection| Reverse(connection.usage.total));
        Accounts { sites, connections }
    }
}

impl Usage {
    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.total += more.total;
        self.longest = self.longest.max(more.longest);
    }
}
