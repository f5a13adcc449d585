//! tokio-util's decoders.

use tokio_util::bytes::BytesMut;
use tokio_util::codec;

use crate::failure::Failure;
use crate::stream::{DEFAULT_MESSAGE_LIMIT, Decoded, Decoder};

/// Makes a tokio-util decoder a [`Decoder`]. Those own their input, so it is copied once.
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
    /// The end of the input, which the decoder has not consumed.
    buffer: BytesMut,
    /// How much of the input has been copied there.
    copied: usize,
    /// A message that the decoder gave with nothing left in its buffer.
    extra: Option<Result<D::Item, D::Error>>,
}

impl<D: codec::Decoder> Codec<D> {
    /// Wraps `decoder`, with the default [limit](Decoder::limit).
    pub fn new(decoder: D) -> Self {
        Self::with_limit(decoder, DEFAULT_MESSAGE_LIMIT)
    }

    /// Wraps `decoder`, for messages of up to `limit` bytes.
    pub fn with_limit(decoder: D, limit: usize) -> Self {
        Self { decoder, limit, buffer: BytesMut::new(), copied: 0, extra: None }
    }

    fn next(
        &mut self,
        input: &[u8],
        decode: impl Fn(&mut D, &mut BytesMut) -> Result<Option<D::Item>, D::Error>,
    ) -> Result<Option<(D::Item, usize)>, D::Error> {
        self.buffer.extend_from_slice(input.get(self.copied..).unwrap_or_default());
        self.copied = input.len();
        let message = match self.extra.take() {
            Some(extra) => Some(extra?),
            None => decode(&mut self.decoder, &mut self.buffer)?,
        };
        let Some(message) = message else { return Ok(None) };
        // The stream asks again only while it has input, so the last message takes all of that.
        if self.buffer.is_empty() {
            self.extra = decode(&mut self.decoder, &mut self.buffer).transpose();
        }
        let length =
            if self.extra.is_some() { 0 } else { input.len().saturating_sub(self.buffer.len()) };
        self.copied -= length;
        if self.copied == 0 {
            self.buffer = BytesMut::new();
        }
        Ok(Some((message, length)))
    }
}

impl<D: codec::Decoder<Error: Into<Failure>>> Decoder for Codec<D> {
    type Message<'a> = D::Item;

    fn decode(&mut self, input: &[u8]) -> Decoded<D::Item> {
        self.next(input, D::decode).map_err(Into::into)
    }

    fn decode_last(&mut self, input: &[u8]) -> Decoded<D::Item> {
        self.next(input, D::decode_eof).map_err(Into::into)
    }

    fn limit(&self) -> usize {
        self.limit
    }

    fn restart(&mut self) {
        (self.buffer, self.copied) = (BytesMut::new(), 0);
    }
}
