//! What a stream makes of its input.

use std::io;

use super::limits::MET_BY_READING;
use super::state::{Consumer, End, Machine, Receiving, Sending, Stage};
use super::unread::{Input, Unread};
use crate::error::Error;
use crate::sys::Endpoint;

/// What to do with the input that is at hand.
pub(crate) enum Next {
    Deliver,
    /// Keep it, and tell the future that pulls.
    Offer,
    /// Keep it: the consumer takes nothing now.
    Hold,
    /// Keep it, and read more.
    Read,
    /// Drop it, and read more.
    Discard,
    /// There is no more.
    End,
}

impl Machine {
    pub(crate) fn consumer(&self) -> Consumer {
        self.consumer
    }

    /// Returns whether there is input, or its end, to deliver without a new event.
    pub(crate) fn start_reading(&mut self, consumer: Consumer) -> bool {
        (self.consumer, self.end) = (consumer, End::Unreported);
        if consumer != Consumer::Pull {
            self.forget_shortfall();
        }
        self.receiving != Receiving::Open || self.has_unread()
    }

    pub(crate) fn stop_reading(&mut self) {
        self.consumer = Consumer::None;
    }

    pub(crate) fn set_sink_full(&mut self, full: bool) {
        self.consumer = match (self.consumer, full) {
            (Consumer::Pipe, true) => Consumer::FullPipe,
            (Consumer::FullPipe, false) => Consumer::Pipe,
            (Consumer::Callback, true) => Consumer::FullCallback,
            (Consumer::FullCallback, false) => Consumer::Callback,
            (consumer, _) => consumer,
        };
    }

    pub(crate) fn has_reported_end(&self) -> bool {
        self.receiving != Receiving::Open && self.end != End::Unreported
    }

    /// Whether nothing can be sent any more.
    pub(crate) fn is_dead(&self) -> bool {
        self.receiving == Receiving::Broken || self.sending == Sending::Failed
    }

    /// Whether the peer has finished sending, and all of it was read before any error.
    pub(crate) fn has_whole_input(&self) -> bool {
        self.receiving == Receiving::Ended
    }

    /// Lends what was left over, to be [kept](Self::keep_unread) again.
    pub(crate) fn take_unread(&mut self) -> Unread {
        self.rare.take(|it| &mut it.unread)
    }

    /// Keeps the last `count` bytes of `input`.
    pub(crate) fn keep_unread(&mut self, input: impl Input, count: usize, was_short: Option<bool>) {
        self.rare.edit().unread = input.into_last(count);
        self.rare.edit().unread.was_short = was_short;
    }

    /// Tells whether the last reader had found no whole message in what is kept.
    pub(crate) fn forget_shortfall(&mut self) -> bool {
        self.rare.take(|it| &mut it.unread.was_short).is_some()
    }

    /// What a future that has pulled may take from.
    pub(crate) fn offered(&self) -> Option<&[u8]> {
        let is_free = self.consumer == Consumer::None && self.stage == Stage::Open && !self.paused;
        (is_free && self.has_unread()).then(|| self.rare.unread.as_ref())
    }

    /// The future has taken a message of this length, or found none.
    pub(crate) fn on_taken(&mut self, length: Option<usize>) {
        let (unread, is_last) = (self.take_unread(), self.has_whole_input());
        let left = unread.as_ref().len() - length.unwrap_or(0);
        self.keep_unread(unread, left, length.is_none().then_some(is_last));
    }

    /// What is kept may hold whole messages, and they come before another read.
    #[inline]
    pub(crate) fn should_read(&self) -> bool {
        (!self.has_unread() || self.rare.unread.was_short.is_some()) && self.is_hungry()
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.rare.unread.is_empty()
    }

    pub(crate) fn has_news(&self) -> bool {
        let is_over = self.receiving != Receiving::Open || self.error().is_some();
        is_over || !self.is_usable() || (self.has_unread() && self.rare.unread.was_short.is_none())
    }

    /// Whether it would take more from the transport.
    #[inline(always)]
    pub(crate) fn is_hungry(&self) -> bool {
        self.receiving == Receiving::Open && (self.wants_input() || self.stage == Stage::Closing)
    }

    /// For `input`, which begins with whatever was kept, and in which the reader may have found
    /// no whole message already. If `may_deliver` is false, a message would be held.
    #[inline(always)]
    pub(crate) fn next(
        &mut self,
        input: &[u8],
        was_short: Option<bool>,
        may_deliver: bool,
    ) -> Next {
        let is_open = self.receiving == Receiving::Open;
        if input.is_empty() {
            if is_open { Next::Read } else { self.next_at_end(was_short, may_deliver) }
        } else if self.stage == Stage::Closing {
            if is_open { Next::Discard } else { Next::End }
        } else if !self.wants_input() || !may_deliver {
            Next::Hold
        } else if was_short == Some(self.has_whole_input()) {
            if is_open { Next::Read } else { Next::End }
        } else {
            // One read can take many turns to deliver, and that is not silence.
            self.meet(MET_BY_READING);
            if self.consumer == Consumer::Pull { Next::Offer } else { Next::Deliver }
        }
    }

    /// With no bytes left and none to come. A decoder has a say on that too.
    #[cold]
    fn next_at_end(&self, was_short: Option<bool>, may_deliver: bool) -> Next {
        let asks_decoder = self.has_whole_input()
            && self.consumer == Consumer::Callback
            && was_short != Some(true);
        if self.stage == Stage::Closing {
            Next::End
        } else if !self.wants_input() || (asks_decoder && !may_deliver) {
            Next::Hold
        } else if asks_decoder {
            Next::Deliver
        } else {
            Next::End
        }
    }

    /// Takes the outcome of one read, and gives the number of bytes, if there are any.
    #[inline(always)]
    pub(crate) fn on_read(&mut self, outcome: io::Result<usize>, peer: &Endpoint) -> Option<usize> {
        match outcome {
            Ok(0) => {}
            Ok(count) => {
                self.meet(MET_BY_READING);
                return Some(count);
            }
            Err(error) => match error.kind() {
                io::ErrorKind::WouldBlock => return None,
                // Input that is being discarded cannot be cut short.
                io::ErrorKind::UnexpectedEof if self.stage == Stage::Closing => {}
                // What came before the error is delivered first.
                kind => {
                    self.on_error(Error::io("read", peer, error));
                    if !matches!(kind, io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData) {
                        self.receiving = Receiving::Broken;
                        return None;
                    }
                }
            },
        }
        self.receiving = if self.error().is_some() { Receiving::Cut } else { Receiving::Ended };
        None
    }
}
