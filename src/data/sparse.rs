//! Fields that most owners never set.

use std::ops::Deref;

use derive_where::derive_where;

/// A value that is the same for every owner, until one changes it.
pub(crate) trait Blank: 'static {
    const BLANK: Self;
    /// Always `&Self::BLANK`, which generic code cannot make static.
    const SHARED: &'static Self;
}

/// Reads as [`Blank::BLANK`] and takes one word, until it is first edited.
#[derive_where(Default)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

impl<T: Blank> Sparse<T> {
    #[inline]
    pub(crate) fn edit(&mut self) -> &mut T {
        self.0.get_or_insert_with(|| Box::new(T::BLANK))
    }

    /// For changes that would do nothing to a blank value.
    #[inline]
    pub(crate) fn edited(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    /// Takes out a field, which must be at its default in a blank value.
    #[inline]
    pub(crate) fn take<F: Default>(&mut self, field: impl FnOnce(&mut T) -> &mut F) -> F {
        self.edited().map(field).map(std::mem::take).unwrap_or_default()
    }
}

impl<T: Blank> Deref for Sparse<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::SHARED)
    }
}
