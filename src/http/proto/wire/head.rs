//! Reading the start line and header fields of a message.

use std::cell::RefCell;
use std::mem::{self, MaybeUninit};
use std::slice;

use bytes::{Bytes, BytesMut};
use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use httparse::{Header, ParserConfig, Status};
use memchr::memchr;

use super::decoder::MAX_FIELDS;
use super::names::{Meaning, Names};
use super::{Flaw, Framing, fields};

const REUSED_BYTES: usize = 2048;
const VERSION: &[u8] = b"HTTP/1.1";
const TOO_LARGE: StatusCode = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
const BAD_TARGET: Flaw = Flaw::malformed("bad request target");

#[derive(Debug)]
pub(crate) struct RequestHead {
    /// Boxed, since it is large and is moved often.
    pub(crate) request: Box<Request<()>>,
    pub(crate) framing: Framing,
    pub(crate) keeps_alive: bool,
    pub(crate) expects_continue: bool,
}

#[derive(Debug)]
pub(crate) struct ResponseHead {
    pub(crate) response: Response<()>,
    pub(crate) framing: Framing,
    pub(crate) keeps_alive: bool,
}

/// How many bytes were used, and the head if it is complete. The caller offers the rest again.
type Progress<T> = Result<(usize, Option<T>), Flaw>;

#[derive(Default)]
pub(crate) struct HeadReader {
    /// How much of an unfinished head has been looked at.
    seen: usize,
}

impl HeadReader {
    pub(crate) fn request(&mut self, input: &[u8], limit: usize) -> Progress<RequestHead> {
        self.read(input, limit, parse_request)
    }

    /// Whether it has been offered more than empty lines.
    pub(crate) fn has_begun(&self) -> bool {
        self.seen > 0
    }

    /// `method` is that of the request that it answers.
    pub(crate) fn response(
        &mut self,
        input: &[u8],
        limit: usize,
        method: &Method,
    ) -> Progress<ResponseHead> {
        self.read(input, limit, |input| parse_response(input, method))
    }

    fn read<T>(
        &mut self,
        input: &[u8],
        limit: usize,
        parse: impl FnOnce(&[u8]) -> Result<Option<(usize, T)>, Flaw>,
    ) -> Progress<T> {
        let mut rest = input;
        while let [b'\r', b'\n', after @ ..] | [b'\n', after @ ..] = rest {
            (rest, self.seen) = (after, 0);
        }
        let skipped = input.len() - rest.len();
        if matches!(rest, [] | [b'\r']) {
            return Ok((skipped, None));
        }
        let head = &rest[..rest.len().min(limit)];
        let seen = mem::replace(&mut self.seen, head.len());
        // Parsing again only when a line has ended keeps the cost of a trickled head bounded.
        if seen > 0 && head.len() < limit && memchr(b'\n', &head[seen..]).is_none() {
            return Ok((skipped, None));
        }
        match parse(head)? {
            Some((length, parsed)) => {
                self.seen = 0;
                Ok((skipped + length, Some(parsed)))
            }
            None if head.len() < limit => Ok((skipped, None)),
            None if memchr(b'\n', head).is_none() => {
                Err(Flaw::new(StatusCode::URI_TOO_LONG, "the first line is too long"))
            }
            None => Err(Flaw::new(TOO_LARGE, "the header fields are too large")),
        }
    }
}

fn parse_request(input: &[u8]) -> Result<Option<(usize, RequestHead)>, Flaw> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_FIELDS];
    let mut parsed = httparse::Request::new(&mut []);
    let length = match parsed.parse_with_uninit_headers(input, &mut slots) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return Ok(None),
        Err(httparse::Error::Version) => {
            let Some(end) = memchr(b'\n', input) else { return Ok(None) };
            let line = input[..end].trim_ascii_end();
            let copy = as_http_11(input, line.len().saturating_sub(VERSION.len()));
            return parse_request(&copy.ok_or_else(|| version_flaw(line))?);
        }
        Err(error) => return Err(syntax_flaw(error)),
    };
    let copy = SharedCopy::of(&input[..length]);
    let version = version(parsed.version);
    let method = Method::from_bytes(parsed.method.unwrap_or_default().as_bytes())
        .map_err(|_| Flaw::malformed("bad method"))?;
    let target = copy.share(parsed.path.unwrap_or_default().as_bytes());
    let mut request = Box::new(Request::new(()));
    let summary = copy.fields(parsed.headers, request.headers_mut())?;
    fields::check_host(summary.hosts, summary.host, version)?;
    *request.uri_mut() = parse_target(target, &method, request.headers_mut())?;
    *request.method_mut() = method;
    *request.version_mut() = version;
    let (framing, keeps_alive) = (Framing::Length(0), summary.persistence.holds(version));
    let mut head = RequestHead { request, framing, keeps_alive, expects_continue: false };
    if summary.speaks_of_body {
        head.read_framing()?;
    }
    Ok(Some((length, head)))
}

