//! Handle types that other crates define.

use std::marker::PhantomData;
use std::panic::Location;
use std::{fmt, mem};

use derive_where::derive_where;

use crate::error::Error;
use crate::failure::Failure;
use crate::runtime::{
    self, Activity, Bond, Callee, Details, DropToken, Fall, Id, Kind, Loop, Manner, Object,
    Outcome, Part, Scope, handle_verbs,
};
use crate::sys::Ready;
use crate::time::Instant;

/// What becomes of a [`Custom`] handle when its scope stops. A failure or a cancellation aborts it,
/// whatever its role.
///
/// ```
/// use phaseloop::extend::{HandleKind, Role};
/// use phaseloop::{Loop, Scope};
///
/// static QUERY: HandleKind<&str> = HandleKind::new("query").role(Role::Operation);
///
/// let lp = &mut Loop::new()?;
/// let client = Scope::new(lp);
/// let query = client.enter(lp, |lp| QUERY.open(lp, "GET key")).unwrap();
/// client.end(lp);
/// assert!(!query.is_closed(lp));
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It closes when its scope finishes or ends, as an interval does.
    Plain,
    /// It goes on until it is closed or taken. Its scope's exit, and a drain, wait for that.
    Operation,
    /// It does nothing by itself, like a client or a pool. It stays for the last work of a scope
    /// that has finished, and in the [shared](Loop::shared) scope for as long as the loop lives.
    Service,
}

/// Why a [`Custom`] handle closes.
///
/// ```
/// use phaseloop::extend::{Closing, HandleKind};
/// use phaseloop::{Loop, Scope};
///
/// static LEASE: HandleKind<()> =
///     HandleKind::new("lease").on_close(|_, _, closing| assert_eq!(closing, Closing::Aborted));
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let client = Scope::new(lp);
/// client.enter(lp, |lp| LEASE.open(lp, ()));
/// client.cancel(lp);
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closing {
    /// It was closed, or its scope has finished or ended.
    Graceful,
    /// Its scope has failed, timed out or been cancelled, or its [`DropToken`] was dropped.
    Aborted,
}

type Hook<T> = fn(&mut Loop, Custom<T>);
type FailureHook<T> = fn(&mut Loop, Custom<T>, Scope, &Failure) -> bool;

/// A handle type of your own, whose handles each hold a `T`. Make one as a `static`.
///
/// A hook runs in the scope that owns the handle, and its panic costs what a callback's would. It
/// is not itself a callback, so call your users' code through [`Custom::call`] or
/// [`Scope::run`](crate::Scope::run): from the alarm, ready and wake hooks, microtasks then drain after
/// each.
///
/// ```
/// use phaseloop::extend::HandleKind;
/// use phaseloop::{Loop, inspect};
/// use std::time::Duration;
///
/// static LEASE: HandleKind<String> = HandleKind::<String>::new("lease")
///     .on_alarm(|lp, lease| lease.close(lp))
///     .on_close(|lp, lease, _| println!("{:?} is free again", lease.get(lp)))
///     .describe(|key, details| details.name = Some(key.clone()));
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let lease = LEASE.open(lp, "printer".into());
/// lease.set_alarm(lp, lp.now() + Duration::from_secs(30));
/// lease.set_active(lp, true);
/// assert!(inspect::why_running(lp).to_string().contains("lease"));
/// lp.run()?;
/// assert!(lease.is_closed(lp));
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub struct HandleKind<T> {
    kind: Kind,
    on_close: fn(&mut Loop, Custom<T>, Closing),
    on_alarm: Hook<T>,
    on_ready: Hook<T>,
    on_wake: Hook<T>,
    on_shutdown: Hook<T>,
    on_request_failure: FailureHook<T>,
    on_request_lost: fn(&mut Loop, Custom<T>, Scope),
    describe: fn(&T, &mut Details),
}

