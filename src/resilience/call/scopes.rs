//! An attempt's scope, which its call keeps.

use std::rc::Rc;

use super::stations::BulkheadGuard;
use crate::failure::Site;
use crate::runtime::{
    Bond, Exit, Id, Kind, Life, Loop, Manner, Object, Role, Scope, ScopeKey, Status,
};
use crate::time::Instant;

/// Keeps the scope of a running attempt from exiting, after it has been ended by hand.
static RUNNING: Kind = Kind::new("attempt", Role::Operation);
static TIMEOUT: Kind = Kind { alarm: time_out, ..Kind::new("deadline", Role::Internal) };

/// Whether `scope` works for an attempt of a call that is to happen
/// [at most once](crate::resilience::Call::at_most_once). A client must then not send its request
/// again by itself, as it might when a pooled connection turns out to be dead.
pub fn is_at_most_once(lp: &Loop, scope: Scope) -> bool {
    let is_marked = |scope| {
        let key = lp.registry.scopes.find(scope);
        key.and_then(|key| lp.registry.scopes[key].extras()).is_some_and(|it| it.is_at_most_once)
    };
    std::iter::successors(Some(scope), |scope| scope.parent(lp)).any(is_marked)
}

/// The call itself enforces `limit`. It also tells whether the scope is open.
#[inline]
pub(super) fn open(
    lp: &mut Loop,
    call: Id,
    caller: ScopeKey,
    site: Site,
    limit: Instant,
) -> (Scope, bool) {
    let scope = lp.add_scope(caller, site, Bond::Operation);
    (scope, lp.registry.scopes.keep_new(scope.key, call, limit))
}

/// The attempt's limit, unless the attempt has set a deadline of its own in its place.
pub(super) fn limit(lp: &Loop, key: ScopeKey) -> Option<Instant> {
    let (at, entry) = lp.registry.scopes[key].extras()?.deadline?;
    entry.is_none().then_some(at)
}

pub(super) fn hold(lp: &mut Loop, key: ScopeKey) {
    lp.insert_object(&RUNNING, lp.registry.scopes[key].site, key, Object::Empty);
}

/// Finishes a scope whose result has been given. Its failures now go to the error hook.
pub(super) fn finish(lp: &mut Loop, scope: Scope) {
    let Some(key) = lp.registry.scopes.find(scope) else { return };
    if !lp.registry.release(key) {
        finish_with_work(lp, key);
    }
}

/// With none of the loop's code using the scope, an empty one need not wait for the close phase.
#[inline]
pub(super) fn finish_between_callbacks(lp: &mut Loop, scope: Scope) {
    if !lp.free_scope_if_empty(scope) {
        finish(lp, scope);
    }
}

#[inline(never)]
fn finish_with_work(lp: &mut Loop, key: ScopeKey) {
    if lp.registry.scopes[key].status != Status::Open {
        let holds = lp.registry.members(key).filter(|it| std::ptr::eq(it.1.kind, &RUNNING));
        holds.map(|it| it.0).collect::<Vec<_>>().into_iter().for_each(|id| lp.free(id));
    }
    lp.stop_scope(key, Status::Finished);
    let scopes = &lp.registry.scopes;
    if scopes[key].has(Role::Timeout) || (!scopes.is_leaf(key) && has_own_work(lp, key)) {
        lp.set_deadline_of(key, None);
    } else if let Some(at) = limit(lp, key) {
        lp.set_deadline_of(key, Some((at, &TIMEOUT, scopes[key].site)));
    }
}

/// Whether it has timeouts or futures. They are no part of the call, so its timeout is lifted.
fn has_own_work(lp: &Loop, top: ScopeKey) -> bool {
    let scopes = &lp.registry.scopes;
    let all = scopes.subtree(top, |it| it.status == Status::Finished).map(|key| &scopes[key]);
    all.filter(|it| it.is_left_over).any(|it| it.has(Role::Timeout) || it.bond == Bond::Future)
}

/// The timeout of an attempt that has finished cuts the operations that it left in flight. Its
/// caller has been answered, so that is no failure.
fn time_out(lp: &mut Loop, deadline: Id) {
    let Some(key) = lp.registry.get(deadline).map(|entry| entry.owner()) else { return };
    if lp.registry.has_only_cleanup_left(key) {
        lp.time_out(deadline);
    } else if has_own_work(lp, key) {
        lp.set_deadline_of(key, None);
    } else {
        lp.stop_scope(key, Status::Cancelled(Exit::TimedOut));
    }
}

pub(super) fn cut_short(lp: &mut Loop, scope: Scope, exit: Exit) {
    let Some(top) = lp.registry.scopes.find(scope) else { return };
    lp.registry.scopes.set_keeper(top, None);
    lp.stop_scope(top, Status::Cancelled(exit));
    // An ancestor's cancellation may be under way, and not have reached these yet.
    for id in operations_under(lp, top, Life::Open) {
        if lp.is_open(id) {
            lp.close_handle(id, Manner::Abort);
        }
    }
}

fn operations_under(lp: &Loop, top: ScopeKey, life: Life) -> Vec<Id> {
    let members =
        lp.registry.scopes.subtree(top, |_| true).flat_map(|key| lp.registry.members(key));
    let operations = members.filter(|(_, it)| it.kind.role == Role::Operation && it.life == life);
    operations.map(|it| it.0).collect()
}

pub(super) fn has_open_operations(lp: &Loop, scope: Scope) -> bool {
    let key = lp.registry.scopes.find(scope).filter(|_| scope.has_work(lp));
    key.is_some_and(|key| !operations_under(lp, key, Life::Open).is_empty())
}

/// Frees an attempt's slot once no work that was given up goes on in its scope: an operation that did
/// not retire when it was told to close.
pub(super) fn release_slot(lp: &mut Loop, bulkhead: &Rc<BulkheadGuard>, scope: Option<Scope>) {
    let scopes = &lp.registry.scopes;
    let may_have_work = |&key: &ScopeKey| scopes[key].has(Role::Operation) || !scopes.is_leaf(key);
    let Some(key) = scope.and_then(|scope| scopes.find(scope)).filter(may_have_work) else {
        return bulkhead.release(lp);
    };
    let slot = Rc::new(Rc::clone(bulkhead));
    let let_go = |lp: &mut Loop, slot| {
        Rc::into_inner(slot).into_iter().for_each(|it: Rc<BulkheadGuard>| it.release(lp))
    };
    for id in operations_under(lp, key, Life::Closing) {
        let slot = Rc::clone(&slot);
        lp.add_close_callback(id, move |lp| let_go(lp, slot));
    }
    let_go(lp, slot);
}

#[inline]
pub(super) fn is_cancelled(lp: &Loop, key: ScopeKey) -> bool {
    lp.registry.scopes[key].status.is_cancelled()
}