impl RequestHead {
    fn read_framing(&mut self) -> Result<(), Flaw> {
        let (headers, version) = (self.request.headers(), self.request.version());
        let no_body = Framing::Length(0);
        self.framing = fields::request_framing(headers, version)?.unwrap_or(no_body);
        let expects = version == Version::HTTP_11 && fields::expects_continue(headers)?;
        self.expects_continue = expects && self.framing != no_body;
        Ok(())
    }
}

#[inline]
fn parse_target(target: Bytes, method: &Method, headers: &mut HeaderMap) -> Result<Uri, Flaw> {
    let (is_path, is_star) = (target.starts_with(b"/"), target == "*");
    let target = if is_path { escape_strays(target) } else { target };
    let uri = Uri::from_maybe_shared(target).map_err(|_| BAD_TARGET)?;
    let is_tunnel = method == Method::CONNECT;
    match uri.authority() {
        None if !is_tunnel && (is_path || (is_star && method == Method::OPTIONS)) => {}
        Some(host) if uri.scheme().is_none() == is_tunnel => {
            // The target overrides Host (RFC 9112, 3.2.2), so that the two cannot disagree.
            let host = HeaderValue::from_str(host.as_str()).map_err(|_| BAD_TARGET)?;
            if !fields::is_host(host.as_bytes()) {
                return Err(BAD_TARGET);
            }
            headers.insert(HOST, host);
        }
        _ => return Err(BAD_TARGET),
    }
    Ok(uri)
}

/// curl and Node send these as they are typed, and `Uri` refuses them in a path, a query or both.
#[inline]
pub(crate) fn escape_strays(target: Bytes) -> Bytes {
    let escape = |byte: &u8| match byte {
        b'"' => Some(b"%22"),
        b'<' => Some(b"%3C"),
        b'>' => Some(b"%3E"),
        b'`' => Some(b"%60"),
        _ => None,
    };
    if target.iter().all(|byte| escape(byte).is_none()) {
        return target;
    }
    let pieces = target.iter().map(|byte| escape(byte).map_or(slice::from_ref(byte), |it| it));
    pieces.flatten().copied().collect()
}

fn parse_response(input: &[u8], method: &Method) -> Result<Option<(usize, ResponseHead)>, Flaw> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_FIELDS];
    let mut parsed = httparse::Response::new(&mut []);
    let outcome = ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, input, &mut slots);
    if outcome == Err(httparse::Error::Version)
        && let Some(copy) = as_http_11(input, 0)
    {
        return parse_response(&copy, method);
    }
    let Status::Complete(length) = outcome.map_err(syntax_flaw)? else { return Ok(None) };
    let version = version(parsed.version);
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| Flaw::malformed("bad status"))?;
    let mut headers = HeaderMap::new();
    let summary = SharedCopy::of(&input[..length]).fields(parsed.headers, &mut headers)?;
    let has_no_body = method == Method::HEAD || matches!(status.as_u16(), 100..200 | 204 | 304);
    let framing = match has_no_body {
        true => Framing::Length(0),
        false => fields::response_framing(&mut headers, version)?,
    };
    let keeps_alive = summary.persistence.holds(version)
        && framing != Framing::UntilClose
        && status != StatusCode::SWITCHING_PROTOCOLS;
    let mut response = Response::new(());
    *response.status_mut() = status;
    *response.version_mut() = version;
    *response.headers_mut() = headers;
    Ok(Some((length, ResponseHead { response, framing, keeps_alive })))
}

