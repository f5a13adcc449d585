//! What users' callbacks return, and how they are stored. `L` is the loop.

use std::num::NonZeroU32;
use std::panic::Location;

use super::{Scope, ScopeKey};
use crate::data::contained::Contained;
use crate::data::inline::InlineOnce;
use crate::failure::{Failure, Site};

pub(crate) type CallResult = Result<(), Failure>;

/// What a callback may return: `()`, a handle (which is ignored), or `Result<(), Failure>`.
///
/// `Err` fails the callback's [`Scope`](crate::Scope), as a panic does. The report of an error names
/// the line of the `?` that converted it. The report of a panic names the line that registered the
/// callback.
///
/// ```
/// let lp = &mut phaseloop::Loop::new()?;
/// lp.set_immediate(|_| println!("nothing"));
/// lp.set_immediate(|lp| lp.set_immediate(|_| println!("a handle")));
/// lp.set_immediate(|_| {
///     println!("a result: {}", "7".parse::<u8>()?);
///     Ok(())
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a callback cannot return `{Self}`",
    note = "return `()`, a handle, or `Result<(), Failure>`; for a `Result` with another error type, write `Ok(result?)`"
)]
#[expect(private_bounds, reason = "it is sealed")]
pub trait Outcome: Sized + Sealed {
    /// What the loop makes of it. A library that takes callbacks of its own can store them all
    /// under this one return type.
    ///
    /// # Errors
    /// If the callback returned `Err`.
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

pub(crate) trait Sealed {}

impl Outcome for () {}
impl Sealed for () {}
impl Outcome for Scope {}
impl Sealed for Scope {}

// A second `Result` type would make every `Ok(())` in a callback ambiguous.
impl Sealed for Result<(), Failure> {}
impl Outcome for Result<(), Failure> {
    fn into_result(self) -> CallResult {
        self
    }
}

trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

/// The type of `panic!()`, which stable Rust cannot name directly.
type Never = <fn() -> ! as Returns>::Output;

impl Outcome for Never {}
impl Sealed for Never {}

/// Stands for the cause of a queued callback. It fits in a job's padding; the observer keeps the rest.
pub(crate) type Ticket = NonZeroU32;

/// A callback that a handle keeps, and the line that registered it.
pub(crate) struct Handler<F> {
    pub(crate) site: Site,
    pub(crate) call: Contained<F>,
}

impl<F> Handler<F> {
    #[track_caller]
    pub(crate) fn new(call: F) -> Self {
        Self { site: Location::caller(), call: Contained::new(call) }
    }
}

/// A callback that waits in a queue. Its scope counts it, and so outlives it.
pub(crate) struct Job<L: 'static> {
    pub(crate) scope: ScopeKey,
    pub(crate) ticket: Option<Ticket>,
    pub(crate) site: Site,
    pub(super) call: InlineOnce<L, (), CallResult>,
}

const _: () = assert!(size_of::<Job<()>>() <= 48, "the queues are tuned for jobs of this size");

impl<L> Job<L> {
    pub(crate) fn new<R: Outcome>(
        scope: ScopeKey,
        ticket: Option<Ticket>,
        site: Site,
        callback: impl FnOnce(&mut L) -> R + 'static,
    ) -> Self {
        let call = InlineOnce::new(move |lp, ()| callback(lp).into_result());
        Self { scope, ticket, site, call }
    }
}
