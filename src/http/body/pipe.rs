//! What a body holds, and who is at its two ends.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use http::HeaderMap;

use crate::extend::Custom;
use crate::http::proto::wire::Flaw;
use crate::http::{HIGH_WATER, Site, WRITE_LIMIT};
use crate::{Callback, Error, ErrorKind, Failure, Loop, Scope};

pub(super) type Outcome = Result<(), Failure>;
pub(super) type OnData = Box<dyn FnMut(&mut Loop, &[u8]) -> Outcome>;
pub(super) type OnDrain = Box<dyn FnMut(&mut Loop) -> Outcome>;
pub(super) type OnTrailers = Box<dyn FnOnce(&mut Loop, HeaderMap) -> Outcome>;
/// It is given the bytes that were collected or pulled, if any were.
pub(super) type OnEnd = Box<dyn FnOnce(&mut Loop, Result<Vec<u8>, Error>) -> Outcome>;

/// A connection that fills a body.
pub(crate) trait Source {
    /// Reading has started, gone on or stopped. It runs no callback.
    fn wake(&self, lp: &mut Loop);
}

/// A connection that sends a body. It runs no callback.
pub(crate) trait Sink {
    fn is_full(&self, lp: &Loop) -> bool;
    fn write(&self, lp: &mut Loop, data: &[u8]) -> Result<(), Flaw>;
    fn write_shared(&self, lp: &mut Loop, data: Bytes) -> Result<(), Flaw> {
        self.write(lp, &data)
    }
    /// Whether it shares so many bytes, and they would leave it far below its limits.
    #[cfg(feature = "static-files")]
    fn can_spare(&self, _: &Loop, _bytes: usize) -> bool {
        false
    }
    fn finish(&self, lp: &mut Loop, trailers: Option<&HeaderMap>) -> Result<(), Flaw>;
    /// Says, once, that all is queued or never will be.
    fn done(&self, lp: &mut Loop, result: Result<(), Error>);
}

#[derive(Clone, Default)]
pub(super) enum Reader {
    #[default]
    Absent,
    Callback,
    Collector {
        limit: usize,
    },
    /// It waits for the end, or for more than so many bytes, and takes none.
    Peeker {
        enough: usize,
    },
    /// It takes one piece at a time, when its callback is there, for work in this scope.
    Puller(Scope),
    Sink(Rc<dyn Sink>),
}

#[derive(Default)]
pub(super) struct Pipe {
    /// The subject of its errors.
    pub(super) name: &'static str,
    pub(super) buffer: Vec<u8>,
    pub(super) remaining: Option<u64>,
    pub(super) end: Option<Result<(), Error>>,
    pub(super) trailers: Option<Box<HeaderMap>>,
    pub(super) reader: Reader,
    pub(super) source: Option<Rc<dyn Source>>,
    pub(super) paused: bool,
    pub(super) on_data: Option<(Site, OnData)>,
    pub(super) on_trailers: Option<(Site, OnTrailers)>,
    pub(super) on_end: Option<(Site, OnEnd)>,
    pub(super) on_drain: Option<(Site, OnDrain)>,
    /// Writers that wait for room.
    pub(super) writes: Vec<Callback<Result<(), Error>>>,
    /// Someone has found it full, and may be waiting for `on_drain`.
    pub(super) was_full: Cell<bool>,
    /// A connection has taken it up to its end, or its error.
    pub(super) was_sent: bool,
    /// Keeps a finished scope for the callback that reads it.
    pub(super) reading: Option<Custom<()>>,
    /// Its part of a server's total.
    pub(super) _charge: Option<Rc<dyn Any>>,
    /// How many requests may yet send it.
    pub(super) leases: u32,
}

impl Pipe {
    pub(super) fn sink(&self) -> Option<Rc<dyn Sink>> {
        if let Reader::Sink(sink) = &self.reader { Some(Rc::clone(sink)) } else { None }
    }

    pub(super) fn is_flowing(&self) -> bool {
        matches!(self.reader, Reader::Callback) && !self.paused
    }

    pub(super) fn is_pulled(&self) -> bool {
        matches!(self.reader, Reader::Puller(_)) && self.on_end.is_some()
    }

    pub(super) fn is_full(&self, lp: &Loop) -> bool {
        let is_full = match &self.reader {
            _ if self.end.is_some() => true,
            Reader::Sink(sink) => sink.is_full(lp),
            Reader::Collector { .. } | Reader::Peeker { .. } => false,
            Reader::Absent | Reader::Callback | Reader::Puller(_) => {
                self.buffer.len() >= HIGH_WATER
            }
        };
        // A sink's queue also fills with bytes that are not the body's, such as its head.
        self.was_full.set(self.was_full.get() || is_full);
        is_full
    }

    pub(super) fn take_data(&mut self) -> Vec<u8> {
        self.remaining = self.remaining.map(|left| left.saturating_sub(self.buffer.len() as u64));
        std::mem::take(&mut self.buffer)
    }

    pub(super) fn is_read_to_its_end(&self) -> bool {
        let is_taken = (self.is_flowing() || self.is_pulled()) && self.buffer.is_empty();
        self.end.is_some()
            && (is_taken || matches!(self.reader, Reader::Collector { .. } | Reader::Peeker { .. }))
    }

    /// How much has come or has been announced.
    pub(super) fn least_size(&self) -> u64 {
        self.remaining.unwrap_or(0).max(self.buffer.len() as u64)
    }

    pub(super) fn check_size(&mut self) {
        let (kind, limit, size) = match self.reader {
            Reader::Collector { limit } => (ErrorKind::TooLarge, limit, self.least_size()),
            _ => (ErrorKind::WriteQueueFull, WRITE_LIMIT, self.buffer.len() as u64),
        };
        if size > limit as u64 {
            let error = Error::new(kind, "hold", self.name);
            self.end = Some(Err(error.detail(format_args!("the limit is {limit} bytes"))));
            self.buffer = Vec::new();
        }
    }
}
