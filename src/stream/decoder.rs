//! Cutting input into messages: the trait, and the decoders that streams come with.

use crate::error::{Error, ErrorKind};
use crate::failure::Failure;

pub(crate) const DEFAULT_MESSAGE_LIMIT: usize = 16 << 20;

/// A message and the number of bytes that it took, or `None` if more input is needed.
pub type Decoded<M> = Result<Option<(M, usize)>, Failure>;

/// Cuts a stream's input into messages, for [`Stream::on_message`](crate::Stream::on_message) and
/// [`Task::read_message`](crate::task::Task::read_message).
///
/// An `Err` fails the stream with [`ErrorKind::InvalidData`], or with its own kind if it is an
/// [`Error`]. The replies to earlier messages are still delivered. To answer bad input yourself,
/// make it a kind of message.
///
/// ```
/// use phaseloop::{Decoded, Decoder, Loop, Stream};
///
/// /// One byte of length, then that many bytes of text.
/// struct Short;
///
/// impl Decoder for Short {
///     type Message<'a> = &'a str;
///
///     fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a str> {
///         let end = 1 + usize::from(input[0]);
///         let Some(text) = input.get(1..end) else { return Ok(None) };
///         Ok(Some((str::from_utf8(text)?, end)))
///     }
/// }
///
/// let lp = &mut Loop::new()?;
/// let (near, far) = Stream::pair(lp)?;
/// near.write(lp, "\x05hello");
/// far.on_message(lp, Short, move |lp, text| {
///     assert_eq!(text, "hello");
///     far.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
pub trait Decoder {
    /// It may borrow from the input, and then nothing is copied.
    type Message<'a>;

    /// Finds the message at the start of `input`, which is never empty.
    ///
    /// After `Ok(None)`, the next call gets the same bytes with more behind them. A decoder for
    /// large messages should remember how far it has come, and not start again each time; see
    /// [`restart`](Self::restart).
    ///
    /// # Errors
    /// If the input is bad.
    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<Self::Message<'a>>;

    /// Takes the place of [`decode`](Self::decode) once no more input can come. `Ok(None)` lets
    /// the input end, and drops the rest.
    ///
    /// # Errors
    /// By default, [`ErrorKind::UnexpectedEof`] if the input ends inside a message.
    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Decoded<Self::Message<'a>> {
        let cut =
            || refusal(ErrorKind::UnexpectedEof, format!("{} bytes into a message", input.len()));
        self.decode(input)?.ok_or_else(cut).map(Some)
    }

    /// Is asked for more messages when the input has ended with no bytes left over, until it gives
    /// `Ok(None)`, as it does by default.
    ///
    /// # Errors
    /// If the input may not end there, such as between two parts of a body.
    fn decode_end<'a>(&mut self) -> Result<Option<Self::Message<'a>>, Failure> {
        Ok(None)
    }

    /// The most bytes that one message may take; 16 MiB by default. A longer one fails the stream
    /// with [`ErrorKind::FrameTooLong`], as soon as that many bytes have come.
    fn limit(&self) -> usize {
        DEFAULT_MESSAGE_LIMIT
    }

    /// Forgets how far it has searched, because the next input may be other bytes. It is called when
    /// a future's read begins, and when a [layer](crate::Stream::add_layer) is added.
    fn restart(&mut self) {}
}

fn refusal(kind: ErrorKind, why: String) -> Failure {
    Error::new(kind, "read", "").detail(why).into()
}

/// Decodes one message, within the decoder's limit. The error has no subject yet.
#[inline]
pub(super) fn next_message<'a, D: Decoder>(
    decoder: &mut D,
    input: &'a [u8],
    is_last: bool,
) -> Result<Option<(D::Message<'a>, usize)>, Error> {
    let decoded = match (is_last, input) {
        (false, _) => decoder.decode(input),
        (true, []) => decoder.decode_end().map(|message| message.zip(Some(0))),
        (true, _) => decoder.decode_last(input),
    };
    let decoded = decoded.map_err(as_error)?;
    let at_least = match decoded {
        Some((_, length)) => {
            assert!(length <= input.len(), "a decoder took {length} of {} bytes", input.len());
            length
        }
        None => input.len() + usize::from(!is_last),
    };
    if at_least > decoder.limit() {
        let why = format!("the limit for a message is {} bytes", decoder.limit());
        return Err(Error::new(ErrorKind::FrameTooLong, "read", "").detail(why));
    }
    Ok(decoded)
}

