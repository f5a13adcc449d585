//! Closing connections that take more than their share of the loop's time.

use std::any::Any;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::bans::Bans;
use super::client::PerClient;
use super::nesting::{Ended, Nesting};
use super::refusal::refuse;
use super::site::users_site;
use crate::chain::Chain;
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::runtime::{Admission, Loop, Manner, Scope};
use crate::time::Instant;

/// A limit on the time that the callbacks of each accepted connection may take.
///
/// When a callback takes a connection over the limit, the connection's scope fails with
/// [`ErrorKind::OverBudget`]. The connection is reset, and the [error hook](Loop::on_error) is
/// called. That happens only after the callback returns, so a budget does not shorten the first
/// stall. To keep the client from repeating it, add a [ban](Self::ban_for).
///
/// A connection is charged for the callbacks in its scope, even those that run after the client has
/// disconnected. It is not charged for datagrams or [detached](Loop::detached) work. A nested
/// callback or drop is charged only to the connection of its own scope.
///
/// Time is measured on the loop's clock, so leave a margin for a machine that pauses the process.
/// Printing a panic's backtrace counts too, and with `RUST_BACKTRACE` set that alone can exceed a
/// budget.
///
/// ```
/// use phaseloop::inspect::Budget;
/// use phaseloop::{Error, ErrorKind, Loop, TcpListener};
/// use std::time::Duration;
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// Budget::new(Duration::from_millis(100), Duration::from_secs(1))
///     .ban_for(Duration::from_secs(60))
///     .start(lp)?;
/// let slow = TcpListener::bind(lp, "127.0.0.1:0", |lp, _| lp.block_for(Duration::from_secs(1)))?;
/// let _client = std::net::TcpStream::connect(slow.local_addr(lp).unwrap())?;
/// lp.on_error(|lp, failure| {
///     assert_eq!(failure.downcast_ref().map(Error::kind), Some(ErrorKind::OverBudget));
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a budget does nothing until it is started"]
pub struct Budget {
    limit: Duration,
    period: Duration,
    ban: Duration,
}

impl Budget {
    /// Allows each connection `limit` in each `period`. A period begins with a callback.
    pub fn new(limit: Duration, period: Duration) -> Self {
        Self { limit, period, ban: Duration::ZERO }
    }

    /// After an overrun, also fails the other connections from that IP address, and for `time`
    /// resets new ones before any accept callback runs. Clients behind one proxy or NAT share an
    /// address, and so a ban.
    ///
    /// Up to 16,384 addresses are banned at once. One more ends the oldest ban, and its error says so.
    pub fn ban_for(mut self, time: Duration) -> Self {
        self.ban = time;
        self
    }

    /// Applies the budget to every accepted connection, replacing any earlier budget and its bans.
    ///
    /// # Errors
    /// If the limit is zero, or longer than the period.
    pub fn start(self, lp: &mut Loop) -> Result<(), Error> {
        if self.limit.is_zero() || self.limit > self.period {
            return Err(refuse("budget", "the limit must be above zero, and within the period"));
        }
        let enforcer = Enforcer {
            budget: self,
            running: Nesting::default(),
            spending: PerClient::default(),
            bans: Bans::default(),
            overruns: 0,
            turned_away: 0,
        };
        lp.dispatch.swap_admission(Some(Box::new(enforcer)));
        Ok(())
    }

    /// Removes the loop's budget and its bans.
    pub fn stop(lp: &mut Loop) {
        lp.dispatch.swap_admission(None);
    }
}

#[derive(Default)]
struct Spending {
    peer: Option<SocketAddr>,
    period_ends: Option<Instant>,
    spent: Duration,
    has_overrun: bool,
}

/// A callback that works for a client.
struct Billable {
    /// The connection's own scope.
    client: Scope,
    scope: Scope,
    site: Site,
}

pub(super) struct Enforcer {
    budget: Budget,
    running: Nesting<Option<Billable>>,
    spending: PerClient<Spending>,
    bans: Bans,
    overruns: u64,
    turned_away: u64,
}

impl Admission<Loop> for Enforcer {
    fn callback_begins(&mut self, lp: &Loop, scope: Scope, site: Site) {
        let work = lp.client_of(scope).map(|(connection, client)| {
            let peer = &mut self.spending.entry(client).peer;
            *peer = peer.or_else(|| lp.peer_of(connection));
            Billable { client, scope, site }
        });
        // Work for no client is timed only to take it off the bill of the callback around it.
        if work.is_some() || self.running.depth() > 0 {
            self.running.begin(work, lp.read_clock());
        }
    }

