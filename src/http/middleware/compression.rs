//! Compressing replies with gzip.

use std::cell::Cell;
use std::io::{self, Write};
use std::mem;
use std::rc::Rc;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE,
    ETAG, IF_NONE_MATCH, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use mime::Mime;

use crate::http::proto::wire::{content_length, has_token, members};
use crate::http::{AnyBody, Body, BodyWriter, Next, Responder, media};
use crate::work::Pool;
use crate::{Error, ErrorKind, Failure, Loop};

/// A shorter body fits in one packet anyway.
const SMALLEST: u64 = 1024;
/// This much takes a few tenths of a millisecond. More goes to a thread.
const LARGEST_INLINE: usize = 16 * 1024;

/// With this many jobs waiting for a thread, it is quicker to send a large body as it is.
const MOST_QUEUED: usize = 16;

type Encoder = GzEncoder<Vec<u8>>;

/// Compresses responses for clients whose `Accept-Encoding` allows gzip, and adds `Vary`. It needs
/// the `gzip` feature.
///
/// It compresses text, JSON, XML, JavaScript, SVG and WebAssembly of 1 KiB or more, as identified
/// by `Content-Type`. It skips event streams, ranges, and responses with a `Content-Encoding` or
/// `Cache-Control: no-transform`. The `ETag` of a compressed response becomes weak.
///
/// A streamed body is compressed and flushed piece by piece, so no data is delayed. More than
/// 16 KiB at once is compressed on the [general pool](Loop::offload). While that pool has a
/// backlog, large bodies are sent uncompressed.
pub fn gzip<B: 'static>(
    lp: &mut Loop,
    request: Request<B>,
    mut responder: Responder,
    next: Next<B>,
) {
    let (is_wanted, is_head) = (accepts_gzip(request.headers()), request.method() == Method::HEAD);
    let has_weak_tag = members(request.headers(), &IF_NONE_MATCH).any(|it| it.starts_with(b"W/"));
    responder.intercept(move |lp, mut response, responder| {
        let is_unchanged = response.status() == StatusCode::NOT_MODIFIED;
        if !is_unchanged && !is_compressible(response.headers()) {
            return responder.send(lp, response);
        }
        let length = length_of(lp, &response, is_head);
        // A reply that waited for a thread would be outside the server's count of bytes.
        let is_busy = |lp: &mut Loop| Pool::general(lp).queued(lp) >= Some(MOST_QUEUED);
        let is_worth_it = is_complete(&response)
            && length.is_none_or(|length| length >= SMALLEST)
            && (length.is_none_or(|length| length <= LARGEST_INLINE as u64) || !is_busy(lp));
        let headers = response.headers_mut();
        if !has_token(headers, &VARY, "accept-encoding") && !has_token(headers, &VARY, "*") {
            headers.append(VARY, HeaderValue::from_static("accept-encoding"));
        }
        if is_wanted && is_unchanged && has_weak_tag {
            weaken_tag(headers);
        }
        if !is_wanted || !is_worth_it {
            return responder.send(lp, response);
        }
        weaken_tag(headers);
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        headers.remove(CONTENT_LENGTH);
        headers.remove(ACCEPT_RANGES);
        let (head, body) = response.into_parts();
        let head = Response::from_parts(head, ());
        match body {
            AnyBody::Whole(_) if is_head => responder.send(lp, head),
            AnyBody::Whole(bytes) => {
                compress(lp, encoder(), bytes, Ending::Finish, |lp, packed| {
                    responder.send(lp, head.map(|()| packed.1));
                })
            }
            AnyBody::Streamed(source) => {
                let (writer, trailers) = (responder.start(lp, head), Rc::new(Cell::new(None)));
                let found = Rc::clone(&trailers);
                source.on_trailers(lp, move |_, fields| found.set(Some(fields)));
                Pump { source, writer, trailers, left: length }.read(lp, encoder());
            }
        }
    });
    next.run(lp, request, responder);
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let weight = |name: &str| {
        members(headers, &ACCEPT_ENCODING).find_map(|member| {
            let member = str::from_utf8(member).ok()?;
            let (coding, weight) = member.split_once(';').unwrap_or((member, "q=1"));
            let weight = weight.split_once('=')?.1.trim().parse::<f32>().ok()?;
            coding.trim().eq_ignore_ascii_case(name).then_some(weight)
        })
    };
    let gzip = weight("gzip").or_else(|| weight("x-gzip")).or_else(|| weight("*"));
    gzip.is_some_and(|gzip| gzip > 0.0 && weight("identity").is_none_or(|plain| gzip >= plain))
}

