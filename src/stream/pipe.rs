//! Feeding one stream from another.

use super::connection::Stream;
use super::decoder::Chunks;
use super::machine::Consumer;
use super::reader::Messages;
use crate::error::{Error, ErrorKind};
use crate::runtime::{Kind, Loop, Operation, Outcome, Role, WORTH_SHARING};

static PIPE: Kind = Kind::new("pipe", Role::Operation);

impl Stream {
    /// Writes all input to `destination`, no faster than that can send it, and forwards the end of
    /// input as a [`shutdown`](Self::shutdown). This stream then stays open for writing.
    ///
    /// It undoes a [`pause`](Self::pause). `callback` gets `Ok` when the last byte has been handed
    /// to the system. If either stream fails, the other stops reading, delivers all that was written
    /// or is being piped to it, and is then reset; `callback` gets the error after that. If either
    /// is closed first, or this one is given another reader, the pipe stops with an error and the
    /// other stays open.
    ///
    /// A destination has one source at a time. The pipe lasts as long as its streams do, even if
    /// the scope of `callback` is cancelled.
    ///
    /// On Linux, bulk passes between two TCP streams without a copy, up to 256 KiB at a time. That
    /// uses the same few descriptors as [frozen](crate::extend::freeze) bytes.
    #[track_caller]
    pub fn pipe_to<R: Outcome>(
        self,
        lp: &mut Loop,
        destination: Stream,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        let done = Operation::new(lp, &PIPE, callback);
        if let Err(error) = self.check_pipe(lp, destination) {
            return done.answer_later(lp, Err(error));
        }
        let pass_on = move |lp: &mut Loop, bytes: &[u8]| {
            destination.write(lp, bytes);
            let is_large = bytes.len() >= WORTH_SHARING;
            self.get_mut(lp).into_iter().for_each(|it| it.machine.is_in_bulk = is_large);
            self.follow_sink(lp, destination);
            Ok(())
        };
        let consumer = if destination.is_full(lp) { Consumer::FullPipe } else { Consumer::Pipe };
        self.start_reading(lp, consumer, Some(Box::new(Messages(Chunks, pass_on))));
        self.resume(lp);
        if let Some(connection) = destination.get_mut(lp) {
            connection.hooks.edit().feed = Some((self, done));
        }
        if let Some(connection) = self.get_mut(lp) {
            connection.hooks.edit().sink = Some(destination);
        }
    }

    /// A stream that has failed already takes the other with it, as it would a moment later.
    fn check_pipe(self, lp: &mut Loop, destination: Stream) -> Result<(), Error> {
        // A failed stream stays live while it has input to deliver, which only a source can use.
        let dead_source = self.get(lp).filter(|it| !it.machine.is_live());
        let sides = [(dead_source, destination), (destination.get(lp), self)];
        let failed =
            sides.into_iter().find_map(|(it, other)| Some((it?.machine.error()?.clone(), other)));
        if let Some((error, other)) = failed {
            other.cut(lp, error.clone());
            [self, destination].into_iter().for_each(|stream| stream.mark_told(lp, &error));
            return Err(error);
        }
        let source = self.get(lp).filter(|it| it.machine.is_usable());
        match source.and(destination.get(lp)).filter(|it| it.machine.takes_writes()) {
            None => Err(lp.explain_stopped(Self::closed("pipe"))),
            Some(it) if it.hooks.feed.is_some() => {
                Err(it.error(ErrorKind::Busy, "pipe to").detail("it has a source already"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Whether another stream is piped to it.
    pub(crate) fn is_fed(self, lp: &Loop) -> bool {
        self.get(lp).is_some_and(|connection| connection.hooks.feed.is_some())
    }
}
