//! The scopes of clients: waiting for their replies, and what outlives them.

use std::collections::BTreeSet;

use super::registry::Wait;
use super::{Call, Callee, Exit, Id, Loop, Role, Scope, Status};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::time::Instant;

/// The lines whose chains of timeouts have been cut, and reported.
#[derive(Default)]
struct CutChains(BTreeSet<Site>);

impl Loop {
    /// The accepted connection that `scope` works for, and that connection's own scope.
    pub(crate) fn client_of(&self, scope: Scope) -> Option<(Id, Scope)> {
        let scopes = &self.registry.scopes;
        let own = scopes[scopes.find(scope)?].client;
        Some((scopes.connection(own)?, scopes.handle(own)))
    }

    /// Whether nothing else in `scope` or its children can act any more.
    pub(crate) fn is_only_work_in(&self, scope: Scope, id: Id) -> bool {
        let scopes = &self.registry.scopes;
        let Some(key) = scopes.find(scope) else { return false };
        let mut others = self.registry.members(key).filter(|it| it.0 != id && it.1.is_open());
        !others.any(|(_, it)| it.is_work() || it.kind.role <= Role::Connection)
            && scopes[key].jobs == 0
            && scopes.children(key).all(|child| scopes[child].status != Status::Open)
    }

    /// Whether anybody waits to hear of its stop or its exit.
    pub(crate) fn has_hooks(&self, scope: Scope) -> bool {
        let scopes = &self.registry.scopes;
        let extras = scopes.find(scope).and_then(|key| scopes[key].extras());
        extras.is_some_and(|it| !it.on_stop.is_empty() || !it.on_exit.is_empty())
    }

    /// Whether an operation under `scope`, or a timeout that is due by `horizon`, may still write a
    /// reply. If so, `id` is queued for the pending phase when it is worth asking again.
    pub(crate) fn await_reply(&mut self, scope: Scope, horizon: Instant, id: Id) -> bool {
        let Some(top) = self.registry.scopes.find(scope) else { return false };
        self.registry.scopes.survey(top);
        let is_busy = self.registry.scopes.is_busy(top, Wait::Reply);
        // What a future or an attempt has left behind is no part of the reply.
        let timeout = || self.last_timeout(top, horizon, |node| node.status == Status::Open);
        let wait =
            is_busy.then_some((top, None)).or_else(|| timeout().map(|it| (it.2, Some(it.1))));
        wait.map(|(key, on)| self.registry.scopes.edit(key).reply_wait = Some((id, on))).is_some()
    }

    /// Fires a timeout that is left over, unless it is one link too many. What the scope sets next
    /// is a further link only if this may have led to it, as a sleep always has.
    #[cold]
    pub(crate) fn follow_link(
        &mut self,
        callee: Callee,
        link: u32,
        is_sleep: bool,
        call: impl Call,
    ) {
        let (Callee { scope, site, .. }, limit) = (callee, self.config.timeout_chain_limit);
        let operations = self.registry.scopes[scope].operations();
        let earlier = self.registry.scopes.replace_link(scope, link);
        if link <= limit {
            self.guard(callee, call);
        } else {
            self.dispose(scope, site, call);
        }
        if !is_sleep && self.registry.scopes[scope].operations() <= operations {
            self.registry.scopes.replace_link(scope, if link <= limit { earlier } else { 0 });
        }
        if link > limit && self.singleton::<CutChains>().0.insert(site) {
            let error = Error::new(ErrorKind::TimeoutChain, "fire", "timeout")
                .detail(format!("{limit} fired one after another since their scope finished"))
                .detail("`unref` it to drop it with its scope, or start it in `lp.detached` to let it go on");
            self.report_at(site, error);
        }
    }

    /// Whether a sleep in the current scope has just been dropped from its chain.
    pub(crate) fn take_chain_cut(&mut self) -> bool {
        self.registry.scopes.replace_link(self.current(), 0) > self.config.timeout_chain_limit
    }

    /// Adds the likely cause to an error about a stream or a body, if the current scope has stopped.
    pub(crate) fn explain_stopped(&self, error: Error) -> Error {
        let hint = "its scope has stopped, and takes no streams; use a future or `lp.detached`";
        let has_stopped = self.scope().stop_reason(self) == Some(Exit::Ended);
        if has_stopped { error.detail(hint) } else { error }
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
