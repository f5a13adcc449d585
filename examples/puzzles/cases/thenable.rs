//! One function awaits an object with a `then` method, and a later one awaits a real promise.
//!
//! `await` wraps a thenable in a new promise, and calls its `then` in a microtask, not at once. So
//! it takes one more microtask than a real promise, even if `then` resolves straight away.

use phaseloop::{Failure, Loop};

use crate::promise::{Promise, then};
use crate::trace::say;

pub(super) fn set_up(lp: &mut Loop) -> Result<(), Failure> {
    fn thenable(lp: &mut Loop, wrapper: Promise) {
        say(lp, "then-called");
        wrapper.fulfil(lp);
    }
    // await thenable
    let wrapper = Promise::pending(lp);
    lp.queue_microtask(move |lp| thenable(lp, wrapper));
    then!(lp, wrapper, |lp| say(lp, "after-thenable"));
    // await Promise.resolve()
    then!(lp, Promise::fulfilled(lp), |lp| say(lp, "after-promise"));
    say(lp, "script");
    Ok(())
}
