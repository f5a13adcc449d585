//! Stored callbacks, and ways to combine them.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;

use derive_where::derive_where;

use crate::data::contained::Contained;
use crate::runtime::{CallResult, DropToken, Id, Kind, Loop, Operation, Outcome, Role, ScopeKey};

static CALLBACK: Kind = Kind::new("callback", Role::Waiter);
static LOAN: Kind = Kind::new("loan", Role::Internal);

/// A stored one-shot callback that runs in the scope where it was made, whoever calls it.
///
/// A library keeps these for its waiters. It never runs if it is dropped, or if its scope is
/// ended, cancelled or has exited before it is called. It does not keep the loop alive, nor a
/// scope that has finished.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// let parts = phaseloop::Callback::join(lp, 3, |_, squares| assert_eq!(squares, [0, 1, 4]));
/// for (n, part) in parts.into_iter().enumerate().rev() {
///     lp.set_immediate(move |lp| part.call(lp, n * n));
/// }
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "a callback that is dropped never runs"]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Callback<T> {
    /// `None` once it has been called.
    operation: Option<Operation<Parcel<T>>>,
    token: DropToken,
    group: Option<Rc<Group<T>>>,
}

/// A value on its way to a callback.
enum Parcel<T> {
    Given(Contained<T>),
    /// Its sender looks for it there when the token, a receipt, is dropped.
    Lent(Rc<RefCell<Option<Contained<T>>>>, Box<DropToken>),
}

impl<T> Parcel<T> {
    fn is(&self, test: fn(&T) -> bool) -> bool {
        match self {
            Self::Given(value) => test(value),
            Self::Lent(value, _) => value.borrow().as_deref().is_some_and(test),
        }
    }

    fn open(self) -> T {
        match self {
            Self::Given(value) => value.into_inner(),
            Self::Lent(value, _receipt) => value.take().expect("the receipt is here").into_inner(),
        }
    }
}

/// The callbacks of one join or race, which all stop waiting when its outcome is known.
struct Group<T> {
    needed: usize,
    /// Whether a value decides the outcome alone.
    is_final: fn(&T) -> bool,
    /// Empty once the outcome is known.
    members: RefCell<Vec<Id>>,
}

