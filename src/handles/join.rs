//! Waiting for several callbacks whose values have different types.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::callback::Callback;
use crate::failure::Failure;
use crate::runtime::{CallResult, Loop, Outcome};

type Value = Result<Box<dyn Any>, Failure>;
type Start<'a> = Box<dyn FnOnce(&mut Loop, Callback<Value>) -> CallResult + 'a>;
type Done<T> = Box<dyn FnOnce(&mut Loop, T)>;

/// Up to six operations that are to run at the same time, from [`Loop::join`].
///
/// Each part is a closure that starts an operation, and passes it the callback that it is given.
/// If that closure returns `Err`, the current scope fails. If a part's callback is dropped, the
/// last callback never runs.
///
/// ```
/// use phaseloop::{Loop, fs};
///
/// let lp = &mut Loop::new()?;
/// lp.join()
///     .and(|lp, done| fs::read_to_string(lp, "missing.toml", done))
///     .and(|lp, done| lp.offload(|_| 2 + 2, done))
///     .then(|_, (text, sum)| assert!(text.is_err() && sum.unwrap() == 4));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "nothing starts until `then`"]
pub struct Join<'a, Values>(Parts<'a>, PhantomData<Values>);

/// Like a [`Join`], for operations that give results. It is from [`Loop::try_join`].
///
/// The first error goes to the last callback at once, as with `Promise.all`. The other operations
/// run on, unheard.
///
/// ```
/// use phaseloop::{Loop, fs};
///
/// let lp = &mut Loop::new()?;
/// lp.try_join()
///     .and(|lp, done| fs::read_to_string(lp, "Cargo.toml", done))
///     .and(|lp, done| lp.lookup("localhost", done))
///     .then(|_, both| {
///         let (text, addresses) = both?;
///         assert!(text.contains("phaseloop") && addresses[0].is_loopback());
///         Ok(())
///     });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "nothing starts until `then`"]
pub struct TryJoin<'a, Values>(Parts<'a>, PhantomData<Values>);

struct Parts<'a> {
    lp: &'a mut Loop,
    starts: Vec<Start<'a>>,
}

impl Loop {
    /// Begins a [`Join`] of operations whose values have different types.
    pub fn join(&mut self) -> Join<'_, ()> {
        Join(Parts { lp: self, starts: Vec::new() }, PhantomData)
    }

    /// Begins a [`TryJoin`], which fails at the first error.
    pub fn try_join(&mut self) -> TryJoin<'_, ()> {
        TryJoin(self.join().0, PhantomData)
    }
}

impl<'a> Parts<'a> {
    fn and<T, R: Outcome>(
        mut self,
        start: impl FnOnce(&mut Loop, Done<T>) -> R + 'a,
        erase: impl FnOnce(T) -> Value + 'static,
    ) -> Self {
        self.starts.push(Box::new(|lp, part| {
            start(lp, Box::new(|lp, value| part.call(lp, erase(value)))).into_result()
        }));
        self
    }

    #[track_caller]
    fn then<R: Outcome>(
        self,
        callback: impl FnOnce(&mut Loop, Result<Vec<Box<dyn Any>>, Failure>) -> R + 'static,
    ) {
        let Self { lp, starts } = self;
        let mut parts = Callback::try_join(lp, starts.len(), callback).into_iter().zip(starts);
        if let Err(failure) = parts.try_for_each(|(part, start)| start(lp, part)) {
            lp.fail_current(failure);
        }
    }
}

fn next<T: 'static>(values: &mut impl Iterator<Item = Box<dyn Any>>) -> T {
    *values.next().and_then(|value| value.downcast().ok()).expect("each part gives its own type")
}

macro_rules! one_more {
    ($($value:ident)* ; $new:ident) => {
        impl<'a, $($value),*> Join<'a, ($($value,)*)> {
            /// Adds a part.
            pub fn and<$new: 'static, R: Outcome>(
                self,
                start: impl FnOnce(&mut Loop, Box<dyn FnOnce(&mut Loop, $new)>) -> R + 'a,
            ) -> Join<'a, ($($value,)* $new,)> {
                Join(self.0.and(start, |value| Ok(Box::new(value))), PhantomData)
            }
        }

        impl<'a, $($value),*> TryJoin<'a, ($($value,)*)> {
            /// Adds a part.
            #[track_caller]
            pub fn and<$new: 'static, Error: Into<Failure> + 'static, R: Outcome>(
                self,
                start: impl FnOnce(&mut Loop, Box<dyn FnOnce(&mut Loop, Result<$new, Error>)>) -> R + 'a,
            ) -> TryJoin<'a, ($($value,)* $new,)> {
                let site = Location::caller();
                let erase = move |result: Result<$new, Error>| match result {
                    Ok(value) => Ok(Box::new(value) as _),
                    Err(error) => Err(Failure::convert_at(site, error)),
                };
                TryJoin(self.0.and(start, erase), PhantomData)
            }
        }

        impl<$($value: 'static,)* $new: 'static> Join<'_, ($($value,)* $new,)> {
            /// Starts the parts, in order, and calls `callback` with all their values.
            #[track_caller]
            pub fn then<R: Outcome>(
                self,
                callback: impl FnOnce(&mut Loop, ($($value,)* $new,)) -> R + 'static,
            ) {
                TryJoin::<($($value,)* $new,)>(self.0, PhantomData)
                    .then(|lp, all| callback(lp, all?).into_result());
            }
        }

        impl<$($value: 'static,)* $new: 'static> TryJoin<'_, ($($value,)* $new,)> {
            /// Starts the parts, in order, and calls `callback` with all their values or with the
            /// first error.
            #[track_caller]
            pub fn then<R: Outcome>(
                self,
                callback: impl FnOnce(&mut Loop, Result<($($value,)* $new,), Failure>) -> R + 'static,
            ) {
                self.0.then(|lp, all| {
                    let values = all.map(Vec::into_iter);
                    callback(lp, values.map(|mut it| ($(next::<$value>(&mut it),)* next(&mut it),)))
                });
            }
        }
    };
}

one_more!(; A);
one_more!(A; B);
one_more!(A B; C);
one_more!(A B C; D);
one_more!(A B C D; E);
one_more!(A B C D E; F);

impl<Values> fmt::Debug for Join<'_, Values> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").field("parts", &self.0.starts.len()).finish()
    }
}

impl<Values> fmt::Debug for TryJoin<'_, Values> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryJoin").field("parts", &self.0.starts.len()).finish()
    }
}
