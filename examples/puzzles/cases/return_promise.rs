//! One async function returns a promise, and another a plain value.
//!
//! Returning a promise takes two more microtasks than returning a value. The first calls the
//! returned promise's `then`, and the second passes its result on.

use phaseloop::{Failure, Loop};

use crate::promise::{Promise, then};
use crate::trace::say;

pub(super) fn set_up(lp: &mut Loop) -> Result<(), Failure> {
    // async () => promise
    let (promise, result) = (Promise::fulfilled(lp), Promise::pending(lp));
    lp.queue_microtask(move |lp| {
        then!(lp, promise, |lp| result.fulfil(lp));
    });
    then!(lp, result, |lp| say(lp, "promise"));
    // async () => 1
    then!(lp, Promise::fulfilled(lp), |lp| say(lp, "value"));

    let first = then!(lp, Promise::fulfilled(lp), |lp| say(lp, "round-1"));
    let second = then!(lp, first, |lp| say(lp, "round-2"));
    then!(lp, second, |lp| say(lp, "round-3"));
    Ok(())
}
