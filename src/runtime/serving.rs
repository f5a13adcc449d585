//! The scopes that higher floors make for their work: clients, futures and guarded requests.

use std::any::Any;
use std::collections::BTreeSet;
use std::mem;

use super::event_loop::{Kind, Loop};
use super::id::{Exit, Id, Scope, ScopeKey};
use super::registry::{Bond, Catch, Life, Manner, Object, Role, Status, Wait};
use super::stopping::Outlived;
use crate::chain::Chain;
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};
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

    /// Makes a child of the current scope that stays open when that finishes.
    pub(crate) fn bound_scope(&mut self, site: Site, bond: Bond) -> Scope {
        let key = self.add_scope(self.current(), site, bond);
        self.registry.scopes.handle(key)
    }

    /// Says that `scope`, and the children that it will have, work for `connection`.
    pub(crate) fn dedicate_scope(&mut self, scope: Scope, connection: Id) {
        if let Some(key) = self.registry.scopes.find(scope) {
            self.registry.scopes.dedicate(key, connection);
        }
    }

    /// The accepted connection that `scope` works for, and that connection's own scope.
    #[inline]
    pub(crate) fn client_of(&self, scope: Scope) -> Option<(Id, Scope)> {
        let scopes = &self.registry.scopes;
        scopes.client(scopes.find(scope)?).map(|(id, own)| (id, scopes.handle(own)))
    }

    /// Every accepted connection that is still in the table, with its own scope.
    pub(crate) fn accepted_connections(&self) -> impl Iterator<Item = (Id, Scope)> {
        let own = |scope| self.client_of(scope).filter(|&(_, own)| own == scope);
        self.scopes().filter_map(own).filter(|&(id, _)| self.registry.get(id).is_some())
    }

    /// Fails the connection that `scope` works for, once the current callback has ended.
    pub(crate) fn fail_connection(
        &mut self,
        scope: Scope,
        site: Site,
        error: Error,
        chain: Option<Chain>,
    ) {
        let scopes = &self.registry.scopes;
        let Some((id, own)) = scopes.find(scope).and_then(|key| scopes.client(key)) else { return };
        // If it was moved, the failure of its scope would not reach it.
        let was_moved =
            self.registry.get(id).is_some_and(|it| scopes.client(it.owner()) != Some((id, own)));
        if !scopes[own].status().is_cancelled() {
            self.raise(own, Failure::at(site, error.clone()).with_chain(chain), error);
        }
        if was_moved {
            self.close_handle(id, Manner::Abort);
        }
    }

    /// How many of the scope's own requests are not finished.
    #[inline]
    pub(crate) fn requests_in(&self, key: ScopeKey) -> u32 {
        self.registry.scopes[key].requests()
    }

    /// Whether a request under `scope`, or a timeout that is due by `horizon`, may still write a
    /// reply. If so, `id` is queued for the pending phase when it is worth asking again.
    pub(crate) fn await_reply(&mut self, scope: Scope, horizon: Instant, id: Id) -> bool {
        let Some(top) = self.registry.scopes.find(scope) else { return false };
        let wait = if self.registry.scopes.is_busy(top, Wait::Reply) {
            Some((top, None))
        } else {
            let scopes = &self.registry.scopes;
            let members = scopes.subtree(top, |_| true).filter(|&key| scopes[key].has_timeouts());
            let timeouts =
                members.flat_map(|key| self.registry.members(key)).filter(|it| it.1.is_work());
            let due = timeouts
                .filter_map(|(id, it)| Some((self.time.timer_deadline(id)?, id, it.owner())));
            let last = due.filter(|&(at, ..)| at <= horizon).max_by_key(|&(at, ..)| at);
            last.map(|(_, timeout, owner)| (owner, Some(timeout)))
        };
        wait.map(|(key, on)| self.registry.scopes[key].edit().reply_wait = Some((id, on))).is_some()
    }

    /// The place in its chain of a timeout that is set now.
    #[inline]
    pub(crate) fn next_link(&self) -> u32 {
        self.registry.scopes.next_link(self.current())
    }

    /// Whether a timeout that is due may fire, or is one too many for a scope that has finished.
    #[inline]
    pub(crate) fn follow_link(&mut self, key: ScopeKey, site: Site, link: u32) -> bool {
        #[cold]
        fn tell(lp: &mut Loop, site: Site) {
            if lp.singleton::<CutChains>().0.insert(site) {
                let limit = lp.config.timeout_chain_limit;
                let error = Error::new(ErrorKind::TimeoutChain, "fire", "timeout")
                    .detail(format_args!("{limit} fired one after another since their scope finished"))
                    .detail("`unref` it to drop it with its scope, or start it in `lp.detached` to let it go on");
                lp.report(site, error);
            }
        }
        let may_fire = self.registry.scopes.follow_link(key, link, self.config.timeout_chain_limit);
        if !may_fire {
            tell(self, site);
        }
        may_fire
    }

    /// Whether the last timeout that came due in the current scope was dropped from its chain.
    pub(crate) fn is_chain_cut(&self) -> bool {
        self.next_link() - 1 > self.config.timeout_chain_limit
    }

    pub(crate) fn is_left_over(&self) -> bool {
        self.registry.scopes[self.current()].is_left_over()
    }

    /// Adds to `error` where a closed service was made. If that line's services have closed with
    /// their scope it says what to do, and the first time also gives the line.
    pub(crate) fn explain_closed(&mut self, id: Id, error: Error) -> (Error, Option<Site>) {
        let Some(site) = self.registry.birthplace(id) else { return (error, None) };
        let Some(is_told) = self.singleton::<Outlived>().0.get_mut(&site) else {
            return (error.detail(format_args!("it was made at {site}")), None);
        };
        let error = error.detail(format_args!("it was made at {site}, in a scope that has gone"));
        let news = (!mem::replace(is_told, true)).then_some(site);
        (error.detail("to use it for every client, make it in `lp.shared` or `lp.local`"), news)
    }

    /// Makes a request's scope under `parent`, with one entry, which hears of its failure.
    pub(crate) fn insert_guarded<T: Any>(
        &mut self,
        parent: Scope,
        kind: &'static Kind,
        site: Site,
        catch: Catch<Self>,
        object: impl FnOnce(Scope) -> T,
    ) -> Option<Id> {
        let key = self.add_scope(self.registry.scopes.find(parent)?, site, Bond::Request);
        let object = Object::Boxed(Box::new(object(self.registry.scopes.handle(key))));
        let id = self.insert_object(kind, site, key, object);
        self.registry.scopes[key].edit().catcher = Some((id, catch));
        Some(id)
    }

    /// Finishes a guarded scope whose result has been given. Its failures now go to the error hook.
    pub(crate) fn finish_guarded(&mut self, scope: Scope) {
        if let Some(key) = self.registry.scopes.find(scope) {
            self.registry.scopes[key].edit().catcher = None;
            self.stop_scope(key, Status::Finished);
        }
    }

    /// Like [`Scope::set_deadline`], listed at the user's line rather than at ours.
    pub(crate) fn set_deadline_from(&mut self, scope: Scope, site: Site, at: Instant) {
        if let Some(key) = self.registry.scopes.find(scope) {
            self.set_deadline_of(key, site, Some(at));
        }
    }

    /// Cancels a scope, and tells whether work that cannot be stopped still goes on in it: a
    /// [`Role::Request`] entry that did not retire when it was aborted.
    pub(crate) fn cut_short(&mut self, scope: Scope, exit: Exit) -> bool {
        let Some(top) = self.registry.scopes.find(scope) else { return false };
        self.stop_scope(top, Status::Cancelled(exit));
        // An ancestor's cancellation may be under way, and not have reached these yet.
        for id in self.requests_under(top, Life::Open).collect::<Vec<_>>() {
            if self.is_open(id) {
                self.close_handle(id, Manner::Abort);
            }
        }
        self.requests_under(top, Life::Closing).next().is_some()
    }

    fn requests_under(&self, top: ScopeKey, life: Life) -> impl Iterator<Item = Id> {
        let members =
            self.registry.scopes.subtree(top, |_| true).flat_map(|key| self.registry.members(key));
        members
            .filter(move |(_, it)| it.kind.role == Role::Request && it.life == life)
            .map(|it| it.0)
    }
}
