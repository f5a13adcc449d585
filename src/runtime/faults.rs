//! What a fault costs, and who hears of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::dispatch::{Cause, Cost, Fault, Leave};
use super::guard::{Callee, Part};
use super::{
    Bond, CallResult, Exit, Fall, Handler, Loop, Manner, Outcome, ScopeKey, Status, Trigger,
};
use crate::data::contained::Contained;
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::report::{self, Severity};

/// Far more than handlers nest, and a bound on what a failure in a deep tree costs.
const KEEPERS_SEARCHED: usize = 64;

type ErrorHook = Box<dyn FnMut(&mut Loop, &Failure) -> CallResult>;

#[derive(Default)]
struct Reporting {
    hook: Option<Handler<ErrorHook>>,
    root_failure: Option<Contained<Failure>>,
}

impl Loop {
    /// Replaces the hook that hears of failures outside the root scope, and of errors that have
    /// no callback to go to. The default prints them to standard error or, with the `log` or
    /// `tracing` feature and a logger or subscriber, logs them. It does that on another thread, so
    /// that the loop never waits; see [`dropped_reports`](crate::inspect::dropped_reports).
    ///
    /// The hook runs in the root scope, so its own failure leaves [`run`](Self::run).
    #[track_caller]
    pub fn on_error<R: Outcome>(
        &mut self,
        mut hook: impl FnMut(&mut Loop, &Failure) -> R + 'static,
    ) {
        let hook: ErrorHook = Box::new(move |lp, failure| hook(lp, failure).into_result());
        self.singleton::<Reporting>().hook = Some(Handler::new(hook));
    }

    /// The failure behind the last [`ErrorKind::CallbackFailed`] from [`run`](Self::run), which
    /// still holds the callback's own error.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.singleton::<Reporting>().root_failure.take().map(Contained::into_inner)
    }

    /// Returns whether one of them has made the run end.
    #[cold]
    pub(super) fn handle_faults(&mut self) -> bool {
        while let Some(fault) = self.dispatch.next_fault() {
            let (site, chain) = (fault.failure.location(), fault.failure.chain().cloned());
            let scope = fault.scope;
            if let Some((ambient, _)) = self.dispatch.ambient() {
                ambient.enter(scope, 0);
            }
            let root = Cost::Scope(self.registry.scopes.handle(ScopeKey::ROOT));
            let cost = if fault.cost == root { root } else { Cost::Nothing };
            // Printing or dropping the user's error or panic payload is the user's code too.
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| self.handle_fault(fault))) {
                let failure = Failure::from_panic(site, &*payload).with_chain(chain);
                let cause = Cause::Panicked(payload);
                self.dispatch.add_fault(Fault { cost, failure, cause, scope });
            }
            self.tell_ambient(ScopeKey::ROOT, |ambient, _, _| ambient.leave(0));
        }
        self.is_leaving()
    }

    fn handle_fault(&mut self, Fault { cost, failure, cause, .. }: Fault) {
        let scope = if let Cost::Scope(it) = cost { self.registry.scopes.find(it) } else { None };
        let in_root = scope == Some(ScopeKey::ROOT);
        let failure = match scope.filter(|_| !in_root) {
            Some(scope) => self.fail_scope(scope, failure, &cause),
            None => Some(failure),
        };
        if let Cost::Handle(id) = cost {
            self.close_handle(id, Manner::Abort);
        }
        let chain = failure.as_ref().and_then(Failure::chain).cloned();
        match (cause, failure) {
            (Cause::Panicked(payload), failure) if in_root || self.config.propagate_panics => {
                // The payload that unwinds has no room for what led to it.
                if let Some(failure) = failure.filter(|_| chain.is_some()) {
                    report::emit(Severity::Error, failure);
                }
                self.dispatch.leave(Leave::Panic(payload, chain));
            }
            (Cause::Raised(error), _) if in_root => {
                let explain = |error: Error, chain| error.detail(format_args!("\n{chain}"));
                self.dispatch.leave(Leave::Error(chain.into_iter().fold(error, explain)));
            }
            (Cause::Returned, Some(failure)) if in_root => {
                let error = Error::new(ErrorKind::CallbackFailed, "run", "").detail(&failure);
                self.dispatch.leave(Leave::Error(error));
                self.singleton::<Reporting>().root_failure = Some(Contained::new(failure));
            }
            (_, Some(failure)) => self.call_error_hook(&failure),
            (_, None) => {}
        }
    }

    /// Gives the failure back, unless whoever asked for the scope's work has taken it.
    fn fail_scope(&mut self, scope: ScopeKey, failure: Failure, cause: &Cause) -> Option<Failure> {
        let failure = failure.with_dropped(self.pending_work(scope));
        let failure = self.show_keepers(scope, failure);
        let timed_out = matches!(cause, Cause::Raised(e) if e.kind() == ErrorKind::TimedOut);
        let exit = if timed_out { Exit::TimedOut } else { Exit::Failed };
        self.stop_scope(scope, Status::Cancelled(exit));
        failure
    }

    /// Goes up as far as the request or the client that the failed scope works for.
    fn show_keepers(&mut self, failed: ScopeKey, mut failure: Failure) -> Option<Failure> {
        let mut key = failed;
        for _ in 0..KEEPERS_SEARCHED {
            let scope = self.registry.scopes.handle(key);
            if let Some((id, kind)) = self.keeper(key) {
                let fall = if key == failed { Fall::In(scope) } else { Fall::Below(scope) };
                failure = (kind.catch)(self, id, fall, failure)?;
            }
            match self.registry.scopes[key].bond {
                Bond::Child | Bond::Future if key != ScopeKey::ROOT => {}
                _ => break,
            }
            key = self.registry.scopes.parent(key);
        }
        Some(failure)
    }

    fn call_error_hook(&mut self, failure: &Failure) {
        let Some(mut hook) = self.singleton::<Reporting>().hook.take() else {
            return report::emit(Severity::Error, failure);
        };
        let callee = Callee { scope: ScopeKey::ROOT, site: hook.site, role: Part::Operation };
        self.guard_for(Trigger::Queue("error hook", None), callee, |lp| (hook.call)(lp, failure));
        match &mut self.singleton::<Reporting>().hook {
            slot @ None => *slot = Some(hook),
            Some(_) => self.dispose(ScopeKey::ROOT, hook.site, hook),
        }
    }
}