/// One copy of a head, which its target and all its values point into.
struct SharedCopy<'a> {
    original: &'a [u8],
    copy: Bytes,
}

/// What a head's fields have, noted in the one pass over them. That is cheaper than lookups.
#[derive(Default)]
struct Summary<'a> {
    hosts: usize,
    host: &'a [u8],
    persistence: fields::Persistence,
    speaks_of_body: bool,
}

impl<'a> SharedCopy<'a> {
    /// Most heads have been dropped when the next comes, and then it takes their memory. Only a small
    /// block is used again, since a single value that is kept holds all of it.
    #[inline]
    fn of(original: &'a [u8]) -> Self {
        thread_local!(static SPARE: RefCell<BytesMut> = RefCell::default());
        let reuse = |spare: &mut BytesMut| {
            if !spare.try_reclaim(original.len()) {
                *spare = BytesMut::with_capacity(original.len());
            }
            spare.extend_from_slice(original);
            spare.split().freeze()
        };
        let is_small = original.len() <= REUSED_BYTES;
        let copy = if is_small { SPARE.with_borrow_mut(reuse) } else { original.to_vec().into() };
        Self { original, copy }
    }

    #[inline]
    fn share(&self, part: &[u8]) -> Bytes {
        if part.is_empty() {
            return Bytes::new();
        }
        let start = part.as_ptr().addr() - self.original.as_ptr().addr();
        self.copy.slice(start..start + part.len())
    }

    #[inline]
    fn fields(&self, parsed: &[Header<'a>], headers: &mut HeaderMap) -> Result<Summary<'a>, Flaw> {
        const BAD: Flaw = Flaw::malformed("bad header field");
        thread_local!(static NAMES: RefCell<Names> = RefCell::default());
        *headers = HeaderMap::with_capacity(parsed.len());
        NAMES.with_borrow_mut(|names| {
            let mut summary = Summary::default();
            for &Header { name, value } in parsed {
                let (name, meaning) = names.parse(name.as_bytes()).ok_or(BAD)?;
                match meaning {
                    Meaning::Host => (summary.hosts, summary.host) = (summary.hosts + 1, value),
                    Meaning::Connection => summary.persistence.note(value),
                    Meaning::Framing => summary.speaks_of_body = true,
                    Meaning::None => {}
                }
                let shared = HeaderValue::from_maybe_shared(self.share(value));
                headers.append(name, shared.or_else(|_| unfold(value).ok_or(BAD))?);
            }
            Ok(summary)
        })
    }
}

/// Joins a value that an old server has folded over several lines.
fn unfold(value: &[u8]) -> Option<HeaderValue> {
    let lines: Vec<_> = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    HeaderValue::from_bytes(lines.join(&b' ').trim_ascii()).ok()
}

fn version(minor: Option<u8>) -> Version {
    if minor == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 }
}

/// A copy in which a later minor version at `start` is 1.1, as which it is read (RFC 9110, 2.5).
#[cold]
fn as_http_11(input: &[u8], start: usize) -> Option<Vec<u8>> {
    let minor = input[start..].strip_prefix(&VERSION[..VERSION.len() - 1])?.first()?;
    matches!(minor, b'2'..=b'9')
        .then(|| [&input[..start], VERSION, &input[start + VERSION.len()..]].concat())
}

fn version_flaw(line: &[u8]) -> Flaw {
    let version = line.splitn(3, |&byte| byte == b' ').nth(2);
    match version.and_then(|version| version.strip_prefix(b"HTTP/")) {
        Some([b'0'..=b'9', b'.', b'0'..=b'9']) => {
            Flaw::new(StatusCode::HTTP_VERSION_NOT_SUPPORTED, "only HTTP/1 is spoken")
        }
        _ => Flaw::malformed("bad first line"),
    }
}

fn syntax_flaw(error: httparse::Error) -> Flaw {
    use httparse::Error::{HeaderName, HeaderValue, NewLine, TooManyHeaders};
    match error {
        TooManyHeaders => Flaw::new(TOO_LARGE, "too many header fields"),
        HeaderName | HeaderValue => Flaw::malformed("bad header field"),
        NewLine => Flaw::malformed("bad line ending"),
        _ => Flaw::malformed("bad first line"),
    }
}
