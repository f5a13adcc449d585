//! An async function awaits another, beside a chain of `then`s.
//!
//! An async function runs at once, up to its first `await`. The rest of it is a microtask, queued
//! when the awaited promise is fulfilled, exactly as a `then` callback is.

use phaseloop::{Failure, Loop};

use crate::promise::{Promise, then};
use crate::trace::{ms, say};

pub(super) fn set_up(lp: &mut Loop) -> Result<(), Failure> {
    fn inner(lp: &mut Loop) -> Promise {
        say(lp, "inner");
        Promise::fulfilled(lp)
    }
    fn outer(lp: &mut Loop) -> Promise {
        say(lp, "before-await");
        then!(lp, inner(lp), |lp| say(lp, "after-await")) // await inner()
    }
    lp.set_timeout(ms(1), |lp| say(lp, "timeout"));
    let first = then!(lp, Promise::fulfilled(lp), |lp| say(lp, "then-a"));
    then!(lp, first, |lp| say(lp, "then-b"));
    outer(lp);
    say(lp, "script");
    Ok(())
}
