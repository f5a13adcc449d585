//! Closures stored without an allocation when they are at most three words.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::contained::drop_contained;

type Word = MaybeUninit<usize>;
type Storage = [Word; 3];

const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>() && align_of::<F>() <= align_of::<Storage>()
}

/// Both functions require a live closure of the type that they were made for.
///
/// A closure that is given up is passed as three words. They stay in registers, whereas a pointer
/// to them would force a chain of copies through the stack.
struct Vtable<Call> {
    call: Call,
    drop: unsafe fn(Word, Word, Word),
}

type CallOnce<C, A, R> = unsafe fn(Word, Word, Word, &mut C, A) -> R;
type CallMut<C, A, R> = unsafe fn(*mut Storage, &mut C, A) -> R;

/// Invariant: `storage` holds a live closure of the type that `vtable` was made for.
struct Cell<Call: 'static> {
    storage: Storage,
    vtable: &'static Vtable<Call>,
    /// The closure may be neither `Send` nor `Sync`.
    _local: PhantomData<*mut ()>,
}

impl<Call> Cell<Call> {
    /// `vtable` must have been made for `F`.
    #[inline]
    fn new<F: 'static>(closure: F, vtable: &'static Vtable<Call>) -> Self {
        assert!(fits::<F>());
        let mut storage = [Word::uninit(); 3];
        // SAFETY: the assertion shows that the storage is large and aligned enough for an `F`.
        unsafe { (&raw mut storage).cast::<F>().write(closure) };
        Self { storage, vtable, _local: PhantomData }
    }
}

impl<Call> Drop for Cell<Call> {
    #[inline(always)]
    fn drop(&mut self) {
        let [first, second, third] = self.storage;
        // SAFETY: by the invariant the closure is live, and nothing uses it after this.
        unsafe { (self.vtable.drop)(first, second, third) }
    }
}

#[inline]
unsafe fn unpack<F>(storage: Storage) -> F {
    // SAFETY: the caller passes a live `F` and gives it up.
    unsafe { (&raw const storage).cast::<F>().read() }
}

unsafe fn drop_closure<F>(first: Word, second: Word, third: Word) {
    // SAFETY: the caller passes a live `F` and gives it up.
    drop_contained(unsafe { unpack::<F>([first, second, third]) });
}

unsafe fn consume<F: FnOnce(&mut C, A) -> R, C, A, R>(
    first: Word,
    second: Word,
    third: Word,
    context: &mut C,
    argument: A,
) -> R {
    // SAFETY: the caller passes a live `F` and gives it up.
    let closure = unsafe { unpack::<F>([first, second, third]) };
    closure(context, argument)
}

unsafe fn borrow<F: FnMut(&mut C, A) -> R, C, A, R>(
    storage: *mut Storage,
    context: &mut C,
    argument: A,
) -> R {
    // SAFETY: the caller passes a live `F` that it has borrowed exclusively.
    let closure = unsafe { &mut *storage.cast::<F>() };
    closure(context, argument)
}

/// Stands in for `Box<dyn FnOnce(&mut C, A) -> R>`.
pub(crate) struct InlineOnce<C: 'static, A: 'static, R: 'static>(Cell<CallOnce<C, A, R>>);

impl<C, A, R> InlineOnce<C, A, R> {
    #[inline]
    pub(crate) fn new<F: FnOnce(&mut C, A) -> R + 'static>(closure: F) -> Self {
        if fits::<F>() { Self::store(closure) } else { Self::store(Box::new(closure)) }
    }

    #[inline]
    fn store<F: FnOnce(&mut C, A) -> R + 'static>(closure: F) -> Self {
        Self(Cell::new(closure, &Vtable { call: consume::<F, C, A, R>, drop: drop_closure::<F> }))
    }

    #[inline]
    pub(crate) fn call(self, context: &mut C, argument: A) -> R {
        let cell = ManuallyDrop::new(self.0);
        let [first, second, third] = cell.storage;
        // SAFETY: the closure is live, and `ManuallyDrop` keeps it from being dropped again,
        // even if the call unwinds.
        unsafe { (cell.vtable.call)(first, second, third, context, argument) }
    }
}

/// Stands in for `Box<dyn FnMut(&mut C, A) -> R>`.
pub(crate) struct InlineMut<C: 'static, A: 'static, R: 'static>(Cell<CallMut<C, A, R>>);

