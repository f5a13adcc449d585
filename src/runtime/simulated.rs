//! Loops whose clock and driver belong to a simulation. Each takes one long run in steps, so that
//! many can share a thread and wait outside `poll`.

use std::fmt;
use std::ops::ControlFlow;
use std::time::Duration;

use super::dispatch::Leave;
use super::{Loop, Phase, RunMode, Watch};
use crate::error::{Error, ErrorKind};
use crate::failure::panic_message;
use crate::sys::Wait;

impl Loop {
    /// Stops an operation before it touches the real system.
    pub(crate) fn refuse_if_simulated(
        &self,
        operation: &'static str,
        subject: impl fmt::Display,
    ) -> Result<(), Error> {
        if self.is_simulated() {
            return Err(Error::new(ErrorKind::NotSimulated, operation, subject));
        }
        Ok(())
    }

    /// One turn after a wait that took place outside or, without one, what a run does before its
    /// first turn. `Break` means that the loop was stopped.
    pub(crate) fn step(&mut self, waited: Option<Duration>) -> Result<ControlFlow<()>, Error> {
        let now = self.time.update();
        if let Some(waited) = waited.filter(|waited| !waited.is_zero()) {
            // This poll stands for the wait, so that an observer sees it and the events that ended it.
            self.gather_events(now - waited, Wait::Until(now));
        }
        let is_stopped = self.running(|lp| {
            match waited {
                None => lp.enter_run(RunMode::Default),
                Some(_) => lp.run_turns(RunMode::NoWait),
            };
            // `Prepare` handles count on a call before every wait, and the wait comes next.
            if lp.is_alive() && lp.next_timeout() != Some(Duration::ZERO) {
                lp.run_phase(Phase::Prepare, |lp| lp.run_watchers(Watch::Prepare));
            }
            lp.progress.stop_requested
        });
        match self.dispatch.take_leave() {
            None => Ok(if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }),
            Some(Leave::Error(error)) => Err(error),
            Some(Leave::Panic(payload, chain)) => {
                let chain = chain.map(|chain| format!("\n{chain}")).unwrap_or_default();
                let error = Error::new(ErrorKind::Panicked, "run", "");
                Err(error.detail(format_args!("{}{chain}", panic_message(&*payload))))
            }
        }
    }
}
