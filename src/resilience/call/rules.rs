//! What a caller has said about its call's errors.

use std::any::Any;
use std::fmt::Display;
use std::io;
use std::time::Duration;

use derive_where::derive_where;

use super::error::{CallError, LastOrigin};
use crate::data::contained::Contained;
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::resilience::guards::{Advice, Verdict};
use crate::runtime::Loop;
use crate::sys;

pub(super) type Answer<T, E> = Result<T, CallError<E>>;
type Question<E, Reply> = Option<Contained<Box<dyn FnMut(&E) -> Reply>>>;
type Fallback<T, E> = Contained<Box<dyn FnOnce(&mut Loop, CallError<E>) -> Answer<T, E>>>;
type OnStart = Contained<Box<dyn FnOnce(&mut Loop)>>;

#[derive_where(Default)]
pub(super) struct Rules<T, E> {
    pub(super) retry_if: Question<E, bool>,
    pub(super) retry_after: Question<E, Option<Duration>>,
    pub(super) ignore_if: Question<E, bool>,
    pub(super) trip_if: Question<E, bool>,
    pub(super) fallback: Option<Fallback<T, E>>,
    pub(super) on_start: Vec<OnStart>,
    pub(super) subject: Option<Contained<Box<dyn Display>>>,
    pub(super) origin: Option<LastOrigin>,
}

impl<T, E: 'static> Rules<T, E> {
    /// Calls the user's predicates, which may panic.
    pub(super) fn judge(&mut self, error: &E) -> (Verdict, Advice) {
        let ask = |question: &mut Question<E, bool>| question.as_mut().map(|ask| ask(error));
        let verdict = if ask(&mut self.ignore_if) == Some(true) || is_our_shortage(error) {
            Verdict::Ignored
        } else if ask(&mut self.trip_if) == Some(true) {
            Verdict::Trip
        } else {
            Verdict::Failure
        };
        if ask(&mut self.retry_if) == Some(false) {
            return (verdict, Advice::Final);
        }
        let delay = self.retry_after.as_mut().and_then(|ask| ask(error));
        (verdict, delay.map_or(Advice::BackOff, Advice::RetryAfter))
    }
}

/// Whether this process has run out of descriptors, which says nothing of the dependency.
pub(super) fn is_our_shortage(error: &dyn Any) -> bool {
    let failure = error.downcast_ref::<Failure>();
    let own = error.downcast_ref().or_else(|| failure?.downcast_ref::<Error>());
    let system = error.downcast_ref().or_else(|| failure?.downcast_ref::<io::Error>());
    own.is_some_and(|it| it.kind() == ErrorKind::TooManyOpenFiles)
        || system.is_some_and(sys::is_descriptor_limit)
}
