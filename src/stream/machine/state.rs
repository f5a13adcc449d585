//! A stream's stages, what it waits for in each, and how it ended.

use super::limits::{Limits, Set};
use super::unread::Unread;
use crate::data::sparse::{Blank, Sparse};
use crate::error::{Error, ErrorKind};
use crate::runtime::{Activity, WriteQueue};
use crate::sys::{Endpoint, Ready, Shape};
use crate::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Dialing,
    Handshaking,
    Open,
    /// It sends what is queued, and discards input. It lasts until the peer has closed too or,
    /// after an error, until the peer has taken everything.
    Closing,
    /// The transport is gone, and the close phase is to come.
    Closed,
    /// Its last callbacks are running.
    Finalizing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consumer {
    None,
    Callback,
    /// It has filled a file or a pipe half way to its limit.
    FullCallback,
    Pipe,
    FullPipe,
    Pull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Receiving {
    Open,
    Ended,
    /// It stopped with an error, which must not look like its end.
    Cut,
    /// The same, and the error was the system's, so nothing can be sent either.
    Broken,
}

/// What has been done about the end of input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Unreported,
    Reported,
    /// Nobody asked to be told, and the stream closes when no reply can come any more.
    AwaitingReply,
}

/// What the peer's FIN or reset does, even while its input is held back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HangUp {
    Ignored,
    /// A callback is told.
    Watched,
    /// The stream also closes.
    Final,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sending {
    Open,
    /// FIN follows what is queued.
    Finishing,
    Finished,
    /// A reset follows what is queued.
    Cutting,
    Failed,
}

pub(crate) struct Machine {
    pub(super) stage: Stage,
    /// A stream can be closed, with writes to deliver, before it is connected.
    after_connecting: Stage,
    pub(super) consumer: Consumer,
    pub(crate) hang_up: HangUp,
    pub(super) receiving: Receiving,
    pub(crate) end: End,
    pub(crate) paused: bool,
    pub(crate) auto_pause: bool,
    /// On loan from the loop while it holds anything.
    pub(super) queue: Option<Box<WriteQueue>>,
    /// The queue's first bytes, whose callbacks have ended, and which wait only to leave with more.
    pub(super) gathered: u16,
    pub(super) sending: Sending,
    /// A layer has bytes of its own to send, and no room for them.
    pub(crate) is_layer_blocked: bool,
    /// The driver is reading, and syncs on its way out.
    pub(crate) is_served: bool,
    /// It is piped, and its last read was large.
    pub(crate) is_in_bulk: bool,
    pub(super) limits: Option<Box<Limits>>,
    pub(super) rare: Sparse<Rare>,
}

pub(super) struct Rare {
    pub(super) unread: Unread,
    /// Counted from when these were first edited, which is before any write takes its mark.
    pub(super) sent: u64,
    /// Bytes that `write` was given and that will never be sent.
    pub(super) lost: u64,
    pub(super) high_water: usize,
    pub(super) write_limit: usize,
    /// Since a producer was last told of room.
    pub(super) was_full: bool,
    pub(super) error: Option<Error>,
    /// How many lost bytes it counted when a callback other than `on_close` was last given it.
    told: Option<u64>,
}

impl Blank for Rare {
    const BLANK: Self = Self {
        unread: Unread::EMPTY,
        sent: 0,
        lost: 0,
        high_water: 64 * 1024,
        write_limit: 64 * 1024 * 1024,
        was_full: false,
        error: None,
        told: None,
    };
    const SHARED: &Self = &Self::BLANK;
}

impl Machine {
    pub(crate) fn new(stage: Stage, shape: Shape) -> Self {
        let reads = shape != Shape::WriteOnly;
        Self {
            stage,
            after_connecting: Stage::Open,
            consumer: Consumer::None,
            hang_up: HangUp::Ignored,
            receiving: if reads { Receiving::Open } else { Receiving::Ended },
            end: if reads { End::Unreported } else { End::Reported },
            paused: false,
            auto_pause: false,
            queue: None,
            gathered: 0,
            sending: if shape == Shape::ReadOnly { Sending::Finished } else { Sending::Open },
            is_layer_blocked: false,
            is_served: false,
            is_in_bulk: false,
            limits: None,
            rare: Sparse::default(),
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        self.stage
    }

    pub(crate) fn is_live(&self) -> bool {
        !matches!(self.stage, Stage::Closed | Stage::Finalizing)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub(crate) fn is_connected(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Closing)
    }

    /// Whether the user may still give it something to do.
    pub(crate) fn is_usable(&self) -> bool {
        self.is_live() && self.after_connecting == Stage::Open
    }

    /// Whether it has nothing left to read or to hand to the system.
    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        match self.sending {
            Sending::Open | Sending::Finishing => false,
            Sending::Cutting => self.queued() == 0,
            Sending::Failed => !self.is_usable(),
            Sending::Finished if self.is_usable() => self.has_reported_end(),
            Sending::Finished => self.receiving != Receiving::Open || self.error().is_some(),
        }
    }

    /// Whether the peer must be shown a cut. A close that has handed everything over is none, and
    /// the system may yet deliver it.
    pub(crate) fn needs_reset(&self) -> bool {
        let is_whole = self.stage == Stage::Closing && self.sending == Sending::Finished;
        self.error().is_some_and(|error| !is_whole || error.kind() == ErrorKind::Aborted)
    }

    pub(crate) fn begin_handshake(&mut self) {
        (self.stage, self.receiving) = (Stage::Handshaking, Receiving::Open);
        self.end = End::Unreported;
    }