#[cold]
fn as_error(failure: Failure) -> Error {
    match failure.into_error().downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => Error::new(ErrorKind::InvalidData, "read", "").detail(other),
    }
}

/// All that has come, as one message.
pub(crate) struct Chunks;

impl Decoder for Chunks {
    type Message<'a> = &'a [u8];

    #[inline]
    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a [u8]> {
        Ok(Some((input, input.len())))
    }

    #[inline]
    fn limit(&self) -> usize {
        usize::MAX
    }
}

/// The [`Decoder`] of [`Stream::on_line`](crate::Stream::on_line), for building others on.
///
/// ```
/// use phaseloop::{Decoder, Lines};
///
/// assert_eq!(Lines::new(80).decode(b"first\r\nsec")?, Some(("first", 7)));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lines {
    limit: usize,
    /// These bytes hold no line feed, so a trickled line costs no more than a whole one.
    searched: usize,
}

impl Lines {
    /// For lines of up to `limit` bytes, not counting their endings.
    pub fn new(limit: usize) -> Self {
        Self { limit, searched: 0 }
    }

    fn split<'a>(&mut self, input: &'a [u8], is_last: bool) -> Decoded<&'a str> {
        let start = self.searched.min(input.len());
        let feed = memchr::memchr(b'\n', &input[start..]).map(|offset| start + offset);
        let line = &input[..feed.unwrap_or(input.len())];
        let may_be_crlf = feed.is_some() || !is_last;
        let line = line.strip_suffix(b"\r").filter(|_| may_be_crlf).unwrap_or(line);
        let length = feed.map(|feed| feed + 1).or(is_last.then_some(input.len()));
        self.searched = if length.is_some() { 0 } else { input.len() };
        if line.len() > self.limit {
            let why = format!("the limit is {} bytes", self.limit);
            return Err(refusal(ErrorKind::LineTooLong, why));
        }
        let Some(length) = length else { return Ok(None) };
        let line = str::from_utf8(line).map_err(|error| format!("a line is not UTF-8: {error}"))?;
        Ok(Some((line, length)))
    }
}

impl Decoder for Lines {
    type Message<'a> = &'a str;

    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a str> {
        self.split(input, false)
    }

    fn decode_last<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a str> {
        self.split(input, true)
    }

    fn limit(&self) -> usize {
        self.limit.saturating_add("\r\n".len())
    }

    fn restart(&mut self) {
        self.searched = 0;
    }
}

const LENGTH_BYTES: usize = size_of::<u32>();

/// The [`Decoder`] of [`Stream::on_frame`](crate::Stream::on_frame), for building others on.
///
/// ```
/// use phaseloop::{Decoder, Frames};
///
/// assert_eq!(Frames::new(80).decode(b"\0\0\0\x02hi\0")?, Some((&b"hi"[..], 6)));
/// # Ok::<(), phaseloop::Failure>(())
/// ```
#[derive(Clone, Debug)]
pub struct Frames {
    limit: usize,
}

impl Frames {
    /// For frames of up to `limit` bytes, not counting their lengths.
    pub fn new(limit: usize) -> Self {
        Self { limit }
    }
}

impl Decoder for Frames {
    type Message<'a> = &'a [u8];

    fn decode<'a>(&mut self, input: &'a [u8]) -> Decoded<&'a [u8]> {
        let Some((prefix, rest)) = input.split_first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes(*prefix) as usize;
        if size > self.limit {
            let why = format!("it has {size} bytes, and the limit is {}", self.limit);
            return Err(refusal(ErrorKind::FrameTooLong, why));
        }
        Ok(rest.get(..size).map(|body| (body, LENGTH_BYTES + size)))
    }

    fn limit(&self) -> usize {
        self.limit.saturating_add(LENGTH_BYTES)
    }
}
