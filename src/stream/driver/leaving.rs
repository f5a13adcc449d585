//! What becomes of queued bytes when the loop has no turn left in which to send them.

use std::time::Duration;
use std::{io, thread};

use crate::error::ErrorKind;
use crate::failure::Failure;
use crate::report::{self, Severity};
use crate::runtime::Loop;
use crate::stream::connection::{Connection, Stream};
use crate::stream::machine::{Stage, StreamTimeout};
use crate::sys::Ready;

/// How long a loop that is out of time waits for a pipe or a terminal to take more.
pub(super) const LAST_PATIENCE: Duration = Duration::from_secs(1);

impl Connection {
    /// Stops at an error, or when nothing has been taken for `patience`.
    fn send_blocking(&mut self, patience: Duration) -> io::Result<()> {
        while self.machine.queued() > 0 {
            match self.send(self.machine.queued()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if !self.transport.as_mut().is_some_and(|it| it.await_room(patience)) {
                        break;
                    }
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

impl Stream {
    /// Lets its bytes outlast the grace of a drain, and has later writes to it reported.
    pub(crate) fn mark_as_record(self, lp: &mut Loop) {
        self.get_mut(lp).into_iter().for_each(|it| it.hooks.edit().is_record = true);
    }

    /// Makes `run` write what is queued before it returns, since the process may end next.
    pub(crate) fn flush_before_run_returns(self, lp: &mut Loop) {
        lp.before_run_returns(self.id, |lp, id| {
            let stream = Self { id };
            let Some(it) = stream.live(lp).filter(|it| it.machine.queued() > 0) else { return };
            let patience = it.machine.limits().get(StreamTimeout::Flush);
            if let Err(error) = it.send_blocking(patience) {
                return stream.stop_sending(lp, "write", error);
            }
            lp.mark_ready(id, Ready::WRITE);
            stream.flush(lp, false);
        });
    }

    /// The loop is being dropped.
    pub(super) fn take_leave(self, lp: &mut Loop) {
        let is_fed = self.source(lp).is_some();
        let is_in_order = !lp.has_last_run_failed() && !thread::panicking();
        let (Some(site), Some(it)) = (lp.site_of(self.id), self.live(lp)) else { return };
        if it.is_socket() {
            let is_cut = is_fed || it.machine.queued() > 0 || it.machine.needs_reset();
            let is_open = it.machine.stage() == Stage::Open;
            match &mut it.transport {
                Some(transport) if is_cut => transport.reset_on_drop(),
                Some(transport) if is_open && is_in_order => transport.take_leave(),
                _ => {}
            }
        } else if it.send_blocking(LAST_PATIENCE).is_err() || it.machine.queued() > 0 {
            let loss = format!("the loop was dropped; {} bytes were not sent", it.machine.queued());
            let error = it.error(ErrorKind::Closed, "write").detail(loss);
            report::emit(Severity::Error, Failure::at(site, error));
        }
    }
}
