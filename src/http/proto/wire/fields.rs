//! What the header fields say about framing and the connection.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, StatusCode, Version};

use super::{Flaw, Framing};

/// The members of a comma-separated list, which may be spread over several lines.
pub(crate) fn members<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> {
    headers.get_all(name).into_iter().flat_map(|line| members_of(line.as_bytes()))
}

fn members_of(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

pub(crate) fn has_token(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    members(headers, name).any(|member| member.eq_ignore_ascii_case(token.as_bytes()))
}

/// Digits only: `str::parse` would take a sign too.
pub(crate) fn parse_decimal(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

pub(crate) fn content_length(headers: &HeaderMap) -> Result<Option<u64>, Flaw> {
    let mut agreed = None;
    for member in members(headers, &CONTENT_LENGTH) {
        let length = parse_decimal(member).ok_or(Flaw::malformed("bad Content-Length"))?;
        if *agreed.get_or_insert(length) != length {
            return Err(Flaw::malformed("conflicting Content-Length values"));
        }
    }
    Ok(agreed)
}

/// How long a server says that it keeps an idle connection.
pub(crate) fn keep_alive_timeout(headers: &HeaderMap) -> Option<Duration> {
    members(headers, &HeaderName::from_static("keep-alive")).find_map(|member| {
        let (name, value) = member.split_at(member.iter().position(|&byte| byte == b'=')?);
        let seconds = parse_decimal(value[1..].trim_ascii())?;
        name.trim_ascii().eq_ignore_ascii_case(b"timeout").then(|| Duration::from_secs(seconds))
    })
}

/// RFC 9112, 6.3: a transfer coding overrides a length, and unless the last one is chunked, the body
/// ends with the connection. Chunks beside a length are how responses are split, so they are refused.
pub(super) fn response_framing(headers: &mut HeaderMap, version: Version) -> Result<Framing, Flaw> {
    let codings = members(headers, &TRANSFER_ENCODING).filter(|coding| !coding.is_empty());
    match codings.last().map(|last| last.eq_ignore_ascii_case(b"chunked")) {
        None => Ok(content_length(headers)?.map_or(Framing::UntilClose, Framing::Length)),
        Some(true) => check_coded(headers, version).map(|()| Framing::Chunked),
        Some(false) => {
            headers.remove(CONTENT_LENGTH);
            Ok(Framing::UntilClose)
        }
    }
}

fn check_coded(headers: &HeaderMap, version: Version) -> Result<(), Flaw> {
    if headers.contains_key(CONTENT_LENGTH) {
        Err(Flaw::malformed("Content-Length beside Transfer-Encoding"))
    } else if version == Version::HTTP_10 {
        Err(Flaw::malformed("Transfer-Encoding in HTTP/1.0"))
    } else {
        Ok(())
    }
}

/// `None` if the fields do not say how the body ends.
pub(super) fn request_framing(
    headers: &HeaderMap,
    version: Version,
) -> Result<Option<Framing>, Flaw> {
    if !headers.contains_key(TRANSFER_ENCODING) {
        return Ok(content_length(headers)?.map(Framing::Length));
    }
    check_coded(headers, version)?;
    let (mut is_chunked, mut has_others) = (false, false);
    for coding in members(headers, &TRANSFER_ENCODING).filter(|coding| !coding.is_empty()) {
        if is_chunked {
            return Err(Flaw::malformed("a transfer coding after chunked"));
        }
        is_chunked = coding.eq_ignore_ascii_case(b"chunked");
        has_others |= !is_chunked;
    }
    match (is_chunked, has_others) {
        (true, false) => Ok(Some(Framing::Chunked)),
        (true, true) => Err(Flaw::new(StatusCode::NOT_IMPLEMENTED, "unknown transfer coding")),
        (false, _) => Err(Flaw::malformed("Transfer-Encoding does not end in chunked")),
    }
}

pub(crate) fn expects_continue(headers: &HeaderMap) -> Result<bool, Flaw> {
    match headers.contains_key(EXPECT) {
        true if has_token(headers, &EXPECT, "100-continue") => Ok(true),
        true => Err(Flaw::new(StatusCode::EXPECTATION_FAILED, "unknown expectation")),
        false => Ok(false),
    }
}

/// What the `Connection` fields ask for. A later variant overrides an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Persistence {
    #[default]
    Unsaid,
    KeepAlive,
    Close,
}

impl Persistence {
    /// Adds what one field says.
    pub(super) fn note(&mut self, value: &[u8]) {
        for member in members_of(value) {
            if member.eq_ignore_ascii_case(b"keep-alive") {
                *self = Self::KeepAlive.max(*self);
            } else if member.eq_ignore_ascii_case(b"close") {
                *self = Self::Close;
            }
        }
    }

    pub(super) fn holds(self, version: Version) -> bool {
        self == Self::KeepAlive || (self == Self::Unsaid && version == Version::HTTP_11)
    }
}

/// For a request that has `count` Host fields, the last with this value.
#[inline]
pub(super) fn check_host(count: usize, host: &[u8], version: Version) -> Result<(), Flaw> {
    match count {
        0 if version == Version::HTTP_10 => Ok(()),
        0 => Err(Flaw::malformed("missing Host")),
        1 if is_host(host) => Ok(()),
        1 => Err(Flaw::malformed("bad Host")),
        _ => Err(Flaw::malformed("repeated Host")),
    }
}

/// The bytes that a host's name may have (RFC 3986, 3.2.2).
static IS_PLAIN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        // The range is $%&'()*+,-.
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'$'..=b'.' | b'!' | b';' | b'=' | b'_' | b'~');
        byte += 1;
    }
    table
};

pub(crate) fn is_host(text: &[u8]) -> bool {
    let is_plain = |byte: &u8| IS_PLAIN[usize::from(*byte)];
    let port = match text {
        [b'[', rest @ ..] => {
            let address = rest.iter().take_while(|byte| is_plain(byte) || **byte == b':').count();
            rest[address..].strip_prefix(b"]")
        }
        _ => Some(&text[text.iter().take_while(|byte| is_plain(byte)).count()..]),
    };
    match port {
        Some([]) => true,
        Some([b':', digits @ ..]) => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// About what a header map spends on a field, beyond its text.
pub(crate) const BYTES_PER_FIELD: usize = 112;

pub(crate) fn size_of_fields(fields: &HeaderMap) -> usize {
    fields.iter().map(|(name, value)| name.as_str().len() + value.len() + BYTES_PER_FIELD).sum()
}