    pub(crate) fn on_connected(&mut self) {
        self.stage = self.after_connecting;
    }

    /// Only a socket has a peer whose end is worth waiting for.
    pub(crate) fn begin_close(&mut self, is_socket: bool, now: Instant) {
        self.limits().begin_close(now);
        self.after_connecting = Stage::Closing;
        if self.stage == Stage::Open {
            self.stage = Stage::Closing;
        }
        if !is_socket && self.receiving == Receiving::Open {
            self.receiving = Receiving::Ended;
        }
        self.rare.take(|it| &mut it.unread);
    }

    /// Nothing more will be written, and what was is not all that there should have been.
    pub(crate) fn cut_output(&mut self) {
        if self.sending == Sending::Open {
            self.sending = Sending::Cutting;
        }
    }

    pub(crate) fn on_closed(&mut self) {
        self.stage = Stage::Closed;
        self.discard_queue();
        if self.rare.error.is_some() {
            self.sending = Sending::Failed;
        }
    }

    pub(crate) fn begin_finalizing(&mut self) {
        self.stage = Stage::Finalizing;
    }

    #[inline(always)]
    pub(crate) fn interest(&self) -> Ready {
        let (reads, writes) = match self.stage {
            Stage::Open => (self.wants_input(), self.has_unsent() | self.is_layer_blocked),
            Stage::Closing => (self.receiving == Receiving::Open, self.has_unsent()),
            Stage::Dialing => return Ready::WRITE,
            Stage::Handshaking => return Ready::READ | Ready::WRITE,
            Stage::Closed | Stage::Finalizing => return Ready::NONE,
        };
        // One that is held back, or past the end of its input, makes no call that would fail.
        let held = || {
            Ready::ERROR.when(self.consumer != Consumer::None)
                | Ready::HANG_UP.when(self.awaits_hang_up())
        };
        Ready::WRITE.when(writes) | if reads { Ready::READ } else { held() }
    }

    /// Whether only an event can tell of it. Back-pressure passes, and reading then comes to it.
    pub(crate) fn awaits_hang_up(&self) -> bool {
        self.hang_up != HangUp::Ignored
            && self.stage == Stage::Open
            && (self.paused || self.consumer == Consumer::None || self.end != End::Unreported)
    }

    pub(crate) fn activity(&self) -> Activity {
        let is_reading =
            self.consumer != Consumer::None && !self.paused && self.end != End::Reported;
        if self.stage != Stage::Open || self.has_unsent() {
            Activity::Busy
        } else if is_reading
            || self.awaits_hang_up()
            || self.limits.as_ref().is_some_and(|it| it.any_running())
        {
            Activity::Active
        } else {
            Activity::Idle
        }
    }

    pub(crate) fn limits(&mut self) -> &mut Limits {
        self.limits.get_or_insert_default()
    }

    pub(crate) fn cancel_wake(&mut self) {
        self.limits.iter_mut().for_each(|limits| limits.wake_at(Instant::NEVER));
    }

    pub(super) fn meet(&mut self, met: Set) {
        self.limits.iter_mut().for_each(|limits| limits.met |= met);
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        self.rare.error.as_ref()
    }

    /// Only the first counts.
    pub(crate) fn on_error(&mut self, error: Error) {
        self.rare.edit().error.get_or_insert(error);
    }

    /// What the stream closes with. Bytes that were written too late are an error by themselves.
    pub(crate) fn result(&self, peer: &Endpoint) -> Result<(), Error> {
        let late = || (self.rare.lost > 0).then(|| Error::new(ErrorKind::Closed, "write", peer));
        self.error().cloned().or_else(late).map_or(Ok(()), |error| Err(self.with_loss(error)))
    }

    pub(crate) fn with_loss(&self, error: Error) -> Error {
        match self.rare.lost {
            0 => error,
            lost => error.detail(format_args!("{lost} bytes were not sent")),
        }
    }

    /// Notes that a callback is given the error, with or without the [loss](Self::with_loss) so far.
    pub(crate) fn note_told(&mut self, with_loss: bool) {
        let rare = self.rare.edit();
        rare.told = if with_loss { Some(rare.lost) } else { rare.told.or(Some(0)) };
    }

    /// Peers hang up all the time, and who aborts or cancels knows of it. Neither is news unless
    /// bytes were lost. A scope's failure has been reported, and stands for the reset it caused.
    pub(crate) fn is_news(&self, error: &Error, scope_failed: bool) -> bool {
        let is_untold = self.rare.lost > self.rare.told.unwrap_or(0)
            || !(self.rare.told.is_some() || error.kind().is_hang_up());
        is_untold && !(scope_failed && error.kind() == ErrorKind::Cancelled)
    }

    pub(crate) fn queued(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.len())
    }

    /// The end of output counts, since a layer may have to wait for room to send it.
    pub(crate) fn has_unsent(&self) -> bool {
        self.queued() > 0 || self.sending == Sending::Finishing
    }

    pub(crate) fn is_full(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.len() >= self.rare.high_water)
    }

    pub(super) fn discard_queue(&mut self) {
        self.gathered = 0;
        if let Some(queue) = self.queue.take().filter(|queue| queue.len() > 0) {
            self.rare.edit().lost += queue.len() as u64;
        }
    }

    #[inline(always)]
    pub(super) fn wants_input(&self) -> bool {
        (self.stage, self.paused, self.end) == (Stage::Open, false, End::Unreported)
            && !matches!(
                self.consumer,
                Consumer::None | Consumer::FullPipe | Consumer::FullCallback
            )
            && !(self.is_full() && self.auto_pause && self.consumer != Consumer::Pipe)
    }
}
