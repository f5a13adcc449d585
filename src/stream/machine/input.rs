//! What a stream makes of its input.

use std::borrow::Cow;
use std::io;

use super::framing::{Framing, Piece};
use super::limits::MET_BY_READING;
use super::state::{Consumer, End, Machine, Receiving, Sending, Stage};
use crate::error::Error;
use crate::sys::Endpoint;

/// What to do with the input that is at hand.
pub(crate) enum Next {
    Deliver(Piece),
    Reject(Error),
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
    pub(crate) fn start_reading(&mut self, consumer: Consumer, framing: Framing) -> bool {
        (self.consumer, self.framing, self.end) = (consumer, framing, End::Unreported);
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
    pub(crate) fn take_unread(&mut self) -> Vec<u8> {
        self.rare.take(|it| &mut it.unread)
    }

    /// Keeps the last `count` bytes of `input`.
    pub(crate) fn keep_unread(&mut self, count: usize, input: Cow<'_, [u8]>) {
        let used = input.len() - count;
        self.rare.edit().unread = match input {
            Cow::Borrowed(input) => input[used..].to_vec(),
            Cow::Owned(mut input) => {
                input.drain(..used);
                input
            }
        };
    }

    pub(crate) fn has_unread(&self) -> bool {
        !self.rare.unread.is_empty()
    }

    /// Whether it would take more from the transport.
    pub(crate) fn is_hungry(&self) -> bool {
        self.receiving == Receiving::Open && (self.wants_input() || self.stage == Stage::Closing)
    }

    /// `input` begins with whatever was kept. If `may_deliver` is false, a piece would be held.
    #[inline(always)]
    pub(crate) fn next(&mut self, input: &[u8], may_deliver: bool) -> Next {
        let is_open = self.receiving == Receiving::Open;
        if input.is_empty() && is_open {
            return Next::Read;
        } else if self.stage == Stage::Closing {
            return if is_open { Next::Discard } else { Next::End };
        } else if !self.wants_input() || !(may_deliver || input.is_empty()) {
            return Next::Hold;
        } else if input.is_empty() {
            return Next::End;
        }
        match self.framing.split(input, self.receiving == Receiving::Ended) {
            Ok(Some(piece)) => {
                // One read can take many turns to deliver, and that is not silence.
                self.meet(MET_BY_READING);
                Next::Deliver(piece)
            }
            Ok(None) if is_open => Next::Read,
            Ok(None) => Next::End,
            Err(error) => Next::Reject(error),
        }
    }

    /// Takes the outcome of one read, and gives the number of bytes, if there are any.
    #[inline]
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
