//! What a callback may return.

use super::Scope;
use crate::failure::Failure;

pub(crate) type CallResult = Result<(), Failure>;

/// What a callback may return: `()`, a handle (which is ignored), or `Result<(), Failure>`.
///
/// `Err` fails the callback's [`Scope`](crate::Scope), as a panic does.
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
