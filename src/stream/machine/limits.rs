//! A stream's time limits, which share one alarm.
//!
//! Progress only notes the time. The alarm stays where it is, and the limits are weighed when it rings.
//! No event says that the peer has taken bytes that the system held, so the alarm also rings for a
//! look at those, for as long as there may be any.

use std::mem;
use std::time::Duration;

use super::uptake::{Progress, Uptake};
use crate::sys::Untaken;
use crate::time::{Instant, Span};

/// A time limit on a [`Stream`](crate::Stream). Unless said otherwise, it is off by default, and
/// fails the stream with [`TimedOut`](crate::ErrorKind::TimedOut).
///
/// A peer that takes bytes which the system already holds is making progress, and that starts
/// every limit afresh but the first two. It is noticed within an eighth of the limit.
///
/// However the peer goes on, a close lasts at most twice the [`Flush`](Self::Flush) limit (or the
/// [`Linger`](Self::Linger) limit, if that is longer), and 1 ms more for each byte that it takes.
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
    /// For the connection to be made. If it passes while the loop is stalled, and so cannot take the
    /// next step, it starts afresh once.
    Connect,
    /// For a TLS handshake to finish, not counting its waits behind other handshakes. 10 s by default.
    Handshake,
    /// For the next input, while the stream is reading and not held back. A peer that is taking
    /// 16 KiB or more of earlier output is given the time for that.
    Read,
    /// For the peer to take more, while there are bytes in the write queue.
    Write,
    /// For any bytes to move, in either direction.
    Idle,
    /// For the peer to take or send anything, while a close, a cut or a [`Reply`](Self::Reply)
    /// has bytes to deliver. It also limits how long a failed stream waits for a paused reader to
    /// take its last input. 30 s by default.
    Flush,
    /// For the peer to send anything or to close too, after a close has delivered everything. 5 s
    /// by default; then the stream closes without an error.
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
pub(super) const MET_BY_READING: Set = Read.bit() | Idle.bit() | Flush.bit() | Linger.bit();
const MET_BY_WRITING: Set = Write.bit() | Idle.bit() | Flush.bit() | Reply.bit() | Linger.bit();
const MET_BY_TAKING: Set = MET_BY_WRITING | Read.bit();

/// An alarm that is this late was held up by the loop.
const STALL: Duration = Duration::from_millis(10);
const LOOKS_PER_LIMIT: u32 = 8;
const SHORTEST_GAP: Duration = Duration::from_millis(1);
/// A reset that waits for the bytes before it follows them within this time.
const LONGEST_GAP_BEFORE_RESET: Duration = Duration::from_millis(250);

impl StreamTimeout {
    pub(super) const fn bit(self) -> Set {
        1 << self as u8
    }

