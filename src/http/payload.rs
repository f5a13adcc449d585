//! What can be sent as a body.

use std::borrow::Cow;
use std::mem;

use bytes::Bytes;
use http::{Extensions, HeaderMap};

use super::WRITE_LIMIT;
use super::body::Body;
use super::proto::wire::Output;
use crate::{Loop, Stream};

/// From this size on, a stream sends bytes that it is given without copying them.
const WORTH_SHARING: usize = 32 * 1024;

/// The fields that follow a whole body, as an extension of its [`Request`](super::Request) or
/// [`Response`](super::Response). A message that has them is sent in chunks. For a streamed body,
/// see [`Body::on_trailers`] and [`BodyWriter::finish_with`](super::BodyWriter::finish_with).
///
/// Fields that belong in a head, such as `Content-Length`, are not sent, and an HTTP/1.0 client gets
/// no trailers at all.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, HeaderMap, Response, Server, Trailers};
///
/// let lp = &mut Loop::new()?;
/// let server = Server::new(|lp, _, responder| {
///     let mut fields = HeaderMap::new();
///     fields.insert("x-rows", 2.into());
///     responder.send(lp, Response::builder().extension(Trailers(fields)).body("a\nb\n")?);
///     Ok(())
/// });
/// let address = server.bind(lp, "127.0.0.1:0")?.local_addr(lp).unwrap();
/// Client::new(lp).get(lp, format!("http://{address}/"), |lp, response| {
///     assert_eq!(response.unwrap().extensions().get::<Trailers>().unwrap().0["x-rows"], "2");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trailers(pub HeaderMap);

impl Trailers {
    pub(super) fn of(extensions: &Extensions) -> Option<&HeaderMap> {
        extensions.get::<Self>().map(|trailers| &trailers.0).filter(|fields| !fields.is_empty())
    }
}

/// What can be sent as a body: text, bytes, `()` for none, or a streamed [`Body`]. It is sealed.
///
/// An HTTP/1.1 server sends a large `Vec<u8>`, `String` or [`Bytes`] without copying it. Use `Bytes`
/// for a static, or for a body that many responses share. Each response still counts in full towards
/// [`max_buffered`](super::Server::max_buffered), and one that is
/// [intercepted](super::Responder::intercept), as by gzip, is copied.
///
/// ```
/// use phaseloop::Loop;
/// use phaseloop::http::{Client, Payload, Response, Server};
///
/// fn json(payload: impl Payload) -> Response<impl Payload> {
///     Response::builder().header("content-type", "application/json").body(payload).unwrap()
/// }
///
/// let lp = &mut Loop::new()?;
/// let listener = Server::new(|lp, request, responder| match request.uri().path() {
///     "/empty" => responder.send(lp, json("[]")),
///     _ => responder.send(lp, json(format!("{:?}", [1, 2]).into_bytes())),
/// })
/// .bind(lp, "127.0.0.1:0")?;
/// let url = format!("http://{}/all", listener.local_addr(lp).unwrap());
/// Client::new(lp).get(lp, url, |lp, response| {
///     assert_eq!(response.unwrap().body(), b"[1, 2]");
///     lp.stop();
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[expect(private_bounds, reason = "it is sealed")]
pub trait Payload: Sealed {}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Whole(&'a [u8]),
    /// It is whole too, and large.
    Shared(&'a Bytes),
    Streamed(Body),
}

pub(super) trait Sealed {
    fn content(&self) -> Content<'_>;

    /// Gives its bytes up, if it owns them and they are worth sharing.
    fn take_large(&mut self) -> Option<Bytes> {
        None
    }
}

#[inline]
fn take_large<T: AsRef<[u8]> + Default + Into<Bytes>>(owned: &mut T) -> Option<Bytes> {
    (owned.as_ref().len() >= WORTH_SHARING).then(|| mem::take(owned).into())
}

macro_rules! whole_payloads {
    ($($type:ty $(, const $length:ident)?);*) => {$(
        impl$(<const $length: usize>)? Payload for $type {}
        impl$(<const $length: usize>)? Sealed for $type {
            fn content(&self) -> Content<'_> {
                Content::Whole(AsRef::<[u8]>::as_ref(&self[..]))
            }
        }
    )*};
}

whole_payloads!(str; Cow<'_, str>; [u8]; [u8; N], const N; Cow<'_, [u8]>);

macro_rules! owned_payloads {
    ($($type:ty),*) => {$(
        impl Payload for $type {}
        impl Sealed for $type {
            fn content(&self) -> Content<'_> {
                Content::Whole(self.as_ref())
            }

            fn take_large(&mut self) -> Option<Bytes> {
                take_large(self)
            }
        }
    )*};
}

owned_payloads!(String, Vec<u8>, Bytes);

impl<T: Payload + ?Sized> Payload for &T {}
impl<T: Payload + ?Sized> Sealed for &T {
    fn content(&self) -> Content<'_> {
        (**self).content()
    }
}

impl Payload for () {}
impl Sealed for () {
    fn content(&self) -> Content<'_> {
        Content::Whole(&[])
    }
}

impl Payload for Body {}
impl Sealed for Body {
    fn content(&self) -> Content<'_> {
        Content::Streamed(*self)
    }
}

/// A body of either kind, for code that has both: a handler that only sometimes streams, or
/// middleware that [intercepts](super::Responder::intercept) replies.
///
/// ```
/// use phaseloop::http::{AnyBody, Response, Server};
///
/// let server = Server::streaming(|lp, request, responder| {
///     let body = match request.uri().path() {
///         "/echo" => AnyBody::Streamed(request.into_body()),
///         _ => AnyBody::Whole("hello".into()),
///     };
///     responder.send(lp, Response::new(body));
/// });
/// ```
#[derive(Debug)]
pub enum AnyBody {
    /// It is all in memory.
    Whole(Vec<u8>),
    /// It comes in pieces.
    Streamed(Body),
}

impl Payload for AnyBody {}
impl Sealed for AnyBody {
    fn content(&self) -> Content<'_> {
        match self {
            Self::Whole(bytes) => Content::Whole(bytes),
            Self::Streamed(body) => Content::Streamed(*body),
        }
    }

    fn take_large(&mut self) -> Option<Bytes> {
        if let Self::Whole(bytes) = self { take_large(bytes) } else { None }
    }
}

#[inline]
pub(super) fn send(lp: &mut Loop, stream: Stream, output: &Output) {
    output.send(|bytes| stream.write(lp, bytes));
}

/// A body that is in memory already is not refused for its size.
#[inline]
pub(super) fn make_room(lp: &mut Loop, stream: Stream, body: &[u8]) {
    if body.len() > WRITE_LIMIT / 2 {
        stream.set_write_limit(lp, WRITE_LIMIT.saturating_add(body.len()));
    }
}
