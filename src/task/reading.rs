//! A future's reads from streams.

use std::panic::Location;
use std::rc::Rc;

use super::Task;
use super::reads::Read;
use super::slot::Slot;
use crate::error::{Error, ErrorKind};
use crate::failure::Site;
use crate::stream::{Framing, Pulled, Stream};

/// Puts its read aside if it is dropped unfinished, so that losing a race loses no input.
struct Unfinished<'a> {
    task: &'a Task,
    read: Option<Read>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.task.shared.reads.borrow_mut().dropped.extend(self.read.take());
    }
}

impl Task {
    /// Reads the next bytes, cut anywhere, or `None` at the end of input.
    ///
    /// A read replaces the stream's [`on_data`](Stream::on_data), and between reads the input
    /// waits. If a read is dropped unfinished, this future's next read gets its bytes.
    ///
    /// # Errors
    /// If the stream fails or is closed. [`ErrorKind::Busy`] if another read is waiting on it, or
    /// a read of another kind or limit was dropped unfinished.
    #[track_caller]
    pub fn read(&self, stream: Stream) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> {
        self.pull(Location::caller(), stream, Framing::Bytes)
    }

    /// Like [`read`](Self::read), for a line as [`Stream::on_line`] gives it.
    ///
    /// # Errors
    /// Also if the line has more than `limit` bytes, or is not UTF-8.
    #[track_caller]
    pub fn read_line(
        &self,
        stream: Stream,
        limit: usize,
    ) -> impl Future<Output = Result<Option<String>, Error>> {
        let line = self.pull(Location::caller(), stream, Framing::lines(limit));
        async { Ok(line.await?.map(|line| String::from_utf8(line).expect("on_line checked it"))) }
    }

    /// Like [`read`](Self::read), for a frame as [`Stream::on_frame`] gives it.
    ///
    /// # Errors
    /// Also if the frame has more than `limit` bytes, or the input ends inside it.
    #[track_caller]
    pub fn read_frame(
        &self,
        stream: Stream,
        limit: usize,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> {
        self.pull(Location::caller(), stream, Framing::frames(limit))
    }

    async fn pull(&self, site: Site, stream: Stream, piece: Framing) -> Pulled {
        let read = self.take_dropped(stream).unwrap_or_else(|| self.start_read(stream, piece));
        let mut unfinished = Unfinished { task: self, read: None };
        let read = unfinished.read.insert(read);
        if read.piece != piece {
            let error = Error::new(ErrorKind::Busy, "read", "stream");
            return Err(error.detail("a read of another kind or limit was dropped unfinished"));
        }
        let pulled = self.receive(site, &read.slot).await;
        unfinished.read = None;
        self.shared.note(stream, pulled)
    }

    fn take_dropped(&self, stream: Stream) -> Option<Read> {
        let dropped = &mut self.shared.reads.borrow_mut().dropped;
        dropped.iter().position(|read| read.stream == stream).map(|at| dropped.remove(at))
    }

    fn start_read(&self, stream: Stream, piece: Framing) -> Read {
        let (slot, filler) = Slot::new();
        // Weak, because the errand is stored in what it points to.
        let shared = Rc::downgrade(&self.shared);
        self.send(move |lp| {
            if let Some(shared) = shared.upgrade() {
                shared.reads.borrow_mut().note(lp, stream);
            }
            stream.pull(lp, piece, |pulled| filler.fill(pulled));
            Ok(())
        });
        Read { stream, piece, slot }
    }
}