impl<T: 'static> HandleKind<T> {
    /// A [plain](Role::Plain) type with no hooks. Listings, such as
    /// [`why_running`](crate::inspect::why_running), show its handles under `name`.
    pub const fn new(name: &'static str) -> Self {
        let kind = Kind {
            close: |lp, id, manner| Custom::<T>::at(id).begin_close(lp, manner),
            alarm: |lp, id| Custom::<T>::at(id).serve(lp, |kind| kind.on_alarm),
            ready: |lp, id| Custom::<T>::at(id).serve(lp, |kind| kind.on_ready),
            drain: |lp, id| Custom::<T>::at(id).queue(lp, |due| &mut due.shutdown),
            pending: |lp, id| Custom::<T>::at(id).serve_pending(lp),
            catch: |lp, id, (Fall::In(request) | Fall::Below(request)), failure| {
                let (this, mut is_dealt_with) = (Custom::<T>::at(id), false);
                this.tell(lp, |lp, kind| {
                    is_dealt_with = (kind.on_request_failure)(lp, this, request, &failure);
                });
                (!is_dealt_with).then_some(failure)
            },
            lose: |lp, id, request, _| {
                let this = Custom::<T>::at(id);
                this.tell(lp, |lp, kind| (kind.on_request_lost)(lp, this, request));
            },
            describe: |lp, id, details| {
                if let Some(Stored::<T> { kind, value, .. }) = lp.object(id) {
                    (kind.describe)(value, details);
                }
            },
            ..Kind::new(name, runtime::Role::Plain)
        };
        let nothing: Hook<T> = |_, _| {};
        Self {
            kind,
            on_close: |_, _, _| {},
            on_alarm: nothing,
            on_ready: nothing,
            on_wake: nothing,
            on_shutdown: nothing,
            on_request_failure: |_, _, _, _| false,
            on_request_lost: |_, _, _| {},
            describe: |_, _| {},
        }
    }

    /// Sets how scopes treat its handles.
    #[must_use]
    pub const fn role(mut self, role: Role) -> Self {
        self.kind.role = match role {
            Role::Plain => runtime::Role::Plain,
            Role::Operation => runtime::Role::Operation,
            Role::Service => runtime::Role::Service,
        };
        self
    }

    /// Sets the hook that is called at once when a handle is closed, by anyone or by its scope.
    /// Its value is dropped afterwards, unless the hook lets it [`linger`](Custom::linger).
    #[must_use]
    pub const fn on_close(self, on_close: fn(&mut Loop, Custom<T>, Closing)) -> Self {
        Self { on_close, ..self }
    }

    /// Sets the hook for [`Custom::set_alarm`].
    #[must_use]
    pub const fn on_alarm(self, on_alarm: fn(&mut Loop, Custom<T>)) -> Self {
        Self { on_alarm, ..self }
    }

    /// Sets the hook for [`Custom::set_ready`].
    #[must_use]
    pub const fn on_ready(self, on_ready: fn(&mut Loop, Custom<T>)) -> Self {
        Self { on_ready, ..self }
    }

    /// Sets the hook for [`Custom::wake`].
    #[must_use]
    pub const fn on_wake(self, on_wake: fn(&mut Loop, Custom<T>)) -> Self {
        Self { on_wake, ..self }
    }

    /// Sets the hook that is shown a failure in a [request](Custom::open_request), or in a future
    /// or a child scope of it, on its way to the error hook. If it returns `true`, the failure needs
    /// no report, as when it is the client's own mistake, and goes no further.
    #[must_use]
    pub const fn on_request_failure(
        self,
        hook: fn(&mut Loop, Custom<T>, Scope, &Failure) -> bool,
    ) -> Self {
        Self { on_request_failure: hook, ..self }
    }

    /// Sets the hook that is called when the scope of a [request](Custom::open_request) stops or
    /// its token is dropped, until you [finish](Custom::finish_request) the request.
    #[must_use]
    pub const fn on_request_lost(self, hook: fn(&mut Loop, Custom<T>, Scope)) -> Self {
        Self { on_request_lost: hook, ..self }
    }

    /// Sets the hook that is called when a handle's scope begins to [drain](crate::Scope::drain).
    #[must_use]
    pub const fn on_shutdown(self, on_shutdown: fn(&mut Loop, Custom<T>)) -> Self {
        Self { on_shutdown, ..self }
    }

    /// Sets what fills in the details that listings show.
    #[must_use]
    pub const fn describe(self, describe: fn(&T, &mut Details)) -> Self {
        Self { describe, ..self }
    }

    /// Makes an inactive handle in the current scope. If that scope takes no more handles of this
    /// role, the close hook runs before this returns.
    ///
    /// Mark the function that calls this `#[track_caller]`, and listings show your user's line.
    #[track_caller]
    pub fn open(&'static self, lp: &mut Loop, value: T) -> Custom<T> {
        self.open_at(lp, Location::caller(), value)
    }

    /// Like [`open`](Self::open), for a handle that listings and reports show at `site`.
    pub fn open_at(
        &'static self,
        lp: &mut Loop,
        site: &'static Location<'static>,
        value: T,
    ) -> Custom<T> {
        let stored =
            Stored { kind: self, value, lingers: false, closing: None, due: Due::default() };
        let id = lp.insert(&self.kind, site, stored);
        lp.set_interest(id, Ready::READ);
        lp.admit(id);
        Custom::at(id)
    }
}

