//! Taking a body out of its framing.

use std::mem;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Flaw;

/// For a chunk's size with its extensions, which in practice hold a signature at most.
const MAX_CHUNK_LINE: usize = 16 * 1024;
const MAX_TRAILERS: usize = 64 * 1024;
/// In a head, and again in trailers.
pub(crate) const MAX_FIELDS: usize = 256;

/// How the end of a body is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

impl Framing {
    pub(crate) fn length(self) -> Option<u64> {
        match self {
            Self::Length(length) => Some(length),
            Self::Chunked | Self::UntilClose => None,
        }
    }
}

/// What comes next. Unlike the head, chunked framing takes no bare LF: peers that disagree on
/// where a line ends can be made to disagree on where a request ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expecting {
    FirstDigit,
    Digit,
    Semicolon,
    Extension,
    Quoted,
    Escaped,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    Trailer,
    TrailerName,
    TrailerValue,
    TrailerLf,
    LastLf,
    Nothing,
}

#[derive(Clone)]
pub(crate) struct Decoder {
    framing: Framing,
    expecting: Expecting,
    /// Of the body or the current chunk.
    remaining: u64,
    /// Framing bytes since the last data.
    overhead: usize,
    /// Their lines so far.
    trailers: Vec<u8>,
}

impl Decoder {
    pub(crate) fn new(framing: Framing) -> Self {
        let (expecting, remaining) = match framing {
            Framing::Length(0) => (Expecting::Nothing, 0),
            Framing::Length(length) => (Expecting::Data, length),
            Framing::Chunked => (Expecting::FirstDigit, 0),
            Framing::UntilClose => (Expecting::Data, u64::MAX),
        };
        Self { framing, expecting, remaining, overhead: 0, trailers: Vec::new() }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.expecting == Expecting::Nothing
    }

    pub(crate) fn has_length(&self) -> bool {
        self.framing.length().is_some()
    }

    pub(crate) fn ends_at_close(&self) -> bool {
        self.framing == Framing::UntilClose
    }

    /// How much more data has been announced.
    pub(crate) fn announced(&self) -> u64 {
        let is_known = matches!(self.expecting, Expecting::Data) && !self.ends_at_close();
        if is_known { self.remaining } else { 0 }
    }

    /// Returns how many bytes it used, and the data among them. It stops after each run of data
    /// and after each chunk's size, so that the caller can judge that before the data.
    pub(crate) fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(usize, &'a [u8]), Flaw> {
        if self.expecting == Expecting::Data {
            let count = usize::try_from(self.remaining).map_or(input.len(), |n| n.min(input.len()));
            self.remaining -= count as u64;
            if self.remaining == 0 {
                let is_chunk = self.framing == Framing::Chunked;
                self.expecting = if is_chunk { Expecting::DataCr } else { Expecting::Nothing };
                self.overhead = 0;
            }
            return Ok((count, &input[..count]));
        }
        let mut used = 0;
        while !matches!(self.expecting, Expecting::Data | Expecting::Nothing)
            && let Some(&byte) = input.get(used)
        {
            self.expecting = self.after(byte)?;
            if let Expecting::TrailerName | Expecting::TrailerValue | Expecting::TrailerLf =
                self.expecting
            {
                self.trailers.push(byte);
            }
            used += 1;
        }
        Ok((used, &[]))
    }

    /// How many bytes it keeps.
    pub(crate) fn held(&self) -> usize {
        self.trailers.len()
    }

    /// For a body that is done.
    pub(crate) fn take_trailers(&mut self) -> Result<Option<HeaderMap>, Flaw> {
        let (lines, mut fields) = (mem::take(&mut self.trailers), HeaderMap::new());
        for line in lines.split(|&byte| byte == b'\r').filter(|line| !line.is_empty()) {
            let colon = line.iter().position(|&byte| byte == b':').unwrap_or_default();
            let name = HeaderName::from_bytes(&line[..colon]).ok();
            let value = HeaderValue::from_bytes(line[colon + 1..].trim_ascii()).ok();
            let (name, value) = name.zip(value).ok_or(Flaw::malformed("bad trailer field"))?;
            if fields.len() == MAX_FIELDS {
                let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                return Err(Flaw::new(status, "too many trailer fields"));
            }
            fields.append(name, value);
        }
        Ok(Some(fields).filter(|fields| !fields.is_empty()))
    }

    fn after(&mut self, byte: u8) -> Result<Expecting, Flaw> {
        use Expecting::*;
        self.count_overhead()?;
        if let (FirstDigit | Digit, Some(digit)) = (self.expecting, char::from(byte).to_digit(16)) {
            let shifted = self.remaining.checked_mul(16);
            self.remaining =
                shifted.ok_or(Flaw::malformed("the chunk size overflows"))? + u64::from(digit);
            return Ok(Digit);
        }
        let is_text = byte == b'\t' || !byte.is_ascii_control();
        let is_token = byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        Ok(match (self.expecting, byte) {
            (Digit | Semicolon, b' ' | b'\t') => Semicolon,
            (Digit | Semicolon, b';') | (Quoted, b'"') => Extension,
            (Digit | Semicolon | Extension, b'\r') => SizeLf,
            (Extension, b'"') => Quoted,
            (Quoted, b'\\') => Escaped,
            (Extension, _) if is_text => Extension,
            (Quoted | Escaped, _) if is_text => Quoted,
            (SizeLf, b'\n') if self.remaining > 0 => Data,
            (SizeLf | TrailerLf, b'\n') => Trailer,
            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => FirstDigit,
            (Trailer, b'\r') => LastLf,
            (Trailer | TrailerName, _) if is_token => TrailerName,
            (TrailerName, b':') => TrailerValue,
            (TrailerValue, b'\r') => TrailerLf,
            (TrailerValue, _) if is_text => TrailerValue,
            (LastLf, b'\n') => Nothing,
            (FirstDigit | Digit | Semicolon | SizeLf, _) => Err(Flaw::malformed("bad chunk size"))?,
            (Extension | Quoted | Escaped, _) => Err(Flaw::malformed("bad chunk extension"))?,
            (DataCr | DataLf, _) => Err(Flaw::malformed("a chunk does not end in CRLF"))?,
            _ => Err(Flaw::malformed("bad trailer field"))?,
        })
    }

    fn count_overhead(&mut self) -> Result<(), Flaw> {
        use Expecting::{LastLf, Trailer, TrailerLf, TrailerName, TrailerValue};
        self.overhead += 1;
        match self.expecting {
            Trailer | TrailerName | TrailerValue | TrailerLf | LastLf => {
                let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                let flaw = Flaw::new(status, "the trailer fields are too large");
                if self.overhead > MAX_TRAILERS { Err(flaw) } else { Ok(()) }
            }
            _ if self.overhead > MAX_CHUNK_LINE => Err(Flaw::malformed("a chunk line is too long")),
            _ => Ok(()),
        }
    }
}
