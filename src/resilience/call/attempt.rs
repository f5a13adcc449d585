//! The attempts that a call owns.

use super::passage::Passage;
use crate::runtime::{Loop, Scope};
use crate::time::Instant;

/// Moves a handle to a scope.
pub(crate) type Handover = Box<dyn Fn(&mut Loop, Scope)>;

pub(super) struct Attempt {
    /// Once it has been left, the attempt only waits for the end of the callback that finished it.
    pub(super) passage: Passage,
    /// From its start.
    pub(super) scope: Option<Scope>,
    /// The end of its wait, or its timeout.
    pub(super) due: Instant,
    /// It is of no use to start at this time or later.
    pub(super) wait_limit: Instant,
    pub(super) kept: Vec<Handover>,
}

impl Attempt {
    #[inline]
    pub(super) fn new(wait_limit: Instant) -> Self {
        let passage = Passage::default();
        Self { passage, scope: None, due: Instant::NEVER, wait_limit, kept: Vec::new() }
    }

    #[inline]
    pub(super) fn has_finished(&self) -> bool {
        self.passage.is_outside()
    }
}

/// The first is inside, so that a call without hedges needs no list.
#[derive(Default)]
pub(super) struct Attempts {
    first: Option<Attempt>,
    hedges: Vec<Attempt>,
}

impl Attempts {
    #[inline]
    pub(super) fn add(&mut self, attempt: Attempt) -> &mut Attempt {
        match &mut self.first {
            first @ None => first.insert(attempt),
            Some(_) => self.hedges.push_mut(attempt),
        }
    }

    #[inline]
    pub(super) fn any(&self, test: impl Fn(&Attempt) -> bool) -> bool {
        self.first.as_ref().is_some_and(&test) || self.hedges.iter().any(test)
    }

    #[inline]
    pub(super) fn find(&mut self, test: impl Fn(&Attempt) -> bool) -> Option<&mut Attempt> {
        match &mut self.first {
            Some(first) if test(first) => Some(first),
            _ => self.hedges.iter_mut().find(|it| test(it)),
        }
    }

    #[inline]
    pub(super) fn take(&mut self, test: impl Fn(&Attempt) -> bool) -> Option<Attempt> {
        self.first
            .take_if(|it| test(it))
            .or_else(|| self.hedges.iter().position(test).map(|place| self.hedges.remove(place)))
    }

    #[inline]
    pub(super) fn next_due(&self) -> Instant {
        let first = self.first.as_ref().map_or(Instant::NEVER, |it| it.due);
        self.hedges.iter().map(|it| it.due).fold(first, Instant::min)
    }
}
