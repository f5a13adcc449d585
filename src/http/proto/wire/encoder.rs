//! Writing the lines of a head, and putting a body into its framing.

use std::io::Write;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode};

use super::{Flaw, Framing};

/// Below this, copying data beside its framing is cheaper than a write of its own.
const LARGE: usize = 2048;

/// What is to be sent. One large piece of data is only pointed to.
pub(crate) struct Output<'a> {
    pub(crate) bytes: Vec<u8>,
    large: Option<(usize, &'a [u8])>,
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        Self { bytes, large: None }
    }

    #[inline]
    fn push_data(&mut self, data: &'a [u8]) {
        match self.large {
            None if data.len() >= LARGE => self.large = Some((self.bytes.len(), data)),
            _ => self.bytes.extend_from_slice(data),
        }
    }

    /// Gives each piece in order. None is empty.
    #[inline]
    pub(crate) fn send(&self, mut put: impl FnMut(&[u8])) {
        let Some((before, data)) = self.large else {
            return if !self.bytes.is_empty() {
                put(&self.bytes)
            };
        };
        let (before, after) = self.bytes.split_at(before);
        [before, data, after].into_iter().filter(|it| !it.is_empty()).for_each(&mut put);
    }
}

#[inline]
pub(crate) fn write_status_line(head: &mut Vec<u8>, status: StatusCode) {
    if status == StatusCode::OK {
        return head.extend_from_slice(b"HTTP/1.1 200 OK\r\n");
    }
    head.extend_from_slice(b"HTTP/1.1 ");
    head.extend_from_slice(status.as_str().as_bytes());
    head.push(b' ');
    head.extend_from_slice(status.canonical_reason().unwrap_or_default().as_bytes());
    head.extend_from_slice(b"\r\n");
}

/// Users' values come as `HeaderValue`s, which cannot hold a line break.
#[inline]
pub(crate) fn write_field(head: &mut Vec<u8>, name: &str, value: impl AsRef<[u8]>) {
    head.extend_from_slice(name.as_bytes());
    head.extend_from_slice(b": ");
    head.extend_from_slice(value.as_ref());
    head.extend_from_slice(b"\r\n");
}

/// Writes the field that announces `framing`, if it needs one.
#[inline]
pub(crate) fn write_length(head: &mut Vec<u8>, framing: Framing) {
    match framing {
        Framing::Length(length) => {
            write_field(head, "content-length", itoa::Buffer::new().format(length));
        }
        Framing::Chunked => write_field(head, "transfer-encoding", "chunked"),
        Framing::UntilClose => {}
    }
}

/// The framing of what is left of a body.
#[derive(Clone, Copy)]
pub(crate) struct Encoder(pub(crate) Framing);

impl Encoder {
    #[inline(always)]
    pub(crate) fn encode<'a>(&mut self, data: &'a [u8], out: &mut Output<'a>) -> Result<(), Flaw> {
        let ending = self.begin(data.len(), &mut out.bytes)?;
        out.push_data(data);
        if !ending.is_empty() {
            out.bytes.extend_from_slice(ending);
        }
        Ok(())
    }

    /// Writes what comes before so many bytes of data, and gives what comes after them.
    #[inline(always)]
    pub(crate) fn begin(
        &mut self,
        length: usize,
        out: &mut Vec<u8>,
    ) -> Result<&'static [u8], Flaw> {
        self.count(length)?;
        // An empty chunk would end the body.
        if self.0 != Framing::Chunked || length == 0 {
            return Ok(b"");
        }
        write!(out, "{length:x}\r\n").expect("a vector takes any bytes");
        Ok(b"\r\n")
    }

    /// Takes so many bytes off what is left of its length.
    #[inline]
    pub(crate) fn count(&mut self, length: usize) -> Result<(), Flaw> {
        if let Framing::Length(remaining) = &mut self.0 {
            *remaining = (remaining.checked_sub(length as u64))
                .ok_or(Flaw::malformed("the body is longer than its Content-Length"))?;
        }
        Ok(())
    }

    /// Ends the body. One that ends with its connection is for a peer that knows no trailers.
    #[inline]
    pub(crate) fn finish(
        self,
        trailers: Option<&HeaderMap>,
        out: &mut Vec<u8>,
    ) -> Result<(), Flaw> {
        match (self.0, trailers) {
            (Framing::Length(0), None) | (Framing::UntilClose, _) => {}
            (Framing::Length(0), Some(_)) => {
                return Err(Flaw::malformed("a body with a Content-Length cannot have trailers"));
            }
            (Framing::Length(_), _) => {
                return Err(Flaw::malformed("the body is shorter than its Content-Length"));
            }
            (Framing::Chunked, _) => write_last_chunk(out, trailers),
        }
        Ok(())
    }
}

/// It may not be a field that a careless peer might take for part of the head (RFC 9110, 6.5.1).
pub(crate) fn may_trail(name: &HeaderName) -> bool {
    ![CONNECTION, CONTENT_LENGTH, HOST, TE, TRAILER, TRANSFER_ENCODING].contains(name)
}

fn write_last_chunk(out: &mut Vec<u8>, trailers: Option<&HeaderMap>) {
    out.extend_from_slice(b"0\r\n");
    for (name, value) in trailers.into_iter().flatten() {
        if may_trail(name) {
            write_field(out, name.as_str(), value);
        }
    }
    out.extend_from_slice(b"\r\n");
}
