//! A future's reads and writes.

use std::panic::Location;

use super::Task;
use super::slot::Slot;
use crate::error::Error;
use crate::failure::Site;
use crate::stream::{Chunks, Decoder, Frames, Lines, Stream};

impl Task {
    /// Reads the next chunk of bytes, of any size, or returns `None` at the end of input. The future
    /// can still write to the stream after that.
    ///
    /// A read replaces the stream's [`on_data`](Stream::on_data) callback. The stream is not read
    /// between two reads, so a slow future applies back-pressure to its peer. A read that is dropped
    /// before it completes leaves its input for the next read.
    ///
    /// # Errors
    /// If the stream fails or is closed. [`Busy`](crate::ErrorKind::Busy) if another read is
    /// waiting on it.
    #[track_caller]
    pub fn read(&self, stream: Stream) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> {
        let site = Location::caller();
        async move { self.pull(site, stream, &mut Chunks, <[u8]>::to_vec).await }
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
        let site = Location::caller();
        async move { self.pull(site, stream, &mut Lines::new(limit), str::to_owned).await }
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
        let site = Location::caller();
        async move { self.pull(site, stream, &mut Frames::new(limit), <[u8]>::to_vec).await }
    }

    /// Like [`read`](Self::read), for a message as [`Stream::on_message`] gives it. If the
    /// decoder's messages borrow from the input, use [`read_message_with`](Self::read_message_with).
    ///
    /// # Errors
    /// Also if the decoder refuses the input, which fails the stream.
    #[track_caller]
    pub fn read_message<M, D: for<'a> Decoder<Message<'a> = M>>(
        &self,
        stream: Stream,
        decoder: &mut D,
    ) -> impl Future<Output = Result<Option<M>, Error>> {
        self.pull(Location::caller(), stream, decoder, |message| message)
    }

    /// Like [`read_message`](Self::read_message), and gives what `convert` makes of the message.
    ///
    /// ```
    /// use phaseloop::{Lines, Loop, Stream};
    ///
    /// let lp = &mut Loop::builder().propagate_panics(true).build()?;
    /// let (near, far) = Stream::pair(lp)?;
    /// far.write(lp, "three little words\n");
    /// lp.spawn(async move |task| {
    ///     let mut lines = Lines::new(80);
    ///     let words = task.read_message_with(near, &mut lines, |line| line.split(' ').count());
    ///     assert_eq!(words.await?, Some(3));
    ///     Ok(())
    /// });
    /// lp.run()?;
    /// # Ok::<(), phaseloop::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`read_message`](Self::read_message).
    #[track_caller]
    pub fn read_message_with<D: Decoder, T>(
        &self,
        stream: Stream,
        decoder: &mut D,
        convert: impl FnMut(D::Message<'_>) -> T,
    ) -> impl Future<Output = Result<Option<T>, Error>> {
        self.pull(Location::caller(), stream, decoder, convert)
    }

    async fn pull<D: Decoder, T>(
        &self,
        site: Site,
        stream: Stream,
        decoder: &mut D,
        mut convert: impl FnMut(D::Message<'_>) -> T,
    ) -> Result<Option<T>, Error> {
        let (reads, scope) = (&self.0.reads, self.0.scope);
        let missed = self.reach(|lp| {
            stream.offer_again(lp);
            reads.borrow_mut().begin(lp, stream, scope)
        });
        self.note(stream, missed.await)?;
        decoder.restart();
        loop {
            let (slot, filler) = Slot::new();
            self.lp(|lp| stream.pull(lp, scope, |pulled| filler.fill(pulled)));
            let slot = scopeguard::guard(slot, |slot| {
                if !slot.is_settled() {
                    self.try_lp(|lp| stream.abandon_pull(lp, scope));
                }
                reads.borrow_mut().dropped.push((stream, slot));
            });
            let pulled = self.receive_afresh(site, &slot).await;
            scopeguard::ScopeGuard::into_inner(slot);
            if self.note(stream, pulled)?.is_none() {
                let last = self.reach(|lp| stream.take_last_message(lp, decoder, convert)).await;
                return self.note(stream, last);
            }
            let message = self.reach(|lp| stream.take_message(lp, decoder, &mut convert)).await;
            if message.is_some() {
                return Ok(message);
            }
        }
    }

    /// Writes a copy of `bytes`, and waits until they have been handed to the system.
    ///
    /// # Errors
    /// As for [`Stream::write_then`].
    #[track_caller]
    pub fn write<B: AsRef<[u8]>>(
        &self,
        stream: Stream,
        bytes: B,
    ) -> impl Future<Output = Result<(), Error>> + use<'_, B> {
        let written = self.wait_for(move |lp, resume| {
            self.0.reads.borrow_mut().note_write(stream);
            stream.write_for(lp, self.0.scope, bytes, resume);
        });
        async move { self.note(stream, written.await) }
    }

    fn note<T>(&self, stream: Stream, result: Result<T, Error>) -> Result<T, Error> {
        result.inspect_err(|it| self.0.reads.borrow_mut().last_error = Some((stream, it.clone())))
    }
}