impl<T> fmt::Debug for HandleKind<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandleKind").field("name", &self.kind.name).finish_non_exhaustive()
    }
}

struct Stored<T: 'static> {
    kind: &'static HandleKind<T>,
    value: T,
    lingers: bool,
    /// While its close hook runs, the hardest close that has been asked for.
    closing: Option<Closing>,
    due: Due,
}

/// The hooks that wait for the pending phase.
#[derive(Default)]
struct Due {
    shutdown: bool,
    wake: bool,
}

/// A handle of a [`HandleKind`]. Wrap it in a type of your own, and give that the usual verbs with
/// [`handle_verbs!`](crate::handle_verbs).
///
/// Handles sort in the order in which they were made, except for [services](Role::Service).
///
/// ```
/// use phaseloop::extend::{Custom, HandleKind};
/// use phaseloop::{Loop, handle_verbs};
///
/// static COUNTER: HandleKind<u64> = HandleKind::new("counter");
///
/// #[derive(Clone, Copy)]
/// pub struct Counter(Custom<u64>);
///
/// handle_verbs!(Counter, 0);
///
/// let lp = &mut Loop::new()?;
/// let counter = Counter(COUNTER.open(lp, 7));
/// assert_eq!(counter.0.get(lp), Some(&7));
/// counter.close(lp);
/// assert_eq!(counter.0.get(lp), None);
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive_where(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Custom<T> {
    id: Id,
    #[derive_where(skip)]
    value: PhantomData<fn() -> T>,
}

handle_verbs!(Custom<T>);

impl<T: 'static> Custom<T> {
    fn at(id: Id) -> Self {
        Self { id, value: PhantomData }
    }

    fn stored(self, lp: &mut Loop) -> Option<&mut Stored<T>> {
        lp.object_mut(self.id)
    }

    /// Its value, until it has closed.
    pub fn get(self, lp: &Loop) -> Option<&T> {
        lp.object(self.id).map(|stored: &Stored<T>| &stored.value)
    }

    /// Its value, until it has closed.
    pub fn get_mut(self, lp: &mut Loop) -> Option<&mut T> {
        self.stored(lp).map(|stored| &mut stored.value)
    }

    /// Closes it without calling its close hook, and gives its value.
    pub fn take(self, lp: &mut Loop) -> Option<T> {
        let Object::Boxed(stored) = lp.swap_object(self.id, Object::Empty) else { return None };
        lp.retire(self.id);
        stored.downcast().ok().map(|stored: Box<Stored<T>>| stored.value)
    }

    /// From the hook of a graceful close: keeps it working, and its scope from exiting, until you
    /// [`take`](Self::take) it. An abort still ends it, after calling the hook again.
    pub fn linger(self, lp: &mut Loop) {
        let is_closing = self.is_closed(lp);
        self.stored(lp).into_iter().for_each(|stored| stored.lingers = is_closing);
    }

    /// Sets whether it is waiting for something. While it is, and is referenced, it keeps the loop
    /// alive. An alarm alone does not.
    pub fn set_active(self, lp: &mut Loop, is_active: bool) {
        if self.get(lp).is_some() {
            lp.set_activity(self.id, if is_active { Activity::Active } else { Activity::Idle });
        }
    }

    /// Sets, moves or clears its one alarm. The alarm hook is called in the timer phase, after a
    /// poll that began at that time or later, so input that had arrived by then is seen first.
    pub fn set_alarm(self, lp: &mut Loop, at: impl Into<Option<Instant>>) {
        lp.set_alarm(self.id, at.into().unwrap_or(Instant::NEVER));
    }

    /// While this is on, the loop does not wait, and calls the ready hook once in each poll phase.
    pub fn set_ready(self, lp: &mut Loop, is_ready: bool) {
        if is_ready {
            lp.mark_ready(self.id, Ready::READ);
        } else {
            lp.clear_ready(self.id, Ready::READ);
        }
    }

    /// Calls the wake hook once, in the pending phase, however often this is called before then.
    pub fn wake(self, lp: &mut Loop) {
        self.queue(lp, |due| &mut due.wake);
    }

    /// Makes a scope for one request, as a child of this handle's scope, and a token for whoever
    /// must answer it. The handle's [hooks](HandleKind::on_request_lost) hear what becomes of both.
    /// It is `None` if the handle is closed, or the loop has no room for a scope.
    #[inline]
    pub fn open_request(self, lp: &mut Loop) -> Option<(Scope, DropToken)> {
        let Callee { scope: parent, site, .. } = lp.callee(self.id)?;
        let request = lp.add_scope(parent, site, Bond::Client);
        let is_open = lp.registry.scopes.keep_new(request.key, self.id, Instant::NEVER);
        is_open.then(|| (request, DropToken::of_scope(lp, request)))
    }

    /// [Finishes](Scope::finish) the scope of a [request](Self::open_request) that has had its
    /// answer. The hooks hear no more of it.
    #[inline]
    pub fn finish_request(self, lp: &mut Loop, request: Scope) {
        let is_ours = |&key: &_| lp.registry.scopes[key].keeper == Some(self.id);
        if let Some(key) = lp.registry.scopes.find(request).filter(is_ours) {
            lp.release_scope(key);
        }
    }

    /// Adds to `error` where this closed [service](Role::Service) was made and, if it closed with
    /// its scope, what to do about that.
    pub fn explain_closed(self, lp: &mut Loop, error: Error) -> Error {
        lp.explain_closed(self.id, error).0
    }

    /// A token whose drop aborts this handle.
    pub fn drop_token(self, lp: &Loop) -> DropToken {
        DropToken::new(lp, self.id)
    }

    /// The line that made it.
    pub fn location(self, lp: &Loop) -> Option<&'static Location<'static>> {
        lp.site_of(self.id)
    }

    /// Like [`Scope::run`](crate::Scope::run), for a callback that was given where this handle was
    /// made: `body` runs in the handle's scope, and reports name the handle's line.
    pub fn call<R: Outcome>(self, lp: &mut Loop, body: impl FnOnce(&mut Loop) -> R) -> bool {
        let callee = lp.callee(self.id).filter(|_| self.get(lp).is_some());
        callee.is_some_and(|callee| lp.run_guarded(callee, |lp| body(lp).into_result()))
    }

    fn serve(self, lp: &mut Loop, hook: fn(&HandleKind<T>) -> Hook<T>) {
        if let (Some(callee), Some(stored)) = (lp.callee(self.id), self.stored(lp)) {
            let hook = hook(stored.kind);
            lp.shield(callee, 0, |lp| hook(lp, self));
        }
    }

    fn queue(self, lp: &mut Loop, hook: fn(&mut Due) -> &mut bool) {
        if let Some(stored) = self.stored(lp) {
            *hook(&mut stored.due) = true;
            lp.queue_pending(self.id);
        }
    }

    fn serve_pending(self, lp: &mut Loop) {
        let Some(due) = self.stored(lp).map(|it| mem::take(&mut it.due)) else { return };
        if due.shutdown {
            self.serve(lp, |kind| kind.on_shutdown);
        }
        if due.wake {
            self.serve(lp, |kind| kind.on_wake);
        }
    }

    /// The loop is in the middle of a stop, where it must not follow up on a callback.
    fn tell(self, lp: &mut Loop, hook: impl FnOnce(&mut Loop, &HandleKind<T>)) {
        if let (Some(callee), Some(&mut Stored { kind, .. })) =
            (lp.callee(self.id), self.stored(lp))
        {
            lp.shield(callee, 1, |lp| hook(lp, kind));
        }
    }

    fn begin_close(self, lp: &mut Loop, manner: Manner) {
        let (Some(callee), Some(stored)) = (lp.callee(self.id), self.stored(lp)) else { return };
        let closing = if manner == Manner::Abort { Closing::Aborted } else { Closing::Graceful };
        if stored.closing.replace(closing).is_some() {
            return;
        }
        let (hook, callee) = (stored.kind.on_close, Callee { role: Part::Cleanup, ..callee });
        // The loop may be in the middle of a stop, where it must not follow up on a callback.
        let has_returned = lp.shield(callee, 1, |lp| hook(lp, self, closing));
        let Some(stored) = self.stored(lp) else { return };
        let is_aborted = stored.closing.take() == Some(Closing::Aborted);
        if !(has_returned && closing == Closing::Graceful && stored.lingers) {
            let value = self.take(lp);
            lp.dispose(callee.scope, callee.site, value);
        } else if is_aborted {
            self.begin_close(lp, Manner::Abort);
        } else {
            lp.registry.hold_scope(self.id);
        }
    }
}
