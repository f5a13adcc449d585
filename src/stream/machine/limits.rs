//! A stream's time limits, which share one alarm.
//!
//! Progress only notes the time. The alarm stays where it is, and the limits are weighed when it rings.

use std::mem;
use std::time::Duration;

use crate::time::{Instant, Span};

/// A time limit on a [`Stream`](crate::Stream). Unless said otherwise, it is off by default, and
/// fails the stream with [`TimedOut`](crate::ErrorKind::TimedOut).
///
/// ```
/// use phaseloop::{ErrorKind, Loop, Stream, StreamTimeout};
///
/// let lp = &mut Loop::builder().virtual_clock(true).build()?;
/// let (ours, _silent) = Stream::pair(lp)?;
/// ours.set_timeout(lp, StreamTimeout::Read, std::time::Duration::from_secs(60));
/// ours.on_data(lp, |_, _| {});
/// ours.on_close(lp, |_, result| assert_eq!(result.unwrap_err().kind(), ErrorKind::TimedOut));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StreamTimeout {
    /// For the connection to be made.
    Connect,
    /// For a TLS handshake to finish. 10 s by default.
    Handshake,
    /// For the next input, while the stream is reading and not held back.
    Read,
    /// For the system to take more of the write queue.
    Write,
    /// For any bytes to move, in either direction.
    Idle,
    /// For the system to take more of the write queue, during a close or a [`Reply`](Self::Reply).
    /// It also limits how long a failed stream waits to deliver its last input. 30 s by default.
    Flush,
    /// For the peer to close too, after a close has sent everything. 5 s by default; then the
    /// stream closes without an error.
    Linger,
    /// For the next part of the reply to a client that has finished sending, on an accepted
    /// connection without [`on_end`](crate::Stream::on_end). 30 s by default.
    Reply,
}

use StreamTimeout::{Connect, Flush, Handshake, Idle, Linger, Read, Reply, Write};

const ALL: [StreamTimeout; 8] = [Connect, Handshake, Read, Write, Idle, Flush, Linger, Reply];

/// A set of limits, a bit for each.
pub(super) type Set = u8;
pub(super) const ON_BY_DEFAULT: Set = Handshake.bit() | Flush.bit() | Linger.bit() | Reply.bit();
pub(super) const MET_BY_READING: Set = Read.bit() | Idle.bit();
pub(super) const MET_BY_WRITING: Set = Write.bit() | Idle.bit() | Flush.bit() | Reply.bit();

impl StreamTimeout {
    pub(super) const fn bit(self) -> Set {
        1 << self as u8
    }

    /// The operation that its error names, and its default.
    pub(crate) fn facts(self) -> (&'static str, Duration) {
        match self {
            Connect => ("connect", Duration::MAX),
            Handshake => ("handshake with", Duration::from_secs(10)),
            Read => ("read", Duration::MAX),
            Write => ("write", Duration::MAX),
            Idle => ("idle", Duration::MAX),
            Flush => ("close", Duration::from_secs(30)),
            Linger => ("close", Duration::from_secs(5)),
            Reply => ("reply to", Duration::from_secs(30)),
        }
    }
}

pub(crate) struct Limits {
    spans: [Span; ALL.len()],
    since: [Instant; ALL.len()],
    enabled: Set,
    running: Set,
    /// Those that start afresh at the next [`sync`](Self::sync).
    pub(super) met: Set,
    /// When to try the next address, or a write that the kernel had no buffers for.
    wake_at: Instant,
    needs_alarm: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            spans: ALL.map(|which| which.facts().1.into()),
            since: [Instant::ZERO; _],
            enabled: ON_BY_DEFAULT,
            running: 0,
            met: 0,
            wake_at: Instant::NEVER,
            needs_alarm: false,
        }
    }
}

impl Limits {
    pub(crate) fn get(&self, which: StreamTimeout) -> Duration {
        self.spans[which as usize].into()
    }

    /// [`Duration::MAX`] is no limit.
    pub(crate) fn set(&mut self, which: StreamTimeout, limit: Duration) {
        let is_on = Instant::ZERO + limit != Instant::NEVER;
        self.enabled = if is_on { self.enabled | which.bit() } else { self.enabled & !which.bit() };
        self.spans[which as usize] = limit.into();
        self.met |= which.bit();
        self.needs_alarm = true;
    }

    pub(crate) fn wake_at(&mut self, time: Instant) {
        (self.wake_at, self.needs_alarm) = (time, true);
    }

    pub(super) fn any_running(&self) -> bool {
        self.running != 0 || self.wake_at != Instant::NEVER
    }

    /// Runs the limits that apply. Gives the time for the alarm, if that has to be set.
    #[inline]
    pub(super) fn sync(&mut self, applying: Set, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let before = mem::replace(&mut self.running, applying & self.enabled);
        let mut restarted = self.running & (mem::take(&mut self.met) | !before);
        if restarted != 0 {
            let now = now();
            while restarted != 0 {
                self.since[restarted.trailing_zeros() as usize] = now;
                restarted &= restarted - 1;
            }
        }
        (mem::take(&mut self.needs_alarm) || before != self.running).then(|| self.next_deadline())
    }

    /// When a limit passes, if it is running or starts `now`.
    pub(crate) fn deadline(&self, which: StreamTimeout, now: Instant) -> Instant {
        self.deadlines().find(|it| it.0 == which).map_or(now + self.get(which), |(_, at)| at)
    }

    fn deadlines(&self) -> impl Iterator<Item = (StreamTimeout, Instant)> {
        let running = ALL.into_iter().filter(|which| self.running & which.bit() != 0);
        running.map(|which| (which, self.since[which as usize] + self.get(which)))
    }

    #[inline(never)]
    fn next_deadline(&self) -> Instant {
        self.deadlines().map(|(_, at)| at).fold(self.wake_at, Instant::min)
    }

    /// The alarm has rung. Tells whether it was the time to wake.
    pub(crate) fn on_alarm(&mut self, now: Instant) -> bool {
        let is_due = self.wake_at <= now;
        self.wake_at(if is_due { Instant::NEVER } else { self.wake_at });
        is_due
    }

    pub(crate) fn passed(&self, by: Instant) -> Option<StreamTimeout> {
        self.deadlines().find(|&(_, at)| at <= by).map(|(which, _)| which)
    }
}