    fn callback_ends(&mut self, lp: &mut Loop) {
        if self.running.depth() > 0
            && let Some(Ended { what: Some(work), began, own }) = self.running.end(lp.read_clock())
        {
            self.charge(lp, work, began, own);
        }
    }

    fn turns_away(&mut self, lp: &Loop, peer: SocketAddr) -> bool {
        let is_banned = self.bans.contains(address(peer), lp.read_clock());
        self.turned_away += u64::from(is_banned);
        is_banned
    }
}

/// Fails the connection that `scope` works for, once the current callback has ended.
fn fail_connection(lp: &mut Loop, scope: Scope, site: Site, error: Error, chain: Option<Chain>) {
    let Some((id, Scope { key: own, .. })) = lp.client_of(scope) else { return };
    // If it was moved, the failure of its scope would not reach it.
    let was_moved = lp.owner_of(id).is_some_and(|it| lp.registry.scopes[it.key].client != own);
    if !lp.registry.scopes[own].status.is_cancelled() {
        lp.raise(own, site, error, chain);
    }
    if was_moved {
        lp.close_handle(id, Manner::Abort);
    }
}

impl Enforcer {
    pub(super) fn of(lp: &Loop) -> Option<&Self> {
        (lp.dispatch.admission()? as &dyn Any).downcast_ref()
    }

    pub(super) fn overruns(&self) -> u64 {
        self.overruns
    }

    pub(super) fn turned_away(&self) -> u64 {
        self.turned_away
    }

    fn charge(&mut self, lp: &mut Loop, work: Billable, began: Instant, took: Duration) {
        let Budget { limit, period, ban } = self.budget;
        let spending = self.spending.entry(work.client);
        if spending.period_ends.is_none_or(|end| began >= end) {
            (spending.period_ends, spending.spent) = (Some(began + period), Duration::ZERO);
        }
        spending.spent += took;
        if spending.spent <= limit || std::mem::replace(&mut spending.has_overrun, true) {
            return;
        }
        self.overruns += 1;
        let Spending { peer, spent, .. } = *spending;
        let (now, site, chain) =
            (lp.read_clock(), users_site(lp, work.site, work.scope), lp.chain());
        let mut error = over_budget(peer).detail(format_args!(
            "its callbacks took {spent:.1?}, and {limit:?} in {period:?} is allowed"
        ));
        let banned = peer.filter(|_| !ban.is_zero()).map(address);
        if let Some(address) = banned {
            error = error.detail(format_args!("{address} is turned away for {ban:?}"));
            if let Some(pardoned) = self.bans.add(address, now, now + ban) {
                error =
                    error.detail(format_args!("the list is full, so {pardoned} is let back in"));
            }
        }
        fail_connection(lp, work.scope, site, error, chain.clone());
        // Or a client could open its connections first, and spoil them one by one.
        let siblings = banned.map(|banned| self.clients_at(lp, banned)).unwrap_or_default();
        for (scope, peer) in siblings.into_iter().filter(|&(scope, _)| scope != work.client) {
            let error = over_budget(Some(peer)).detail("its address is turned away");
            fail_connection(lp, scope, site, error, chain.clone());
        }
    }

    /// Those that are connected, and those that have hung up and left work behind.
    fn clients_at(&self, lp: &Loop, banned: IpAddr) -> Vec<(Scope, SocketAddr)> {
        let connected = lp.accepted_connections().map(|(id, scope)| (scope, lp.peer_of(id)));
        let charged = self.spending.remaining(lp).map(|(scope, spending)| (scope, spending.peer));
        let by_slot: BTreeMap<_, _> = (connected.chain(charged))
            .filter_map(|(scope, peer)| Some((scope.key.0, (scope, peer?))))
            .filter(|&(_, (_, peer))| address(peer) == banned)
            .collect();
        by_slot.into_values().collect()
    }
}

/// A dual-stack listener sees an IPv4 client under another spelling.
fn address(peer: SocketAddr) -> IpAddr {
    peer.ip().to_canonical()
}

fn over_budget(peer: Option<SocketAddr>) -> Error {
    let subject = peer.map_or_else(|| "a local client".into(), |peer| peer.to_string());
    Error::new(ErrorKind::OverBudget, "serve", subject)
}
