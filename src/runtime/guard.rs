//! The only place that runs users' code, `Drop`s included, and the onlookers that are told of it.
//!
//! What goes wrong here is queued as a fault, and dealt with when no callback is on the stack.

use std::net::SocketAddr;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use super::dispatch::{Admission, Ambient, Cause, Cost, Fault, Frame, Mark, Observer};
use super::{CallResult, Id, Job, Loop, Scope, ScopeKey, Status, Ticket, Trigger};
use crate::chain::Chain;
use crate::data::contained::{Payload, take_later_panics};
use crate::error::{Error, ErrorKind};
use crate::failure::{Failure, Site};

type Observing = dyn Observer<Loop>;

pub(crate) trait Call<R = CallResult>: FnOnce(&mut Loop) -> R {}

impl<R, F: FnOnce(&mut Loop) -> R> Call<R> for F {}

/// Whose code it is.
#[derive(Clone, Copy)]
pub(crate) struct Callee {
    pub(crate) scope: ScopeKey,
    pub(crate) site: Site,
    pub(crate) role: Part,
}

/// What a callback is to its scope, which decides what its failure costs.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Operation,
    /// In the shared scope, it costs only this handle.
    Handle(Id),
    /// It was given what a stranger sent to a socket that many share, so it is only reported.
    Message,
    /// In a scope that has stopped, it is only reported.
    Cleanup,
}

impl Loop {
    /// For a callback that was registered where its handle was made.
    pub(crate) fn callee(&self, id: Id) -> Option<Callee> {
        let entry = self.registry.get(id)?;
        Some(Callee { scope: entry.owner(), site: entry.site, role: Part::Handle(id) })
    }

    #[inline]
    pub(crate) fn guard(&mut self, callee: Callee, call: impl Call) {
        self.guard_for(Trigger::Served, callee, call);
    }

