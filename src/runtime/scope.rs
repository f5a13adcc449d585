//! Scopes, as users see them.

use std::any::Any;
use std::ops::DerefMut;
use std::panic::Location;
use std::time::Duration;

use super::dispatch::Frame;
use super::registry::{Activity, Bond, Entry, Manner, Node, Object, Role, Status};
use super::{Callee, Exit, Id, Job, Kind, Loop, Outcome, Part, Scope, ScopeKey};
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::time::Instant;

static DEADLINE: Kind = Kind { alarm: Loop::time_out, ..Kind::new("deadline", Role::Internal) };
static GRACE: Kind = Kind { alarm: Loop::end_grace, ..Kind::new("grace", Role::Internal) };

/// A time, the kind of the entry that enforces it, and the line where that is listed.
type Deadline = (Instant, &'static Kind, Site);

impl Loop {
    /// The scope that the current callback runs in. Outside callbacks it is the root.
    pub fn scope(&self) -> Scope {
        self.registry.scopes.handle(self.current())
    }

    /// The scope that all others descend from.
    pub fn root_scope(&self) -> Scope {
        self.registry.scopes.handle(ScopeKey::ROOT)
    }

    /// The earliest deadline of the current scope and its ancestors.
    pub fn deadline(&self) -> Option<Instant> {
        self.scope().deadline(self)
    }

    /// Calls `start` now, in a new child of the root that lives until it has nothing left to do.
    ///
    /// What it starts does not stop with the current scope, and does not share its deadline.
    #[track_caller]
    pub fn detached<T>(&mut self, start: impl FnOnce(&mut Loop) -> T) -> T {
        let scope = self.add_scope(ScopeKey::ROOT, Location::caller(), Bond::Detached);
        start(&mut self.enter(scope.key))
    }

    /// Calls `make` now, in the loop's shared scope, so that what it creates can serve every client
    /// for as long as the loop lives. A library should keep its long-lived connections there. Like
    /// any handle, they keep [`run`](Self::run) from returning unless you `unref` them.
    ///
    /// A failure in the shared scope is reported, and closes only the handle whose callback failed.
    /// The scope cannot be stopped or given a deadline. When the root stops, as it does at the end of
    /// a [drain](Scope::drain), the shared scope's streams, listeners and timers close. Its state,
    /// clients, policies, pools and files stay.
    ///
    /// If you use a `State`, `Client` or `Policy` after its scope has exited, the error says where it
    /// was created. Creating it here is the usual fix.
    pub fn shared<T>(&mut self, make: impl FnOnce(&mut Loop) -> T) -> T {
        make(&mut self.enter(ScopeKey::SHARED))
    }

    /// The loop's one value of type `T`. The first call makes it with `init`, which runs in the
    /// [shared](Self::shared) scope. A library should use a private type of its own.
    ///
    /// ```
    /// struct Hits(u64);
    ///
    /// let lp = &mut phaseloop::Loop::new()?;
    /// lp.local(|_| Hits(0)).0 += 1;
    /// assert_eq!(lp.local(|_| Hits(0)).0, 1);
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn local<T: Any>(&mut self, init: impl FnOnce(&mut Loop) -> T) -> &mut T {
        if self.singleton::<Option<T>>().is_none() {
            let value = self.shared(init);
            self.singleton::<Option<T>>().get_or_insert(value);
        }
        self.singleton::<Option<T>>().as_mut().expect("it was made just now")
    }

    #[inline(always)]
    pub(crate) fn add_scope(&mut self, parent: ScopeKey, site: Site, bond: Bond) -> Scope {
        let key = self.registry.add_scope(parent, site, bond);
        let scope = self.registry.scopes.handle(key);
        self.tell_ambient(parent, |ambient, parent, _| ambient.scope_made(scope, parent));
        if self.scope_count() > self.config.queue_limit {
            // A client takes the blame itself, or one too many would fail the whole server.
            let is_client = bond == Bond::Client;
            self.overflow(if is_client { key } else { self.current() }, site, "scope tree");
            let exit = if is_client { Exit::Failed } else { Exit::Cancelled };
            self.stop_scope(key, Status::Cancelled(exit));
        }
        scope
    }

    /// [`Scope::enter`] without a closure, which would hide the caller's location.
    pub(crate) fn enter_scope(
        &mut self,
        scope: Scope,
    ) -> Option<impl DerefMut<Target = &mut Self>> {
        self.registry.scopes.find(scope).map(|key| self.enter(key))
    }

    /// The outer scope comes back when the result is dropped, even on unwinding.
    pub(crate) fn enter(&mut self, scope: ScopeKey) -> impl DerefMut<Target = &mut Self> {
        // Counted as a job, so that the scope cannot exit while it is the current one.
        self.registry.scopes.add_job(scope);
        let outer = self.dispatch.switch(Frame { scope, depth: self.dispatch.frame().depth + 1 });
        self.tell_ambient(scope, |ambient, scope, depth| ambient.enter(scope, depth));
        scopeguard::guard(self, move |lp| {
            lp.tell_ambient(scope, |ambient, _, depth| ambient.leave(depth));
            lp.registry.scopes.release_job(lp.dispatch.switch(outer).scope)
        })
    }

    pub(crate) fn set_deadline_of(&mut self, key: ScopeKey, to: Option<Deadline>) {
        let insert = |(at, kind, site)| (at, self.insert_object(kind, site, key, Object::Empty));
        let own = to.map(insert);
        own.into_iter().for_each(|(at, alarm)| self.time.set_alarm(alarm.slot, at));
        let earlier = self.registry.scopes.set_deadline(key, own.map(|(at, id)| (at, Some(id))));
        earlier.into_iter().for_each(|alarm| self.free(alarm));
    }

    /// The scope that a deadline or a grace has run out for, unless it is over anyway.
    fn overdue(&mut self, alarm: Id) -> Option<(ScopeKey, Site)> {
        let (key, site) = self.registry.get(alarm).map(|entry| (entry.owner(), entry.site))?;
        if !self.registry.has_only_cleanup_left(key) {
            return Some((key, site));
        }
        // It finished in time. Look again next turn, since clean-up can start more work.
        self.set_alarm(alarm, self.now());
        None
    }

    pub(crate) fn time_out(&mut self, deadline: Id) {
        let is_over = |it: &Entry<Self>| self.registry.scopes[it.owner()].status.is_cancelled();
        if !self.registry.get(deadline).is_some_and(is_over)
            && let Some((key, site)) = self.overdue(deadline)
        {
            if key == ScopeKey::ROOT {
                // The root goes on after a failure.
                self.set_deadline_of(key, None);
            }
            self.raise(key, site, Error::new(ErrorKind::TimedOut, "run", "scope"), None);
        }
    }

    fn end_grace(&mut self, grace: Id) {
        if let Some((key, site)) = self.overdue(grace) {
            self.set_activity(grace, Activity::Idle);
            self.cut_drain(key, site);
        }
    }
}

impl Scope {
    /// Makes a child of the current scope. It lives until it, or its parent, stops.
    #[track_caller]
    pub fn new(lp: &mut Loop) -> Self {
        lp.add_scope(lp.current(), Location::caller(), Bond::Child)
    }

    /// Makes a child of the current scope that fails if it is still there after `timeout`.
    #[track_caller]
    pub fn with_timeout(lp: &mut Loop, timeout: Duration) -> Self {
        let scope = Self::new(lp);
        scope.set_deadline(lp, lp.read_clock() + timeout);
        scope
    }

    /// Calls `body` now, with this as the current scope. If the scope has exited, it does not.
    pub fn enter<T>(self, lp: &mut Loop, body: impl FnOnce(&mut Loop) -> T) -> Option<T> {
        lp.enter_scope(self).map(|mut lp| body(&mut lp))
    }

    /// Calls `body` now as a callback of this scope, so that its panic or `Err` fails this scope
    /// and not the caller's. Tells whether it ran and succeeded. It does not run if the scope has
    /// exited, failed or been cancelled.
    ///
    /// A failure takes effect, and microtasks drain, when the outermost callback has ended.
    ///
    /// ```
    /// use phaseloop::{Loop, Scope};
    ///
    /// let lp = &mut Loop::new()?;
    /// lp.on_error(|_, failure| assert!(failure.is_panic()));
    /// let request = Scope::new(lp);
    /// assert!(!request.run(lp, |_| panic!("a bug in a handler")));
    /// lp.run()?;
    /// assert!(!request.is_open(lp) && lp.scope().is_open(lp));
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn run<R: Outcome>(self, lp: &mut Loop, body: impl FnOnce(&mut Loop) -> R) -> bool {
        self.run_at(lp, Location::caller(), body)
    }

    /// Like [`run`](Self::run), and reports name `location`: the line where your user gave you the
    /// callback.
    #[inline]
    pub fn run_at<R: Outcome>(
        self,
        lp: &mut Loop,
        location: &'static Location<'static>,
        body: impl FnOnce(&mut Loop) -> R,
    ) -> bool {
        let Some(scope) = lp.registry.scopes.find(self) else { return false };
        let callee = Callee { scope, site: location, role: Part::Operation };
        lp.run_guarded(callee, |lp| body(lp).into_result())
    }

    /// Closes its handles, with streams flushing first, drops its timeouts and futures, and lets
    /// its other operations run to their end.
    pub fn end(self, lp: &mut Loop) {
        self.stop(lp, Status::Ended);
    }

    /// Closes its handles, resets its streams, and drops its operations without calling them.
    pub fn cancel(self, lp: &mut Loop) {
        self.stop(lp, Status::Cancelled(Exit::Cancelled));
    }

    /// Marks the scope's purpose as over, as the loop does when a connection closes. Its streams and
    /// intervals close, and its timeouts, futures and operations continue.
    ///
    /// When a client's scope finishes, the client's socket and its slots in a listener or a bulkhead
    /// are released without waiting for that work. If the client's input was cut short by an error,
    /// the scope's other streams flush and are then reset, since they may be relaying that input.
    ///
    /// A finished scope closes any new stream at once. Work that connects, streams a file or a
    /// response, or borrows from a pool therefore needs an open scope: that of a future, of a
    /// guarded call's attempt, or of [`Loop::detached`].
    pub fn finish(self, lp: &mut Loop) {
        self.stop(lp, Status::Finished);
    }

    /// The same, and its handles close in this `manner`.
    pub(crate) fn finish_as(self, lp: &mut Loop, manner: Manner) {
        if let Some(key) = self.stoppable(lp) {
            lp.stop_scope_as(key, Status::Finished, manner);
        }
    }

    fn stop(self, lp: &mut Loop, status: Status) {
        self.stoppable(lp).into_iter().for_each(|key| lp.stop_scope(key, status));
    }

    /// No library may stop what all the others share.
    fn stoppable(self, lp: &Loop) -> Option<ScopeKey> {
        lp.registry.scopes.find(self).filter(|&key| key != ScopeKey::SHARED)
    }

    /// Sets or clears the time at which the scope fails with [`Exit::TimedOut`]. If an ancestor has
    /// an earlier deadline, that one applies. A deadline does not keep the loop alive.
    ///
    /// The deadline also limits the work that remains after the scope has finished, but it does not
    /// fail a scope that has only close callbacks left. It is enforced only after a poll that began
    /// after it was due, so a stalled loop does not time out a reply that has already arrived.
    #[track_caller]
    pub fn set_deadline(self, lp: &mut Loop, deadline: impl Into<Option<Instant>>) {
        self.set_deadline_at(lp, Location::caller(), deadline);
    }

    /// Like [`set_deadline`](Self::set_deadline), and the report names `location`: the line where your
    /// user chose the limit.
    pub fn set_deadline_at(
        self,
        lp: &mut Loop,
        location: &'static Location<'static>,
        deadline: impl Into<Option<Instant>>,
    ) {
        if let Some(key) = self.stoppable(lp) {
            lp.set_deadline_of(key, deadline.into().map(|at| (at, &DEADLINE, location)));
        }
    }

    /// The earliest deadline of this scope and its ancestors. One set on the root does not reach
    /// into [`detached`](Loop::detached) or [`shared`](Loop::shared) scopes.
    pub fn deadline(self, lp: &Loop) -> Option<Instant> {
        Some(self.node(lp)?.deadline).filter(|&deadline| deadline != Instant::NEVER)
    }

    /// Shuts the scope and its descendants down gracefully.
    ///
    /// 1. Listeners accept the clients that are waiting, unless they are paused, and close.
    /// 2. The [`on_shutdown`](Self::on_shutdown) hooks are called.
    /// 3. The drain waits for operations, for referenced connections and futures, and for those
    ///    timeouts of finished scopes that are due within `grace`.
    /// 4. The [`on_drained`](Self::on_drained) hooks are called, and the drain waits for what they
    ///    start.
    /// 5. The scope is [ended](Self::end).
    ///
    /// If `grace` passes first, the scope is cancelled. The [error hook](Loop::on_error) then gets
    /// one report that lists the unfinished work and where it was created. A second call can only
    /// shorten the grace.
    ///
    /// Draining [`Loop::root_scope`] makes [`Loop::run`] return `Ok`. The root and the shared scope
    /// keep their [`State`](crate::State) and open again, so the loop can be reused.
    #[track_caller]
    pub fn drain(self, lp: &mut Loop, grace: Duration) {
        self.drain_at(lp, Location::caller(), grace);
    }

    pub(crate) fn drain_at(self, lp: &mut Loop, site: Site, grace: Duration) {
        let Some(top) = self.stoppable(lp) else { return };
        let earlier = lp.registry.scopes.edit(top).grace;
        let alarm = earlier.unwrap_or_else(|| lp.insert_object(&GRACE, site, top, Object::Empty));
        lp.registry.scopes.edit(top).grace = Some(alarm);
        let due = lp.time.alarm(alarm.slot).unwrap_or(Instant::NEVER);
        lp.set_alarm(alarm, due.min(lp.read_clock() + grace));
        lp.set_activity(alarm, Activity::Active);
        for key in lp.registry.scopes.drain(top) {
            let members = lp.registry.members(key).map(|(id, entry)| (id, entry.kind.drain));
            members.collect::<Vec<_>>().into_iter().for_each(|(id, drain)| drain(lp, id));
            let node = &lp.registry.scopes[key];
            lp.queues.immediates.owe_a_pass_if(node.jobs > 0);
            if node.hears_shutdown() && node.extras().is_some() {
                let hooks = std::mem::take(&mut lp.registry.scopes.edit(key).on_shutdown);
                hooks.into_iter().for_each(|hook| lp.queue_pending_job(hook));
            }
        }
    }

    /// Adds a hook that is called, in this scope, when it or an ancestor begins to
    /// [`drain`](Self::drain). This is where a server closes its idle connections.
    #[track_caller]
    pub fn on_shutdown<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        let Some(key) = lp.registry.scopes.find(self) else { return };
        let hook = Job::new(key, None, Location::caller(), hook);
        if lp.registry.scopes[key].hears_shutdown() {
            lp.queue_pending_job(hook);
        } else {
            lp.registry.scopes.edit(key).on_shutdown.push(hook);
        }
    }

    /// Adds a hook that is called, in this scope, when a [`drain`](Self::drain) has no client or
    /// operation left to wait for. This is where a pool closes its connections. If the grace runs out
    /// first, the hook is not called.
    ///
    /// Until the hook is called, the drain does not wait for this scope's own streams, so a pool stays
    /// usable for the requests in flight. Afterwards the drain waits for those streams, and for
    /// whatever the hook has started.
    ///
    /// The scope of an accepted connection is the exception: the drain waits for that connection
    /// before it calls any of these hooks. To close a client from this hook, `unref` the client first.
    ///
    /// ```
    /// use phaseloop::{Loop, Stream};
    /// use std::time::Duration;
    ///
    /// let lp = &mut Loop::new()?;
    /// let (pooled, database) = Stream::pair(lp)?;
    /// database.on_line(lp, 80, |_, line| assert_eq!(line, "QUIT"));
    /// lp.scope().on_drained(lp, move |lp| {
    ///     pooled.write(lp, "QUIT\n");
    ///     pooled.close(lp);
    /// });
    /// lp.root_scope().drain(lp, Duration::from_secs(5));
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    pub fn on_drained<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop) -> R + 'static,
    ) {
        if let Some(key) = lp.registry.scopes.find(self) {
            lp.registry.scopes.add_drained_hook(Job::new(key, None, Location::caller(), hook));
        }
    }

    /// Adds a hook for the first close phase after the scope finishes, is ended, is cancelled or
    /// fails. The hook receives the reason. It runs before close callbacks such as a connection's
    /// `on_close`, and does not wait for the scope's remaining work.
    #[track_caller]
    pub fn on_stop<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, Exit) -> R + 'static,
    ) {
        let Some(hook) = self.hook(lp, hook) else { return };
        if !self.is_open(lp) {
            return lp.queue_stop_hook(hook);
        }
        lp.registry.scopes.edit(self.key).on_stop.push(hook);
    }

    /// Adds a hook for the close phase after the scope has stopped and its last handle, timeout,
    /// operation and child have gone. Hooks run in this scope, in the order added, while its
    /// [`State`](crate::State) is still there.
    ///
    /// [`why_running`](crate::inspect::why_running) shows the work that delays an exit.
    #[track_caller]
    pub fn on_exit<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, Exit) -> R + 'static,
    ) {
        if let Some(hook) = self.hook(lp, hook) {
            lp.registry.scopes.edit(hook.scope).on_exit.push_back(hook);
        }
    }

    #[track_caller]
    fn hook<R: Outcome>(
        self,
        lp: &mut Loop,
        hook: impl FnOnce(&mut Loop, Exit) -> R + 'static,
    ) -> Option<Job<Loop>> {
        let call = |lp: &mut Loop| hook(lp, lp.scope().stop_reason(lp).unwrap_or(Exit::Ended));
        Some(Job::new(lp.registry.scopes.find(self)?, lp.ticket(None), Location::caller(), call))
    }

    /// Whether it has neither stopped nor exited.
    pub fn is_open(self, lp: &Loop) -> bool {
        self.node(lp).is_some_and(|node| node.status == Status::Open)
    }

    /// Whether the scope or a descendant has work that would continue if the scope
    /// [finished](Self::finish) now: an operation, a queued callback, or a referenced timeout or
    /// future.
    pub fn has_work(self, lp: &Loop) -> bool {
        let scopes = &lp.registry.scopes;
        let mut all = scopes.find(self).into_iter().flat_map(|top| scopes.subtree(top, |_| true));
        all.any(|key| {
            let node = &scopes[key];
            node.has(Role::Operation) || node.has(Role::Timeout) || node.jobs > 0
        })
    }

    /// Why it stopped, from then until it has exited. Close callbacks read this to learn of a
    /// cancellation.
    pub fn stop_reason(self, lp: &Loop) -> Option<Exit> {
        match self.node(lp)?.status {
            Status::Open => None,
            Status::Finished | Status::Ended => Some(Exit::Ended),
            Status::Cancelled(exit) => Some(exit),
        }
    }

    /// The scope that it was made in.
    pub fn parent(self, lp: &Loop) -> Option<Scope> {
        let key = lp.registry.scopes.find(self).filter(|&key| key != ScopeKey::ROOT)?;
        Some(lp.registry.scopes.handle(lp.registry.scopes.parent(key)))
    }

    /// The line that made it.
    pub fn location(self, lp: &Loop) -> Option<&'static Location<'static>> {
        self.node(lp).map(|node| node.site)
    }

    fn node(self, lp: &Loop) -> Option<&Node<Loop>> {
        lp.registry.scopes.find(self).map(|key| &lp.registry.scopes[key])
    }
}
