//! Giving HTTP/2's heads the shape that handlers know, and back.

use std::cell::RefCell;
use std::mem;

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, DATE, HOST, TE, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};

use crate::http::proto::date::Date;
use crate::http::proto::reply::{Head, PLAIN_TEXT};
use crate::http::proto::wire::{self, Flaw, Framing};

const BAD_HOST: Flaw = Flaw::malformed("bad Host");

/// Nearly all the requests of a connection have the same one, which then needs no copy and no check.
#[derive(Default)]
pub(super) struct LatestHost(RefCell<Option<HeaderValue>>);

impl LatestHost {
    fn value_of(&self, host: &[u8]) -> Result<HeaderValue, Flaw> {
        let mut latest = self.0.borrow_mut();
        if latest.as_ref().is_none_or(|latest| latest != host) {
            *latest = HeaderValue::from_bytes(host).ok().filter(|_| wire::is_host(host));
        }
        latest.clone().ok_or(BAD_HOST)
    }
}

/// Makes it look as it would have in HTTP/1.1 (RFC 9113, 8.2.3 and 8.3.1).
pub(super) fn adapt_request(request: &mut Request<()>, latest: &LatestHost) -> Result<(), Flaw> {
    if request.headers().len() > wire::MAX_FIELDS {
        return Err(Flaw::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "too many header fields",
        ));
    }
    let uri = mem::take(request.uri_mut()).into_parts();
    let host = match &uri.authority {
        Some(authority) => authority.as_str().as_bytes(),
        None => request.headers().get(HOST).ok_or(BAD_HOST)?.as_bytes(),
    };
    let host = latest.value_of(host)?;
    let target = uri.path_and_query.map(|target| match target.as_str().contains(['"', '`']) {
        true => Uri::from_maybe_shared(wire::escape_strays(target.to_string().into())),
        false => Ok(target.into()),
    });
    let target = target.transpose().map_err(|_| Flaw::malformed("bad request target"))?;
    // A CONNECT has only the authority.
    *request.uri_mut() = target.or(uri.authority.map(Into::into)).unwrap_or_default();
    let headers = request.headers_mut();
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&crumbs.join(&b"; "[..]));
        headers.insert(COOKIE, joined.expect("it is made of values"));
    }
    headers.insert(HOST, host);
    Ok(())
}

/// An interim response has no date.
pub(super) fn response(
    head: Head,
    announced: Option<Framing>,
    date: Option<&Date>,
) -> Response<()> {
    let mut fields = HeaderMap::with_capacity(head.headers.map_or(1, HeaderMap::len) + 2);
    match head.headers {
        Some(own) => copy(own, &mut fields, |_| true),
        None => _ = fields.insert(CONTENT_TYPE, const { HeaderValue::from_static(PLAIN_TEXT) }),
    }
    if let Some(date) = date {
        fields.entry(DATE).or_insert_with(|| date_value(date));
    }
    if let Some(Framing::Length(length)) = announced {
        fields.insert(CONTENT_LENGTH, length.into());
    }
    let mut response = Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (head.status, fields);
    response
}

/// It is made once a second.
fn date_value(date: &Date) -> HeaderValue {
    thread_local!(static LATEST: RefCell<HeaderValue> = const { RefCell::new(HeaderValue::from_static("")) });
    LATEST.with_borrow_mut(|latest| {
        if latest.as_bytes() != date {
            *latest = HeaderValue::from_bytes(date).expect("a date is text");
        }
        latest.clone()
    })
}

pub(super) fn trailers(own: &HeaderMap) -> HeaderMap {
    let mut fields = HeaderMap::new();
    copy(own, &mut fields, wire::may_trail);
    fields
}

/// Leaves out the length, which is the server's to state, and the fields of an HTTP/1 connection.
fn copy(from: &HeaderMap, to: &mut HeaderMap, is_wanted: impl Fn(&HeaderName) -> bool) {
    for (name, value) in from {
        let is_stray = [CONNECTION, CONTENT_LENGTH, TE, TRANSFER_ENCODING, UPGRADE].contains(name)
            || matches!(name.as_str(), "keep-alive" | "proxy-connection");
        if !is_stray && is_wanted(name) {
            to.append(name, value.clone());
        }
    }
}