    #[inline(always)]
    pub(super) fn guard_for(&mut self, trigger: Trigger, callee: Callee, call: impl Call) {
        let is_observed = self.dispatch.is_observed();
        if is_observed {
            self.announce(callee.scope, callee.site, trigger);
        }
        let depth = self.dispatch.frame().depth + 1;
        let outer = self.dispatch.switch(Frame { scope: callee.scope, depth });
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(self)));
        self.dispatch.switch(outer);
        if is_observed || !matches!(outcome, Ok(Ok(()))) {
            self.conclude(callee, outcome, is_observed);
        }
    }

    /// Runs a job that has left its queue. The usual case has a path of its own, which calls the
    /// closure straight from registers.
    #[inline(always)]
    pub(super) fn run_job(&mut self, queue: &'static str, job: Job<Self>) {
        if self.dispatch.is_observed() || !self.registry.scopes.release_job_quietly(job.scope) {
            return self.run_job_with_care(queue, job);
        }
        let Job { scope, site, call, .. } = job;
        let outer = self.dispatch.switch(Frame { scope, depth: 1 });
        debug_assert_eq!(outer.depth, 0, "only a phase runs jobs");
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| call.call(self, ())));
        self.dispatch.switch(Frame::LOOP);
        if !matches!(outcome, Ok(Ok(()))) {
            self.conclude(Callee { scope, site, role: Part::Operation }, outcome, false);
        }
    }

    #[cold]
    #[inline(never)]
    fn run_job_with_care(&mut self, queue: &'static str, job: Job<Self>) {
        self.registry.scopes.release_job(job.scope);
        if self.registry.scopes[job.scope].status.is_cancelled() {
            self.drop_job(job);
        } else {
            self.guard_job(queue, Part::Operation, job);
        }
    }

    pub(super) fn guard_job(&mut self, queue: &'static str, role: Part, job: Job<Self>) {
        let Job { scope, ticket, site, call } = job;
        let callee = Callee { scope, site, role };
        self.guard_for(Trigger::Queue(queue, ticket), callee, |lp| call.call(lp, ()));
    }

    pub(super) fn drop_job(&mut self, job: Job<Self>) {
        self.void_ticket(job.ticket);
        self.dispose(job.scope, job.site, job.call);
    }

    /// Runs a library's own code, which is no callback, this much deeper than the caller. Tells
    /// whether it returned.
    pub(crate) fn shield(&mut self, callee: Callee, deeper: u32, code: impl Call<()>) -> bool {
        let depth = self.dispatch.frame().depth + deeper;
        let outer = self.dispatch.switch(Frame { scope: callee.scope, depth });
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| code(self)));
        self.dispatch.switch(outer);
        outcome.map_err(|payload| self.blame(callee, payload)).is_ok()
    }

    #[cold]
    pub(crate) fn blame(&mut self, callee: Callee, payload: Payload) {
        self.add_panic(self.cost_of(callee), callee.site, payload);
    }

    /// Drops something of the user's, whose `Drop` may panic or block.
    pub(crate) fn dispose<T>(&mut self, scope: ScopeKey, site: Site, value: T) {
        self.guard_for(Trigger::Drop, Callee { scope, site, role: Part::Cleanup }, |_| {
            drop(value);
            Ok(())
        });
    }

    #[cold]
    #[inline(never)]
    fn announce(&mut self, scope: ScopeKey, site: Site, trigger: Trigger) {
        let scope = self.registry.scopes.handle(scope);
        self.observe(|observer, lp| observer.callback_begins(lp, scope, site, trigger));
        self.ask_admission(|admission, lp| admission.callback_begins(lp, scope, site));
        self.tell_ambient(scope.key, |ambient, scope, depth| ambient.enter(scope, depth + 1));
    }

    #[cold]
    #[inline(never)]
    fn conclude(&mut self, callee: Callee, outcome: thread::Result<CallResult>, announced: bool) {
        let failed = !matches!(outcome, Ok(Ok(())));
        match outcome {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => self.add_fault(self.cost_of(callee), failure, Cause::Returned),
            Err(payload) => self.blame(callee, payload),
        }
        if announced {
            self.tell_ambient(callee.scope, |ambient, _, depth| ambient.leave(depth + 1));
            self.ask_admission(|admission, lp| admission.callback_ends(lp));
            self.observe(|observer, lp| observer.callback_ends(lp, failed));
        }
    }

    fn cost_of(&self, Callee { scope, role, .. }: Callee) -> Cost {
        match role {
            Part::Handle(id) if scope == ScopeKey::SHARED => Cost::Handle(id),
            Part::Message => Cost::Nothing,
            _ if scope == ScopeKey::SHARED => Cost::Nothing,
            Part::Cleanup if self.registry.scopes[scope].status != Status::Open => Cost::Nothing,
            _ => Cost::Scope(self.registry.scopes.handle(scope)),
        }
    }

    fn add_fault(&mut self, cost: Cost, failure: Failure, cause: Cause) {
        let failure = failure.with_chain(self.chain());
        let scope = match cost {
            Cost::Scope(scope) => scope,
            Cost::Handle(_) | Cost::Nothing => self.scope_at_work(),
        };
        self.dispatch.add_fault(Fault { cost, failure, cause, scope });
    }

    /// The current scope or, between callbacks, that of the entry which is served.
    fn scope_at_work(&self) -> Scope {
        let served = self.dispatch.served().filter(|_| self.dispatch.frame().depth == 0);
        let entry = served.and_then(|served| self.registry.entries().get(served.slot));
        self.registry.scopes.handle(entry.map_or(self.current(), |entry| entry.owner()))
    }

    pub(super) fn add_panic(&mut self, cost: Cost, site: Site, payload: Payload) {
        let later = take_later_panics().into_iter().map(|payload| (Cost::Nothing, payload));
        for (cost, payload) in [(cost, payload)].into_iter().chain(later) {
            self.add_fault(cost, Failure::from_panic(site, &*payload), Cause::Panicked(payload));
        }
    }

    /// Turns a caught panic into a value that fails no scope. On a loop that propagates panics,
    /// it also leaves `run` once the current callback has ended.
    pub(crate) fn absorb_panic(&mut self, site: Site, payload: Payload) -> Failure {
        let failure = Failure::from_panic(site, &*payload).with_chain(self.chain());
        if self.config.propagate_panics {
            self.add_panic(Cost::Nothing, site, payload);
        }
        failure
    }

    /// Tells the [error hook](Self::on_error) once the current callback has ended, and fails
    /// nothing. It is for an error that has no callback to go to.
    ///
    /// ```
    /// use phaseloop::{Error, ErrorKind, Loop};
    ///
    /// let lp = &mut Loop::new()?;
    /// lp.on_error(|_, failure| assert!(failure.to_string().starts_with("refresh cache: busy")));
    /// lp.report(Error::new(ErrorKind::Busy, "refresh", "cache"));
    /// lp.run()?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn report(&mut self, failure: impl Into<Failure>) {
        self.add_fault(Cost::Nothing, failure.into(), Cause::Returned);
    }

    pub(crate) fn report_at(&mut self, site: Site, error: Error) {
        self.report(Failure::at(site, error));
    }

    /// Fails the current scope as an `Err` would, once the current callback has ended.
    pub(crate) fn fail_current(&mut self, failure: Failure) {
        let callee =
            Callee { scope: self.current(), site: failure.location(), role: Part::Operation };
        self.add_fault(self.cost_of(callee), failure, Cause::Returned);
    }

    /// Whether the current scope is about to fail.
    pub(crate) fn is_failing(&self) -> bool {
        self.dispatch.has_faults() && self.dispatch.has_fault_costing(Cost::Scope(self.scope()))
    }

    /// Fails a scope with `error`, once the current callback has ended.
    pub(crate) fn raise(&mut self, scope: ScopeKey, site: Site, error: Error, led: Option<Chain>) {
        let failure = Failure::at(site, error.clone()).with_chain(led);
        let cost = self.cost_of(Callee { scope, site, role: Part::Operation });
        self.add_fault(cost, failure, Cause::Raised(error));
    }

    /// Fails a scope for going past the queue limit.
    #[cold]
    pub(super) fn overflow(&mut self, scope: ScopeKey, site: Site, queue: &str) {
        let cost = self.cost_of(Callee { scope, site, role: Part::Operation });
        if self.dispatch.last_cost() != Some(cost) {
            let limit = format_args!("the limit is {}", self.config.queue_limit);
            let error = Error::new(ErrorKind::QueueFull, "add to", queue).detail(limit);
            self.raise(scope, site, error, None);
        }
    }

    /// Without an observer it costs a branch, and the telling is out of line.
    #[inline]
    pub(super) fn observe<T>(
        &mut self,
        tell: impl FnOnce(&mut Observing, &mut Self) -> T,
    ) -> Option<T> {
        #[cold]
        #[inline(never)]
        fn lend<T>(lp: &mut Loop, tell: impl FnOnce(&mut Observing, &mut Loop) -> T) -> Option<T> {
            let mut observer = lp.dispatch.swap_observer(None)?;
            let answer = tell(&mut *observer, lp);
            lp.dispatch.swap_observer(Some(observer));
            Some(answer)
        }
        if self.dispatch.is_observed() { lend(self, tell) } else { None }
    }

    /// `tell` gets the scope, and the depth of the code that is running.
    #[inline]
    pub(crate) fn tell_ambient(
        &mut self,
        scope: ScopeKey,
        tell: impl FnOnce(&mut (dyn Ambient + 'static), Scope, u32),
    ) {
        if let Some((ambient, depth)) = self.dispatch.ambient() {
            std::hint::cold_path();
            tell(ambient, self.registry.scopes.handle(scope), depth);
        }
    }

    fn ask_admission<T>(
        &mut self,
        ask: impl FnOnce(&mut dyn Admission<Self>, &mut Self) -> T,
    ) -> Option<T> {
        let mut admission = self.dispatch.swap_admission(None)?;
        let answer = ask(&mut *admission, self);
        self.dispatch.swap_admission(Some(admission));
        Some(answer)
    }

    /// A ticket for the cause of the entry in `slot` or, without one, of whatever is made now.
    #[inline]
    pub(super) fn ticket(&mut self, slot: Option<u32>) -> Option<Ticket> {
        self.observe(move |observer, lp| observer.keep_cause(lp, slot))?
    }

    pub(super) fn void_ticket(&mut self, ticket: Option<Ticket>) {
        if let Some(ticket) = ticket {
            self.observe(|observer, _| observer.drop_cause(ticket));
        }
    }

    /// What led here, if that is being kept.
    pub(crate) fn chain(&self) -> Option<Chain> {
        self.dispatch.observer()?.chain(self)
    }

    /// Whether a listener should reset this client without a word to its callback.
    pub(crate) fn turns_away(&mut self, peer: Option<SocketAddr>) -> bool {
        peer.and_then(|peer| self.ask_admission(|it, lp| it.turns_away(lp, peer))) == Some(true)
    }

    /// `mark` is called only if a timeline is being recorded.
    #[inline]
    pub(crate) fn mark(&mut self, mark: impl Fn(&Loop) -> Option<Mark>) {
        self.observe(move |observer, lp| observer.mark(lp, &mark));
    }
}