fn is_compressible(headers: &HeaderMap) -> bool {
    let kind = media::type_of(headers);
    let is_wordy = |kind: Mime| match (
        kind.type_().as_str(),
        kind.suffix().unwrap_or(kind.subtype()).as_str(),
    ) {
        ("text", form) => form != "event-stream",
        (_, form) => ["javascript", "json", "wasm", "x-ndjson", "xml"].contains(&form),
    };
    kind.is_some_and(is_wordy)
        && !headers.contains_key(CONTENT_ENCODING)
        && !has_token(headers, &CACHE_CONTROL, "no-transform")
}

/// Whether it has a body, and that is not a range.
fn is_complete<B>(response: &Response<B>) -> bool {
    !matches!(response.status().as_u16(), ..200 | 204..=206 | 304)
        && !response.headers().contains_key(CONTENT_RANGE)
}

fn length_of(lp: &Loop, response: &Response<AnyBody>, is_head: bool) -> Option<u64> {
    let stated = content_length(response.headers()).ok().flatten();
    match response.body() {
        AnyBody::Whole(bytes) if is_head && bytes.is_empty() => stated.or(Some(0)),
        AnyBody::Whole(bytes) => Some(bytes.len() as u64),
        AnyBody::Streamed(body) => stated.or(body.remaining(lp)),
    }
}

/// The bytes are no longer those that a strong tag stands for.
fn weaken_tag(headers: &mut HeaderMap) {
    if let Some(tag) = headers.get_mut(ETAG).filter(|tag| tag.as_bytes().starts_with(b"\"")) {
        *tag = HeaderValue::from_bytes(&[b"W/", tag.as_bytes()].concat()).expect("it was a value");
    }
}

fn encoder() -> Encoder {
    GzEncoder::new(Vec::new(), Compression::default())
}

#[derive(Clone, Copy)]
enum Ending {
    Flush,
    Finish,
}

/// Calls `then` with the output, at once if that takes little time. If no thread can be had, the
/// request fails.
fn compress(
    lp: &mut Loop,
    mut encoder: Encoder,
    bytes: Vec<u8>,
    ending: Ending,
    then: impl FnOnce(&mut Loop, (Encoder, Vec<u8>)) + 'static,
) {
    let is_small = bytes.len() <= LARGEST_INLINE;
    let work = move || {
        let written: io::Result<()> = encoder.write_all(&bytes).and_then(|()| match ending {
            Ending::Flush => encoder.flush(),
            Ending::Finish => encoder.try_finish(),
        });
        written.expect("a vector takes any bytes");
        let packed = mem::take(encoder.get_mut());
        (encoder, packed)
    };
    if is_small {
        return then(lp, work());
    }
    lp.offload(move |_| work(), |lp, packed| Ok(packed.map(|packed| then(lp, packed))?));
}

/// Moves a streamed body through an encoder, a piece at a time. If it is dropped, the reply is cut.
struct Pump {
    source: Body,
    writer: BodyWriter,
    trailers: Rc<Cell<Option<HeaderMap>>>,
    /// Of the length that was stated, which the server can no longer hold the body to.
    left: Option<u64>,
}

impl Pump {
    fn read(mut self, lp: &mut Loop, encoder: Encoder) {
        if self.writer.is_closed(lp) {
            return self.source.close(lp);
        }
        self.source.read(lp, move |lp, piece| -> Result<(), Failure> {
            let misses = || {
                Error::new(ErrorKind::InvalidInput, "send", "HTTP body")
                    .detail("it misses its Content-Length")
            };
            match piece {
                Ok(Some(piece)) => {
                    let left = self
                        .left
                        .map(|left| left.checked_sub(piece.len() as u64).ok_or_else(misses));
                    self.left = left.transpose()?;
                    compress(lp, encoder, piece, Ending::Flush, |lp, (encoder, packed)| {
                        self.writer.clone().write_then(lp, packed, |lp, _| self.read(lp, encoder));
                    });
                }
                Ok(None) if self.left > Some(0) => return Err(misses().into()),
                Ok(None) => {
                    compress(lp, encoder, Vec::new(), Ending::Finish, move |lp, (_, packed)| {
                        self.writer.write(lp, packed);
                        self.writer.finish_with(lp, self.trailers.take().unwrap_or_default());
                    })
                }
                Err(_) => self.writer.abort(lp),
            }
            Ok(())
        });
    }
}
