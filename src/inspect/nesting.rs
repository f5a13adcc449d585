//! The callbacks that are on the stack, and the time that is each one's own.

use std::time::Duration;

use derive_where::derive_where;

use crate::time::Instant;

#[derive_where(Default)]
pub(super) struct Nesting<T>(Vec<Level<T>>);

struct Level<T> {
    what: T,
    began: Instant,
    /// The time that went to the callbacks inside it.
    nested: Duration,
}

pub(super) struct Ended<T> {
    pub(super) what: T,
    pub(super) began: Instant,
    /// Its time without that of the callbacks inside it.
    pub(super) own: Duration,
}

impl<T> Nesting<T> {
    pub(super) fn depth(&self) -> usize {
        self.0.len()
    }

    pub(super) fn innermost_first(&self) -> impl Iterator<Item = &T> {
        self.0.iter().rev().map(|level| &level.what)
    }

    pub(super) fn begin(&mut self, what: T, now: Instant) {
        self.0.push(Level { what, began: now, nested: Duration::ZERO });
    }

    /// `None` for a callback whose beginning was not heard.
    pub(super) fn end(&mut self, now: Instant) -> Option<Ended<T>> {
        let Level { what, began, nested } = self.0.pop()?;
        if let Some(outer) = self.0.last_mut() {
            outer.nested += now - began;
        }
        Some(Ended { what, began, own: (now - began).saturating_sub(nested) })
    }

    /// Leaves the own time of what has just ended with the callback around it.
    pub(super) fn give_back(&mut self, own: Duration) {
        if let Some(outer) = self.0.last_mut() {
            outer.nested -= own;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_times_add_up_to_the_whole() {
        let (mut stack, at) = (Nesting::default(), Instant::from_nanos);
        [0, 1, 3].into_iter().for_each(|began| stack.begin((), at(began)));
        let inner = stack.end(at(7)).unwrap().own;
        let middle = stack.end(at(15)).unwrap().own;
        stack.give_back(middle);
        let outer = stack.end(at(31)).unwrap().own;
        assert_eq!([inner, middle, outer].map(|own| own.as_nanos()), [4, 10, 27]);
        assert!(stack.end(at(32)).is_none());
    }
}