impl<T: 'static> Callback<T> {
    /// Stores `callback` in the current scope.
    #[track_caller]
    pub fn new<R: Outcome>(
        lp: &mut Loop,
        callback: impl FnOnce(&mut Loop, T) -> R + 'static,
    ) -> Self {
        let call = |lp: &mut Loop, parcel: Parcel<T>| callback(lp, parcel.open());
        let operation = Operation::new(lp, &CALLBACK, call);
        Self { token: DropToken::new(lp, operation.id), operation: Some(operation), group: None }
    }

    /// Queues it for the pending phase, with `value`.
    pub fn call(self, lp: &mut Loop, value: T) {
        self.send(lp, Parcel::Given(Contained::new(value)));
    }

    /// Makes it the closure that any of the loop's calls takes as its callback.
    ///
    /// ```
    /// use phaseloop::{Callback, Loop, fs};
    ///
    /// let lp = &mut Loop::new()?;
    /// let waiter = Callback::new(lp, |_, text: Result<String, _>| assert!(text.is_ok()));
    /// fs::read_to_string(lp, "Cargo.toml", waiter.into_fn());
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    pub fn into_fn(self) -> impl FnOnce(&mut Loop, T) {
        |lp, value| self.call(lp, value)
    }

    /// Like [`call`](Self::call), but if the callback never gets `value`, `otherwise` does, in the
    /// [shared](Loop::shared) scope. So a pool keeps a connection whose borrower is cancelled
    /// between this call and its turn.
    #[track_caller]
    pub fn call_or_else<R: Outcome>(
        self,
        lp: &mut Loop,
        value: T,
        otherwise: impl FnOnce(&mut Loop, T) -> R + 'static,
    ) {
        let value = Rc::new(RefCell::new(Some(Contained::new(value))));
        let (left, mut shared) = (Rc::clone(&value), lp.enter(ScopeKey::SHARED));
        let loan = shared.insert(&LOAN, Location::caller(), ());
        shared.add_close_callback(loan, move |lp| match left.take() {
            Some(value) => otherwise(lp, value.into_inner()).into_result(),
            None => Ok(()),
        });
        drop(shared);
        let receipt = Box::new(DropToken::new(lp, loan));
        self.send(lp, Parcel::Lent(value, receipt));
    }

    #[inline]
    fn send(mut self, lp: &mut Loop, parcel: Parcel<T>) {
        if self.is_wanted(lp)
            && let Some(operation) = self.operation.take()
        {
            self.token.disarm();
            let decides = self.group.as_ref().is_some_and(|group| parcel.is(group.is_final));
            operation.answer_later(lp, parcel);
            self.decide(|_| decides);
        }
    }

    /// Whether anyone still waits for this callback. A pool should skip waiters for which this is
    /// false, so that it does no work for a client that has left.
    ///
    /// It is false once the callback's scope has finished, although calling the callback still runs
    /// it while other work keeps that scope from exiting. For a query that must run even after its
    /// client has left, such as one behind a 202 response, borrow from the pool inside a future, a
    /// guarded call or [`Loop::detached`]. A library can do that on behalf of its callers, which gives
    /// them the behaviour of the HTTP `Client`.
    pub fn is_waiting(&self, lp: &Loop) -> bool {
        let scope = self.operation.as_ref().and_then(|operation| lp.owner_of(operation.id));
        self.is_wanted(lp) && scope.is_some_and(|scope| scope.is_open(lp))
    }

    pub(crate) fn is_wanted(&self, lp: &Loop) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.is_waiting(lp))
            && !self.group.as_ref().is_some_and(|group| group.members.borrow().is_empty())
    }

    /// Makes `count` callbacks. When all have been called, `callback` gets their values, in the
    /// order of the list. If one is dropped, it never runs, and the others stop
    /// [waiting](Self::is_waiting). For parts of different types, see [`Loop::join`].
    #[track_caller]
    #[must_use = "`callback` runs only when all of these have been called"]
    pub fn join<R: Outcome>(
        lp: &mut Loop,
        count: usize,
        callback: impl FnOnce(&mut Loop, Vec<T>) -> R + 'static,
    ) -> Vec<Self> {
        Self::gather(lp, count, |_| false, |lp, all| callback(lp, all).into_result())
    }

    /// Like [`join`](Self::join), but a value that `is_final` ends it at once, as its only value.
    #[track_caller]
    fn gather(
        lp: &mut Loop,
        count: usize,
        is_final: fn(&T) -> bool,
        call: impl FnOnce(&mut Loop, Vec<T>) -> CallResult + 'static,
    ) -> Vec<Self> {
        if count == 0 {
            Callback::new(lp, call).call(lp, Vec::new());
            return Vec::new();
        }
        Self::group(lp, count, count, is_final, call)
    }

    /// Makes `count` callbacks. `callback` gets the value of the first to be called, and the
    /// others stop [waiting](Self::is_waiting).
    #[track_caller]
    #[must_use = "`callback` runs only when one of these has been called"]
    pub fn race<R: Outcome>(
        lp: &mut Loop,
        count: usize,
        callback: impl FnOnce(&mut Loop, T) -> R + 'static,
    ) -> Vec<Self> {
        let call = |lp: &mut Loop, mut first: Vec<T>| callback(lp, first.remove(0)).into_result();
        Self::group(lp, 1, count, |_| true, call)
    }

    #[track_caller]
    fn group(
        lp: &mut Loop,
        needed: usize,
        count: usize,
        is_final: fn(&T) -> bool,
        call: impl FnOnce(&mut Loop, Vec<T>) -> CallResult + 'static,
    ) -> Vec<Self> {
        let gathered = Rc::new(RefCell::new((Vec::with_capacity(needed), Some(call))));
        let group = Rc::new(Group { needed, is_final, members: RefCell::default() });
        let mut parts = Vec::with_capacity(count);
        for position in 0..count {
            let gathered = Rc::clone(&gathered);
            let operation = Operation::new(lp, &CALLBACK, move |lp, value: Parcel<T>| {
                let (values, call) = &mut *gathered.borrow_mut();
                let is_final = value.is(is_final);
                if is_final {
                    values.clear();
                }
                values.push((position, value));
                let is_done = is_final || values.len() == needed;
                let Some(call) = call.take_if(|_| is_done) else { return Ok(()) };
                values.sort_unstable_by_key(|(position, _)| *position);
                call(lp, values.drain(..).map(|(_, value)| value.open()).collect())
            });
            group.members.borrow_mut().push(operation.id);
            let (token, group) = (DropToken::new(lp, operation.id), Some(Rc::clone(&group)));
            parts.push(Self { operation: Some(operation), token, group });
        }
        parts
    }
}

impl<T: 'static, E: 'static> Callback<Result<T, E>> {
    /// Like [`join`](Self::join), for results. The first error goes to `callback` at once, and
    /// the other parts stop [waiting](Self::is_waiting).
    ///
    /// ```
    /// use phaseloop::{Callback, Loop, fs};
    ///
    /// let lp = &mut Loop::new()?;
    /// let parts = Callback::try_join(lp, 2, |_, files| assert!(files.is_err()));
    /// for (path, part) in ["Cargo.toml", "missing.toml"].into_iter().zip(parts) {
    ///     fs::read(lp, path, part.into_fn());
    /// }
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    #[track_caller]
    #[must_use = "`callback` runs only when these have been called"]
    pub fn try_join<R: Outcome>(
        lp: &mut Loop,
        count: usize,
        callback: impl FnOnce(&mut Loop, Result<Vec<T>, E>) -> R + 'static,
    ) -> Vec<Self> {
        Self::gather(lp, count, Result::is_err, |lp, all| {
            callback(lp, all.into_iter().collect()).into_result()
        })
    }
}

impl<T> Callback<T> {
    fn decide(&self, is_decided: impl Fn(&Group<T>) -> bool) {
        let group = self.group.iter().find(|group| is_decided(group));
        for id in group.map(|group| group.members.take()).unwrap_or_default() {
            self.token.abort(id);
        }
    }
}

impl<T> Drop for Callback<T> {
    fn drop(&mut self) {
        if self.operation.is_some() {
            self.decide(|group| group.needed == group.members.borrow().len());
        }
    }
}