impl<C, A, R> InlineMut<C, A, R> {
    #[inline]
    pub(crate) fn new<F: FnMut(&mut C, A) -> R + 'static>(closure: F) -> Self {
        if fits::<F>() { Self::store(closure) } else { Self::store(Box::new(closure)) }
    }

    #[inline]
    fn store<F: FnMut(&mut C, A) -> R + 'static>(closure: F) -> Self {
        Self(Cell::new(closure, &Vtable { call: borrow::<F, C, A, R>, drop: drop_closure::<F> }))
    }

    #[inline]
    pub(crate) fn call(&mut self, context: &mut C, argument: A) -> R {
        // SAFETY: the closure is live, `&mut self` makes the borrow exclusive, and `borrow` leaves
        // the closure in place.
        unsafe { (self.0.vtable.call)(&raw mut self.0.storage, context, argument) }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::rc::Rc;

    use super::{InlineMut, InlineOnce, fits};

    type Drops = Rc<std::cell::Cell<u32>>;

    /// One word, and `P` to choose the size and alignment.
    struct Capture<P> {
        drops: Drops,
        padding: P,
    }

    impl<P: PartialEq> Capture<P> {
        fn is_intact(&self, padding: &P) -> bool {
            std::ptr::from_ref(self).is_aligned() && self.padding == *padding
        }
    }

    impl<P> Drop for Capture<P> {
        fn drop(&mut self) {
            self.drops.set(self.drops.get() + 1);
        }
    }

    fn run<P: PartialEq>(capture: &Capture<P>, padding: &P, unwinds: bool) -> bool {
        if unwinds {
            resume_unwind(Box::new(()));
        }
        capture.is_intact(padding)
    }

    fn is_dropped_exactly_once<P: Copy + PartialEq + 'static>(mut padding: P, inline: bool) {
        assert_eq!(fits::<Capture<P>>(), inline);
        let drops = Drops::default();
        let template = padding;
        let capture = || Capture { drops: Rc::clone(&drops), padding: template };
        let once = || {
            let capture = capture();
            InlineOnce::new(move |padding: &mut P, unwinds| run(&capture, padding, unwinds))
        };

        drop(once());
        assert_eq!(drops.take(), 1, "never called");
        assert!(once().call(&mut padding, false));
        assert_eq!(drops.take(), 1, "called");
        assert!(catch_unwind(AssertUnwindSafe(|| once().call(&mut padding, true))).is_err());
        assert_eq!(drops.take(), 1, "unwound");

        let capture = capture();
        let mut many =
            InlineMut::new(move |padding: &mut P, unwinds| run(&capture, padding, unwinds));
        assert!(catch_unwind(AssertUnwindSafe(|| many.call(&mut padding, true))).is_err());
        let mut moved = Box::new(many);
        assert!(moved.call(&mut padding, false));
        assert_eq!(drops.get(), 0, "a call only borrows");
        drop(moved);
        assert_eq!((drops.get(), Rc::strong_count(&drops)), (1, 1));
    }

    #[test]
    fn captures_of_up_to_three_words() {
        is_dropped_exactly_once((), true);
        is_dropped_exactly_once(7u8, true);
        is_dropped_exactly_once([usize::MAX, 7], true);
    }

    #[test]
    fn large_captures() {
        is_dropped_exactly_once([1usize, 2, 3], false);
        is_dropped_exactly_once([7u8; 4096], false);
    }

    #[test]
    fn over_aligned_captures() {
        #[derive(Clone, Copy, PartialEq)]
        #[repr(align(16))]
        struct Small;
        #[derive(Clone, Copy, PartialEq)]
        #[repr(align(256))]
        struct Large(u8);
        assert!(size_of::<Capture<Small>>() <= size_of::<super::Storage>());
        is_dropped_exactly_once(Small, false);
        is_dropped_exactly_once(Large(7), false);
    }

    #[test]
    fn a_closure_keeps_its_changes_between_calls() {
        let mut sum = 0;
        let mut add = InlineMut::new(move |(), n: u32| {
            sum += n;
            sum
        });
        assert_eq!([1, 2, 3].map(|n| add.call(&mut (), n)), [1, 3, 6]);
    }

    #[test]
    fn a_capture_that_unwinds_from_its_drop_is_not_dropped_again() {
        struct Unwinds;
        impl Drop for Unwinds {
            fn drop(&mut self) {
                resume_unwind(Box::new(()));
            }
        }
        for is_called in [false, true] {
            let drops = Drops::default();
            let capture = Capture { drops: Rc::clone(&drops), padding: Unwinds };
            let once = InlineOnce::new(move |(), ()| drop(capture));
            let end = move || if is_called { once.call(&mut (), ()) } else { drop(once) };
            assert!(catch_unwind(AssertUnwindSafe(end)).is_err());
            assert_eq!((drops.get(), Rc::strong_count(&drops)), (1, 1));
        }
    }
}
