//! Cutting input into lines and frames.

use std::ops::Range;

use crate::error::{Error, ErrorKind};

const LENGTH_BYTES: usize = size_of::<u32>();

/// The first `searched` bytes hold no line feed, so a trickled line costs no more than a whole one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Bytes,
    Lines { limit: u32, searched: u32 },
    Frames { limit: u32 },
}

/// The first line or frame of some input.
pub(crate) struct Piece {
    pub(crate) body: Range<usize>,
    /// With its prefix or line ending.
    pub(crate) length: usize,
}

/// `None` means that more input is needed.
type Split = Result<Option<Piece>, Error>;

impl Framing {
    pub(crate) fn lines(limit: usize) -> Self {
        Self::Lines { limit: limit.try_into().unwrap_or(u32::MAX), searched: 0 }
    }

    pub(crate) fn frames(limit: usize) -> Self {
        Self::Frames { limit: limit.try_into().unwrap_or(u32::MAX) }
    }

    /// `input` is not empty.
    pub(super) fn split(&mut self, input: &[u8], is_last: bool) -> Split {
        match self {
            Self::Bytes => Ok(Some(Piece { body: 0..input.len(), length: input.len() })),
            Self::Lines { limit, searched } => split_line(input, is_last, *limit as _, searched),
            Self::Frames { limit } => split_frame(input, is_last, *limit as _),
        }
    }
}

#[inline(never)]
fn split_line(input: &[u8], is_last: bool, limit: usize, searched: &mut u32) -> Split {
    let start = *searched as usize;
    let feed = memchr::memchr(b'\n', &input[start..]).map(|offset| start + offset);
    let line = &input[..feed.unwrap_or(input.len())];
    let may_be_crlf = feed.is_some() || !is_last;
    let line = line.strip_suffix(b"\r").filter(|_| may_be_crlf).unwrap_or(line);
    if line.len() > limit {
        let detail = format!("the limit is {limit} bytes");
        return Err(Error::new(ErrorKind::LineTooLong, "read", "").detail(detail));
    }
    let length = feed.map(|feed| feed + 1).or(is_last.then_some(input.len()));
    *searched = if length.is_some() { 0 } else { input.len().try_into().unwrap_or(u32::MAX) };
    Ok(length.map(|length| Piece { body: 0..line.len(), length }))
}

#[inline(never)]
fn split_frame(input: &[u8], is_last: bool, limit: usize) -> Split {
    if let Some((prefix, rest)) = input.split_first_chunk() {
        let size = u32::from_be_bytes(*prefix) as usize;
        if size > limit {
            let detail = format!("it has {size} bytes, and the limit is {limit}");
            return Err(Error::new(ErrorKind::FrameTooLong, "read", "").detail(detail));
        }
        if size <= rest.len() {
            let length = LENGTH_BYTES + size;
            return Ok(Some(Piece { body: LENGTH_BYTES..length, length }));
        }
    }
    if is_last {
        let detail = format!("{} bytes into a frame", input.len());
        return Err(Error::new(ErrorKind::UnexpectedEof, "read", "").detail(detail));
    }
    Ok(None)
}
