//! An attempt's scope, whose failure goes to the caller.

use std::any::Any;

use crate::failure::Site;
use crate::runtime::{
    Bond, Catch, Exit, Id, Kind, Life, Loop, Manner, Object, Role, Scope, ScopeKey, Status,
};
use crate::time::Instant;

/// Makes a request's scope under `caller`, with one entry, which hears of its failure.
pub(super) fn open<T: Any>(
    lp: &mut Loop,
    caller: Scope,
    kind: &'static Kind,
    site: Site,
    catch: Catch<Loop>,
    object: impl FnOnce(Scope) -> T,
) -> Option<Id> {
    let scope = lp.add_scope(lp.registry.scopes.find(caller)?, site, Bond::Request);
    let object = Object::Boxed(Box::new(object(scope)));
    let id = lp.insert_object(kind, site, scope.key, object);
    lp.registry.scopes.edit(scope.key).catcher = Some((id, catch));
    Some(id)
}

/// Finishes a scope whose result has been given. Its failures now go to the error hook.
pub(super) fn finish(lp: &mut Loop, scope: Scope) {
    let Some(key) = lp.registry.scopes.find(scope) else { return };
    lp.registry.scopes.edit(key).catcher = None;
    lp.stop_scope(key, Status::Finished);
    let scopes = &lp.registry.scopes;
    if scopes[key].has(Role::Timeout) || (!scopes.is_leaf(key) && has_own_work(lp, key)) {
        lp.set_deadline_of(key, None);
    }
}

/// Whether it has timeouts or futures. They are no part of the call, so its timeout is lifted.
fn has_own_work(lp: &Loop, top: ScopeKey) -> bool {
    let scopes = &lp.registry.scopes;
    let all = scopes.subtree(top, |it| it.status == Status::Finished).map(|key| &scopes[key]);
    all.filter(|it| it.is_left_over).any(|it| it.has(Role::Timeout) || it.bond == Bond::Future)
}

/// Cancels a scope, and tells whether work that cannot be stopped still goes on in it: a
/// [`Role::Request`] entry that did not retire when it was aborted.
pub(super) fn cut_short(lp: &mut Loop, scope: Scope, exit: Exit) -> bool {
    let Some(top) = lp.registry.scopes.find(scope) else { return false };
    lp.stop_scope(top, Status::Cancelled(exit));
    // An ancestor's cancellation may be under way, and not have reached these yet.
    for id in requests_under(lp, top, Life::Open).collect::<Vec<_>>() {
        if lp.is_open(id) {
            lp.close_handle(id, Manner::Abort);
        }
    }
    requests_under(lp, top, Life::Closing).next().is_some()
}

fn requests_under(lp: &Loop, top: ScopeKey, life: Life) -> impl Iterator<Item = Id> {
    let members =
        lp.registry.scopes.subtree(top, |_| true).flat_map(|key| lp.registry.members(key));
    members.filter(move |(_, it)| it.kind.role == Role::Request && it.life == life).map(|it| it.0)
}

/// The timeout of an attempt that has finished cuts the requests that it left in flight. Its
/// caller has been answered, so that is no failure.
fn time_out(lp: &mut Loop, deadline: Id) {
    let Some(key) = lp.registry.get(deadline).map(|entry| entry.owner()) else { return };
    let is_running = lp.registry.scopes[key].extras().is_some_and(|it| it.catcher.is_some());
    if is_running || lp.registry.has_only_cleanup_left(key) {
        lp.time_out(deadline);
    } else if has_own_work(lp, key) {
        lp.set_deadline_of(key, None);
    } else {
        lp.stop_scope(key, Status::Cancelled(Exit::TimedOut));
    }
}

pub(super) fn set_timeout(lp: &mut Loop, scope: Scope, site: Site, at: Instant) {
    static TIMEOUT: Kind = Kind { alarm: time_out, ..Kind::new("deadline", Role::Internal) };
    if let Some(key) = lp.registry.scopes.find(scope) {
        lp.set_deadline_of(key, Some((at, &TIMEOUT, site)));
    }
}
