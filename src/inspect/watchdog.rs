//! Setting up a watchdog, starting it and stopping it.

use std::fmt;
use std::time::Duration;

use super::inspector::Inspector;
use super::instruments::{StallHook, Watch};
use super::records::Stall;
use super::refusal::refuse;
use crate::error::Error;
use crate::report::{self, Severity};
use crate::runtime::Loop;

/// Reports a callback that blocks the loop, while it is still running and again when it returns.
///
/// The watchdog has its own thread, which sleeps while the loop is idle and never wakes the loop.
/// It cannot interrupt a callback. On a virtual clock, time spent in [`Loop::block_for`] is
/// reported when the callback returns. See [`Stall`] for what a report contains.
///
/// Each callback is timed separately. If callbacks are nested, a stall in the inner callback does
/// not count against the outer one. Dropping a value that the loop owns is timed like a callback,
/// and a slow `Drop` is reported with the line that created the value's handle.
///
/// ```
/// use phaseloop::{Loop, inspect::Watchdog};
/// use std::{sync::mpsc, time::Duration};
///
/// let lp = &mut Loop::new()?;
/// let (tell, told) = mpsc::channel();
/// Watchdog::new(Duration::from_millis(10))
///     .on_stall(move |stall| _ = tell.send(stall.to_string()))
///     .start(lp)?;
/// // This callback blocks until the watchdog has complained of it.
/// lp.set_immediate(move |_| println!("{}", told.recv().unwrap()));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[must_use = "a watchdog does nothing until it is started"]
pub struct Watchdog {
    threshold: Duration,
    hook: StallHook,
}

impl Watchdog {
    /// Creates a watchdog for callbacks that run for `threshold` or longer. Reports go to standard
    /// error or, with the `log` or `tracing` feature and a logger, are logged as warnings.
    pub fn new(threshold: Duration) -> Self {
        Self { threshold, hook: Box::new(|stall| report::emit(Severity::Warning, stall)) }
    }

    /// Sends the reports to `hook` instead. The hook is called in order on a separate thread, so a
    /// slow hook does not block the loop. Before `run` returns, it waits up to 250 ms for the hook
    /// to catch up. A panic in the hook goes to the [error hook](Loop::on_error).
    pub fn on_stall(mut self, hook: impl FnMut(&Stall) + Send + 'static) -> Self {
        self.hook = Box::new(hook);
        self
    }

    /// Starts to watch from the next callback, in place of any earlier watchdog.
    ///
    /// # Errors
    /// If the threshold is zero, or the system refuses a thread.
    pub fn start(self, lp: &mut Loop) -> Result<(), Error> {
        if self.threshold.is_zero() {
            return Err(refuse("watchdog", "the threshold must not be zero"));
        }
        let watch = Watch::spawn(self.threshold, self.hook)
            .map_err(|e| Error::io("start", "watchdog", e))?;
        // The earlier one is dropped outside, since it holds a closure of the user's.
        drop(Inspector::change(lp, |inspector, _| inspector.watch.replace(watch)));
        Ok(())
    }

    /// Stops the loop's watchdog, and lets its thread end. Dropping the loop does so too.
    pub fn stop(lp: &mut Loop) {
        drop(Inspector::change(lp, |inspector, _| inspector.watch.take()));
    }
}

impl fmt::Debug for Watchdog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watchdog").field("threshold", &self.threshold).finish_non_exhaustive()
    }
}
