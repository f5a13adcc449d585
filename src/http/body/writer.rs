//! The writing end of a streamed body.

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;

use bytes::Bytes;
use http::HeaderMap;

use super::handle::Body;
use crate::extend::DropToken;
use crate::{Callback, Error, ErrorKind, Loop, Outcome};

impl Body {
    /// Makes a body that is filled through the writer.
    #[track_caller]
    pub fn channel(lp: &mut Loop) -> (BodyWriter, Self) {
        let body = Self::open(lp, Location::caller(), "HTTP body", None, None);
        (BodyWriter(Rc::new(Shared { body, token: body.0.drop_token(lp).into() })), body)
    }
}

/// Fills a [`Body`]. It comes from [`Responder::start`](crate::http::Responder::start) or
/// [`Body::channel`].
///
/// To send a lot, write while [`!is_full`](Self::is_full) and go on from
/// [`on_drain`](Self::on_drain). If every clone is dropped before [`finish`](Self::finish), the
/// body is cut short, and a peer sees a reset.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Body, BodyWriter};
///
/// let lp = &mut Loop::new()?;
/// let (writer, body) = Body::channel(lp);
/// let mut numbers = 0..100_000;
/// let mut pump = move |lp: &mut Loop, writer: &BodyWriter| {
///     while !writer.is_full(lp) {
///         match numbers.next() {
///             Some(number) => writer.write(lp, format!("{number}\n")),
///             None => writer.finish(lp),
///         }
///     }
/// };
/// pump(lp, &writer);
/// writer.on_drain(lp, pump);
/// body.on_data(lp, |_, bytes| assert!(bytes.len() < 70_000));
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Clone)]
pub struct BodyWriter(Rc<Shared>);

struct Shared {
    body: Body,
    token: RefCell<DropToken>,
}

impl BodyWriter {
    /// Queues a copy of `bytes`. With more than 64 MiB waiting, the body fails with
    /// [`ErrorKind::WriteQueueFull`]. Once it has ended or closed, this does nothing.
    pub fn write(&self, lp: &mut Loop, bytes: impl AsRef<[u8]>) {
        self.0.body.push(lp, bytes.as_ref());
    }

    /// Like [`write`](Self::write), but it takes the bytes, so an HTTP/1.1 response sends a large
    /// buffer [without copying it](crate::Stream::write_shared). Its bytes count towards
    /// [`max_buffered`](crate::http::Server::max_buffered) for each client, so write a very large one in
    /// slices. To wait for room between them, call [`write_then`](Self::write_then) with no bytes.
    pub fn write_shared(&self, lp: &mut Loop, bytes: impl Into<Bytes>) {
        self.0.body.push_shared(lp, bytes.into());
    }

    #[cfg(feature = "static-files")]
    pub(in crate::http) fn can_spare(&self, lp: &Loop, bytes: usize) -> bool {
        self.0.body.open_sink(lp).is_some_and(|sink| sink.can_spare(lp, bytes))
    }

    /// Like [`write`](Self::write), and calls `callback` when there is room for more. It gets
    /// [`ErrorKind::Closed`] if the body takes no more, as when the peer has left.
    #[track_caller]
    pub fn write_then<R: Outcome>(
        &self,
        lp: &mut Loop,
        bytes: impl AsRef<[u8]>,
        callback: impl FnOnce(&mut Loop, Result<(), Error>) -> R + 'static,
    ) {
        self.write(lp, bytes);
        let callback = Callback::new(lp, callback);
        self.0.body.await_room(lp, callback);
    }

    /// Ends the body with trailers. A body that is sent with a `Content-Length` cannot carry
    /// trailers, so it fails.
    pub fn finish_with(&self, lp: &mut Loop, trailers: HeaderMap) {
        if !self.0.body.has_ended(lp) {
            self.0.body.set_trailers(lp, Some(Box::new(trailers)));
        }
        self.finish(lp);
    }

    /// Ends the body. If it is sent with a `Content-Length` that does not match the bytes written,
    /// it fails.
    pub fn finish(&self, lp: &mut Loop) {
        self.end(lp, Ok(()));
    }

    /// Cuts the body short, so that its reader cannot take it for complete.
    pub fn abort(&self, lp: &mut Loop) {
        self.end(lp, Err(Error::new(ErrorKind::Aborted, "write", "HTTP body")));
    }

    /// Whether 64 KiB are waiting, or the body takes no more.
    pub fn is_full(&self, lp: &Loop) -> bool {
        self.0.body.is_full(lp)
    }

    /// Whether the body has been read to its end or given up, as when the peer has left.
    pub fn is_closed(&self, lp: &Loop) -> bool {
        self.0.body.is_closed(lp)
    }

    /// Calls `callback` each time that there is room again after the body was
    /// [full](Self::is_full). The body keeps a clone of the writer for it.
    #[track_caller]
    pub fn on_drain<R: Outcome>(
        &self,
        lp: &mut Loop,
        mut callback: impl FnMut(&mut Loop, &Self) -> R + 'static,
    ) {
        let writer = self.clone();
        let call = Box::new(move |lp: &mut Loop| callback(lp, &writer).into_result());
        self.0.body.set_on_drain(lp, Location::caller(), call);
    }

    fn end(&self, lp: &mut Loop, result: Result<(), Error>) {
        self.0.token.borrow_mut().disarm();
        self.0.body.end(lp, result);
    }
}

impl fmt::Debug for BodyWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BodyWriter").field(&self.0.body).finish()
    }
}
