//! The attempts that a call owns.

use super::passage::Passage;
use crate::runtime::{Loop, Scope};
use crate::time::Instant;

/// Moves a handle to a scope.
pub(crate) type Handover = Box<dyn Fn(&mut Loop, Scope)>;

pub(super) struct Attempt {
    /// Once it has been left, the attempt only waits for its scope to be finished.
    pub(super) passage: Passage,
    /// From its start.
    pub(super) scope: Option<Scope>,
    /// The end of its wait, or its timeout.
    pub(super) due: Instant,
    /// It is of no use to start at this time or later.
    pub(super) wait_limit: Instant,
    /// It has finished, and keeps its bulkhead's slot until the end of that callback.
    pub(super) owes_slot: bool,
}

impl Attempt {
    #[inline]
    pub(super) fn new(wait_limit: Instant) -> Self {
        Self {
            passage: Passage::default(),
            scope: None,
            due: Instant::NEVER,
            wait_limit,
            owes_slot: false,
        }
    }

    #[inline]
    pub(super) fn has_finished(&self) -> bool {
        self.passage.is_outside()
    }
}

/// The first is inside, so that a plain call needs nothing more.
#[derive(Default)]
pub(super) struct Attempts {
    first: Option<Attempt>,
    more: Option<Box<More>>,
}

#[derive(Default)]
pub(super) struct More {
    hedges: Vec<Attempt>,
    /// What [`Done::keep`](super::Done::keep) was given, by the attempt's scope.
    pub(super) kept: Vec<(Scope, Handover)>,
    /// What a failed attempt has kept, and the scope that holds it for as long as that failure may
    /// still become the answer.
    pub(super) parked: Option<(Scope, Vec<Handover>)>,
}

impl Attempts {
    /// Whether there has been no more than one at a time, and none has kept anything.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.more.is_none()
    }

    pub(super) fn more(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    #[inline]
    pub(super) fn add(&mut self, attempt: Attempt) -> &mut Attempt {
        match self.first {
            None => self.first.insert(attempt),
            Some(_) => self.more().hedges.push_mut(attempt),
        }
    }

    #[inline]
    pub(super) fn any(&self, test: impl Fn(&Attempt) -> bool) -> bool {
        self.first.as_ref().is_some_and(&test)
            || self.more.as_ref().is_some_and(|more| more.hedges.iter().any(test))
    }

    #[inline]
    pub(super) fn find(&mut self, test: impl Fn(&Attempt) -> bool) -> Option<&mut Attempt> {
        match &mut self.first {
            Some(first) if test(first) => Some(first),
            _ => self.more.as_mut()?.hedges.iter_mut().find(|it| test(it)),
        }
    }

    #[inline]
    pub(super) fn take(&mut self, test: impl Fn(&Attempt) -> bool) -> Option<Attempt> {
        self.first.take_if(|it| test(it)).or_else(|| {
            let hedges = &mut self.more.as_mut()?.hedges;
            hedges.iter().position(test).map(|place| hedges.remove(place))
        })
    }

    /// The scope of the only attempt.
    #[inline]
    pub(super) fn plain_scope(&self) -> Option<Scope> {
        self.first.as_ref().filter(|it| self.is_plain() && !it.owes_slot)?.scope
    }

    #[inline]
    pub(super) fn next_due(&self) -> Instant {
        let first = self.first.as_ref().map_or(Instant::NEVER, |it| it.due);
        let Some(more) = &self.more else { return first };
        more.hedges.iter().map(|it| it.due).fold(first, Instant::min)
    }
}
