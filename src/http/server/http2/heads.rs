//! Giving HTTP/2's heads the shape that handlers know, and back.

use http::header::{CONTENT_LENGTH, COOKIE, DATE, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};

use crate::http::proto::date::Date;
use crate::http::proto::reply::Head;
use crate::http::proto::wire::{self, Flaw, Framing};

/// Makes it look as it would have in HTTP/1.1 (RFC 9113, 8.2.3 and 8.3.1).
pub(super) fn adapt_request(request: &mut Request<()>) -> Result<(), Flaw> {
    const BAD_HOST: Flaw = Flaw::malformed("bad Host");
    if request.headers().len() > wire::MAX_FIELDS {
        return Err(Flaw::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "too many header fields",
        ));
    }
    if let Some(host) = request.uri().authority().map(|it| HeaderValue::from_str(it.as_str())) {
        request.headers_mut().insert(HOST, host.map_err(|_| BAD_HOST)?);
    }
    if let Some(target) = request.uri().path_and_query().cloned() {
        *request.uri_mut() = target.into();
    }
    let headers = request.headers_mut();
    let mut hosts = headers.get_all(HOST).into_iter();
    if !hosts.next().is_some_and(|host| wire::is_host(host.as_bytes())) || hosts.next().is_some() {
        return Err(BAD_HOST);
    }
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]));
        headers.insert(COOKIE, joined.expect("it is made of values"));
    }
    Ok(())
}

/// The head of a final reply.
pub(super) fn reply(head: Head, announced: Option<Framing>, date: &Date) -> Response<()> {
    let mut response = bare(head);
    let headers = response.headers_mut();
    headers.entry(DATE).or_insert_with(|| HeaderValue::from_bytes(date).expect("a date is text"));
    if let Some(Framing::Length(length)) = announced {
        headers.insert(CONTENT_LENGTH, length.into());
    }
    response
}

pub(super) fn bare(head: Head) -> Response<()> {
    let mut response = head.to_response();
    strip(response.headers_mut(), |name| {
        name == CONTENT_LENGTH || ["connection", "te", "transfer-encoding"].contains(&name.as_str())
    });
    response
}

pub(super) fn trailers(fields: &HeaderMap) -> HeaderMap {
    let mut fields = fields.clone();
    strip(&mut fields, |name| !wire::may_trail(name));
    fields
}

/// Also removes the other fields that speak of an HTTP/1 connection, which h2 would refuse.
fn strip(fields: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let is_stray = |name: &&HeaderName| {
        is_unwanted(name)
            || *name == UPGRADE
            || *name == "keep-alive"
            || *name == "proxy-connection"
    };
    while let Some(name) = fields.keys().find(is_stray).cloned() {
        fields.remove(name);
    }
}