    /// The operation that its error names, and its default.
    pub(super) fn facts(self) -> (&'static str, Duration) {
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
    /// Since when the handshake has waited for the loop.
    suspended: Instant,
    look_at: Instant,
    uptake: Uptake,
    closing_since: Instant,
    /// When to try the next address, or a write that the kernel had no buffers for.
    wake_at: Instant,
    needs_alarm: bool,
    has_excused_stall: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            spans: ALL.map(|which| which.facts().1.into()),
            since: [Instant::ZERO; _],
            enabled: ON_BY_DEFAULT,
            running: 0,
            met: 0,
            suspended: Instant::NEVER,
            look_at: Instant::NEVER,
            uptake: Uptake::default(),
            closing_since: Instant::NEVER,
            wake_at: Instant::NEVER,
            needs_alarm: false,
            has_excused_stall: false,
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

    /// Returns whether it was not suspended already.
    pub(crate) fn suspend_handshake(&mut self, now: Instant) -> bool {
        let was_running = self.suspended == Instant::NEVER;
        self.suspended = self.suspended.min(now);
        was_running
    }

    pub(crate) fn resume_handshake(&mut self, now: Instant) {
        let since = &mut self.since[Handshake as usize];
        *since += now - mem::replace(&mut self.suspended, Instant::NEVER).max(*since);
        self.needs_alarm = true;
    }

    /// Connecting takes several steps, and a loop that is stalled takes none of them.
    pub(crate) fn excuse_stall(&mut self, now: Instant) {
        let was_missed = self.deadlines().any(|(which, at)| which == Connect && at + STALL < now);
        if was_missed && !mem::replace(&mut self.has_excused_stall, true) {
            self.restart(Connect.bit() | Handshake.bit(), now);
        }
    }

    pub(super) fn any_running(&self) -> bool {
        self.running != 0 || self.wake_at != Instant::NEVER
    }

    #[inline]
    pub(super) fn on_written(&mut self, count: usize) {
        self.met |= MET_BY_WRITING;
        self.uptake.on_written(count);
    }

    pub(super) fn begin_close(&mut self, now: Instant) {
        if self.closing_since == Instant::NEVER {
            (self.closing_since, self.needs_alarm) = (now, true);
            self.uptake.restart_count();
        }
    }

    /// Runs the limits that apply. Gives the time for the alarm, if that has to be set.
    #[inline]
    pub(super) fn sync(&mut self, applying: Set, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let before = mem::replace(&mut self.running, applying & self.enabled);
        let met = mem::take(&mut self.met);
        if self.needs_alarm || before != self.running || self.look_at == Instant::NEVER {
            return self.rearm(before, met, now);
        } else if met & self.running != 0 {
            self.restart(met, now());
        }
        None
    }

    #[inline(never)]
    fn rearm(&mut self, before: Set, met: Set, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let met = met | (self.running & !before);
        let has_moved = met != 0 && self.running != 0;
        if has_moved {
            let now = now();
            self.restart(met, now);
            self.plan_look(now);
        }
        (mem::take(&mut self.needs_alarm) || has_moved || before != self.running)
            .then(|| self.next_deadline())
    }

    #[inline]
    fn restart(&mut self, met: Set, now: Instant) {
        let mut restarted = met & self.running;
        while restarted != 0 {
            self.since[restarted.trailing_zeros() as usize] = now;
            restarted &= restarted - 1;
        }
    }

    fn plan_look(&mut self, now: Instant) {
        let asking = ALL.into_iter().filter(|it| self.running & MET_BY_TAKING & it.bit() != 0);
        let gap = asking.map(|which| (self.get(which) / LOOKS_PER_LIMIT).max(SHORTEST_GAP)).min();
        self.look_at = self.look_at.min(now + gap.unwrap_or(Duration::MAX));
    }

    /// For a reset that waits: soon at first, and less often while the peer is slow.
    pub(crate) fn look_soon(&mut self, now: Instant) {
        let gap = ((now - self.closing_since) / 4).clamp(SHORTEST_GAP, LONGEST_GAP_BEFORE_RESET);
        (self.look_at, self.needs_alarm) = (self.look_at.min(now + gap), true);
    }

    pub(crate) fn is_time_to_look(&self, now: Instant) -> bool {
        self.look_at <= now
    }

    pub(crate) fn on_look(&mut self, untaken: Untaken, now: Instant) {
        self.met |= match self.uptake.on_look(untaken) {
            Progress::None => 0,
            Progress::Some => MET_BY_WRITING,
            Progress::OnBacklog => MET_BY_TAKING,
        };
        (self.look_at, self.needs_alarm) = (Instant::NEVER, true);
        if untaken.bytes > 0 {
            self.plan_look(now);
        }
    }

    pub(super) fn untaken(&self) -> Untaken {
        self.uptake.untaken
    }

    /// When a close is over. It is never reached while the peer takes a kilobyte a second.
    pub(crate) fn close_deadline(&self) -> Instant {
        let patience = self.get(Flush).max(self.get(Linger));
        self.closing_since + patience + patience + Duration::from_millis(self.uptake.taken)
    }

    /// When a limit passes, if it is running or starts `now`.
    pub(crate) fn deadline(&self, which: StreamTimeout, now: Instant) -> Instant {
        self.deadlines().find(|it| it.0 == which).map_or(now + self.get(which), |(_, at)| at)
    }

    fn deadlines(&self) -> impl Iterator<Item = (StreamTimeout, Instant)> {
        let suspended = if self.suspended == Instant::NEVER { 0 } else { Handshake.bit() };
        let running = ALL.into_iter().filter(move |it| self.running & !suspended & it.bit() != 0);
        running.map(|which| (which, self.since[which as usize] + self.get(which)))
    }

    #[inline(never)]
    fn next_deadline(&self) -> Instant {
        let look_at = if self.running == 0 && self.closing_since == Instant::NEVER {
            Instant::NEVER
        } else {
            self.look_at
        };
        let others = self.wake_at.min(look_at).min(self.close_deadline());
        self.deadlines().map(|(_, at)| at).fold(others, Instant::min)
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
