//! Who takes a WebSocket's messages, and what waits meanwhile. No I/O.
//!
//! Input that waits in the stream hides the pongs and the close behind it. So a socket that has no reader
//! yet keeps a few messages here, and does not wait for ever for a reader that may never come.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::frames::{Appetite, Break};
use super::message::Message;
use crate::http::{HIGH_WATER, Site};
use crate::{Error, Failure, Instant, Loop, Scope};

const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// It is shorter, since the peer is waiting for the answer to its close.
const LONGEST_HOLD_OF_THE_END: Duration = Duration::from_secs(10);

type Outcome = Result<(), Failure>;
type OnMessage = Box<dyn FnMut(&mut Loop, Message<'_>) -> Outcome>;
type OnRead = Box<dyn FnOnce(&mut Loop, Result<Option<Message<'static>>, Error>) -> Outcome>;

#[derive(Default)]
pub(super) enum Consumer {
    #[default]
    None,
    /// The callback is lifted out while it runs.
    Each(Site, Option<OnMessage>),
    /// With the scope that asked, as are the next two.
    Next(Site, OnRead, Scope),
    /// The peer's close waits for the next read, so that the last message can be answered.
    BetweenReads(Scope),
    /// The same, for so long that there may never be another. Its messages are kept here.
    Away(Scope),
    /// No reader has come.
    Dropping,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub(super) consumer: Consumer,
    pub(super) is_paused: bool,
    unread: VecDeque<Message<'static>>,
    unread_bytes: usize,
    /// What came after the unread messages. Nothing is read past it.
    pub(super) last: Option<Break>,
    /// How long the input that waits goes on doing so.
    pub(super) held_until: Option<Instant>,
}

impl Inbox {
    #[inline]
    pub(super) fn appetite(&self) -> Appetite {
        let is_level = self.unread.is_empty();
        let messages = match self.consumer {
            Consumer::None | Consumer::Away(_) => self.unread_bytes < HIGH_WATER,
            Consumer::Each(..) | Consumer::Next(..) | Consumer::Dropping => is_level,
            Consumer::BetweenReads(_) => false,
        };
        let close = is_level && !matches!(self.consumer, Consumer::BetweenReads(_));
        Appetite { messages: messages && !self.is_paused, close }
    }

    /// Gives the consumer that it replaces.
    pub(super) fn set_consumer(&mut self, consumer: Consumer) -> Consumer {
        self.held_until = None;
        mem::replace(&mut self.consumer, consumer)
    }

    pub(super) fn keep(&mut self, message: Message) {
        self.unread_bytes += size_of_message(&message);
        self.unread.push_back(message.into_owned());
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The oldest that was kept, if it is wanted now.
    pub(super) fn take_unread(&mut self) -> Option<Message<'static>> {
        let is_wanted = matches!(self.consumer, Consumer::Each(..) | Consumer::Next(..));
        let message = self.unread.pop_front_if(|_| is_wanted && !self.is_paused)?;
        self.unread_bytes -= size_of_message(&message);
        Some(message)
    }

    pub(super) fn hold(&mut self, now: Instant, is_the_end: bool) {
        let patience = if is_the_end { LONGEST_HOLD_OF_THE_END } else { LONGEST_HOLD };
        self.held_until.get_or_insert(now + patience);
    }

    /// The scope that would have to bring a reader, if none is in sight.
    pub(super) fn last_hope(&self, own: Option<Scope>) -> Option<Scope> {
        match self.consumer {
            _ if self.is_paused => None,
            Consumer::None => own,
            Consumer::Away(reader) => Some(reader),
            _ => None,
        }
    }

    /// Gives up on a reader that has not come, or whose scope has stopped. Tells whether it did.
    pub(super) fn stop_holding(&mut self, is_open: impl Fn(Scope) -> bool) -> bool {
        self.held_until = None;
        match self.consumer {
            _ if self.is_paused => return false,
            Consumer::BetweenReads(reader) | Consumer::Away(reader) if is_open(reader) => {
                self.consumer = Consumer::Away(reader);
                return false;
            }
            Consumer::None | Consumer::BetweenReads(_) | Consumer::Away(_) => {}
            _ => return false,
        }
        *self = Self { consumer: Consumer::Dropping, last: self.last.take(), ..Self::default() };
        true
    }
}

fn size_of_message(message: &Message) -> usize {
    size_of::<Message>() + message.as_bytes().len()
}
