//! The scopes of clients: making them, waiting for their replies, and what outlives them.

use std::collections::BTreeSet;

use super::registry::{Node, Wait};
use super::{Bond, Exit, Id, Loop, Scope, ScopeKey, Status};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::time::Instant;

/// The lines whose chains of timeouts have been cut, and reported.
#[derive(Default)]
struct CutChains(BTreeSet<Site>);

impl Loop {
    /// Makes the scope of a client, or of one of its requests.
    pub(crate) fn child_scope(&mut self, parent: Scope, site: Site) -> Option<Scope> {
        let key = self.registry.add_scope(self.registry.scopes.find(parent)?, site, Bond::Child);
        if self.scope_count() > self.config.queue_limit {
            // The child takes the blame, or one client too many would fail the whole server.
            self.overflow(key, site, "scope tree");
            self.stop_scope(key, Status::Cancelled(Exit::Failed));
        }
        Some(self.registry.scopes.handle(key))
    }

    /// The accepted connection that `scope` works for, and that connection's own scope.
    pub(crate) fn client_of(&self, scope: Scope) -> Option<(Id, Scope)> {
        let scopes = &self.registry.scopes;
        let own = scopes[scopes.find(scope)?].client;
        Some((scopes[own].connection?, scopes.handle(own)))
    }

    /// Whether a request under `scope`, or a timeout that is due by `horizon`, may still write a
    /// reply. If so, `id` is queued for the pending phase when it is worth asking again.
    pub(crate) fn await_reply(&mut self, scope: Scope, horizon: Instant, id: Id) -> bool {
        let Some(top) = self.registry.scopes.find(scope) else { return false };
        self.registry.scopes.survey(top);
        let scopes = &self.registry.scopes;
        let last_timeout = || {
            let owners = scopes.subtree(top, |_| true).filter(|&key| scopes[key].has_timeouts());
            let members = owners.flat_map(|key| self.registry.members(key));
            let work = members.filter(|(_, entry)| entry.is_work());
            let due = work.filter_map(|(id, it)| Some((self.time.timer_deadline(id)?, id, it)));
            let last = due.filter(|&(at, ..)| at <= horizon).max_by_key(|&(at, ..)| at);
            last.map(|(_, timeout, entry)| (entry.owner(), Some(timeout)))
        };
        let wait = scopes.is_busy(top, Wait::Reply).then_some((top, None)).or_else(last_timeout);
        wait.map(|(key, on)| self.registry.scopes.edit(key).reply_wait = Some((id, on))).is_some()
    }

    pub(crate) fn current_node(&self) -> &Node<Self> {
        &self.registry.scopes[self.current()]
    }

    /// Whether a timeout that is due may fire, or is one too many for a scope that has finished.
    pub(crate) fn follow_link(&mut self, key: ScopeKey, site: Site, link: u32) -> bool {
        let limit = self.config.timeout_chain_limit;
        let may_fire = self.registry.scopes.follow_link(key, link) <= limit;
        if !may_fire && self.singleton::<CutChains>().0.insert(site) {
            std::hint::cold_path();
            let error = Error::new(ErrorKind::TimeoutChain, "fire", "timeout")
                .detail(format!("{limit} fired one after another since their scope finished"))
                .detail("`unref` it to drop it with its scope, or start it in `lp.detached` to let it go on");
            self.report(site, error);
        }
        may_fire
    }

    /// Whether the last timeout that came due in the current scope was dropped from its chain.
    pub(crate) fn is_chain_cut(&self) -> bool {
        self.current_node().link > self.config.timeout_chain_limit
    }

    /// Adds to `error` where a closed service was made. If that line's services have closed with
    /// their scope it says what to do, and the first time also gives the line.
    pub(crate) fn explain_closed(&mut self, id: Id, error: Error) -> (Error, Option<Site>) {
        let Some(site) = self.registry.birthplace(id) else { return (error, None) };
        let Some(is_news) = self.registry.was_outlived(site) else {
            return (error.detail(format_args!("it was made at {site}")), None);
        };
        let error = error.detail(format_args!("it was made at {site}, in a scope that has gone"));
        let news = is_news.then_some(site);
        (error.detail("to use it for every client, make it in `lp.shared` or `lp.local`"), news)
    }
}
