//! Closing a socket, after the datagrams that are queued.

use std::time::Duration;

use super::socket::{Socket, Stage, UdpSocket};
use crate::error::{Error, ErrorKind};
use crate::failure::Failure;
use crate::report::{self, Severity};
use crate::runtime::{Loop, Manner};
use crate::sys::Ready;

/// How long a close waits for the system to take the next datagram.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often it tries meanwhile, since the system reports room only when there is much of it.
const RETRY: Duration = Duration::from_millis(10);

impl UdpSocket {
    pub(super) fn begin_close(self, lp: &mut Loop, manner: Manner) {
        self.send_replies(lp);
        if manner == Manner::Abort {
            self.fail_queued(lp, ErrorKind::Cancelled);
        }
        let now = lp.read_clock();
        self.change(lp, |socket| socket.stage = Stage::Closing(now));
        self.shut_if_sent(lp);
    }

    pub(super) fn retry(self, lp: &mut Loop) {
        if let Some(&Socket { stage: Stage::Closing(since), .. }) = self.get(lp)
            && since + PATIENCE <= lp.now()
        {
            self.send_queued(lp);
            if self.get(lp).is_some_and(|socket| socket.stage == Stage::Closing(since)) {
                self.fail_queued(lp, ErrorKind::TimedOut);
            }
            self.shut_if_sent(lp);
        }
        lp.mark_ready(self.id, Ready::WRITE);
    }

    pub(super) fn shut_if_sent(self, lp: &mut Loop) {
        let Some(socket @ Socket { stage: Stage::Closing(_), .. }) = self.get_mut(lp) else {
            return;
        };
        if socket.queue.is_empty() {
            socket.os = None;
            lp.retire(self.id);
        } else {
            lp.set_alarm(self.id, lp.now() + RETRY);
        }
    }

    /// The loop is being dropped, so each datagram gets one more try.
    pub(super) fn send_last(self, lp: &mut Loop) {
        let Some(site) = lp.site_of(self.id) else { return };
        let Some(Socket { os: Some(os), queue, .. }) = self.get_mut(lp) else { return };
        let lost = queue.iter().filter(|it| os.send(&it.bytes, it.to).is_err()).count();
        if lost > 0 {
            let loss = format!("the loop was dropped; {lost} datagrams were not sent");
            let error = Error::new(ErrorKind::Closed, "send on", "udp socket").detail(loss);
            report::emit(Severity::Error, Failure::at(site, error));
        }
    }
}
