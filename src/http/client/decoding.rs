//! Decoding a whole response that came in gzip.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, RANGE};
use http::{Method, Response};

use super::fetch::{Answer, Fetch, Record};
use crate::http::proto::wire::members;
use crate::{Error, ErrorKind, Loop};

/// Up to this many bytes take less time to decode than to hand to a thread and back.
const SMALL: u64 = 64 * 1024;

/// Whether the client is to ask for gzip. A part of it could not be decoded, and a `HEAD` is to tell
/// of the bytes that a `GET` gives.
pub(super) fn suits(record: &Record) -> bool {
    let headers = &record.message.head.headers;
    record.waiter.is_whole()
        && record.message.head.method != Method::HEAD
        && !headers.contains_key(ACCEPT_ENCODING)
        && !headers.contains_key(RANGE)
}

pub(super) fn decode(lp: &mut Loop, fetch: Fetch, answer: Answer, limit: u64) -> Option<Answer> {
    let has_asked = fetch.record(lp)?.accepts_gzip;
    let response = match answer {
        Answer::Whole(response) if has_asked && is_gzip(&response) => response,
        other => return Some(other),
    };
    let (mut head, packed) = response.into_parts();
    let quick = (packed.len() as u64 <= SMALL).then(|| inflate(&packed, limit.min(SMALL)).ok());
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove(CONTENT_LENGTH);
    if let Some(bytes) = quick.flatten() {
        return Some(Answer::Whole(Response::from_parts(head, bytes)));
    }
    lp.offload(
        move |_| inflate(&packed, limit),
        move |lp, bytes| match bytes.flatten() {
            Ok(bytes) => fetch.answer(lp, Answer::Whole(Response::from_parts(head, bytes))),
            Err(error) => fetch.fail(lp, error),
        },
    );
    None
}

fn is_gzip(response: &Response<Vec<u8>>) -> bool {
    let mut codings = members(response.headers(), &CONTENT_ENCODING);
    let is_named =
        |it: &[u8]| it.eq_ignore_ascii_case(b"gzip") || it.eq_ignore_ascii_case(b"x-gzip");
    codings.next().is_some_and(is_named) && codings.next().is_none() && !response.body().is_empty()
}

fn inflate(packed: &[u8], limit: u64) -> Result<Vec<u8>, Error> {
    let (mut bytes, error) = (Vec::new(), |kind| Error::new(kind, "request", ""));
    let count = MultiGzDecoder::new(packed).take(limit.saturating_add(1)).read_to_end(&mut bytes);
    match count {
        Ok(count) if count as u64 <= limit => Ok(bytes),
        Ok(_) => Err(error(ErrorKind::TooLarge).detail("the decoded body is longer than max_body")),
        Err(why) => Err(error(ErrorKind::InvalidData).detail(format_args!("bad gzip: {why}"))),
    }
}
