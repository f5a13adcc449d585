//! tokio-util's decoders.

use std::mem;

use tokio_util::bytes::BytesMut;
use tokio_util::codec;

use crate::failure::Failure;
use crate::stream::{DEFAULT_MESSAGE_LIMIT, Decoded, Decoder};

/// Input is copied in portions that double from this, so a restart wastes little of it.
const FIRST_PORTION: usize = 256;

/// Makes a tokio-util decoder a [`Decoder`]. Those own their input, so it is copied.
///
/// ```
/// use phaseloop::{Loop, Stream, compat::Codec};
/// use tokio_util::codec::LinesCodec;
///
/// let lp = &mut Loop::new()?;
/// let (near, far) = Stream::pair(lp)?;
/// near.write(lp, "hello\n");
/// far.on_message(lp, Codec::new(LinesCodec::new()), move |lp, line: String| {
///     assert_eq!(line, "hello");
///     far.close(lp);
/// });
/// lp.run()?;
/// # Ok::<(), phaseloop::Error>(())
/// ```
#[derive(Debug)]
pub struct Codec<D: codec::Decoder> {
    decoder: D,
    limit: usize,
    /// How much of the input the decoder has consumed without giving a message.
    swallowed: usize,
    /// A copy of what follows that.
    buffer: BytesMut,
    /// How far into the input the decoder is shown. Within a message that never shrinks.
    reach: usize,
    /// A message that the decoder gave with nothing left in its buffer.
    extra: Option<Result<D::Item, D::Error>>,
}

impl<D: codec::Decoder> Codec<D> {
    /// Wraps `decoder`, with the default [limit](Decoder::limit).
    pub fn new(decoder: D) -> Self {
        Self::with_limit(decoder, DEFAULT_MESSAGE_LIMIT)
    }

    /// Wraps `decoder`, for messages of up to `limit` bytes. What it skips before a message counts
    /// too, since it may be keeping that.
    pub fn with_limit(decoder: D, limit: usize) -> Self {
        let (buffer, reach) = (BytesMut::new(), FIRST_PORTION);
        Self { decoder, limit, swallowed: 0, buffer, reach, extra: None }
    }

    fn next(&mut self, input: &[u8], is_last: bool) -> Result<Option<(D::Item, usize)>, D::Error> {
        loop {
            let copied = (self.swallowed + self.buffer.len()).min(input.len());
            let end = self.reach.clamp(copied, input.len());
            self.buffer.extend_from_slice(&input[copied..end]);
            let is_whole = end == input.len();
            let decode = if is_whole && is_last { D::decode_eof } else { D::decode };
            let message = match self.extra.take() {
                Some(extra) => Some(extra?),
                None => decode(&mut self.decoder, &mut self.buffer)?,
            };
            // The stream asks again only while it has input, so the last message takes all of that.
            if message.is_some() && is_whole && self.buffer.is_empty() {
                self.extra = decode(&mut self.decoder, &mut self.buffer).transpose();
            }
            self.swallowed = end.saturating_sub(self.buffer.len());
            if let Some(message) = message {
                let length = if self.extra.is_some() { 0 } else { mem::take(&mut self.swallowed) };
                self.reach = FIRST_PORTION.max(2 * length);
                if length == input.len() {
                    self.buffer = BytesMut::new();
                }
                return Ok(Some((message, length)));
            }
            self.reach = self.reach.max(2 * end);
            if is_whole {
                return Ok(None);
            }
        }
    }
}

impl<D: codec::Decoder<Error: Into<Failure>>> Decoder for Codec<D> {
    type Message<'a> = D::Item;

    fn decode(&mut self, input: &[u8]) -> Decoded<D::Item> {
        self.next(input, false).map_err(Into::into)
    }

    fn decode_last(&mut self, input: &[u8]) -> Decoded<D::Item> {
        self.next(input, true).map_err(Into::into)
    }

    fn decode_end<'a>(&mut self) -> Result<Option<Self::Message<'a>>, Failure> {
        self.restart();
        Ok(self.decode_last(&[])?.map(|(message, _)| message))
    }

    fn limit(&self) -> usize {
        self.limit
    }

    fn restart(&mut self) {
        self.buffer.clear();
    }
}
