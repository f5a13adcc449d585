//! Which time limits apply at each stage, and what follows when one has passed.

use super::limits::{ON_BY_DEFAULT, Set, StreamTimeout};
use super::state::{Consumer, End, Machine, Sending, Stage};
use crate::error::{Error, ErrorKind};
use crate::sys::Endpoint;
use crate::time::Instant;

impl Machine {
    /// Starts and stops the limits. Gives the time for the alarm, if that has to be set.
    #[inline]
    pub(crate) fn next_deadline(&mut self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let is_plain = self.stage == Stage::Open && self.end != End::AwaitingReply;
        if is_plain && self.limits.is_none() && self.rare.edited().is_none() {
            return None;
        }
        self.run_limits(now)
    }

    #[inline(never)]
    fn run_limits(&mut self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let applying = self.applying_limits();
        if self.limits.is_none() && applying & ON_BY_DEFAULT != 0 {
            self.limits();
        }
        self.limits.as_mut()?.sync(applying, now)
    }

    #[inline]
    fn applying_limits(&self) -> Set {
        use StreamTimeout::{Connect, Flush, Handshake, Idle, Linger, Read, Reply, Write};
        let when = |limit: StreamTimeout, applies| if applies { limit.bit() } else { 0 };
        let is_queued = self.queued() > 0;
        let flush = || when(Flush, self.error().is_some() || !self.is_usable());
        let is_at_risk = || self.limits.as_ref().is_some_and(|it| it.untaken().is_at_risk);
        let open = || Idle.bit() | when(Read, self.wants_input()) | when(Write, is_queued);
        match self.stage {
            Stage::Open if self.end != End::AwaitingReply && self.error().is_none() => open(),
            // A client that stalls must meet an error, or a cut reply would look complete.
            Stage::Open if self.end == End::AwaitingReply => {
                Idle.bit()
                    | if is_queued { Write.bit() | Flush.bit() } else { Reply.bit() | flush() }
            }
            // It has failed. Its last input leaves at the pace of its sink, whose limits are running.
            Stage::Open if matches!(self.consumer, Consumer::Pipe | Consumer::FullPipe) => 0,
            // `Flush` also bounds the wait for a paused reader to take the input of a dead peer.
            Stage::Open => open() | Flush.bit(),
            Stage::Closing if self.sending == Sending::Finished && !is_at_risk() => Linger.bit(),
            Stage::Closing => when(Write, is_queued) | flush(),
            Stage::Dialing => Connect.bit() | flush(),
            Stage::Handshaking => Connect.bit() | Handshake.bit() | flush(),
            Stage::Closed | Stage::Finalizing => 0,
        }
    }

    /// How the stream ends, if a limit had passed `by` then.
    pub(crate) fn verdict(&mut self, by: Instant, peer: &Endpoint) -> Option<Result<(), Error>> {
        let limits = self.limits.as_ref()?;
        let (untaken, is_finished) = (limits.untaken(), self.sending == Sending::Finished);
        let (operation, why) = match limits.passed(by) {
            None if limits.close_deadline() > by => return None,
            Some(StreamTimeout::Linger) => return Some(Ok(())),
            None if is_finished && !untaken.is_at_risk => return Some(Ok(())),
            None => ("close", "the peer was too slow".to_owned()),
            Some(which) => (which.facts().0, format!("no progress for {:?}", limits.get(which))),
        };
        let error = Error::new(ErrorKind::TimedOut, operation, peer).detail(why);
        let held = format!("the system still held {} bytes", untaken.bytes);
        Some(Err(if untaken.is_at_risk { error.detail(held) } else { error }))
    }
}
