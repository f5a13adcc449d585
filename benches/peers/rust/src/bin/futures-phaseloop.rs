//! Runs many futures at once, says when the last has finished, and then waits on a timer.

use std::cell::Cell;
use std::time::Duration;

use peers::arguments::argument;
use phaseloop::{Failure, Loop};

const NAP: Duration = Duration::from_millis(10);
const SETTLE: Duration = Duration::from_secs(1);
const LONGER_THAN_THE_RUN: Duration = Duration::from_secs(600);

thread_local! {
    static FINISHED: Cell<u64> = const { Cell::new(0) };
}

fn announce() {
    println!("finished {}", FINISHED.get());
}

/// glibc keeps freed pages unless it is asked for them. After this, what is left is the loop's.
fn trim_and_announce(_: &mut Loop) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::malloc_trim(0) };
    announce();
}

fn main() -> Result<(), Failure> {
    let futures: u64 = argument(1, "the number of futures");
    let trims: bool = argument(2, "whether to trim the heap, true or false");
    let lp = &mut Loop::builder().propagate_panics(true).build()?;
    for _ in 0..futures {
        lp.spawn(async move |task| {
            task.sleep(NAP).await;
            FINISHED.set(FINISHED.get() + 1);
            if FINISHED.get() == futures {
                if trims {
                    task.with(|lp| lp.detached(|lp| lp.set_timeout(SETTLE, trim_and_announce)))
                        .await;
                } else {
                    announce();
                }
            }
        });
    }
    // Made after the futures, so a table cannot shrink just by dropping its empty end.
    lp.set_timeout(LONGER_THAN_THE_RUN, |_| ());
    Ok(lp.run()?)
}
