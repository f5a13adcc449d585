//! Lending a value through a thread-local, to code that cannot be given an argument, such as a
//! future's `poll`.

use std::any::Any;
use std::cell::Cell;
use std::ptr::NonNull;

thread_local! {
    /// Invariant: while this is `Some`, the `lend` that put it there has not returned, and nothing
    /// else refers to the value.
    static LENT: Cell<Option<NonNull<dyn Any>>> = const { Cell::new(None) };
}

/// Puts `loan` in place for `body`, and the earlier one back afterwards, even on unwinding.
#[inline]
fn swapping<R>(
    loan: Option<NonNull<dyn Any>>,
    body: impl FnOnce(Option<NonNull<dyn Any>>) -> R,
) -> R {
    let earlier = scopeguard::guard(LENT.replace(loan), |earlier| LENT.set(earlier));
    body(*earlier)
}

/// Lets [`borrow_lent`] reach `value` while `body` runs.
#[inline]
pub(crate) fn lend<R>(value: &mut dyn Any, body: impl FnOnce() -> R) -> R {
    swapping(Some(NonNull::from(value)), |_| body())
}

/// Calls `body` with the value that was lent last, unless it is no `T` or is borrowed already.
#[inline]
pub(crate) fn borrow_lent<T: Any, R>(body: impl FnOnce(&mut T) -> R) -> Option<R> {
    swapping(None, |lent| {
        // SAFETY: by the invariant the pointer comes from a `&mut` that its `lend` still holds and
        // does not use. It is out of the thread-local until `body` ends, so this reference is the
        // only one, and `body` cannot keep it, since it must accept any lifetime.
        let value = unsafe { lent?.as_mut() };
        value.downcast_mut().map(body)
    })
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    use super::{borrow_lent, lend};

    fn peek() -> Option<u32> {
        borrow_lent(|value: &mut u32| *value)
    }

    #[test]
    fn a_loan_has_one_borrower_and_ends_with_its_body() {
        lend(&mut 1u32, || {
            assert_eq!(borrow_lent(|_: &mut u32| peek()), Some(None));
            assert_eq!(borrow_lent(|_: &mut u8| ()), None);
            assert_eq!(borrow_lent(|value: &mut u32| lend(value, peek)), Some(Some(1)));
            assert_eq!((lend(&mut 2u32, peek), peek()), (Some(2), Some(1)));
        });
        assert_eq!(peek(), None);
    }

    #[test]
    fn unwinding_ends_a_loan_and_a_borrow() {
        let unwinds = |body: &dyn Fn()| assert!(catch_unwind(AssertUnwindSafe(body)).is_err());
        lend(&mut 1u32, || {
            unwinds(&|| lend(&mut 2u32, || resume_unwind(Box::new(()))));
            unwinds(&|| _ = borrow_lent(|_: &mut u32| resume_unwind(Box::new(()))));
            assert_eq!(peek(), Some(1));
        });
    }
}
