//! A stream that is polled for reads and writes, whichever traits that is done through.

use std::io;
use std::ops::Deref;
use std::panic::Location;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::handles::{Closing, Custom, HandleKind, Role};
use crate::runtime::{DropToken, Exit, Loop, Scope, ScopeKey};
use crate::stream::{Stream, StreamTimeout};
use crate::sys;
use crate::task::Task;

/// One write takes at most this much, which bounds how far it overfills the queue.
const MOST_TAKEN: usize = 256 * 1024;

/// The library has said goodbye in its own way, so an idle peer need not hold a drain up for long.
const LINGER_IN_A_DRAIN: Duration = Duration::from_millis(100);

static IO: HandleKind<Side> = HandleKind::new("async stream").role(Role::Service).on_close(let_go);

/// The loop's side of an [`Io`].
struct Side {
    stream: Stream,
    /// The scope of the future that polled it last.
    user: Scope,
    /// One read's bytes. The stream is paused from when they come until more are asked for.
    input: Vec<u8>,
    taken: usize,
    end: Option<Result<(), Error>>,
    output: Output,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

enum Output {
    Open,
    Flushing,
    Shut,
    Failed(Error),
}

/// Wraps any [`Stream`], with or without TLS, in the I/O traits of tokio, futures-io and hyper.
/// Each set of traits needs its feature.
///
/// An `Io` owns its stream. Dropping the `Io` closes the stream, or resets it if the future that
/// used it has failed or was cancelled. An accepted connection stays in its own scope. Any other
/// stream moves to the shared scope, so that a library can pass it from one future to another.
///
/// ```
/// # #[cfg(feature = "tokio-io")] {
/// use phaseloop::compat::Io;
/// use phaseloop::{Loop, Stream};
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
///
/// let lp = &mut Loop::builder().propagate_panics(true).build()?;
/// let (near, far) = Stream::pair(lp)?;
/// far.on_data(lp, move |lp, bytes| far.write(lp, bytes));
/// let mut io = Io::new(lp, near);
/// lp.spawn(async move |_| {
///     io.write_u32(7).await?;
///     assert_eq!(io.read_u32().await?, 7);
///     Ok(())
/// });
/// lp.run()?;
/// # }
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Io {
    side: Custom<Side>,
    stream: Stream,
    _token: DropToken,
}

impl Io {
    /// Takes over the reading and the writing of `stream`. In a future, use [`Task::io`].
    #[track_caller]
    pub fn new(lp: &mut Loop, stream: Stream) -> Self {
        let (user, input, output) = (lp.scope(), Vec::new(), Output::Open);
        let side =
            Side { stream, user, input, taken: 0, end: None, output, reader: None, writer: None };
        let lp = &mut **lp.enter(ScopeKey::SHARED);
        let site = lp.site_of(stream.id).unwrap_or(Location::caller());
        let side = IO.open_at(lp, site, side);
        if !stream.is_accepted(lp) {
            stream.move_to(lp, lp.scope());
        }
        // The library decides when to read, and may need to while its writes wait.
        stream.set_auto_pause(lp, false);
        stream.pause(lp);
        stream.on_data(lp, move |lp, bytes| {
            stream.pause(lp);
            change(lp, side, |side| (side.input, side.taken) = (bytes.to_vec(), 0));
        });
        stream.on_end(lp, move |lp| change(lp, side, |side| side.end = Some(Ok(()))));
        stream.add_close_hook(lp, move |lp, result| {
            change(lp, side, |side| {
                if let Err(error) = &result {
                    side.output = Output::Failed(error.clone());
                }
                // Only the peer's own end says that no input was left unread.
                let closed = || Error::new(ErrorKind::Closed, "read", "stream");
                side.end.get_or_insert_with(|| Err(result.err().unwrap_or_else(closed)));
            });
        });
        Self { side, stream, _token: side.drop_token(lp) }
    }

    /// The stream, for its addresses, options and time limits.
    pub fn stream(&self) -> Stream {
        self.stream
    }

    fn poll<T>(
        &self,
        step: impl FnOnce(&mut Loop) -> Option<Poll<Result<T, Error>>>,
    ) -> Poll<io::Result<T>> {
        let polled = sys::borrow_lent(|lp: &mut Loop| {
            let user = lp.scope();
            self.side.get_mut(lp)?.user = user;
            step(lp)
        });
        let astray = || {
            let error = Error::new(ErrorKind::InvalidInput, "poll", "an `Io`");
            Poll::Ready(Err(error.detail("only a future on its own loop may")))
        };
        polled.flatten().unwrap_or_else(astray).map_err(io::Error::from)
    }

