//! Just enough of JavaScript's promise for the puzzles, made of nothing but microtasks.
//!
//! These promises carry no value and cannot be rejected, since neither affects the order.

use phaseloop::{Loop, State};

type Reaction = Box<dyn FnOnce(&mut Loop)>;

/// What is waiting for it, or `None` once it is fulfilled.
#[derive(Clone, Copy)]
pub(crate) struct Promise(State<Option<Vec<Reaction>>>);

impl Promise {
    pub(crate) fn pending(lp: &mut Loop) -> Self {
        Self(State::new(lp, Some(Vec::new())))
    }

    /// `Promise.resolve()`, or the result of an async function that returned a plain value.
    pub(crate) fn fulfilled(lp: &mut Loop) -> Self {
        Self(State::new(lp, None))
    }

    /// `resolve()`.
    pub(crate) fn fulfil(self, lp: &mut Loop) {
        lp[self.0].take().into_iter().flatten().for_each(|reaction| reaction(lp));
    }

    pub(crate) fn when_fulfilled(self, lp: &mut Loop, reaction: impl FnOnce(&mut Loop) + 'static) {
        match &mut lp[self.0] {
            Some(reactions) => reactions.push(Box::new(reaction)),
            None => reaction(lp),
        }
    }
}

/// `promise.then(callback)`: once `promise` is fulfilled, it queues one microtask. `await promise`
/// does the same with the rest of its function.
///
/// It is a macro so that the microtask has the puzzle's line, which the explorer then shows.
macro_rules! then {
    ($lp:ident, $promise:expr, $callback:expr) => {{
        let (promise, next) = ($promise, Promise::pending($lp));
        promise.when_fulfilled($lp, move |lp| {
            lp.queue_microtask(move |lp| {
                let callback: &dyn Fn(&mut Loop) = &$callback;
                callback(lp);
                next.fulfil(lp);
            });
        });
        next
    }};
}

pub(crate) use then;