    /// Gives `copy` up to `room` bytes, and none at the end of input.
    pub(super) fn poll_input(
        &self,
        context: &Context<'_>,
        room: usize,
        copy: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<usize>> {
        self.poll(|lp| {
            let side = self.side.get_mut(lp)?;
            let rest = &side.input[side.taken..];
            if !rest.is_empty() || room == 0 {
                let count = rest.len().min(room);
                copy(&rest[..count]);
                side.taken += count;
                return Some(Poll::Ready(Ok(count)));
            } else if let Some(end) = &side.end {
                return Some(Poll::Ready(end.clone().map(|()| 0)));
            }
            (side.input, side.taken, side.reader) = (Vec::new(), 0, Some(context.waker().clone()));
            self.stream.resume(lp);
            Some(Poll::Pending)
        })
    }

    pub(super) fn poll_output(
        &self,
        context: &Context<'_>,
        parts: &[impl Deref<Target = [u8]>],
    ) -> Poll<io::Result<usize>> {
        self.poll(|lp| {
            if self.stream.is_full(lp) {
                match self.flush(lp, context)? {
                    Poll::Ready(Ok(())) if self.stream.is_full(lp) => {
                        let error = Error::new(ErrorKind::BrokenPipe, "write", "stream");
                        return Some(Poll::Ready(Err(error.detail("it was shut down"))));
                    }
                    Poll::Ready(Ok(())) => {}
                    other => return Some(other.map_ok(|()| 0)),
                }
            }
            let mut taken = 0;
            for part in parts {
                let part = &part[..part.len().min(MOST_TAKEN - taken)];
                self.stream.write(lp, part);
                taken += part.len();
            }
            Some(Poll::Ready(Ok(taken)))
        })
    }

    pub(super) fn poll_sent(&self, context: &Context<'_>) -> Poll<io::Result<()>> {
        self.poll(|lp| self.flush(lp, context))
    }

    pub(super) fn poll_end(&self, context: &Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_sent(context))?;
        self.poll(|lp| {
            self.side.get_mut(lp)?.output = Output::Shut;
            self.stream.shutdown(lp);
            Some(Poll::Ready(Ok(())))
        })
    }

    /// It is ready when the system has all that was written.
    fn flush(&self, lp: &mut Loop, context: &Context<'_>) -> Option<Poll<Result<(), Error>>> {
        let Self { side, stream, .. } = *self;
        match &side.get(lp)?.output {
            Output::Failed(error) => return Some(Poll::Ready(Err(error.clone()))),
            Output::Shut => return Some(Poll::Ready(Ok(()))),
            Output::Flushing => {}
            Output::Open => {
                stream.send_now(lp);
                if stream.queued_bytes(lp) == Some(0) && !stream.is_full(lp) {
                    return Some(Poll::Ready(Ok(())));
                }
                side.get_mut(lp)?.output = Output::Flushing;
                stream.write_then(&mut lp.enter(ScopeKey::SHARED), [], move |lp, sent| {
                    change(lp, side, |side| {
                        if matches!(side.output, Output::Flushing) {
                            side.output = sent.map_or_else(Output::Failed, |()| Output::Open);
                        }
                    });
                });
            }
        }
        side.get_mut(lp)?.writer = Some(context.waker().clone());
        Some(Poll::Pending)
    }
}

impl Task {
    /// Wraps `stream` as [`Io::new`] does.
    pub fn io(&self, stream: Stream) -> Io {
        self.lp(|lp| Io::new(lp, stream))
    }
}

/// Wakes whoever can go on afterwards.
fn change(lp: &mut Loop, side: Custom<Side>, change: impl FnOnce(&mut Side)) {
    let Some(side) = side.get_mut(lp) else { return };
    change(side);
    let reader = side.reader.take_if(|_| !side.input.is_empty() || side.end.is_some());
    let writer = side.writer.take_if(|_| !matches!(side.output, Output::Flushing));
    reader.into_iter().chain(writer).for_each(Waker::wake);
}

fn let_go(lp: &mut Loop, side: Custom<Side>, _: Closing) {
    let Some(&Side { stream, user, ref output, .. }) = side.get(lp) else { return };
    let is_whole = matches!(output, Output::Shut);
    if !is_whole && user.stop_reason(lp).is_some_and(|exit| exit != Exit::Ended) {
        return stream.break_off(lp);
    }
    if let (Some(1..), Some(site)) = (stream.queued_bytes(lp), lp.site_of(stream.id)) {
        stream.add_close_hook(lp, move |lp, closed| {
            closed.err().into_iter().for_each(|error| lp.report_at(site, error));
        });
    }
    if stream.scope(lp).is_some_and(|scope| lp.registry.scopes[scope.key].is_draining) {
        stream.set_timeout(lp, StreamTimeout::Linger, LINGER_IN_A_DRAIN);
    }
    stream.close(lp);
}
